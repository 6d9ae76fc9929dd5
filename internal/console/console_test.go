package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/console"
)

func ask(method, path string, header http.Header) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Header = header
	console.Handler().ServeHTTP(response, request)
	return response
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
		contentType  string
	}{
		{http.MethodGet, "/", http.StatusOK, "text/html"},
		{http.MethodGet, "/main.js", http.StatusOK, "text/javascript"},
		{http.MethodGet, "/pages/", http.StatusNotFound, "text/plain"},
		{http.MethodGet, "/../console.go", http.StatusNotFound, "text/plain"},
		{http.MethodPost, "/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		response := ask(c.method, c.path, http.Header{})
		if contentType := response.Header().Get("Content-Type"); response.Code != c.status || !strings.HasPrefix(contentType, c.contentType) {
			t.Errorf("%s %s gave %d %s, want %d %s", c.method, c.path, response.Code, contentType, c.status, c.contentType)
		}
	}
}

func TestFilesAreCompressedAndRevalidated(t *testing.T) {
	const script = "/lib/uplot/uplot.js"
	first := ask(http.MethodGet, script, http.Header{"Accept-Encoding": {"gzip"}})
	if encoding := first.Header().Get("Content-Encoding"); encoding != "gzip" {
		t.Errorf("the encoding is %q, want gzip", encoding)
	}
	cached := http.Header{"If-None-Match": {first.Header().Get("ETag")}}
	if again := ask(http.MethodGet, script, cached); again.Code != http.StatusNotModified {
		t.Errorf("with its own tag the file gave %d, want 304", again.Code)
	}
	if other := ask(http.MethodGet, "/main.js", cached); other.Code != http.StatusOK {
		t.Errorf("with another file's tag a file gave %d, want 200", other.Code)
	}
}
