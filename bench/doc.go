// Package bench measures AMQP and MQTT brokers and checks every message on the way.
//
// [Run] puts each [Workload] to each [Broker] in alternating rounds and returns a [Report].
//
// One goroutine drives all the connections of a round from one epoll loop, so publishers, consumers
// and the checker share plain counters, and a message costs no lock, hand-off or allocation. The
// load therefore uses one core at most. Churn workloads are the exception: they wait for each
// reply, so each of their clients has a goroutine.
package bench
