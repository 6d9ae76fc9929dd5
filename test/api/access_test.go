package api

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/proto"
)

// Each kind of user has permissions in the vhost "mine" only. The restricted one's patterns match nothing there.
var kinds = []string{"untagged", "restricted", "management", "policymaker", "monitoring", "administrator"}

// Who may call a route.
var (
	everybody    = kinds
	managers     = kinds[1:]
	permitted    = kinds[2:]
	policymakers = []string{"policymaker", "administrator"}
	monitors     = kinds[4:]
	admins       = kinds[5:]
	nobody       = []string{}
)

// routeRule says who gets a 2xx when a route names things of their own, and who when it names another's.
type routeRule struct {
	own, foreign []string
	body         string
}

func unscoped(who []string, body string) routeRule { return routeRule{who, who, body} }

var (
	overseen = routeRule{managers, monitors, ""}
	listed   = routeRule{managers, admins, ""}
	// An administrator too needs permissions to work in a vhost.
	worked = func(body string) routeRule { return routeRule{permitted, nobody, body} }
)

const (
	policyBody = `{"pattern":"^z","definition":{"max-length":9}}`
	shovelBody = `{"value":{"src-uri":"amqp://","src-queue":"from","dest-uri":"amqp://","dest-queue":"to"}}`
)

func routeRules() map[string]routeRule {
	rules := map[string]routeRule{
		"POST /api/login":                                     unscoped(managers, `{"username":"USER","password":"pw"}`),
		"PATCH /api/nodes/{name}":                             unscoped(admins, `{"disk_free_limit":1000}`),
		"PUT /api/nodes/{name}":                               unscoped(admins, `{"address":"127.0.0.1:1"}`),
		"DELETE /api/nodes/{name}":                            unscoped(admins, ""),
		"POST /api/cluster/hand-over":                         unscoped(admins, ""),
		"PUT /api/cluster-name":                               unscoped(admins, `{"name":"n"}`),
		"PUT /api/exchanges/{vhost}/{name}":                   worked(`{"type":"topic","durable":true}`),
		"POST /api/exchanges/{vhost}/{name}/publish":          worked(message("k", "m")),
		"POST /api/exchanges/{vhost}/{name}/route":            {managers, nobody, `{}`},
		"PUT /api/queues/{vhost}/{name}":                      worked(`{"durable":true}`),
		"PATCH /api/queues/{vhost}/{name}":                    worked(`{"arguments":{"x-max-length":null}}`),
		"POST /api/queues/{vhost}/{name}/get":                 worked(`{"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}`),
		"DELETE /api/queues/{vhost}/{name}/messages":          worked(`{"ids":["1"]}`),
		"POST /api/bindings/{vhost}/e/{source}/{kind}/{name}": worked(`{"routing_key":"new"}`),
		"PUT /api/vhost-limits/{vhost}/{name}":                unscoped(admins, `{"value":50}`),
		"POST /api/users/bulk-delete":                         unscoped(admins, `{"users":["nobody"]}`),
		"POST /api/users/{user}/password":                     unscoped(admins, ""),
		"PUT /api/users/{user}":                               unscoped(admins, `{"tags":"administrator"}`),
		"PUT /api/user-limits/{user}/{name}":                  unscoped(admins, `{"value":50}`),
		"PUT /api/permissions/{vhost}/{user}":                 unscoped(admins, `{"configure":".*","write":".*","read":".*"}`),
		"PUT /api/topic-permissions/{vhost}/{user}/{name}":    unscoped(admins, `{"write":".*","read":".*"}`),
		"PUT /api/topic-permissions/{vhost}/{user}":           unscoped(admins, `{"exchange":"it","write":".*","read":".*"}`),
		"PUT /api/policies/{vhost}/{name}":                    {policymakers, admins, policyBody},
		"PUT /api/operator-policies/{vhost}/{name}":           unscoped(admins, policyBody),
		"PUT /api/parameters/{component}/{vhost}/{name}":      {policymakers, admins, shovelBody},
		"PUT /api/global-parameters/{name}":                   unscoped(policymakers, `{"value":1}`),
		"POST /api/check-definitions":                         unscoped(admins, `{"queues":[]}`),
		"POST /api/definitions":                               unscoped(admins, `{"queues":[]}`),
		"POST /api/definitions/{vhost}":                       unscoped(admins, `{"queues":[]}`),
		"DELETE /api/connections/username/{user}":             listed,
		"DELETE /api/connections/{connection}":                listed,
	}
	add := func(rule routeRule, method, paths string) {
		for path := range strings.FieldsSeq(paths) {
			if path[0] != '/' {
				path = "/api/" + path
			}
			rules[method+" "+path] = rule
		}
	}
	add(unscoped(nobody, ""), "POST", "sign-in sign-in-code") // there is no provider
	add(unscoped(everybody, ""), "GET", "/healthz /livez /readyz sign-in")
	add(unscoped(everybody, ""), "POST", "logout")
	add(unscoped(managers, ""), "GET", `whoami overview attention version cluster-name feature-flags deprecated-features
		healthchecks/node health/checks/alarms health/checks/local-alarms health/checks/virtual-hosts health/checks/is-in-service
		health/checks/ready-to-serve-clients health/checks/node-is-quorum-critical health/checks/metadata-store/initialized
		health/checks/below-node-connection-limit health/checks/port-listener/{port} health/checks/protocol-listener/{protocols}
		health/checks/certificate-expiration/{within}/{unit} connections connections/username/{user} channels consumers
		exchanges queues queues/detailed bindings vhosts vhost-limits policies operator-policies shovels federation-links federation-links/state/down`)
	add(unscoped(managers, ""), "GET", `extensions health/checks/metadata-store/initialized/with-data
		health/checks/reached-target-cluster-size health/checks/quorum-queues-without-elected-leaders/all-vhosts`)
	add(unscoped(managers, ""), "GET", "events")
	add(overseen, "GET", "events/{vhost}")
	add(overseen, "GET", "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}")
	add(unscoped(monitors, ""), "GET", "/metrics/detailed nodes/{name}/memory nodes/{name}/memory/relative")
	add(unscoped(admins, ""), "GET", "auth/hash_password/{password}")
	add(overseen, "GET", `connections/{connection} connections/{connection}/channels connections/{connection}/sessions channels/{name} vhosts/{vhost}
		vhosts/{vhost}/connections vhosts/{vhost}/channels vhost-limits/{vhost} vhost-limits/{vhost}/{name} shovels/{vhost} shovels/vhost/{vhost}/{name}
		federation-links/{vhost} federation-links/{vhost}/state/down`)
	add(listed, "GET", `aliveness-test/{vhost} consumers/{vhost} exchanges/{vhost} exchanges/{vhost}/{name}
		exchanges/{vhost}/{name}/bindings/source exchanges/{vhost}/{name}/bindings/destination queues/{vhost} queues/{vhost}/{name}
		queues/{vhost}/{name}/bindings bindings/{vhost} bindings/{vhost}/e/{source}/{kind}/{name}
		bindings/{vhost}/e/{source}/{kind}/{name}/{key} policies/{vhost} operator-policies/{vhost}`)
	add(worked(""), "GET", "queues/{vhost}/{name}/messages")
	add(worked(""), "POST", "queues/{vhost}/{name}/replay")
	add(worked(""), "DELETE", `exchanges/{vhost}/{name} queues/{vhost}/{name} queues/{vhost}/{name}/contents
		bindings/{vhost}/e/{source}/{kind}/{name}/{key}`)
	add(unscoped(monitors, ""), "GET", "/metrics /metrics/per-object cluster nodes nodes/{name} deprecated-features/used")
	add(unscoped(policymakers, ""), "GET", "parameters parameters/{component} global-parameters global-parameters/{name}")
	add(unscoped(policymakers, ""), "DELETE", "global-parameters/{name}")
	add(routeRule{policymakers, admins, ""}, "GET", "policies/{vhost}/{name} parameters/{component}/{vhost} parameters/{component}/{vhost}/{name}")
	add(routeRule{policymakers, admins, ""}, "DELETE", `policies/{vhost}/{name} parameters/{component}/{vhost}/{name}
		shovels/vhost/{vhost}/{name} shovels/vhost/{vhost}/{name}/restart federation-links/vhost/{vhost}/{id}/{node}/restart`)
	add(routeRule{policymakers, admins, ""}, "POST", `shovels/vhost/{vhost}/{name}/pause shovels/vhost/{vhost}/{name}/resume
		parameters/federation-upstream/{vhost}/{name}/pause parameters/federation-upstream/{vhost}/{name}/resume`)
	add(unscoped(admins, ""), "GET", `/debug/pprof /debug/pprof/{name} users users/without-permissions users/{user} user-limits
		user-limits/{user} permissions users/{user}/permissions vhosts/{vhost}/permissions permissions/{vhost}/{user} topic-permissions
		users/{user}/topic-permissions vhosts/{vhost}/topic-permissions topic-permissions/{vhost}/{user}
		user-limits/{user}/{name} topic-permissions/{vhost}/{user}/{name}
		operator-policies/{vhost}/{name} backup definitions definitions/{vhost}`)
	add(unscoped(admins, ""), "PUT", "feature-flags/{name}/enable vhosts/{name}")
	add(unscoped(admins, ""), "POST", "vhosts/{vhost}/deletion/protection")
	add(unscoped(admins, ""), "DELETE", `vhosts/{vhost} vhosts/{vhost}/deletion/protection vhost-limits/{vhost}/{name} users/{user}
		user-limits/{user}/{name} permissions/{vhost}/{user} topic-permissions/{vhost}/{user} topic-permissions/{vhost}/{user}/{name}
		operator-policies/{vhost}/{name}`)
	return rules
}

// furnish gives a vhost one of everything, named "it", and a user.
func (n node) furnish(vhost, user, tags, pattern string) {
	n.t.Helper()
	n.want(204, "POST /api/definitions", strings.NewReplacer("VHOST", vhost, "USER", user, "TAGS", tags, "PATTERN", pattern).Replace(`{
		"users": [{"name":"USER", "password_hash":"`+passwordHash+`", "tags":"TAGS", "limits":{"max-connections":50}}],
		"vhosts": [{"name":"VHOST", "limits":{"max-queues":50, "max-connections":50}, "protected_from_deletion":false}],
		"permissions": [{"user":"USER", "vhost":"VHOST", "configure":"PATTERN", "write":"PATTERN", "read":"PATTERN"}],
		"topic_permissions": [{"user":"USER", "vhost":"VHOST", "exchange":"it", "write":".*", "read":".*"}],
		"global_parameters": [{"name":"it", "value":1}],
		"parameters": [{"vhost":"VHOST", "component":"operator_policy", "name":"it", "value":`+policyBody+`}],
		"policies": [{"vhost":"VHOST", "name":"it", `+policyBody[1:]+`],
		"queues": [{"vhost":"VHOST", "name":"it"}, {"vhost":"VHOST", "name":"from"}, {"vhost":"VHOST", "name":"to"}],
		"exchanges": [{"vhost":"VHOST", "name":"it", "type":"topic"}],
		"bindings": [{"vhost":"VHOST", "source":"it", "destination":"it", "destination_type":"queue", "routing_key":"k"}]
	}`))
}

// tenants is a broker with a user of one kind in "mine", and another's things in "secret".
type tenants struct {
	node
	kind        string
	connections map[string]*amqp.Connection // by vhost
}

func (w *tenants) owner(vhost string) string {
	if vhost == "mine" {
		return w.kind
	}
	return "secret-user"
}

// restore puts back what a request may have removed.
func (w *tenants) restore(vhost string) {
	w.t.Helper()
	tags, pattern := w.owner(vhost), ".*"
	if tags == "restricted" {
		tags, pattern = "management", "^own-"
	}
	w.furnish(vhost, w.owner(vhost), tags, pattern)
	w.call("PUT /api/permissions/"+vhost+"/guest", `{"configure":".*","write":".*","read":".*"}`)
	if w.call("GET /api/parameters/shovel/"+vhost+"/it", "").status != 200 {
		w.want(201, "PUT /api/parameters/shovel/"+vhost+"/it", shovelBody)
	}
	if w.call("GET /api/parameters/federation-upstream/"+vhost+"/it", "").status != 200 {
		w.want(201, "PUT /api/parameters/federation-upstream/"+vhost+"/it", `{"value":{"uri":"amqp://","paused":true}}`)
		w.call("PUT /api/policies/"+vhost+"/linked", `{"pattern":"^amq.match$","priority":9,"definition":{"federation-upstream":"it"}}`)
	}
	w.comesToShow("/api/federation-links/"+vhost+"?columns=upstream", `[{"upstream":"it"}]`)
	w.comesToShow("/api/shovels/"+vhost+"?columns=name", `[{"name":"it"}]`)
	if old := w.connections[vhost]; old != nil {
		_ = old.Close()
	}
	// A client can see its connection end before the broker has let go of it.
	w.comesToShow("/api/vhosts/"+vhost+"/connections", `[]`)
	w.connections[vhost], _ = w.as(w.owner(vhost)).dial(vhost)
	if vhost == "secret" {
		w.want(204, "DELETE /api/queues/secret/it/contents", "")
		w.want(200, "POST /api/exchanges/secret/it/publish", message("k", "secret message"))
	}
}

func newTenants(t *testing.T, kind string) *tenants {
	w := &tenants{start(t), kind, map[string]*amqp.Connection{}}
	w.restore("mine")
	w.restore("secret")
	return w
}

// secrets is everything about the other tenant that must not change.
func (w *tenants) secrets() (state string) {
	for _, path := range []string{
		"definitions/secret", "vhosts/secret?columns=metadata,messages", "users/secret-user", "vhosts/secret/permissions",
		"vhosts/secret/topic-permissions", "vhosts/secret/connections?columns=name",
	} {
		state += w.want(200, "GET /api/"+path, "").body
	}
	return state
}

// aim fills a route's wildcards with the things of one vhost.
func (w *tenants) aim(route, vhost string) string {
	c, name := w.connections[vhost], "it"
	connection := url.PathEscape(c.LocalAddr().String() + " -> " + c.RemoteAddr().String())
	for part, special := range map[string]string{
		"/channels/": connection + "%20(1)", "-limits/": "max-connections", "/pprof/": "goroutine", "/feature-flags/": "quorum_queue", "PUT /api/vhosts/": vhost,
	} {
		if strings.Contains(route, part) {
			name = special
		}
	}
	if strings.Contains(route, "/nodes/") {
		name = decode[struct{ Node string }](w.t, w.want(200, "GET /api/overview", "").body).Node
	}
	if strings.Contains(route, "{id}") {
		link := decode[[]struct{ ID, Node string }](w.t, w.want(200, "GET /api/federation-links/"+vhost, "").body)[0]
		route = strings.Replace(route, "{id}/{node}", link.ID+"/"+link.Node, 1)
	}
	return strings.NewReplacer(
		"{vhost}", vhost, "{user}", w.owner(vhost), "{name}", name, "{connection}", connection, "{source}", "it", "{kind}", "q", "{key}", "k",
		"{password}", "p", "{component}", "shovel", "{port}", w.amqp[strings.LastIndex(w.amqp, ":")+1:], "{protocols}", "amqp", "{within}", "1", "{unit}", "days",
	).Replace(route)
}

func TestEveryRouteAsEveryKindOfUser(t *testing.T) {
	rules := routeRules()
	for _, route := range admin.Routes() {
		if _, ruled := rules[route]; !ruled {
			t.Fatalf("%s has no rule in this test", route)
		}
	}
	if len(rules) != len(admin.Routes()) {
		t.Fatalf("%d rules for %d routes", len(rules), len(admin.Routes()))
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newTenants(t, kind)
			for _, route := range admin.Routes() {
				w.try(route, rules[route].body, "mine", rules[route].own)
				if strings.Contains(route, "{") {
					w.try(route, rules[route].body, "secret", rules[route].foreign)
				}
			}
		})
	}
	t.Run("no login", func(t *testing.T) {
		w := newTenants(t, "management")
		stranger := w.as("")
		for route, rule := range rules {
			if len(rule.own) < len(everybody) {
				stranger.want(401, w.aim(route, "mine"), rule.body)
			}
		}
	})
}

func (w *tenants) try(route, body, vhost string, who []string) {
	reads, allowed, before := strings.HasPrefix(route, "GET "), slices.Contains(who, w.kind), ""
	if !reads {
		before = w.secrets()
	}
	request := w.aim(route, vhost)
	a := w.as(w.kind).call(request, strings.ReplaceAll(body, "USER", w.kind))
	// Another's connection is not even admitted to exist.
	hidden := a.status == 404 && vhost == "secret" && (strings.Contains(route, "{connection}") || strings.Contains(route, "/channels/"))
	admitted := a.status/100 == 2 || a.status == 409 && strings.Contains(a.body, "this is a single broker")
	if allowed && !admitted || !allowed && a.status != 401 && !hidden {
		w.t.Errorf("%s: status %d, allowed is %v: %.200s", request, a.status, allowed, a.body)
	}
	if allowed && !slices.Contains(monitors, w.kind) && strings.Contains(a.body, "secret") || strings.Contains(a.body, "secret message") {
		w.t.Errorf("%s shows another vhost's things: %.300s", request, a.body)
	}
	if reads {
		return
	}
	if (w.kind != "administrator" || !allowed) && w.secrets() != before {
		w.t.Errorf("%s changed another vhost's things", request)
	}
	if a.status/100 == 2 {
		w.restore(vhost)
	}
}

// methodRule makes a client send a method. If guarded, it needs a right over something named "it".
type methodRule struct {
	guarded bool
	send    func(*amqp.Connection, *amqp.Channel) error
}

func guarded(send func(*amqp.Channel) error) methodRule {
	return methodRule{true, func(_ *amqp.Connection, ch *amqp.Channel) error { return send(ch) }}
}

func free(send func(*amqp.Channel) error) methodRule { return methodRule{false, guarded(send).send} }

func second[T any](_ T, err error) error { return err }

// answering gets a message of a queue that every kind may use, and answers it.
func answering(answer func(amqp.Delivery) error) methodRule {
	return free(func(ch *amqp.Channel) error {
		if err := cmp.Or(second(ch.QueueDeclare("own-q", true, false, false, false, nil)), ch.ExchangeDeclare("own-x", "fanout", true, false, false, false, nil),
			ch.QueueBind("own-q", "", "own-x", false, nil), publishConfirmed(ch, "own-x", "")); err != nil {
			return err
		}
		d, _, err := ch.Get("own-q", false)
		return cmp.Or(err, answer(d), ch.Qos(1, 0, false))
	})
}

var methodRules = map[proto.MethodID]methodRule{
	proto.IDExchangeDeclare: guarded(func(ch *amqp.Channel) error { return ch.ExchangeDeclare("it", "topic", true, false, false, false, nil) }),
	proto.IDExchangeDelete:  guarded(func(ch *amqp.Channel) error { return ch.ExchangeDelete("it", false, false) }),
	proto.IDExchangeBind:    guarded(func(ch *amqp.Channel) error { return ch.ExchangeBind("it", "k", "amq.topic", false, nil) }),
	proto.IDExchangeUnbind:  guarded(func(ch *amqp.Channel) error { return ch.ExchangeUnbind("it", "k", "amq.topic", false, nil) }),
	proto.IDQueueDeclare:    guarded(func(ch *amqp.Channel) error { return second(ch.QueueDeclare("it", true, false, false, false, nil)) }),
	proto.IDQueueBind:       guarded(func(ch *amqp.Channel) error { return ch.QueueBind("it", "new", "it", false, nil) }),
	proto.IDQueueUnbind:     guarded(func(ch *amqp.Channel) error { return ch.QueueUnbind("it", "k", "it", nil) }),
	proto.IDQueuePurge:      guarded(func(ch *amqp.Channel) error { return second(ch.QueuePurge("it", false)) }),
	proto.IDQueueDelete:     guarded(func(ch *amqp.Channel) error { return second(ch.QueueDelete("it", false, false, false)) }),
	proto.IDBasicConsume:    guarded(func(ch *amqp.Channel) error { return second(ch.Consume("it", "", true, false, false, false, nil)) }),
	proto.IDBasicPublish:    guarded(func(ch *amqp.Channel) error { return publishConfirmed(ch, "it", "k") }),
	proto.IDBasicGet:        guarded(func(ch *amqp.Channel) error { _, _, err := ch.Get("it", true); return err }),

	proto.IDBasicAck:      answering(func(d amqp.Delivery) error { return d.Ack(false) }),
	proto.IDBasicNack:     answering(func(d amqp.Delivery) error { return d.Nack(false, false) }),
	proto.IDBasicReject:   answering(func(d amqp.Delivery) error { return d.Reject(false) }),
	proto.IDBasicQos:      free(func(ch *amqp.Channel) error { return ch.Qos(1, 0, false) }),
	proto.IDBasicCancel:   free(func(ch *amqp.Channel) error { return ch.Cancel("none", false) }),
	proto.IDBasicRecover:  free(func(ch *amqp.Channel) error { return ch.Recover(true) }), //nolint:staticcheck // clients still send it
	proto.IDChannelFlow:   free(func(ch *amqp.Channel) error { return ch.Flow(true) }),
	proto.IDChannelClose:  free((*amqp.Channel).Close),
	proto.IDConfirmSelect: free(func(ch *amqp.Channel) error { return ch.Confirm(false) }),
	proto.IDTxSelect:      free((*amqp.Channel).Tx),
	proto.IDTxCommit:      free(func(ch *amqp.Channel) error { return cmp.Or(ch.Tx(), ch.TxCommit()) }),
	proto.IDTxRollback:    free(func(ch *amqp.Channel) error { return cmp.Or(ch.Tx(), ch.TxRollback()) }),

	proto.IDChannelOpen:     {false, func(c *amqp.Connection, _ *amqp.Channel) error { return second(c.Channel()) }},
	proto.IDConnectionClose: {false, func(c *amqp.Connection, _ *amqp.Channel) error { return c.Close() }},
}

// namesNothing holds the other methods, besides replies: those of the handshake, those that only
// the broker sends, and those that the client library lacks. Only connection.open names a thing.
var namesNothing = []proto.MethodID{
	proto.IDConnectionStart, proto.IDConnectionSecure, proto.IDConnectionTune, proto.IDConnectionOpen,
	proto.IDConnectionBlocked, proto.IDConnectionUnblocked, proto.IDBasicReturn, proto.IDBasicDeliver, proto.IDBasicGetEmpty,
	proto.IDConnectionUpdateSecret, proto.IDAccessRequest, proto.IDBasicRecoverAsync,
}

func TestEveryMethodAsEveryKindOfUser(t *testing.T) {
	for id := range proto.MethodID(100 << 16) {
		if m := proto.NewMethod(id); m != nil && methodRules[id].send == nil && !slices.Contains(namesNothing, id) && !strings.HasSuffix(fmt.Sprintf("%T", m), "Ok") {
			t.Errorf("%T has no rule in this test", m)
		}
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newTenants(t, kind)
			before := w.secrets()
			if _, err := w.as(kind).tryDial("secret"); err == nil {
				t.Error("connected to another's vhost")
			}
			for id, rule := range methodRules {
				want := 0
				if rule.guarded && kind == "restricted" {
					want = proto.AccessRefused
				}
				connection, ch := w.as(kind).dial("mine")
				if err := rule.send(connection, ch); replyCode(err) != want {
					t.Errorf("%T: %v, want code %d", proto.NewMethod(id), err, want)
				}
				_ = connection.Close()
				if w.secrets() != before {
					t.Fatalf("%T changed another vhost's things", proto.NewMethod(id))
				}
				w.restore("mine")
			}
		})
	}
}
