"""What could not be accepted or finished, kept with its original bytes."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, select, text, true, tuple_
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.sql import ColumnElement

from db import ledger
from db.tables import rejects

INTAKE = "intake"


class Reject(NamedTuple):
    payload: bytes
    reason: str
    source: str | None = None  # the identity, where it could be read: deleting that message erases this too
    id: str | None = None


class Selection(NamedTuple):
    numbers: Sequence[int] = ()
    stage: str | None = None

    @property
    def condition(self) -> ColumnElement[bool]:
        numbered = rejects.c.pk.in_(self.numbers) if self.numbers else true()
        return numbered & (rejects.c.stage == self.stage if self.stage else true())


_QUARANTINE = text("""
    INSERT INTO rejects (stage, reason, payload, digest, source, id, message_pk)
    SELECT :stage, :reason, payload, sha256(payload), source, id, pk FROM messages WHERE pk = :pk
    ON CONFLICT (digest) DO UPDATE SET
        stage = excluded.stage, reason = excluded.reason, message_pk = excluded.message_pk, failed_at = now()
""")

# A message has a whole set of results or a dead letter. The whole set from before a rescore stays.
_DROP_HALF_SET = text("""
    DELETE FROM rating_results
    WHERE message_pk = :pk AND NOT EXISTS (SELECT FROM profile_results WHERE message_pk = :pk)
""")


def add(connection: Connection, refused: Sequence[Reject]) -> None:
    """The same bytes make one dead letter, however often they are delivered."""
    rows = {hashlib.sha256(reject.payload).digest(): reject for reject in refused}
    if rows:
        values = [rows[digest]._asdict() | {"digest": digest, "stage": INTAKE} for digest in sorted(rows)]
        connection.execute(insert(rejects).on_conflict_do_nothing(), values)


def quarantine(connection: Connection, stage: str, reasons: Mapping[int, str]) -> None:
    for pk, reason in reasons.items():
        connection.execute(_QUARANTINE, {"stage": stage, "reason": reason, "pk": pk})
        connection.execute(_DROP_HALF_SET, {"pk": pk})
    ledger.remove(connection, reasons.keys())


def forget(connection: Connection, pks: Sequence[int]) -> None:
    """Remove the dead letters of stored messages, which are about to be tried again or are gone."""
    if pks:
        connection.execute(text("DELETE FROM rejects WHERE message_pk = ANY(:pks)"), {"pks": list(pks)})


def erase(connection: Connection, identities: Sequence[tuple[str, str]]) -> None:
    """Remove every dead letter that carries one of these identities."""
    if identities:
        connection.execute(delete(rejects).where(tuple_(rejects.c.source, rejects.c.id).in_(identities)))


def newest(connection: Connection, selection: Selection, most: int) -> Sequence[Any]:
    size = func.length(rejects.c.payload).label("bytes")
    columns = rejects.c["pk", "stage", "source", "id", "reason", "failed_at"]
    query = select(*columns, size).where(selection.condition).order_by(rejects.c.pk.desc()).limit(most)
    return connection.execute(query).all()


def page(connection: Connection, selection: Selection, after: int, most: int) -> Sequence[Any]:
    """Whole dead letters, oldest first."""
    query = select(rejects).where(selection.condition, rejects.c.pk > after).order_by(rejects.c.pk).limit(most)
    return connection.execute(query).all()


def purge(connection: Connection, selection: Selection) -> int:
    return connection.execute(delete(rejects).where(selection.condition)).rowcount


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(rejects)).scalar_one()


def count_since(connection: Connection, time: datetime, sources: Collection[str]) -> int:
    query = select(func.count()).where(rejects.c.failed_at >= time, rejects.c.source.in_(sources))
    return connection.execute(query).scalar_one()


def is_superseded(connection: Connection, number: int) -> bool:
    """Whether a message with the same identity was accepted after this was refused."""
    query = text("""
        SELECT EXISTS (SELECT FROM rejects r JOIN messages m USING (source, id)
                       WHERE r.pk = :number AND m.received_at >= r.failed_at)
    """)
    return connection.execute(query, {"number": number}).scalar_one()
