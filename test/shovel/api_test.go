package shovel

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// request calls the HTTP API as guest, and returns the answer, which must have a status of the given hundred.
func request(t testing.TB, method, url string, body []byte, class int) string {
	t.Helper()
	r := must(http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	r.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(r)
	brokertest.Must(t, err)
	defer response.Body.Close()
	answer := string(must(io.ReadAll(response.Body)))
	if response.StatusCode/100 != class/100 {
		t.Fatalf("%s %s: %s %s", method, url, response.Status, answer)
	}
	return answer
}

func envelope(changes keys) []byte {
	return []byte(`{"value":` + string(parameter("", changes).Value) + `}`)
}

const moverPath = "/api/parameters/shovel/%2F/mover"

func TestShovelIsManagedThroughTheAPI(t *testing.T) {
	t.Parallel()
	b, other := brokertest.Start(t), startHost(t)
	if answer := request(t, http.MethodPut, b.HTTPURL+moverPath, envelope(keys{"src-address": "x"}), http.StatusBadRequest); !strings.Contains(answer, "src-address") {
		t.Errorf("the refusal is %s", answer)
	}
	request(t, http.MethodPut, b.HTTPURL+moverPath, envelope(keys{"dest-uri": other.url}), http.StatusCreated)
	get := func(path string) string { return request(t, http.MethodGet, b.HTTPURL+path, nil, http.StatusOK) }
	brokertest.Eventually(t, "it runs", func() bool { return strings.Contains(get("/api/shovels"), `"state":"running"`) })
	if shown := get("/api/shovels") + b.Logs(); strings.Contains(shown, password) {
		t.Errorf("a password is in %s", shown)
	}
	request(t, http.MethodDelete, b.HTTPURL+moverPath, nil, http.StatusNoContent)
	brokertest.Eventually(t, "it is gone", func() bool { return !strings.Contains(get("/api/shovels"), "mover") })
}

func TestPausedShovelMovesNothingUntilItIsResumed(t *testing.T) {
	t.Parallel()
	const statusPath = "/api/shovels/vhost/%2F/mover"
	b := brokertest.Start(t)
	awaitPause := func(left int) {
		t.Helper()
		brokertest.Eventually(t, "it is paused", func() bool {
			return strings.Contains(request(t, http.MethodGet, b.HTTPURL+"/api/shovels", nil, http.StatusOK), `"state":"paused"`)
		})
		if queue := must(b.Channel().QueueDeclarePassive("from", true, false, false, false, nil)); queue.Messages != left || queue.Consumers != 0 {
			t.Fatalf("the source is %+v, want %d messages and no consumer", queue, left)
		}
	}
	fill(t, b.Channel(), 5, 1)
	request(t, http.MethodPut, b.HTTPURL+moverPath, envelope(keys{"paused": true}), http.StatusCreated)
	awaitPause(5)
	b.Stop()
	b.Restart()
	awaitPause(5)

	declare(b.Channel(), "to", nil)
	request(t, http.MethodPost, b.HTTPURL+statusPath+"/resume", nil, http.StatusNoContent)
	expectInOrder(t, consume(b.Channel(), "to"), 0, 5)
	brokertest.Eventually(t, "the acks are in", func() bool {
		return strings.Contains(request(t, http.MethodGet, b.HTTPURL+statusPath, nil, http.StatusOK), `"forwarded":5`)
	})
	request(t, http.MethodPost, b.HTTPURL+statusPath+"/pause", nil, http.StatusNoContent)
	awaitPause(0)
}

func TestNothingIsLostWhenTheShovelsOwnBrokerIsKilled(t *testing.T) {
	for _, remote := range []string{"neither", "src-uri", "dest-uri"} {
		t.Run(remote, func(t *testing.T) {
			t.Parallel()
			const count = 10_000
			b, changes := brokertest.Start(t), keys{"src-prefetch-count": 10, "dest-queue-args": holdsHalf(count)}
			urls := map[string]string{"src-uri": b.URL, "dest-uri": b.URL}
			if remote != "neither" {
				urls[remote] = startHost(t).url
				changes[remote] = urls[remote]
			}
			source := dial(t, urls["src-uri"])
			fill(t, source, count, 100)
			request(t, http.MethodPut, b.HTTPURL+moverPath, envelope(changes), http.StatusCreated)
			brokertest.Eventually(t, "it has made progress", func() bool { return length(source, "from") < count-500 })
			b.Kill()
			b.Restart()
			expectAll(t, consume(dial(t, urls["dest-uri"]), "to"), count)
		})
	}
}
