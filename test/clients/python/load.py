"""One process of the load that ../load describes. Usage: python3 load.py QUEUE"""

import os
import sys

import pika


def on_message(channel, method, _properties, _body):
    channel.basic_ack(method.delivery_tag)
    if method.delivery_tag % 100 == 0:
        print(end=".", flush=True)


queue = sys.argv[1]
connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
consumer = connection.channel()
consumer.basic_qos(prefetch_count=1000)
consumer.basic_consume(queue, on_message)

publisher = connection.channel()
publisher.confirm_delivery()
persistent = pika.BasicProperties(delivery_mode=2)
while True:
    for _ in range(100):
        publisher.basic_publish("", queue, bytes(256), persistent)
    connection.process_data_events()
