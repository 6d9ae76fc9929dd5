//go:build browser

package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"
)

const awkward = `<img src=x onerror=alert(1)>/%2F%#?&+"队列"`

func TestAwkwardNamesShowAsTextAndLink(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	vhost, queue, exchange := "v"+awkward, "q"+awkward, "x"+awkward
	p.open("Vhosts")
	p.click("Add vhost")
	p.fill("Name", vhost)
	p.submit("Add vhost")
	p.click("Show queues")
	p.await(script("field('Vhost')?.value === %s", vhost)) // a form offers the vhosts known when it opens
	p.click("Add queue")
	p.fill("Name", queue)
	p.submit("Add queue")
	p.see(".detail", vhost)
	p.open("Exchanges")
	p.click("Add exchange")
	p.fill("Name", exchange)
	p.choose("Vhost", vhost)
	p.submit("Add exchange")
	p.click("Add binding")
	p.fill("To", queue)
	p.fill("Routing key", awkward)
	p.submit("Bind")
	p.click("Publish")
	p.fill("Routing key", awkward)
	p.fill("Body", "<script>"+awkward)
	p.addPair("header", "h"+awkward, awkward)
	p.submit("Publish")

	p.click("Show routing")
	p.await(script("document.querySelector('.node.queue title')?.textContent.includes(%s)", queue))
	p.clickOn("document.querySelector('.node.queue')")
	p.click(queue)
	p.see("h1", queue)
	p.do(chromedp.Reload())
	p.click("Messages")
	p.clickOn("document.querySelector('summary')")
	p.see("pre", "<script>"+awkward)
	p.see(".pairs", "h"+awkward+": "+awkward)
	p.await("!document.querySelector('main img, main script')")

	p.click("Bindings")
	p.click("Unbind")
	p.submit("Unbind")
	p.seeNo("td", exchange)
	p.open("Queues")
	p.fill("Search queues", awkward)
	p.await("location.hash.includes('q=')")
	p.click(queue)
	p.seeFigure("Ready", "1")
}

func TestBinaryAndLargeNumbersShowExactly(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	ch := p.broker.Channel()
	declare(t, ch, "raw", nil)
	must(t, ch.Publish("", "raw", false, false, amqp.Publishing{
		Body:    []byte{0xff, 0x00, 0xfe, '<', 'b', '>'},
		Headers: amqp.Table{"id": int64(9007199254740993), "blob": []byte{0xff, 0xfe}, "x-death": "not a list"},
	}))
	p.visit("#/queues/%2F/raw?tab=messages")
	p.clickOn("document.querySelector('summary')")
	p.see("pre", "ff 00 fe 3c 62 3e")
	p.see(".pairs", "id: 9007199254740993")
	p.see(".pairs", "blob: ")
}

// A browser resolves "." in a path, so queues/%2F/./contents would name the queue "contents".
func TestADotNameNeverActsOnSomethingElse(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	declare(t, p.broker.Channel(), ".", nil)
	p.open("Queues")
	p.click(".")
	p.see(".problem", "Use leveretctl")
}

func TestInlineScriptIsRefused(t *testing.T) {
	t.Parallel()
	p := openAsGuest(t)
	p.expectError("Content Security Policy")
	p.do(chromedp.Evaluate[chromedp.Void](`
		addEventListener('securitypolicyviolation', () => { window.refused = true; });
		document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran = true' }));`))
	p.await("window.refused && !window.ran")
}
