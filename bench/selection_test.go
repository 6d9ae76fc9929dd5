package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

func selectByFlags(t *testing.T, flags string) ([]Workload, error) {
	t.Helper()
	var s Selection
	if _, err := kong.Must(&s, kong.Vars{"workloads": WorkloadNames()}).Parse(strings.Fields(flags)); err != nil {
		return nil, err
	}
	workloads, err := s.Workloads()
	if err != nil {
		return nil, err
	}
	return workloads, validate([]Broker{{}}, workloads)
}

func TestFlagsSelectWorkloads(t *testing.T) {
	for flags, want := range map[string]func([]Workload) bool{
		"":                                      func(w []Workload) bool { return len(w) == 10 && w[0].Prefetch == 1000 && w[7].Prefetch == 16 },
		"-w features,extensions,backlogs,paced": func(w []Workload) bool { return len(w) == 16 && w[15].Rate == 5000 },
		"-w backlog --messages 7":               func(w []Workload) bool { return w[0].Messages == 7 },
		"--body-bytes 1000000":                  func(w []Workload) bool { return w[0].Prefetch == 16 && w[0].AckEvery == 16 },
		"--ack-every 0 --window 0":              func(w []Workload) bool { return w[0].Prefetch == 0 && !w[0].confirms() },
		"--no-persistent":                       func(w []Workload) bool { return len(w) == 1 && !w[0].Persistent },
		"--exchange topic --queues 3": func(w []Workload) bool {
			return w[0].Bindings == 3
		},
		"--queue-arg a=1 --queue-arg b=true --queue-arg c=x": func(w []Workload) bool {
			return w[0].QueueArgs["a"] == int64(1) && w[0].QueueArgs["b"] == true && w[0].QueueArgs["c"] == "x"
		},
	} {
		if workloads, err := selectByFlags(t, flags); err != nil || !want(workloads) {
			t.Errorf("%q: %+v, %v", flags, workloads, err)
		}
	}
}

func TestFlagsWithoutEffectAreRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"-w confirm --queues 2":                    "fixed",
		"-w nothing":                               "no workload",
		"--messages 5":                             "no effect",
		"--bindings 5":                             "no effect",
		"--exchange fanout --bindings 5":           "no effect",
		"--ack-every 0 --prefetch 5":               "no effect",
		"--ack-every 50 --prefetch 5":              "never reached",
		"--exchange topic --queues 3 --bindings 2": "bindings",
		"--publishers 0":                           "publishers must be",
		"--body-bytes 999999999999":                "body size must be",
		"--queue-arg x-queue-type=quorum":          "URL",
	} {
		if _, err := selectByFlags(t, flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", flags, err, want)
		}
	}
	if err := (&Options{Duration: time.Second}).complete(BacklogWorkloads()); err == nil {
		t.Error("a duration was accepted for backlogs alone")
	}
}

func TestBrokerURLs(t *testing.T) {
	for url, want := range map[string]Broker{
		"amqp://h?name=rabbit@h": {Name: "rabbit@h", Address: "h:5672", User: "guest", Password: "guest", Vhost: "/"},
		"amqp://h":               {Name: "h:5672", Address: "h:5672", User: "guest", Password: "guest", Vhost: "/"},
		"amqp://u:p%40@[::1]:1/a%2Fb?name=n&queue-type=quorum": {Name: "n", Address: "[::1]:1", User: "u", Password: "p@", Vhost: "a/b", QueueType: "quorum"},
	} {
		if got, err := ParseBroker(url); err != nil || got != want {
			t.Errorf("%s: %+v, %v", url, got, err)
		}
	}
	for _, rest := range []string{"", "h:x", "h?pid=x", "h?pid=99999999", "h?queue-type=x", "h?ca=f", "h?colour=red", "h?name=a&name=b", "h#name=a"} {
		if _, err := ParseBroker("amqp://u:secret@" + rest); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want an error without the password", rest, err)
		}
	}
}

func topicMatches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	}
	return len(key) > 0 && slices.Contains([]string{"*", key[0]}, pattern[0]) && topicMatches(pattern[1:], key[1:])
}

func TestEachTopicKeyMatchesOneBinding(t *testing.T) {
	for i := range 120 {
		key := strings.Split(bindingOf("topic", i).key, ".")
		for j := range 120 {
			pattern := bindingOf("topic", j).pattern
			if len(key) != 5 || topicMatches(strings.Split(pattern, "."), key) != (i == j) {
				t.Fatalf("key %d %q against binding %d %q", i, key, j, pattern)
			}
		}
	}
}
