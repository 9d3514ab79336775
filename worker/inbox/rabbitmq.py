"""The inbox as a RabbitMQ quorum queue."""

import ssl
import time
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any
from urllib.parse import parse_qsl, urlencode

import amqp
import kombu
from amqp.exceptions import MessageNacked
from kombu.exceptions import KombuError

from worker.inbox.interface import BATCH, WAIT_SECONDS, BrokerDown, Delivery

QUEUE = "hyoban.inbox"
ARGUMENTS = {
    "x-queue-type": "quorum",
    "x-single-active-consumer": True,  # keeps edits in order; other intakes stand by
    "x-delivery-limit": 1_000_000_000,  # RabbitMQ 4 would drop a message after 20 deliveries, and 3 refuses -1
}
_HEARTBEAT_SECONDS = 5  # a frozen intake's messages are released after about three of these
_BATCH_BYTES = 32_000_000  # no heartbeat is sent while a batch is stored, and this much takes about 3 s
_CONFIRM_SECONDS = 30
_GATHER_SECONDS = 0.005  # a gap this long ends a batch


def split_tls(url: str) -> tuple[str, dict[str, Any] | None]:
    """An amqps:// URL without its ssl_* parameters, which kombu would misname, and the options that replace them.

    kombu checks no certificate unless told to.
    """
    if not url.startswith("amqps://"):
        return url, None
    address, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    options = {name: given.pop(f"ssl_{name}", None) for name in ("ca_certs", "certfile", "keyfile")}
    checks = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}  # None: each connection's own host
    return address + (f"?{urlencode(given)}" if given else ""), options | checks


class RabbitInbox:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Any = None
        self._channel: Any = None
        self._consuming = False
        self._declared_by_us = True
        self._received: list[amqp.Message] = []
        self._fetched_up_to: int | None = None

    def publish(self, payloads: Sequence[bytes]) -> None:
        unconfirmed = set(range(1, len(payloads) + 1))

        def confirm(tag: int, multiple: bool) -> None:
            unconfirmed.difference_update(range(1, tag + 1) if multiple else [tag])

        def refuse(*_: Any) -> None:
            raise MessageNacked("RabbitMQ refused a message, or its queue is gone")

        with self._connected(), self._connection.connection.channel() as channel:
            channel.confirm_select()
            channel.events["basic_ack"].add(confirm)
            channel.events["basic_nack"].add(refuse)
            channel.events["basic_return"].add(refuse)
            for payload in payloads:
                message = amqp.Message(payload, content_type="application/json", delivery_mode=2)
                channel.basic_publish(message, routing_key=QUEUE, mandatory=True, timeout=_CONFIRM_SECONDS)
            while unconfirmed:
                self._connection.drain_events(timeout=_CONFIRM_SECONDS)

    def fetch(self) -> list[Delivery]:
        with self._connected():
            if not self._consuming:
                self._channel.auto_decode = False
                self._channel.basic_qos(0, BATCH, False)
                self._channel.basic_consume(QUEUE, callback=self._received.append)
                self._consuming = True
            self._connection.heartbeat_check()
            with suppress(TimeoutError):
                while len(self._received) < BATCH:
                    self._connection.drain_events(timeout=_GATHER_SECONDS if self._received else WAIT_SECONDS)
        count = bisect([*accumulate(len(message.body or b"") for message in self._received)], _BATCH_BYTES) or 1
        messages, self._received[:] = self._received[:count], self._received[count:]
        self._fetched_up_to = messages[-1].delivery_tag if messages else None
        return [Delivery(bytes(message.body or b"")) for message in messages]

    def holds(self) -> bool:
        if self._fetched_up_to is None:
            return False
        with self._connected():
            self._channel.basic_qos(0, BATCH, False)  # for its answer: deliveries are held while their channel lives
        return True

    def acknowledge(self) -> None:
        # After a lost connection there is nothing to acknowledge: RabbitMQ delivers the batch again.
        if self._fetched_up_to is not None:
            with self._connected():
                self._channel.basic_ack(self._fetched_up_to, multiple=True)

    def idle(self, seconds: float) -> None:
        time.sleep(seconds)
        if self._connection:
            with suppress(BrokerDown), self._connected():
                self._connection.connection.send_heartbeat()
                with suppress(TimeoutError):
                    self._connection.drain_events(timeout=_GATHER_SECONDS)

    def waiting(self) -> int:
        with self._connected():
            return self._channel.queue_declare(QUEUE, passive=True).message_count

    def risks(self) -> list[str]:
        with self._connected():
            if self._declared_by_us:
                return []
        return [f"{QUEUE} was declared with other arguments than {ARGUMENTS}; drain it, delete it, and restart intake"]

    def close(self) -> None:
        connection, self._connection = self._connection, None
        self._consuming, self._fetched_up_to, self._received[:] = False, None, []
        if connection:
            with suppress(Exception):
                connection.release()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._connection and not self._consuming:
            self.close()  # only a consumer sends heartbeats, so any other connection may have been dropped
        try:
            if not self._connection:
                self._connect()
            yield
        except (OSError, amqp.AMQPError, MessageNacked, KombuError) as error:
            self.close()
            raise BrokerDown(error) from None

    def _connect(self) -> None:
        timeouts = {"read_timeout": _CONFIRM_SECONDS, "write_timeout": _CONFIRM_SECONDS}
        url, tls = split_tls(self._url)
        self._connection = kombu.Connection(url, ssl=tls, heartbeat=_HEARTBEAT_SECONDS, transport_options=timeouts)
        self._connection.connect()
        self._channel = self._connection.channel()
        try:
            self._channel.queue_declare(QUEUE, durable=True, auto_delete=False, arguments=ARGUMENTS)
        except amqp.PreconditionFailed:
            self._declared_by_us = False
            self._channel = self._connection.channel()
