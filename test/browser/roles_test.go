//go:build browser

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestEachRoleSeesOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	const everyone = "Overview Queues Exchanges Routing "
	const clients = "Connections Channels Consumers"
	broker := brokertest.Start(t)
	callAPI(t, broker, http.MethodPut, "vhosts/team", object{})
	callAPI(t, broker, http.MethodPut, "queues/team/ours", object{"durable": true})
	callAPI(t, broker, http.MethodPut, "queues/%2F/theirs", object{"durable": true})
	p := openTab(t, broker)

	type view struct {
		Menu              string
		Node, OtherVHosts bool
	}
	for role, want := range map[string]view{
		"management":    {Menu: everyone + clients},
		"policymaker":   {Menu: everyone + "Shovels Federation " + clients + " Policies"},
		"monitoring":    {Menu: everyone + "Shovels Federation " + clients + " Cluster", Node: true},
		"administrator": {Menu: everyone + "Shovels Federation " + clients + " Users Vhosts Policies Limits Definitions Cluster", Node: true, OtherVHosts: true},
	} {
		callAPI(t, broker, http.MethodPut, "users/"+role, object{"password": "secret", "tags": role})
		callAPI(t, broker, http.MethodPut, "permissions/team/"+role, object{"configure": ".*", "write": ".*", "read": ".*"})
		p.logIn(role, "secret")
		sections := evaluate[[]string](p, "[...document.querySelectorAll('aside nav a')].map((link) => link.text)")
		got := view{Menu: strings.Join(sections, " ")}
		// A page that asked for what the role may not have would log the refusal.
		for _, section := range sections {
			p.open(section)
			p.await("!document.querySelector('.loading, .problem')")
			switch section {
			case "Overview":
				if want.Node {
					p.see(".chart", "Memory")
				}
				got.Node = evaluate[bool](p, "showing('.chart', 'Memory')")
			case "Queues":
				p.see("td", "ours")
				got.OtherVHosts = evaluate[bool](p, "showing('td', 'theirs')")
			}
		}
		want.Menu += " Events"
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", role, diff)
		}
		if role != "administrator" {
			p.visit("#/users")
			p.see(".empty", "do not allow this page")
		}
		p.click("Log out")
	}
}

func TestLoginIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	callAPI(t, broker, http.MethodPut, "users/app", object{"password": "secret", "tags": ""})
	p := openTab(t, broker)
	p.expectError("status of 401")
	p.fill("Username", "app")
	p.fill("Password", "secret")
	p.click("Log in")
	p.see(".problem", "management")
	p.fill("Password", "wrong")
	p.click("Log in")
	p.see(".problem", "Login failed")
}
