package admin

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/leveretmq/leveret/internal/cluster"
)

// Standby answers for a node of a cluster that has no leader to pass requests to. It can check no
// login, so only an operator, at the control socket, is told of the nodes.
func Standby(node *cluster.Node, operator bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := node.Status()
		answer := object{"error": "service_unavailable", "reason": cmp.Or(status.Problem, "the leader cannot be reached")}
		if operator {
			answer["nodes"] = status.Nodes
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Connection", "close") // the next may find a leader
		w.WriteHeader(http.StatusServiceUnavailable)
		_ = json.NewEncoder(w).Encode(answer) // the client has gone
	})
}
