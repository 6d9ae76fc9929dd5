//go:build browser

package browser

import (
	"testing"

	"github.com/leveretmq/leveret/test/amqp10/peer"
)

func TestAConnectionShowsItsLinks(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	client := peer.Dial(t, p.broker.AMQPAddr).Start("guest", "guest")
	client.To(0, "")
	client.From(1, "<b>jobs", 77)
	p.open("Connections")
	p.see("tbody tr", "AMQP 1-0")
	p.await("document.querySelector('tbody a').click(), true")
	p.see("tbody tr", "(given by each message)")
	p.see("tbody tr", "<b>jobs")
	p.see("td.number", "77")
}
