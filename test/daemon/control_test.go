package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestControlSocketNeedsNoLogin(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"short", strings.Repeat("long", 40)} {
		broker := brokertest.StartIn(t, filepath.Join(t.TempDir(), name))
		broker.Kill() // leaves its socket behind
		broker.Restart()

		dir, err := os.Open(broker.Dir)
		must(t, err)
		client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd()))
		}}}
		_, users := get(t, client, "http://leveret/api/users")
		expectPhrases(t, users, `"name":"guest"`)
		must(t, dir.Close())

		broker.Stop()
		if _, err := os.Lstat(filepath.Join(broker.Dir, "control.sock")); !os.IsNotExist(err) {
			t.Errorf("the socket outlived the broker: %v", err)
		}
	}
}
