package ctl

import (
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type connectionCommands struct {
	ListConnections         listConnections         `cmd:"" name:"list_connections" help:"List connections."`
	ListMQTTConnections     listMQTTConnections     `cmd:"" name:"list_mqtt_connections" help:"List MQTT connections."`
	ListChannels            listChannels            `cmd:"" name:"list_channels" help:"List channels."`
	ListLinks               listLinks               `cmd:"" name:"list_links" help:"List the links of AMQP 1.0 connections."`
	ListConsumers           listConsumers           `cmd:"" name:"list_consumers" help:"List consumers."`
	ListPublishers          listPublishers          `cmd:"" name:"list_publishers" help:"List the latest sources of a queue's messages, fastest first."`
	CloseConnection         closeConnection         `cmd:"" name:"close_connection" help:"Close one connection."`
	CloseAllConnections     closeAllConnections     `cmd:"" name:"close_all_connections" help:"Close the connections to one virtual host, or to all."`
	CloseAllUserConnections closeAllUserConnections `cmd:"" name:"close_all_user_connections" help:"Close a user's connections."`
}

// Where rabbitmqctl shows an Erlang process id, these tables show the name, which close_connection takes.
var (
	connectionTable = table{
		defaults: "user peer_host peer_port state",
		others: `pid=name name host port vhost channels protocol auth_mechanism ssl ssl_protocol ssl_cipher peer_cert_subject
			peer_cert_issuer timeout frame_max channel_max client_properties recv_oct send_oct connected_at container_id`,
	}
	mqttConnectionTable = table{
		defaults: "client_id conn_name=name",
		others: `pid=name protocol host port peer_host peer_port ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash vhost user
			connection_state=state recv_oct send_oct`,
	}
	channelTable = table{
		defaults: "pid=name user consumer_count messages_unacknowledged",
		others: `connection=connection_details.name name number vhost transactional confirm messages_uncommitted
			acks_uncommitted messages_unconfirmed prefetch_count`,
	}
	linkTable = table{
		defaults: "connection session=channel_number link_name role address credit",
		others:   `container_id handle delivery_count max_message_size snd_settle_mode unconfirmed_messages queue_name send_settled filter`,
	}
	consumerTable = table{
		defaults: "queue_name=queue.name channel_pid=channel_details.name consumer_tag ack_required prefetch_count active arguments",
		others:   "activity_status consumer_timeout messages_unacknowledged oldest_unacknowledged_age acks=ack ack_rate=ack_details.rate",
	}
	publisherTable = table{
		defaults: "connection user from published=publish publish_rate=publish_details.rate last_publish_age",
	}
)

type listConnections struct{ columnChoice }

func (c *listConnections) Run(s *session) error {
	s.inform("Listing connections ...")
	return s.list(connectionTable, "/connections", c.Columns)
}

type listMQTTConnections struct{ columnChoice }

func (c *listMQTTConnections) Run(s *session) error {
	s.inform("Listing MQTT connections ...")
	return s.listSome(mqttConnectionTable, "/connections", c.Columns, func(row object) bool { return row["client_id"] != nil })
}

type listChannels struct{ columnChoice }

func (c *listChannels) Run(s *session) error {
	s.inform("Listing channels ...")
	return s.list(channelTable, "/channels", c.Columns)
}

type listLinks struct{ columnChoice }

func (c *listLinks) Run(s *session) error {
	s.inform("Listing links ...")
	return s.printRows(linkTable, c.Columns, s.eachLink)
}

func (s *session) eachLink(add func(object)) error {
	var connections []struct {
		Name        string
		ContainerID *string `json:"container_id"`
	}
	if err := s.api.Get(s.ctx, "/connections?columns=name,container_id", &connections); err != nil {
		return err
	}
	for _, connection := range connections {
		if connection.ContainerID == nil {
			continue
		}
		links, err := s.linksOf(connection.Name)
		if err != nil && !management.IsNotFound(err) { // it may have closed meanwhile
			return err
		}
		for _, link := range links {
			link["connection"], link["container_id"] = connection.Name, *connection.ContainerID
			add(link)
		}
	}
	return nil
}

// linksOf returns a connection's links, each with its session's number, and the client's role.
func (s *session) linksOf(connection string) (links []object, err error) {
	var sessions []struct {
		Channel  json.Number `json:"channel_number"`
		Incoming []object    `json:"incoming_links"`
		Outgoing []object    `json:"outgoing_links"`
	}
	err = s.api.Get(s.ctx, management.Path("connections", connection, "sessions"), &sessions)
	for _, session := range sessions {
		for _, link := range session.Incoming {
			link["channel_number"], link["role"], link["address"] = session.Channel, "sender", link["target_address"]
		}
		for _, link := range session.Outgoing {
			link["channel_number"], link["role"], link["address"] = session.Channel, "receiver", link["source_address"]
		}
		links = slices.Concat(links, session.Incoming, session.Outgoing)
	}
	return links, err
}

type listConsumers struct{ listing }

func (c *listConsumers) Run(s *session) error {
	s.inform("Listing consumers in vhost %s ...", c.VHost)
	return s.listIn(c.VHost, consumerTable, management.Path("consumers", c.VHost), c.Columns)
}

type listPublishers struct {
	onQueue
	columnChoice
}

func (c *listPublishers) Run(s *session) error {
	s.inform("Listing publishers to %s ...", c)
	return s.printRows(publisherTable, c.Columns, func(add func(object)) error {
		var queue struct {
			Publishers []object `json:"publisher_details"`
		}
		err := s.api.Get(s.ctx, c.path(), &queue)
		for _, publisher := range queue.Publishers {
			add(publisher)
		}
		return c.named(err)
	})
}
