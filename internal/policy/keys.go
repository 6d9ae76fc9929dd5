package policy

import (
	"encoding/json"
	"slices"
	"strings"
)

// policyKeys is the keys whose values are checked, and what each takes.
var policyKeys = func() map[string]values {
	keys := map[string]values{AlternateExchange: texts, keyFor(filterSize): filterSizes}
	for _, rule := range queueRules {
		if !rule.declareOnly {
			keys[keyFor(rule.name)] = rule.takes
		}
	}
	// RabbitMQ takes more for these in a policy than in an argument.
	keys["message-ttl"], keys["consumer-timeout"], keys["initial-cluster-size"] = counts, counts, counts
	keys["expires"] = positiveCounts
	// RabbitMQ's deduplication plugin keeps the x- in its keys.
	for _, name := range []string{"x-message-deduplication", "x-cache-size", "x-cache-ttl"} {
		keys[name] = keys[keyFor(name)]
	}
	return keys
}()

func keyFor(argument string) string { return strings.TrimPrefix(argument, "x-") }

func argumentFor(key string) string {
	if key == AlternateExchange {
		return key
	}
	return "x-" + keyFor(key)
}

// clusterPolicyKeys are about replicas or plugins. They are accepted because exports hold them.
var clusterPolicyKeys = []string{
	"ha-mode", "ha-params", "ha-sync-mode", "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure",
	"shards-per-node", "routing-key",
	"target-group-size", "queue-master-locator", "consumer-disconnected-timeout", "x-cache-persistence",
}

var operatorPolicyKeys = []string{
	"delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes",
	"message-ttl", "overflow", "queue-version", "target-group-size", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode",
}

// foreignKeys is the keys that make each type of queue pass over a policy.
// These are RabbitMQ's lists, which leave out some keys that a type has no use for, such as queue-version.
var foreignKeys = map[QueueType][]string{
	Classic: {
		"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	Quorum: {
		"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	Stream: {
		"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
		"expires", "message-ttl", "dead-letter-exchange", "dead-letter-routing-key", "max-length", "overflow",
	},
}

// ReplaceMirroring takes the ha- keys, which RabbitMQ 4 refuses, out of a definition.
// The policy goes on applying to the same queues, and to no others.
func ReplaceMirroring(definition map[string]json.RawMessage, operator bool) {
	standIn, value := "queue-mode", `"default"`
	if operator {
		standIn, value = "queue-master-locator", `"client-local"`
	}
	for _, key := range clusterPolicyKeys {
		if definition[key] == nil || !strings.HasPrefix(key, "ha-") {
			continue
		}
		delete(definition, key)
		if slices.Contains(foreignKeys[Quorum], key) && definition[standIn] == nil {
			definition[standIn] = json.RawMessage(value)
		}
	}
	pad(definition)
}

// pad gives an empty definition a key that changes nothing. Its policy still keeps lower ones off its queues.
func pad(definition map[string]json.RawMessage) {
	if len(definition) == 0 {
		definition["queue-version"] = json.RawMessage("2")
	}
}
