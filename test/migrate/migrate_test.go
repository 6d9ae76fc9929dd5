package migrate_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

// startPair starts two brokers, and declares queues at the first.
func startPair(t *testing.T, queues ...string) (from, to site, ch *amqp.Channel) {
	t.Parallel()
	from, to = startLeveret(t), startLeveret(t)
	ch = from.channel("guest", "guest", "/")
	for _, queue := range queues {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		must(t, err)
	}
	return from, to, ch
}

func TestMigrationSurvivesAKill(t *testing.T) {
	t.Parallel()
	checkKilledMigration(t, startLeveret(t), 3000)
}

func TestInterruptRepeatsNothing(t *testing.T) {
	const count = 10_000
	from, to, ch := startPair(t, "work")
	publish(t, ch, "", "work", "guest", 0, count)
	to.signalAfter(1500, from, os.Interrupt)
	to.checkNoTemporaries()
	from.checkNoTemporaries()
	to.Run(from.migration()...)
	if repeats := checkArrived(t, to.channel("guest", "guest", "/"), "work", "work", "guest", count, nil); repeats > 0 {
		t.Errorf("%d messages arrived twice", repeats)
	}
}

func TestCases(t *testing.T) {
	t.Parallel()
	for name, check := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, newTeam(startLeveret(t)))
		})
	}
}

func TestDryRunShowsThePlanAndChangesNothing(t *testing.T) {
	from, to, ch := startPair(t, "work")
	publish(t, ch, "", "work", "guest", 0, 3)
	_, err := ch.QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	unnamed, err := ch.QueueDeclare("", true, false, false, false, nil)
	must(t, err)
	from.Run("set_policy", "ha", ".*", `{"shards-per-node":5}`)
	before := from.Run("export_definitions", "-") + to.Run("export_definitions", "-")

	contains(t, to.Run(from.migration("--dry-run")...), "1 policy", "Move about 3 messages of 1 queue", "'mine' in vhost '/'", unnamed.Name, "shards-per-node", "may arrive twice")
	if diff := cmp.Diff(before, from.Run("export_definitions", "-")+to.Run("export_definitions", "-")); diff != "" {
		t.Errorf("the dry run changed definitions:\n%s", diff)
	}
	contains(t, to.Run("migrate", "--from", from.httpURL), "3 queued messages stay at the source")
	to.Prints("work\t0\n", "-s", "list_queues")
	from.Prints(unnamed.Name+"\t0\nmine\t0\nwork\t3\n", "-s", "list_queues")
}

func TestAutoDeleteQueueOutlivesItsMove(t *testing.T) {
	from, to, ch := startPair(t)
	_, err := ch.QueueDeclare("fragile", true, true, false, false, nil)
	must(t, err)
	publish(t, ch, "", "fragile", "guest", 0, 5)
	to.Run(from.migration()...)
	from.Prints("fragile\t0\n", "-s", "list_queues")
	checkArrived(t, to.channel("guest", "guest", "/"), "fragile", "fragile", "guest", 5, nil)
}

func TestRefusedMessagesStayAtTheSource(t *testing.T) {
	from, to, ch := startPair(t, "full", "other")
	publish(t, ch, "", "full", "guest", 0, 10)
	publish(t, ch, "", "other", "guest", 0, 2)
	to.Run("set_policy", "small", "^full$", `{"max-length":4,"overflow":"reject-publish"}`)
	to.Fails(70, "queue 'full' in vhost '/': the destination refused", from.migration()...)
	from.Await("full\t6\nother\t0\n", "-s", "list_queues")
	to.checkNoTemporaries()

	to.Run("clear_policy", "small")
	to.Run(from.migration()...)
	if repeats := checkArrived(t, to.channel("guest", "guest", "/"), "full", "full", "guest", 10, nil); repeats > 0 {
		t.Errorf("%d messages arrived twice", repeats)
	}
}

func TestOwnPasswordIsReplacedLast(t *testing.T) {
	from, to, ch := startPair(t, "work")
	publish(t, ch, "", "work", "guest", 0, 3)
	from.Run("add_user", "admin", "old")
	to.Run("add_user", "admin", "new")
	to.Run("set_user_tags", "admin", "administrator")
	remote := ctltest.New(t, "LEVERET_URL="+strings.Replace(to.httpURL, "//", "//admin:new@", 1))

	contains(t, remote.Run(from.migration()...), "Last, give user 'admin'", "3 messages moved")
	to.Run("authenticate_user", "admin", "old")
	to.checkNoTemporaries()
}

func TestGivenLoginIsUsedAtTheSource(t *testing.T) {
	from, to, ch := startPair(t, "work")
	publish(t, ch, "", "work", "guest", 0, 3)
	to.Fails(70, "connecting to the source", from.migration("--from-amqp", "amqp://guest:wrong@"+from.amqpAddr)...)
	to.Fails(70, "connecting to the source", from.migration("--dry-run", "--from-amqp", "amqp://guest:wrong@"+from.amqpAddr)...)
	to.Fails(70, "does not speak valid AMQP", from.migration("--dry-run", "--to-amqp", strings.Replace(to.httpURL, "http", "amqp", 1))...)
	contains(t, to.Run(from.migration("--from-amqp", "amqp://guest:guest@"+from.amqpAddr)...), "guest:xxxxx@", "3 messages moved")
}

func TestBrokerIsNotMovedIntoItself(t *testing.T) {
	t.Parallel()
	only := startLeveret(t)
	only.Fails(70, "the same broker", only.migration()...)
	only.Fails(70, "the same broker", only.migration("--dry-run")...)
	only.Fails(70, "the same broker", "migrate", "--from", only.httpURL)
	only.checkNoTemporaries()
}

// The source is a stand-in, because only a RabbitMQ with plugins could export all of this.
func TestWhatCannotCarryOverIsNamedAndLeftOut(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		"/api/overview":          `{"listeners":[{"node":"a","protocol":"mqtt"},{"node":"a","protocol":"stream"},{"node":"b","protocol":"amqp"}]}`,
		"/api/queues":            `[]`,
		"/api/policies":          `[]`,
		"/api/operator-policies": `[]`,
		"/api/users":             `[]`,
		"/api/definitions": `{
			"users":[{"name":"app","password_hash":"","tags":""}],
			"permissions":[{"user":"app","vhost":"/","configure":"(*ACCEPT)","write":"","read":""}],
			"parameters":[{"vhost":"/","component":"federation-upstream","name":"east","value":{}},
				{"vhost":"/","component":"shovel","name":"anonymous","value":{"src-uri":"amqp://","src-queue":"work","dest-uri":"amqp://broker.invalid"}},
				{"vhost":"/","component":"shovel","name":"modern","value":{"src-protocol":"amqp10"}},
				{"vhost":"/","component":"shovel","name":"plain","value":{"src-uri":"amqp://","src-exchange":"amq.topic","dest-uri":"amqp://","dest-queue":"work"}}],
			"queues":[{"vhost":"/","name":"work","durable":true}],
			"exchanges":[{"vhost":"/","name":"dice","type":"x-random","durable":true}],
			"bindings":[{"vhost":"/","source":"dice","destination":"work","destination_type":"queue"}]}`,
	}
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, answers[r.URL.Path]) }))
	defer source.Close()
	to := startLeveret(t)
	contains(t, to.Run("migrate", "--from", source.URL), "cluster of 2 nodes", "listens for stream.", "retained messages", "x-random", "Federation upstream 'east'", "permissions of user 'app'",
		"Shovel 'anonymous'", "no default login", "AMQP 1.0", "Shovel 'plain' in vhost '/' is copied paused")
	to.Await("plain\n", "-s", "shovel_status", "name")
	to.Run("delete_shovel", "plain")
	to.Await("work\t0\n", "-s", "list_queues")
	to.Prints("", "-s", "list_user_permissions", "app")
}

func TestDryRunFailsIfTheImportWould(t *testing.T) {
	from, to, _ := startPair(t, "first", "second")
	to.Run("set_vhost_limits", `{"max-queues":1}`)
	for _, flag := range []string{"--dry-run", "--yes"} {
		to.Fails(65, "queue limit", "migrate", "--from", from.httpURL, flag)
		to.Prints("", "-s", "list_queues")
	}
}

func TestAGuestWithAPasswordOfItsOwnStays(t *testing.T) {
	from, to, _ := startPair(t)
	from = from.withoutGuest()
	to.Run("change_password", "guest", "chosen")
	to.Run(from.migration()...)
	to.Run("authenticate_user", "guest", "chosen")
}

func TestChoicesThatPickNothingAreRefused(t *testing.T) {
	from, to, _ := startPair(t, "work")
	to.Fails(70, "the source has no vhost 'shpo'", from.migration("--vhost", "shpo")...)
	to.Fails(70, "no queue that can be moved matches", from.migration("--queues", "^jobs$")...)
	to.Fails(64, "--queues", from.migration("--queues", "(")...)
	to.Fails(64, "--queues", from.migration("--queues", "")...)
	to.Fails(64, "need --messages", "migrate", "--from", from.httpURL, "--queues", "work")
	to.Prints("", "-s", "list_queues")
}
