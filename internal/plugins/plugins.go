// Package plugins names the RabbitMQ plugins whose work is built in, for tools that look for them.
package plugins

// BuiltIn is in order of name.
var BuiltIn = []string{
	"rabbitmq_amqp1_0",
	"rabbitmq_auth_backend_cache",
	"rabbitmq_auth_backend_ldap",
	"rabbitmq_auth_backend_oauth2",
	"rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange",
	"rabbitmq_event_exchange",
	"rabbitmq_exchange_federation",
	"rabbitmq_federation",
	"rabbitmq_federation_common",
	"rabbitmq_federation_management",
	"rabbitmq_federation_prometheus",
	"rabbitmq_management",
	"rabbitmq_management_agent",
	"rabbitmq_message_deduplication",
	"rabbitmq_mqtt",
	"rabbitmq_prometheus",
	"rabbitmq_queue_federation",
	"rabbitmq_shovel",
	"rabbitmq_shovel_management",
	"rabbitmq_stomp",
	"rabbitmq_web_dispatch",
	"rabbitmq_web_mqtt",
	"rabbitmq_web_stomp",
}
