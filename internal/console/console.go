// Package console serves the web console: static files, embedded in the
// program, that work through the HTTP API. It holds no state that changes, so
// its handler is safe for concurrent use.
package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzhttp"
)

// contentSecurityPolicy allows the console's own files and API, and nothing
// inline, so a name or a body that holds markup can never run.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

//go:embed static
var static embed.FS

// etags maps each file's path to its entity tag. Embedded files have no
// modification time for a browser to revalidate with.
var etags = sync.OnceValue(func() map[string]string {
	tags := map[string]string{}
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := static.ReadFile(name)
		sum := sha256.Sum256(content)
		tags[name] = fmt.Sprintf(`W/"%x"`, sum[:12])
		return err
	})
	if err != nil {
		panic(err) // reading embedded files cannot fail
	}
	return tags
})

// Handler serves the console at /.
func Handler() http.Handler {
	return gzhttp.GzipHandler(http.HandlerFunc(serveFile))
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the console's files can only be read", http.StatusMethodNotAllowed)
		return
	}
	name := path.Join("static", r.URL.Path)
	if strings.HasSuffix(r.URL.Path, "/") {
		name = path.Join(name, "index.html")
	}
	etag, found := etags()[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("ETag", etag)
	header.Set("Cache-Control", "no-cache")
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	http.ServeFileFS(w, r, static, name)
}
