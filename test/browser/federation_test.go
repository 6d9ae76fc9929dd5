//go:build browser

package browser

import (
	"net/http"
	"testing"
)

func TestAnUpstreamIsAddedEditedPausedAndDeleted(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	callAPI(t, p.broker, http.MethodPut, "policies/%2F/linked", object{"pattern": "^amq.topic$", "definition": object{"federation-upstream": "east"}})
	p.open("Federation")
	p.see(".empty", "There are no links")
	p.click("Add upstream")
	p.fill("Name", "east")
	p.fill("URI", p.broker.URL+"absent")
	p.submit("Add upstream")
	p.see("td", "vhost absent not found")
	p.seeNo("td", "guest:guest")
	p.open("Overview")
	p.see("td", "vhost absent not found")

	p.open("Federation")
	p.click("Edit")
	p.fill("URI", p.broker.URL+"%2F")
	p.addPair("key", "exchange", "amq.fanout")
	p.submit("Save")
	p.see("td", "amq.fanout at amqp://"+p.broker.AMQPAddr)
	p.see("td", "running")
	p.click("Pause")
	p.see("td", "paused")
	p.click("Resume")
	p.see("td", "running")
	p.click("Restart")
	p.submit("Restart link")
	p.click("Delete")
	p.submit("Delete upstream")
	p.see(".empty", "There are no links")
}
