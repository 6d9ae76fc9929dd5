//go:build browser

package browser

import (
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestPoliciesAndLimitsTakeEffect(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	declare(t, p.broker.Channel(), "orders", nil)
	p.open("Policies")
	p.click("Add policy")
	p.fill("Name", "short")
	p.fill("Pattern", "^ord")
	p.addPair("setting", "max-length", "5")
	p.submit("Save")
	p.click("Edit")
	p.fill("Value of setting 1", "7")
	p.submit("Save")
	p.visit("#/queues/%2F/orders")
	p.see(".facts", "max-length: 7")
	p.open("Policies")
	p.click("Delete")
	p.submit("Delete policy")
	p.see(".empty", "There are no policies")

	p.open("Limits")
	p.click("Limit a vhost")
	p.choose("Limit", "max-queues")
	p.fill("Value", "1")
	p.submit("Save")
	if _, err := p.broker.Channel().QueueDeclare("second", true, false, false, false, nil); err == nil {
		t.Error("a queue was declared past the limit")
	}
	p.click("Clear")
	p.submit("Clear")
	declare(t, p.broker.Channel(), "second", nil)
}

func TestEditingAUserKeepsTheirPassword(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	p.expectError("status of 412")
	p.open("Users")
	p.click("Add user")
	p.fill("Name", "guest")
	p.fill("Password", "secret")
	p.click("Add user")
	p.see(".problem", "already exists")
	p.fill("Name", "grace")
	p.submit("Add user")
	p.click("Edit")
	p.click("monitoring")
	p.submit("Save")
	p.click("Set topic permissions")
	p.fill("Write", "^logs")
	p.submit("Save")
	p.see("td", "^logs")
	p.click("Clear")
	p.submit("Clear")
	p.seeNo("td", "^logs")

	grace := openTab(t, p.broker)
	grace.logIn("grace", "secret")
	grace.expectError("status of 401")
	p.click("Delete")
	p.submit("Delete user")
	grace.see(".login", "your user was deleted")
}

func TestExportedDefinitionsBringBackADeletedVHost(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	declare(t, p.broker.Channel(), "precious", nil)
	p.open("Definitions")
	file := p.download("Export", "leveret-definitions.json")

	p.visit("#/vhosts/%2F")
	p.click("Delete")
	p.fill("Type its name to confirm", "wrong")
	p.click("Delete vhost")
	p.see(".problem", "That is not the name")
	p.fill("Type its name to confirm", "/")
	p.submit("Delete vhost")
	p.see(".empty", "There are no vhosts")

	p.open("Definitions")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	p.click("Import")
	p.see(".outcome", "Imported leveret-definitions.json")
	p.open("Queues")
	p.see("td", "precious")
}

// The file is what RabbitMQ 4.2.5 gave for GET /api/definitions, unchanged.
func TestARabbitMQExportIsImportedAndWorks(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	file, err := filepath.Abs("testdata/rabbitmq-4.2.5.json")
	must(t, err)
	p.open("Definitions")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	p.expectError("status of 401")
	p.click("Import")
	// Its guest has the same password with another salt, which nobody can tell from another password.
	p.see(".login", "Imported rabbitmq-4.2.5.json")
	p.see(".login", "your password was changed")
	p.logIn("ada", "analytical engine")
	p.see(".outcome", "queues: 4")
	p.see(".outcome", "a quorum queue has one copy")

	p.visit("#/exchanges/shop/orders")
	p.click("Publish")
	p.fill("Routing key", "order.paid")
	p.addPair("header", "region", "eu")
	p.submit("Publish")
	p.visit("#/queues/shop/billing")
	p.see(".facts", "quorum, durable")
	p.seeFigure("Ready", "1")
	p.open("Shovels")
	p.await("document.querySelector('td.number')?.textContent === '1'")
}

func TestAShovelIsAddedEditedPausedRestartedAndDeleted(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	ch := p.broker.Channel()
	declare(t, ch, "from", nil)
	declare(t, ch, "to", nil)
	publish(t, ch, "from", "cargo")
	deliveries := consume(t, ch, "to", "")

	p.open("Shovels")
	p.click("Add shovel")
	p.fill("Name", "mover")
	p.fill("Source queue", "from")
	p.fill("Destination URI", p.broker.URL+"%2F")
	p.fill("Destination queue", "to")
	p.submit("Add shovel")
	receive(t, deliveries, "cargo")
	p.see("td", "running")
	p.see("td", p.broker.AMQPAddr)
	p.seeNo("td", "guest:guest")

	declare(t, ch, "elsewhere", nil)
	p.click("Edit")
	p.fill("Destination queue", "elsewhere")
	p.addPair("key", "dest-add-timestamp-header", "true")
	p.submit("Save")
	p.see("td", "elsewhere")
	p.click("Edit")
	p.await("field('Value of key 1')?.value === 'true'")
	p.submit("Save")
	publish(t, ch, "from", "more cargo")
	if moved := receive(t, consume(t, ch, "elsewhere", ""), "more cargo"); moved.Headers["x-shovelled-timestamp"] == nil {
		t.Errorf("the edited shovel set the headers %v", moved.Headers)
	}

	p.click("Pause")
	p.see("td", "paused")
	p.click("Resume")
	p.see("td", "running")

	p.click("Restart")
	p.submit("Restart shovel")
	p.see("td", "running")
	p.click("Delete")
	p.submit("Delete shovel")
	p.see(".empty", "There are no shovels")
}
