package daemon

import (
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestChangeIsLoggedBeforeItIsAnswered(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.API("PUT", "/api/queues/%2F/q", "{}")
	for _, change := range []struct{ method, path, body, event string }{
		{"PUT", "vhosts/shop", "{}", "vhost.created"},
		{"PUT", "permissions/shop/guest", `{"configure":".*","write":".*","read":".*"}`, "permission.created"},
		{"PUT", "policies/shop/p", `{"pattern":"q","definition":{"max-length":1}}`, "policy.set"},
		{"DELETE", "queues/%2F/q/contents", "", "queue.purged"},
		{"DELETE", "queues/%2F/q", "", "queue.deleted"},
		{"DELETE", "vhosts/shop", "", "vhost.deleted"},
	} {
		b.API(change.method, "/api/"+change.path, change.body)
		if !strings.Contains(b.Logs(), "event="+change.event) {
			t.Errorf("%s %s was answered before %s was logged", change.method, change.path, change.event)
		}
	}
}
