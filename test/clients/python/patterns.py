"""The patterns of the examples directory, with pika. Usage: patterns.py PATTERN"""

import os
import sys

import pika

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/"))


def connect():
    return pika.BlockingConnection(BROKER).channel()


def subscribe(channel, exchange, keys, arguments=None):
    queue = channel.queue_declare("", exclusive=True).method.queue
    for key in keys:
        channel.queue_bind(queue, exchange, key, arguments)
    return queue


def drain(channel, queue, label):
    while (body := channel.basic_get(queue, auto_ack=True)[2]) is not None:
        print(f'{label} got "{body.decode()}"')


class Consumer:
    """Hands out deliveries one at a time. Unless given a channel, it has its own connection."""

    def __init__(self, queue, prefetch=0, channel=None):
        self.channel = channel or connect()
        self.inbox = []
        self.channel.basic_qos(prefetch_count=prefetch)
        self.channel.basic_consume(queue, lambda _, *delivery: self.inbox.append(delivery))

    def take(self, ack=True):
        while not self.inbox:
            self.channel.connection.process_data_events(time_limit=None)
        method, properties, body = self.inbox.pop(0)
        if ack:
            self.channel.basic_ack(method.delivery_tag)
        return method, properties, body.decode()

    def close(self):
        self.channel.connection.close()


def hello(channel):
    queue = "example.hello"
    channel.queue_declare(queue, durable=True)
    text = "Hello, world!"
    channel.basic_publish("", queue, text, pika.BasicProperties(content_type="text/plain"))
    print(f'sent "{text}"')

    consumer = Consumer(queue)
    _, properties, body = consumer.take()
    print(f'received "{body}" as {properties.content_type}')
    consumer.close()
    channel.queue_delete(queue)


def workqueue(channel):
    queue = "example.tasks"
    channel.queue_declare(queue, durable=True)

    def submit(tasks):
        for n in range(tasks):
            channel.basic_publish("", queue, f"task {n + 1}")

    def work(name, worker, tasks, ack=True):
        for _ in range(tasks):
            method, _, body = worker.take(ack)
            print(f'{name} got "{body}"' + (" (redelivered)" if method.redelivered else ""))

    print("without prefetch, workers take turns")
    a, b = Consumer(queue), Consumer(queue)
    submit(6)
    work("a", a, 3)
    work("b", b, 3)
    a.close()
    b.close()

    print("with prefetch 1, a busy worker is passed over")
    slow, fast = Consumer(queue, prefetch=1), Consumer(queue, prefetch=1)
    submit(5)
    work("slow", slow, 1, ack=False)
    work("fast", fast, 4)
    print("slow dies without acking")
    slow.close()
    work("fast", fast, 1)
    fast.close()
    channel.queue_delete(queue)


def fanout(channel):
    exchange = "example.fanout"
    channel.exchange_declare(exchange, "fanout", auto_delete=True)
    channel.basic_publish(exchange, "", "sent with no queue bound")
    screen = subscribe(channel, exchange, [""])
    channel.basic_publish(exchange, "", "sent with one queue bound")
    file = subscribe(channel, exchange, [""])
    channel.basic_publish(exchange, "ignored", "sent with two queues bound")
    drain(channel, screen, "screen")
    drain(channel, file, "file")


def route_by_key(channel, kind, bindings, keys):
    exchange = f"example.{kind}"
    channel.exchange_declare(exchange, kind, auto_delete=True)
    queues = {label: subscribe(channel, exchange, bound) for label, bound in bindings.items()}
    for key in keys:
        channel.basic_publish(exchange, key, key)
    for label, queue in queues.items():
        drain(channel, queue, label)


def direct(channel):
    bindings = {"pager": ["error"], "journal": ["info", "warning", "error"]}
    route_by_key(channel, "direct", bindings, ["debug", "info", "warning", "error"])


def topic(channel):
    bindings = {"*.a.*": ["*.a.*"], "*.*.b or c.#": ["*.*.b", "c.#"]}
    keys = ["x.a.y", "x.a.b", "c.x.b", "c", "c.x.y.z", ".a.", "..b", "x.a", "x.a.y.b", ""]
    route_by_key(channel, "topic", bindings, keys)


def headers(channel):
    exchange = "example.headers"
    channel.exchange_declare(exchange, "headers", auto_delete=True)
    queues = {
        match: subscribe(channel, exchange, [""], {"x-match": match, "format": "pdf", "type": "report"})
        for match in ("all", "any")
    }
    for text, table in {
        "pdf report": {"format": "pdf", "type": "report", "pages": 12},
        "pdf invoice": {"format": "pdf", "type": "invoice"},
        "report": {"type": "report"},
        "csv invoice": {"format": "csv", "type": "invoice"},
        "no headers": None,
    }.items():
        channel.basic_publish(exchange, "", text, pika.BasicProperties(headers=table))
    for match, queue in queues.items():
        drain(channel, queue, match)


def rpc(channel):
    queue = "example.rpc"
    channel.queue_declare(queue, durable=True, auto_delete=True)
    server = Consumer(queue)
    callback = channel.queue_declare("", exclusive=True).method.queue
    replies = Consumer(callback, channel=channel)

    calls = {"call-1": "hare", "call-2": "rabbit", "call-3": "leveret"}
    for call, word in calls.items():
        channel.basic_publish("", queue, word, pika.BasicProperties(reply_to=callback, correlation_id=call))
    for _ in calls:
        _, request, word = server.take()
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        server.channel.basic_publish("", request.reply_to, word.upper(), reply)
    for _ in calls:
        _, reply, answer = replies.take()
        print(f"{reply.correlation_id}: upper({calls[reply.correlation_id]}) = {answer}")

    try:
        server.channel.basic_get(callback)
    except pika.exceptions.ChannelClosedByBroker as refusal:
        print("another connection reading the callback queue is refused with", refusal.reply_code)
    server.close()


def publish_in_batches(queue, messages, size):
    """Returns how many were confirmed. Only pika's asynchronous API can have several in flight."""
    unconfirmed = set()
    sent = confirmed = 0

    def publish_batch(channel):
        nonlocal sent
        if sent == messages:
            connection.close()
            return
        for _ in range(size):
            channel.basic_publish("", queue, "keep me", pika.BasicProperties(delivery_mode=2))
            sent += 1
            unconfirmed.add(sent)

    def on_confirm(channel, method):
        nonlocal confirmed
        last = method.delivery_tag
        assert last in unconfirmed, f"message {last} was confirmed twice or never sent"
        settled = {tag for tag in unconfirmed if tag <= last} if method.multiple else {last}
        unconfirmed.difference_update(settled)
        if isinstance(method, pika.spec.Basic.Ack):
            confirmed += len(settled)
        if not unconfirmed:
            publish_batch(channel)

    def on_channel(channel):
        channel.confirm_delivery(lambda frame: on_confirm(channel, frame.method), lambda _: publish_batch(channel))

    connection = pika.SelectConnection(
        BROKER,
        on_open_callback=lambda _: connection.channel(on_open_callback=on_channel),
        on_close_callback=lambda *_: connection.ioloop.stop(),
    )
    connection.ioloop.start()
    return confirmed


def confirms(channel):
    queue, messages = "example.confirms", 500
    for way, size in {"one by one": 1, "in batches of 100": 100, "asynchronously": messages}.items():
        channel.queue_declare(queue, durable=True)
        confirmed = publish_in_batches(queue, messages, size)
        queued = channel.queue_delete(queue).method.message_count
        print(f"{way}: {confirmed} confirmed, {queued} queued")


PATTERNS = {f.__name__: f for f in (hello, workqueue, fanout, direct, topic, headers, rpc, confirms)}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in PATTERNS:
        sys.exit(f"usage: patterns.py {'|'.join(PATTERNS)}")
    with pika.BlockingConnection(BROKER) as main_connection:
        PATTERNS[sys.argv[1]](main_connection.channel())
