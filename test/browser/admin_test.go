//go:build browser

package browser

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/leveretmq/leveret/test/brokertest"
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
	p.open("Users")
	p.click("Add user")
	p.fill("Name", "guest")
	p.fill("Password", "secret")
	p.click("Add user")
	p.see(".problem", "already a user named guest")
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
	grace.await("field('Username')")
}

func TestExportedDefinitionsBringBackADeletedVHost(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	declare(t, p.broker.Channel(), "precious", nil)
	downloads := t.TempDir()
	_, err := chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: downloads, BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID,
	})
	must(t, err)
	p.open("Definitions")
	p.click("Export")
	file := filepath.Join(downloads, "leveret-definitions.json")
	for deadline := time.Now().Add(brokertest.Patience); ; time.Sleep(20 * time.Millisecond) {
		if info, err := os.Stat(file); err == nil && info.Size() > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("nothing was downloaded: %v", err)
		}
	}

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

func TestAShovelIsAddedRestartedAndDeleted(t *testing.T) {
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

	p.click("Restart")
	p.submit("Restart shovel")
	p.see("td", "running")
	p.click("Delete")
	p.submit("Delete shovel")
	p.see(".empty", "There are no shovels")
}
