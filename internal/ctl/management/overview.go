package management

import (
	"context"
	"slices"
)

// Overview is what a broker says of itself.
type Overview struct {
	Node            string                  // the one that was asked
	Leader          string                  // empty from RabbitMQ
	ClusterName     string                  `json:"cluster_name"`
	ProductName     string                  `json:"product_name"`
	ProductVersion  string                  `json:"product_version"`
	RabbitMQVersion string                  `json:"rabbitmq_version"`
	LeveretVersion  string                  `json:"leveret_version"`
	ExchangeTypes   []struct{ Name string } `json:"exchange_types"`
	Totals          map[string]int64        `json:"object_totals"`
	Listeners       []Listener
}

// Listener is a port that a node serves.
type Listener struct {
	Node, Protocol string
	Address        string `json:"ip_address"`
	Port           int
}

// Overview asks the broker about itself.
func (c *Client) Overview(ctx context.Context) (overview Overview, err error) {
	err = c.Get(ctx, "/overview", &overview)
	return overview, err
}

// SameBroker reports whether two answers come from one node, or from two nodes with one leader.
func (o Overview) SameBroker(other Overview) bool {
	if o.Node == other.Node {
		return slices.Equal(o.Listeners, other.Listeners)
	}
	return o.Leader != "" && o.Leader == other.Leader && o.ClusterName == other.ClusterName
}
