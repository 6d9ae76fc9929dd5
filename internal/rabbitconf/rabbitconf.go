// Package rabbitconf translates RabbitMQ's configuration files and RABBITMQ_* variables into the
// settings of leveret serve.
//
// Every source is first read into the keys of rabbitmq.conf. Each part of the translation then takes
// the keys that it can honour. A key that is left over is named, and is an error if it concerns
// access or TLS. No message quotes a value, which may be a password.
package rabbitconf

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Translation is what RabbitMQ's configuration means here.
type Translation struct {
	// Settings is by the name of a flag.
	Settings map[string]Setting
	// Notes name what is not honoured.
	Notes []Note
}

// A Setting is the value of a flag.
type Setting struct {
	Value  any // a string, or for a list a []any of strings
	Origin string
}

// A Note says why a key, variable or plugin has no effect.
type Note struct{ Origin, Reason string }

// An entry is the value of a key, and names the key with the place that set it.
type entry struct{ value, origin string }

type translator struct {
	Translation
	dir       string
	environ   map[string]string
	variables map[string]string // the RABBITMQ_* ones that nothing has taken yet
	keys      map[string]entry  // those that nothing has taken yet
	plugins   []string
	err       error

	certificatesLogIn bool // a plugin has ssl_cert_login
}

const (
	noCounterpart = "Leveret has nothing like it"
	useOwnCluster = "Leveret forms a cluster from its settings node, cluster and cluster-secret-file; without them each broker stands alone"
)

var (
	guardingKey = regexp.MustCompile(`(?i)auth|ssl|tls|ldap|cert|trust_store|password|credential|permissions|login|loopback|` +
		`^default_user|proxy_protocol|listeners?\b|\.ip$|\.restrictions\.|\.csp\.|\.hsts\.`)
	clusterKey = regexp.MustCompile(`^(cluster_formation\.|cluster_partition_handling|cluster_keepalive_interval$|distribution\.)`)
	// unservedKey matches the keys of what does not run here, and so needs no guarding.
	unservedKey = regexp.MustCompile(`^(stream|cluster_formation|distribution|log|aws|num_acceptors)\.`)
)

// Translate reads the configuration that RabbitMQ would, with dir as its /etc/rabbitmq.
func Translate(dir string, environ []string) (*Translation, error) {
	t := &translator{Translation: Translation{Settings: map[string]Setting{}}, dir: dir, keys: map[string]entry{}}
	t.readEnvironment(environ)
	t.readPlugins()
	t.readFiles()
	t.readErlangArguments()
	t.readFirstLogin()
	if t.err != nil {
		return nil, t.err
	}

	t.translateListeners()
	t.translateSTOMP()
	t.translateWebSTOMP()
	t.translateMQTT()
	t.listenAsWebSocket("web_mqtt", "15675", "15675")
	t.translateTLS()
	t.translateLogins()
	t.translateDefinitions()
	t.translateLimits()
	t.translateLog()

	t.nameOtherVariables()
	for _, key := range slices.Sorted(maps.Keys(t.keys)) {
		switch {
		case guardingKey.MatchString(key) && !unservedKey.MatchString(key):
			t.refuse(t.keys[key].origin)
		case clusterKey.MatchString(key):
			t.note(t.keys[key].origin, useOwnCluster)
		default:
			t.nameUnknown(t.keys[key].origin, meantKey(key))
		}
	}
	return &t.Translation, t.err
}

// take returns the first of the keys that is set, and marks them all as honoured.
func (t *translator) take(keys ...string) (first entry, found bool) {
	for _, key := range slices.Backward(keys) {
		if e, ok := t.keys[key]; ok {
			first, found = e, true
			delete(t.keys, key)
		}
	}
	return first, found
}

// under returns the keys that are prefix or below it, in order.
func (t *translator) under(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.keys)), func(key string) bool {
		return key != prefix && !strings.HasPrefix(key, prefix+".")
	})
}

// accept takes a key if its value is one that asks for what Leveret does anyway.
func (t *translator) accept(key string, values ...string) {
	if slices.Contains(values, t.keys[key].value) {
		delete(t.keys, key)
	}
}

// pass takes the keys that are prefix or below it, which the rest of the configuration makes idle.
func (t *translator) pass(prefix, reason string) {
	for _, key := range t.under(prefix) {
		e, _ := t.take(key)
		t.note(e.origin, reason)
	}
}

// rename gives a setting the value of the first of the keys that is set.
func (t *translator) rename(setting string, keys ...string) {
	if e, ok := t.take(keys...); ok {
		t.set(setting, e.value, e.origin)
	}
}

// takeList takes the keys that are prefix or below it, and returns the words of their values.
func (t *translator) takeList(prefix string) (words []string) {
	for _, key := range t.under(prefix) {
		e, _ := t.take(key)
		words = append(words, strings.Fields(e.value)...)
	}
	return words
}

func (t *translator) renameList(setting, prefix string) {
	if words := t.takeList(prefix); len(words) > 0 {
		t.setList(setting, words, prefix)
	}
}

// choose gives a setting the value that stands for the key's. A key with any other value is left.
func (t *translator) choose(setting, key string, values map[string]string) {
	e := t.keys[key]
	if value, ok := values[e.value]; ok {
		t.set(setting, value, e.origin)
		delete(t.keys, key)
	}
}

func (t *translator) set(setting, value, origin string) { t.Settings[setting] = Setting{value, origin} }

func (t *translator) setList(setting string, values []string, origin string) {
	list := make([]any, len(values))
	for i, value := range values {
		list[i] = value
	}
	t.Settings[setting] = Setting{list, origin}
}

func (t *translator) note(origin, reason string) { t.Notes = append(t.Notes, Note{origin, reason}) }

func (t *translator) fail(format string, args ...any) {
	t.err = errors.Join(t.err, fmt.Errorf(format, args...))
}

func (t *translator) refuse(origin string) {
	t.fail("%s concerns access or TLS, and Leveret cannot honour it; change or remove it", origin)
}
