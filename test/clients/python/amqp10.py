"""Sends, receives, and does request and reply with Qpid Proton."""

import os
from threading import Thread

from proton import Delivery, Message
from proton.utils import BlockingConnection, SyncRequestResponse

URL = os.environ["AMQP_URL"]


def connect():
    return BlockingConnection(URL, timeout=60, allowed_mechs="PLAIN", allow_insecure_mechs=True)


def send_and_receive():
    connection = connect()
    sender = connection.create_sender("/queue/proton")
    bodies = ["text", {"a": [1, 2.5]}, b"\x00" * 1_000_000] + list(range(100))
    for body in bodies:
        delivery = sender.send(Message(body=body, durable=True, properties={"kind": "test"}))
        assert delivery.remote_state == Delivery.ACCEPTED
    receiver = connection.create_receiver("/queues/proton", credit=10)
    for body in bodies:
        message = receiver.receive()
        assert (message.body, message.properties, message.first_acquirer) == (body, {"kind": "test"}, True)
        receiver.accept()

    sender.send(Message(body="again"))
    receiver.receive()
    receiver.release(delivered=False)
    assert not receiver.receive().first_acquirer
    receiver.accept()
    connection.close()
    print("received", len(bodies))


def request_and_reply():
    server = connect()
    requests, replies = server.create_receiver("/queue/requests"), server.create_sender(None)

    def serve():
        request = requests.receive()
        replies.send(Message(address=request.reply_to, correlation_id=request.correlation_id, body=request.body.upper()))
        requests.accept()
        server.close()

    thread = Thread(target=serve)
    thread.start()
    client = connect()
    print("replied", SyncRequestResponse(client, "/queues/requests").call(Message(body="hello")).body)
    client.close()
    thread.join()


send_and_receive()
request_and_reply()
