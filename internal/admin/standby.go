package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/cluster"
)

// Standby answers for a node of a cluster that has no leader to pass requests to. It can check no
// login, so only an operator, at the control socket, is told of the nodes.
func Standby(node *cluster.Node, operator bool) http.Handler {
	mux := http.NewServeMux()
	answer := func(pattern string, status int, describe func(cluster.Status) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			_ = (&request{response: w}).send(status, describe(node.Status())) // strings and numbers always encode
		})
	}
	if operator {
		answer("GET /api/cluster", http.StatusOK, func(s cluster.Status) any { return describeCluster(s, s.Self) })
		answer("GET /api/nodes", http.StatusOK, func(s cluster.Status) any { return describeMembers(s) })
	}
	answer("/", http.StatusServiceUnavailable, func(s cluster.Status) any {
		reason := cmp.Or(s.Problem, "node "+s.Self+" cannot serve: the leader, "+s.Leader+", does not take clients yet")
		return object{"error": "service_unavailable", "status": "failed", "standby": true, "reason": reason}
	})
	live := WithLiveness(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // the next may find a leader
		w.Header().Set("Cache-Control", "no-store")
		if r.URL.Path == "/readyz" && awaitsFounders(node.Status()) {
			alive(w, r)
		} else {
			live.ServeHTTP(w, r)
		}
	})
}

// awaitsFounders reports whether an empty node is waiting for another to start. It counts as ready:
// a rolling restart that turns a single broker into a cluster must get past it to reach that broker.
func awaitsFounders(s cluster.Status) bool {
	return s.Cluster == "" && slices.ContainsFunc(s.Nodes, func(n cluster.NodeStatus) bool { return !n.Running })
}

// WithLiveness adds /livez to a handler.
func WithLiveness(others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", alive)
	mux.Handle("/", others)
	return mux
}

// alive answers that the process runs, with or without a majority.
func alive(w http.ResponseWriter, _ *http.Request) {
	_ = (&request{response: w}).health(true, "", object{}) // a string always encodes
}

func (*Server) checkAlive(r *request) error { return r.health(true, "", object{}) }
