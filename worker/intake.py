"""From the inbox to the ledger: validate, commit, and only then acknowledge."""

import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import structlog
from prometheus_client import REGISTRY
from sqlalchemy import Connection

from db import arrivals, dead_letters
from db.arrivals import Arrival
from db.connection import Database, DatabaseRefused
from db.dead_letters import INTAKE, Reject
from db.ledger import Priority
from pipeline.messages import MAX_NAME_CHARACTERS, Rejected, decode, validate
from pipeline.settings import Settings
from pipeline.text import storable
from worker import health, metrics
from worker.inbox import open_inbox
from worker.inbox.interface import BrokerDown, Delivery, Inbox
from worker.wakeups import Waker, make_app

_BULK_FROM = 100  # this many messages at once are a backfill, and give way to those that trickle in
_SECONDS_BETWEEN_RECONNECTS = 0.5

log = structlog.get_logger()


class Stopped(Exception):
    """Asked to stop while the database was down. Nothing was acknowledged."""


class Overtaken(Exception):
    """This intake stalled, and its batch has gone to another."""


def sort_out(deliveries: Sequence[Delivery], settings: Settings) -> list[Arrival | Reject]:
    entries: list[Arrival | Reject] = []
    for payload, position, fault in deliveries:
        data = None
        try:
            if fault:
                raise Rejected(fault)
            data = decode(payload)
            entries.append(Arrival(validate(data, settings.timezone, settings.kinds), payload, position))
        except Rejected as error:
            entries.append(Reject(payload, storable(str(error)), *_identity(data)))
    return entries


def _identity(data: Any) -> list[str]:
    """A refused message's source and id, if they can be stored."""
    parts = [data.get("source") or "default", data.get("id")] if isinstance(data, dict) else []
    names = [str(part) for part in parts if type(part) in (str, int)]
    usable = len(names) == 2 and all(storable(name) == name and len(name) <= MAX_NAME_CHARACTERS for name in names)
    return names if usable else []


def store(connection: Connection, entries: Sequence[Arrival | Reject], settings: Settings) -> None:
    accepted = [entry for entry in entries if isinstance(entry, Arrival)]
    if accepted:
        priority = Priority.BULK if len(entries) >= _BULK_FROM else Priority.LIVE
        arrivals.store(connection, accepted, settings.timezone, settings.llm_first_kinds, priority)
    # A delete also erases the refused versions that came before it.
    deleted_at = {
        (entry.message.source, entry.message.id): place
        for place, entry in enumerate(entries)
        if isinstance(entry, Arrival) and entry.message.deleted
    }
    dead_letters.erase(connection, list(deleted_at))
    refused = [
        entry
        for place, entry in enumerate(entries)
        if isinstance(entry, Reject) and place > deleted_at.get((entry.source or "", entry.id or ""), -1)
    ]
    dead_letters.add(connection, refused)


def _may_come_late(entry: Arrival | Reject) -> bool:
    """A late delete would erase what followed it, and anything with no position could outlive its own delete."""
    return isinstance(entry, Arrival) and entry.position is not None and not entry.message.deleted


class Intake:
    def __init__(self, settings: Settings, database: Database, waker: Waker) -> None:
        self._settings = settings
        self._database = database
        self._waker = waker

    def accept(
        self,
        deliveries: Sequence[Delivery],
        pause: Callable[[float], Any] = time.sleep,
        holds: Callable[[], bool] = lambda: True,
    ) -> None:
        """Returns once each delivery is committed, as a message or as a dead letter."""
        with metrics.BATCH_SECONDS.labels(INTAKE).time():
            self._commit(sort_out(deliveries, self._settings), pause, holds)
        metrics.BATCH_SIZE.labels(INTAKE).observe(len(deliveries))
        self._waker.wake(["llm", "encoder"] if self._settings.llm_first_kinds else ["encoder"])

    def _commit(
        self, entries: Sequence[Arrival | Reject], pause: Callable[[float], Any], holds: Callable[[], bool]
    ) -> None:
        def store_in_turn(connection: Connection) -> None:
            store(connection, entries, self._settings)
            # Asked with the rows locked, so that whoever takes over from here on commits after this.
            if not all(map(_may_come_late, entries)) and not holds():
                raise Overtaken

        try:
            self._database.insist(store_in_turn, pause)
        except DatabaseRefused as error:
            if len(entries) > 1:
                for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
                    self._commit(half, pause, holds)
            elif isinstance(entries[0], Arrival):
                self._commit([Reject(entries[0].payload, f"message: {error}")], pause, holds)
            else:
                raise
        else:
            refused = sum(isinstance(entry, Reject) for entry in entries)
            metrics.MESSAGES.labels(INTAKE, "done").inc(len(entries) - refused)
            metrics.MESSAGES.labels(INTAKE, "dead").inc(refused)
            if refused:
                log.warning("dead letters", stage=INTAKE, count=refused)

    def consume(self, inbox: Inbox, stopping: threading.Event) -> None:
        def pause(seconds: float) -> None:
            health.note_round(INTAKE)
            inbox.idle(seconds)
            if stopping.is_set():
                raise Stopped

        connected = None
        while not stopping.is_set():
            health.note_round(INTAKE)
            try:
                if not connected:
                    for risk in inbox.risks():
                        log.error("the broker can lose messages", fix=risk)
                    log.info("intake is ready")
                    connected = True
                if deliveries := inbox.fetch():
                    self.accept(deliveries, pause, inbox.holds)
                    inbox.acknowledge()
            except BrokerDown as error:
                if connected is not False:
                    log.warning("waiting for the broker", reason=str(error))
                connected = False
                stopping.wait(_SECONDS_BETWEEN_RECONNECTS)
            except Overtaken:
                log.warning("this intake stalled, and its batch is left to the next reader")
            except Stopped:
                return


def run_intake(settings: Settings, database: Database) -> None:
    """Until SIGTERM or SIGINT."""

    def inbox_size() -> int:
        with closing(open_inbox(settings)) as inbox:
            return inbox.waiting()

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    REGISTRY.register(metrics.SharedState(database, inbox_size))
    health.serve(settings)
    with closing(open_inbox(settings)) as inbox:
        Intake(settings, database, Waker(make_app(settings))).consume(inbox, stopping)
