package migrate

import (
	"slices"
	"strings"
)

// reviewServices says what the source offers beside its definitions that does not carry over.
func (p *Plan) reviewServices() {
	var nodes, unserved []string
	servesMQTT := false
	for _, l := range p.source.overview.Listeners {
		nodes = append(nodes, l.Node)
		servesMQTT = servesMQTT || strings.Contains(l.Protocol, "mqtt")
		if !isServed(l.Protocol) {
			unserved = append(unserved, l.Protocol)
		}
	}
	if count := len(distinct(nodes)); count > 1 {
		p.leave("The source is a cluster of %d nodes. Its nodes, and where its queues' replicas are, are not copied.", count)
	}
	if len(unserved) > 0 {
		p.leave("The source also listens for %s. Leveret does not speak that.", strings.Join(distinct(unserved), ", "))
	}
	if servesMQTT {
		p.leave("MQTT's retained messages, which RabbitMQ's API does not show. Clients must publish them again, and should subscribe again.")
	}
}

// isServed takes a listener's protocol as RabbitMQ names it, such as amqp/ssl or http/web-mqtt.
func isServed(protocol string) bool {
	if _, carried, overWebSocket := strings.Cut(protocol, "/web-"); overWebSocket {
		protocol = carried
	}
	name, _, _ := strings.Cut(protocol, "/")
	return slices.Contains([]string{"amqp", "mqtt", "stomp", "http", "https", "clustering"}, name)
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
