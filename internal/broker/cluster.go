package broker

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
)

// ClusterNameParameter is the global parameter that names the cluster.
const ClusterNameParameter = "cluster_name"

// NodeName returns what the API and the metrics call this node.
func (b *Broker) NodeName() string { return b.options.Node }

// NodeName returns that of the vhost's broker.
func (v *VHost) NodeName() string { return v.broker.NodeName() }

func singleNodeName() string {
	host, _ := os.Hostname() // it cannot fail on Linux
	return "leveret@" + strings.ToValidUTF8(host, "?")
}

// ClusterName returns the name that an operator has given, or else one that a failover does not change.
func (b *Broker) ClusterName() (name string) {
	for _, p := range b.GlobalParameters() {
		if p.Name == ClusterNameParameter && json.Unmarshal(p.Value, &name) == nil && name != "" {
			return name
		}
	}
	return cmp.Or(b.options.Cluster, b.options.Node)
}
