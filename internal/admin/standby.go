package admin

import (
	"cmp"
	"net/http"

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
	mux.HandleFunc(LivenessRoute, Alive)
	if operator {
		answer("GET /api/cluster", http.StatusOK, func(s cluster.Status) any { return describeCluster(s, s.Self) })
		answer("GET /api/nodes", http.StatusOK, func(s cluster.Status) any { return describeMembers(s) })
	}
	answer("/", http.StatusServiceUnavailable, func(s cluster.Status) any {
		reason := cmp.Or(s.Problem, "node "+s.Self+" cannot serve: the leader, "+s.Leader+", does not take clients yet")
		return object{"error": "service_unavailable", "status": "failed", "reason": reason}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // the next may find a leader
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// LivenessRoute is where [Alive] is served.
const LivenessRoute = "GET /livez"

// Alive answers that the process runs, with or without a majority.
func Alive(w http.ResponseWriter, _ *http.Request) {
	_ = (&request{response: w}).health(true, "", object{}) // a string always encodes
}

func (*Server) checkAlive(r *request) error { return r.health(true, "", object{}) }
