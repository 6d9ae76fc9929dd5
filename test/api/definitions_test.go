package api

import (
	_ "embed"
	"mime/multipart"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// oldExport has the spellings of older releases, and things that have no effect here.
//
//go:embed testdata/old.json
var oldExport string

func TestAnOldExportImportsWithNotes(t *testing.T) {
	n := start(t)
	n.answers("POST /api/definitions?notes=true", oldExport, `{
		"imported":{"users":2,"vhosts":1,"permissions":1,"topic_permissions":1,"global_parameters":1,"parameters":2,"policies":1,"queues":2,"exchanges":1,"bindings":1},
		"notes":[
		"policy 'ha' in vhost '/shop': no effect, because every node has every queue: ha-mode",
		"queue 'ledger' in vhost '/shop': a quorum queue has one copy on a single node",
		"binding from 'amq.rabbitmq.log' to 'ledger' in vhost '/shop': left out: no exchange 'amq.rabbitmq.log' in vhost '/shop'"]}`)
	shop := n.as("shop")
	shop.answers("POST /api/exchanges/%2Fshop/events/publish", message("order.new", ""), `{"routed":true}`)
	shop.shows("/api/queues?columns=name,type,durable,effective_policy_definition", `[
		{"name":"ledger","type":"quorum","durable":true,"effective_policy_definition":{"max-length":500}},
		{"name":"orders","type":"classic","durable":true,"effective_policy_definition":{"max-length":500,"ha-mode":"all","message-ttl":60000}}]`)
	shop.shows("/api/vhost-limits", `[{"vhost":"/shop","value":{"max-queues":10},"usage":{"max-queues":2}}]`)
	shop.shows("/api/cluster-name", `{"name":"rabbit@old"}`)
}

func TestAnExportImportsToTheSame(t *testing.T) {
	from, to := start(t), start(t)
	from.want(204, "POST /api/definitions", oldExport)
	from.want(201, "PUT /api/policies/%2Fshop/mirror", `{"pattern":"","definition":{"ha-mode":"all"}}`)
	export := from.want(200, "GET /api/definitions", "").body
	if strings.Contains(export, "ha-mode") || !strings.Contains(export, "mirror") {
		t.Errorf("the export must keep each policy, without what RabbitMQ 4 refuses: %s", export)
	}
	for range 2 {
		to.want(204, "POST /api/definitions", export)
		to.shows("/api/definitions", export)
	}
	export = from.want(200, "GET /api/definitions/%2Fshop", "").body
	to.refuses(400, "POST /api/definitions", export, "names no vhost")
	to.want(204, "POST /api/definitions/%2F", export)
	to.shows("/api/definitions/%2F", export)
}

func TestEncodingAndLineEndsMakeNoDifference(t *testing.T) {
	plain := start(t)
	plain.want(204, "POST /api/definitions", oldExport)
	const path = "/api/definitions?columns=vhosts,queues,bindings,policies"
	want := plain.want(200, "GET "+path, "").body

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(oldExport)
	must(t, err)
	var upload strings.Builder
	form := multipart.NewWriter(&upload)
	must(t, form.WriteField("redirect", "/"))
	must(t, form.WriteField("file", oldExport))
	must(t, form.Close())
	for body, contentType := range map[string]string{
		"\ufeff" + strings.ReplaceAll(oldExport, "\n", "\r\n\r\n"): "application/json",

		wide: "application/json", upload.String(): form.FormDataContentType(),
	} {
		n := start(t)
		n.with("Content-Type", contentType).want(204, "POST /api/definitions", body)
		n.shows(path, want)
	}
}

func TestAFailedImportChangesNothingAndNamesTheEntry(t *testing.T) {
	n := start(t)
	before := n.want(200, "GET /api/definitions", "").body
	for _, c := range []struct{ old, broken, reason string }{
		{`"destination": "orders"`, `"destination": "lost"`, "binding from 'events' to 'lost' in vhost '/shop'"},
		{`"events", "vhost": "/shop", "type": "topic"`, `"events", "vhost": "/shop", "type": "x-odd"`, "exchange 'events' in vhost '/shop'"},
		{`"type": "quorum"`, `"durable": 3`, "queues, entry 2 ('ledger')"},
		{`"configure": ".*"`, `"configure": "("`, "permissions, entry 1 ('shop')"},
		{`"password_hash": ""`, `"password_hash": "!"`, "user 'cert'"},
		{`"message-ttl": 60000`, `"message-ttl": "soon"`, "policy 'ha'"},
	} {
		n.refuses(400, "POST /api/definitions", strings.Replace(oldExport, c.old, c.broken, 1), c.reason)
		n.refuses(400, "POST /api/check-definitions", strings.Replace(oldExport, c.old, c.broken, 1), c.reason)
		n.shows("/api/definitions", before)
	}
}

func TestALargeBodyIsRefusedUnread(t *testing.T) {
	n := start(t).with("Expect", "100-continue")
	large := strings.Repeat(" ", 20<<20) + "{}"
	n.refuses(413, "POST /api/definitions", large, "limit")
	n.refuses(413, "PUT /api/queues/%2F/q", large, "limit")
}

func TestACheckAnswersAsTheImportAndChangesNothing(t *testing.T) {
	n := start(t)
	before := n.want(200, "GET /api/definitions", "").body
	answer := n.want(200, "POST /api/check-definitions", oldExport).body
	n.shows("/api/definitions", before)
	n.answers("POST /api/definitions?notes=true", oldExport, answer)
}

func TestAFileWithNoDefinitionsIsRefused(t *testing.T) {
	n := start(t)
	n.refuses(400, "POST /api/definitions", `{"error":"not_authorized","reason":"Not_Authorized"}`, `but the error "not_authorized"`)
	for _, body := range []string{`{}`, `null`, `{"queues":null}`, `{"rabbit_version":"4.2.5"}`, `{"definitions":{"queues":[]}}`} {
		n.refuses(400, "POST /api/definitions", body, "no definitions in it")
		n.refuses(400, "POST /api/definitions/%2F", body, "no definitions in it")
	}
	empty := n.want(200, "GET /api/definitions/%2F", "").body
	n.answers("POST /api/definitions/%2F?notes=true", empty, `{"imported":{},"notes":[]}`)
	n.answers("POST /api/definitions/%2F?notes=true", `{"Queues":[{"name":"q"}],"bindngs":[{}]}`,
		`{"imported":{"queues":1},"notes":["the list 'bindngs': left out, because definitions have no such section"]}`)
}

func TestSeveralVHostsAreNotMergedIntoOne(t *testing.T) {
	n := start(t)
	for _, body := range []string{
		`{"vhosts":[{"name":"a"},{"name":"b"}],"queues":[{"vhost":"a","name":"q"}]}`,
		`{"queues":[{"vhost":"a","name":"q"}],"policies":[{"vhost":"b","name":"p","pattern":"","definition":{"max-length":1}}]}`,
	} {
		n.refuses(400, "POST /api/definitions/%2F", body, "2 vhosts")
	}
	n.shows("/api/queues", `[]`)
	n.want(204, "POST /api/definitions/%2F", `{"queues":[{"vhost":"a","name":"q"}]}`)
}

func TestBindingsOfAnExchangeThatRabbitmqctlLeftOutAreNamed(t *testing.T) {
	const topology = `"queues":[{"vhost":"/","name":"q"}],"bindings":[
		{"vhost":"/","source":"inner","destination":"q","destination_type":"queue"},
		{"vhost":"/","source":"amq.topic","destination":"inner","destination_type":"exchange"},
		{"vhost":"/","source":"amq.topic","destination":"q","destination_type":"queue"}]}`
	const why = `left out: no exchange 'inner' in vhost '/'; rabbitmqctl exports no internal exchange, but the HTTP API does`
	n := start(t)
	n.refuses(400, "POST /api/definitions", `{`+topology, "no exchange 'inner'") // in a file that a person wrote, it is a slip
	n.answers("POST /api/definitions?notes=true", `{"rabbit_version":"4.2.5",`+topology, `{"imported":{"queues":1,"bindings":1},"notes":[
		"binding from 'inner' to 'q' in vhost '/': `+why+`", "binding from 'amq.topic' to 'inner' in vhost '/': `+why+`"]}`)
}

func TestAShovelWithNoLoginIsLeftOut(t *testing.T) {
	n := start(t)
	answer := n.want(200, "POST /api/definitions?notes=true", `{"queues":[{"vhost":"/","name":"q"}],"parameters":[
		{"vhost":"/","component":"shovel","name":"s","value":{"src-uri":"amqp://localhost:1","src-queue":"q","dest-uri":"amqp://","dest-queue":"r"}}]}`).body
	if !strings.Contains(answer, "shovel 's' in vhost '/': left out") || !strings.Contains(answer, "no default login") {
		t.Errorf("the answer does not say that the shovel was left out, and why: %s", answer)
	}
	n.shows("/api/queues?columns=name", `[{"name":"q"}]`)
	n.shows("/api/parameters", `[]`)
}
