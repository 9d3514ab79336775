"""The inbox as a Redis stream.

Intake reads from the stream's start and deletes what it has committed, so the stream holds exactly what is not yet
safe in Postgres. A dead intake leaves nothing to reclaim, and edits are applied in the order they were published.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import LockError
from redis.retry import Retry

from worker.inbox.interface import BATCH, WAIT_SECONDS, BrokerDown, Delivery

STREAM = "hyoban:inbox"
_FIELD = b"json"
_TURN_SECONDS = 5  # how soon a standby takes over. The turn only spares repeated work: two readers do no harm


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        # A pipeline's error repeats the failed command, message and all, before these words.
        raise BrokerDown(type(error)(str(error).rpartition("caused error: ")[2])) from None


class RedisInbox:
    def __init__(self, url: str) -> None:
        url = url.replace("redis+socket://", "unix://").replace("virtual_host=", "db=")  # Celery's spellings
        self._redis: Any = redis.Redis.from_url(url, protocol=2, socket_timeout=30, retry=Retry(NoBackoff(), 0))
        self._turn = self._redis.lock(f"{STREAM}:reader", timeout=_TURN_SECONDS, blocking_timeout=WAIT_SECONDS)
        self._fetched: list[bytes] = []

    def publish(self, payloads: Sequence[bytes]) -> None:
        with _translating(), self._redis.pipeline(transaction=False) as pipeline:
            for payload in payloads:
                pipeline.xadd(STREAM, {_FIELD: payload})
            pipeline.execute()

    def fetch(self) -> list[Delivery]:
        with _translating():
            streams = self._take_turn() and self._redis.xread({STREAM: 0}, count=BATCH, block=WAIT_SECONDS * 1000)
        entries = streams[0][1] if streams else []
        self._fetched = [entry for entry, _ in entries]
        return [_delivery(entry, fields) for entry, fields in entries]

    def holds(self) -> bool:
        with _translating():
            # A commit may outlast the turn. It is still safe while any other reader would fetch the very same.
            return self._turn.owned() or self._fetched == list(dict(self._redis.xrange(STREAM, count=BATCH)))

    def acknowledge(self) -> None:
        with _translating():
            self._redis.xdel(STREAM, *self._fetched)

    def idle(self, seconds: float) -> None:
        time.sleep(seconds)

    def waiting(self) -> int:
        with _translating():
            return self._redis.xlen(STREAM)

    def risks(self) -> list[str]:
        with _translating():
            facts = self._redis.info()  # hosted services often forbid CONFIG
        risks = []
        if facts.get("maxmemory_policy", "noeviction") != "noeviction":
            risks.append("Redis may evict the inbox when memory is short; set `maxmemory-policy noeviction`")
        if not facts.get("aof_enabled"):
            risks.append("Redis loses recent messages when it restarts; set `appendonly yes` and `appendfsync always`")
        return risks

    def close(self) -> None:
        with suppress(redis.RedisError, LockError):
            self._turn.release()
        self._redis.close()

    def _take_turn(self) -> bool:
        try:
            return self._turn.reacquire()
        except LockError:
            return self._turn.acquire()


def _delivery(entry: bytes, fields: dict[bytes, bytes]) -> Delivery:
    if _FIELD in fields:
        milliseconds, sequence = map(int, entry.split(b"-"))
        position = milliseconds << 20 | sequence
        # A publisher may choose ids of its own, which need not fit.
        return Delivery(fields[_FIELD], position if sequence < 2**20 and position < 2**63 else None)
    spelt = {
        key.decode(errors="surrogateescape"): value.decode(errors="surrogateescape") for key, value in fields.items()
    }
    payload = json.dumps(spelt, ensure_ascii=False).encode(errors="surrogateescape")
    return Delivery(payload, None, f"json: the entry has no such field; use XADD {STREAM} * json '<message>'")
