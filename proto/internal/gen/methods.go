package main

// A method's fields are Name:type pairs in wire order. The name _ marks a
// reserved field, and the types are "bit" and the keys of fieldTypes.
type method struct {
	class, number uint16
	name          string
	fields        string
}

var methods = []method{
	{10, 10, "connection.start", "VersionMajor:u8 VersionMinor:u8 ServerProperties:table Mechanisms:longstr Locales:longstr"},
	{10, 11, "connection.start_ok", "ClientProperties:table Mechanism:str Response:longstr Locale:str"},
	{10, 20, "connection.secure", "Challenge:longstr"},
	{10, 21, "connection.secure_ok", "Response:longstr"},
	{10, 30, "connection.tune", "ChannelMax:u16 FrameMax:u32 Heartbeat:u16"},
	{10, 31, "connection.tune_ok", "ChannelMax:u16 FrameMax:u32 Heartbeat:u16"},
	{10, 40, "connection.open", "VirtualHost:str _:str _:bit"},
	{10, 41, "connection.open_ok", "_:str"},
	{10, 50, "connection.close", "ReplyCode:u16 ReplyText:str ClassID:u16 MethodID:u16"},
	{10, 51, "connection.close_ok", ""},
	{10, 60, "connection.blocked", "Reason:str"},
	{10, 61, "connection.unblocked", ""},
	{10, 70, "connection.update_secret", "NewSecret:longstr Reason:str"},
	{10, 71, "connection.update_secret_ok", ""},

	{20, 10, "channel.open", "_:str"},
	{20, 11, "channel.open_ok", "_:longstr"},
	{20, 20, "channel.flow", "Active:bit"},
	{20, 21, "channel.flow_ok", "Active:bit"},
	{20, 40, "channel.close", "ReplyCode:u16 ReplyText:str ClassID:u16 MethodID:u16"},
	{20, 41, "channel.close_ok", ""},

	{30, 10, "access.request", "Realm:str Exclusive:bit Passive:bit Active:bit Write:bit Read:bit"},
	{30, 11, "access.request_ok", "Ticket:u16"},

	{40, 10, "exchange.declare", "_:u16 Exchange:str Type:str Passive:bit Durable:bit AutoDelete:bit Internal:bit NoWait:bit Arguments:table"},
	{40, 11, "exchange.declare_ok", ""},
	{40, 20, "exchange.delete", "_:u16 Exchange:str IfUnused:bit NoWait:bit"},
	{40, 21, "exchange.delete_ok", ""},
	{40, 30, "exchange.bind", "_:u16 Destination:str Source:str RoutingKey:str NoWait:bit Arguments:table"},
	{40, 31, "exchange.bind_ok", ""},
	{40, 40, "exchange.unbind", "_:u16 Destination:str Source:str RoutingKey:str NoWait:bit Arguments:table"},
	{40, 51, "exchange.unbind_ok", ""},

	{50, 10, "queue.declare", "_:u16 Queue:str Passive:bit Durable:bit Exclusive:bit AutoDelete:bit NoWait:bit Arguments:table"},
	{50, 11, "queue.declare_ok", "Queue:str MessageCount:u32 ConsumerCount:u32"},
	{50, 20, "queue.bind", "_:u16 Queue:str Exchange:str RoutingKey:str NoWait:bit Arguments:table"},
	{50, 21, "queue.bind_ok", ""},
	{50, 30, "queue.purge", "_:u16 Queue:str NoWait:bit"},
	{50, 31, "queue.purge_ok", "MessageCount:u32"},
	{50, 40, "queue.delete", "_:u16 Queue:str IfUnused:bit IfEmpty:bit NoWait:bit"},
	{50, 41, "queue.delete_ok", "MessageCount:u32"},
	{50, 50, "queue.unbind", "_:u16 Queue:str Exchange:str RoutingKey:str Arguments:table"},
	{50, 51, "queue.unbind_ok", ""},

	{60, 10, "basic.qos", "PrefetchSize:u32 PrefetchCount:u16 Global:bit"},
	{60, 11, "basic.qos_ok", ""},
	{60, 20, "basic.consume", "_:u16 Queue:str ConsumerTag:str NoLocal:bit NoAck:bit Exclusive:bit NoWait:bit Arguments:table"},
	{60, 21, "basic.consume_ok", "ConsumerTag:str"},
	{60, 30, "basic.cancel", "ConsumerTag:str NoWait:bit"},
	{60, 31, "basic.cancel_ok", "ConsumerTag:str"},
	{60, 40, "basic.publish", "_:u16 Exchange:bytes RoutingKey:bytes Mandatory:bit Immediate:bit"},
	{60, 50, "basic.return", "ReplyCode:u16 ReplyText:bytes Exchange:bytes RoutingKey:bytes"},
	{60, 60, "basic.deliver", "ConsumerTag:bytes DeliveryTag:u64 Redelivered:bit Exchange:bytes RoutingKey:bytes"},
	{60, 70, "basic.get", "_:u16 Queue:bytes NoAck:bit"},
	{60, 71, "basic.get_ok", "DeliveryTag:u64 Redelivered:bit Exchange:bytes RoutingKey:bytes MessageCount:u32"},
	{60, 72, "basic.get_empty", "_:str"},
	{60, 80, "basic.ack", "DeliveryTag:u64 Multiple:bit"},
	{60, 90, "basic.reject", "DeliveryTag:u64 Requeue:bit"},
	{60, 100, "basic.recover_async", "Requeue:bit"},
	{60, 110, "basic.recover", "Requeue:bit"},
	{60, 111, "basic.recover_ok", ""},
	{60, 120, "basic.nack", "DeliveryTag:u64 Multiple:bit Requeue:bit"},

	{85, 10, "confirm.select", "NoWait:bit"},
	{85, 11, "confirm.select_ok", ""},

	{90, 10, "tx.select", ""},
	{90, 11, "tx.select_ok", ""},
	{90, 20, "tx.commit", ""},
	{90, 21, "tx.commit_ok", ""},
	{90, 30, "tx.rollback", ""},
	{90, 31, "tx.rollback_ok", ""},
}
