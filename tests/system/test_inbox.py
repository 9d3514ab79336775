"""One contract for both brokers."""

import kombu
import pytest
import redis

from hyoban.stack.servers import free_port
from tests.support.system import on_both_brokers, until
from worker.inbox import open_inbox
from worker.inbox.interface import BATCH, BrokerDown


def take(inbox, count):
    payloads = []
    while len(payloads) < count:
        batch = until(inbox.fetch)
        assert len(batch) <= BATCH
        payloads += [delivery.payload for delivery in batch]
        inbox.acknowledge()
    return payloads


@on_both_brokers
def test_bytes_arrive_unchanged_in_order_and_leave_once_acknowledged(bare_system):
    payloads = [b"", b"\xff\0", b'{"task": "x", "__type__": "y"}', *(str(number).encode() for number in range(1200))]
    bare_system.publish(*payloads)
    with bare_system.inbox() as inbox:
        assert until(lambda: inbox.waiting() == len(payloads))
        assert take(inbox, len(payloads)) == payloads
        assert inbox.risks() == []
    with bare_system.inbox() as inbox:
        assert inbox.fetch() == [] and inbox.waiting() == 0


@on_both_brokers
def test_a_standby_takes_over_what_was_never_acknowledged(bare_system):
    with bare_system.inbox() as standby:
        with bare_system.inbox() as active:
            bare_system.publish(b"1")
            assert until(active.fetch)
            bare_system.publish(b"2")
            assert standby.fetch() == []
        assert take(standby, 2) == [b"1", b"2"]


def test_a_reader_that_lost_its_turn_holds_its_batch_until_another_could_read_further(bare_system, broker):
    with bare_system.inbox() as inbox:
        bare_system.publish(b"1")
        assert inbox.fetch()
        bare_system.publish(b"2")
        assert inbox.holds()
        assert len(inbox.fetch()) == 2
        redis.Redis.from_url(broker.url).delete("hyoban:inbox:reader")
        assert inbox.holds()
        bare_system.publish(b"3")
        assert not inbox.holds()


@on_both_brokers
def test_messages_survive_a_restart_of_the_broker(bare_system, broker):
    bare_system.publish(b"1")
    with bare_system.inbox() as inbox:
        assert until(inbox.fetch)
        broker.child.stop()
        try:
            with pytest.raises(BrokerDown):
                inbox.fetch()
        finally:
            broker.child.start()
            broker.await_ready()
        assert take(inbox, 1) == [b"1"]


@pytest.mark.parametrize("scheme", ["redis", "amqp"])
def test_a_broker_that_is_down_is_named_without_its_password(bare_system, scheme):
    inbox = open_inbox(bare_system.settings(broker_url=f"{scheme}://u:hunter2@127.0.0.1:{free_port()}/0"))
    with pytest.raises(BrokerDown) as raised:
        inbox.publish([b"private"])
    assert "hunter2" not in str(raised.value) and "private" not in str(raised.value)


def test_an_entry_with_the_wrong_field_keeps_its_content(bare_system, broker):
    redis.Redis.from_url(broker.url).xadd("hyoban:inbox", {"data": "良い"})
    with bare_system.inbox() as inbox:
        ((payload, _, fault),) = inbox.fetch()
    assert payload.decode() == '{"data": "良い"}' and fault.startswith("json:")


def test_a_redis_that_evicts_or_forgets_is_reported_at_start_up(system, broker):
    client = redis.Redis.from_url(broker.url)
    client.config_set("maxmemory-policy", "allkeys-lru", "appendonly", "no")
    try:
        system.start("intake")
        until(lambda: "intake is ready" in system.logs())
    finally:
        client.config_set("maxmemory-policy", "noeviction", "appendonly", "yes")
    assert "maxmemory-policy noeviction" in system.logs() and "appendonly yes" in system.logs()


@pytest.mark.parametrize("broker", ["rabbitmq"], indirect=True)
def test_a_queue_that_a_publisher_declared_is_used_and_reported(bare_system, broker):
    with kombu.Connection(broker.url) as connection:
        connection.default_channel.queue_declare("hyoban.inbox", durable=True, auto_delete=False)
    bare_system.publish(b"1")
    with bare_system.inbox() as inbox:
        assert "quorum" in inbox.risks()[0]
        assert take(inbox, 1) == [b"1"]


@pytest.mark.parametrize("broker", ["rabbitmq"], indirect=True)
def test_large_messages_come_in_smaller_batches_and_only_those_are_acknowledged(bare_system, broker, monkeypatch):
    monkeypatch.setattr("worker.inbox.rabbitmq._BATCH_BYTES", 10)
    payloads = [b"a" * 20, b"b" * 6, b"c" * 6, b"d" * 6]
    bare_system.publish(*payloads)
    with bare_system.inbox() as inbox:
        assert take(inbox, 2) == payloads[:2]
    with bare_system.inbox() as inbox:
        assert take(inbox, 2) == payloads[2:]
