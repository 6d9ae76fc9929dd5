package admin

import (
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
)

// featureFlags are those of RabbitMQ that tools ask about and Leveret has. None can be turned off.
var featureFlags = map[string]string{
	"detailed_queues_endpoint":  "The /api/queues/detailed route",
	"drop_unroutable_metric":    "Dropped unroutable messages are counted",
	"empty_basic_get_metric":    "Gets from an empty queue are counted",
	"implicit_default_bindings": "Bindings of the default exchange are implied",
	"quorum_queue":              "Queues of type quorum",
	"stream_filtering":          "Stream consumers can filter",
	"stream_queue":              "Queues of type stream",
	"user_limits":               "Connection and channel limits for users",
	"virtual_host_metadata":     "Descriptions and tags of vhosts",
}

func (*Server) listFeatureFlags(r *request) error {
	var flags []object
	for name, description := range featureFlags {
		flags = append(flags, object{
			"name": name, "desc": description, "doc_url": "", "state": "enabled", "provided_by": "leveret",
			"stability": "required", "require_level": "hard", "experiment_level": "supported", "callbacks": []string{},
		})
	}
	return list(r, flags, identifyByName)
}

func (*Server) enableFeatureFlag(r *request) error {
	if featureFlags[r.names["name"]] == "" {
		return fmt.Errorf("unsupported feature flag '%s'", r.names["name"])
	}
	return r.done(nil)
}

// deprecatedFeature is something that RabbitMQ is giving up. Leveret permits it; the list tells what a move back would break.
type deprecatedFeature struct {
	name, description string
	used              func(*Server, *request) bool
}

var deprecatedFeatures = []deprecatedFeature{
	{"global_qos", "A prefetch limit shared by a channel's consumers", func(s *Server, r *request) bool {
		return slices.ContainsFunc(channelsOf(s.clients(r)...), func(ch channel) bool { return ch.GlobalPrefetch > 0 })
	}},
	{"transient_nonexcl_queues", "Queues that are neither durable nor exclusive", func(s *Server, r *request) bool {
		return slices.ContainsFunc(s.vhosts(r, observer), func(v *broker.VHost) bool {
			return slices.ContainsFunc(v.Queues(), isTransientAndShared)
		})
	}},
}

func isTransientAndShared(q *broker.Queue) bool {
	info := q.Info()
	return !info.Durable && info.Owner == nil
}

func sendDeprecatedFeatures(r *request, keep func(deprecatedFeature) bool) error {
	var features []object
	for _, f := range deprecatedFeatures {
		if keep(f) {
			features = append(features, object{
				"name": f.name, "desc": f.description, "doc_url": "", "state": "permitted",
				"deprecation_phase": "permitted_by_default", "provided_by": "leveret",
			})
		}
	}
	return list(r, features, identifyByName)
}

func (*Server) listDeprecatedFeatures(r *request) error {
	return sendDeprecatedFeatures(r, func(deprecatedFeature) bool { return true })
}

func (s *Server) listUsedDeprecatedFeatures(r *request) error {
	return sendDeprecatedFeatures(r, func(f deprecatedFeature) bool { return f.used(s, r) })
}
