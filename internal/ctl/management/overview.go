package management

import "context"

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
