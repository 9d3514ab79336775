"""Storing what intake accepted: new messages, edits and deletes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from db import dead_letters, ledger, results
from db.connection import DatabaseDown
from pipeline.messages import Message
from pipeline.revisions import History

Identity = tuple[str, str]


class Arrival(NamedTuple):
    message: Message
    payload: bytes
    position: int | None


_ROWS = """
    json_to_recordset(:rows) AS new (
        pk bigint, source text, id text, kind text, subject text, text text, created_at timestamptz, day date,
        updated_at timestamptz, ratings jsonb, meta jsonb, payload text, seen bigint[], erased_through bigint)
"""

_INSERT = text(f"""
    INSERT INTO messages (
        source, id, kind, subject, text, created_at, day, updated_at, ratings, meta, payload, seen, erased_through)
    SELECT source, id, kind, subject, text, created_at, day, updated_at, ratings, meta, decode(payload, 'hex'), seen,
        erased_through
    FROM {_ROWS}
    ON CONFLICT (source, id) DO NOTHING
    RETURNING source, id, pk
""")

_LOCK = text("""
    SELECT stored.* FROM unnest(CAST(:sources AS text[]), CAST(:ids AS text[])) AS wanted (source, id),
    LATERAL (
        SELECT pk, source, id, kind, text, created_at, updated_at, seen, erased_through FROM messages
        WHERE source = wanted.source AND id = wanted.id FOR NO KEY UPDATE
    ) AS stored
""")

_REPLACE = text(f"""
    UPDATE messages SET
        kind = new.kind, subject = new.subject, text = new.text, created_at = new.created_at, day = new.day,
        updated_at = new.updated_at, ratings = new.ratings, meta = new.meta, payload = decode(new.payload, 'hex'),
        seen = new.seen, erased_through = new.erased_through, received_at = now()
    FROM {_ROWS} WHERE messages.pk = new.pk AND messages.pk = ANY(:pks)
""")

_REMEMBER = text("UPDATE messages SET seen = :seen WHERE pk = :pk")


def store(
    connection: Connection,
    arrivals: Sequence[Arrival],
    zone: tzinfo,
    llm_kinds: Sequence[str],
    priority: ledger.Priority,
) -> None:
    """Apply arrivals in their order, and put every new text on the ledger. Safe to repeat."""
    versions: dict[Identity, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        versions[arrival.message.source, arrival.message.id].append(arrival)
    versions = dict(sorted(versions.items()))  # one order for all transactions, against deadlocks

    now = datetime.now(UTC)
    rows = [_latest(group, History(), now, zone) for group in versions.values()]
    fresh = {(source, id): pk for source, id, pk in connection.execute(_INSERT, {"rows": _dump(rows)})}
    known = {identity: group for identity, group in versions.items() if identity not in fresh}
    outdated = _replace(connection, known, zone) if known else {}

    # The ledger first: that waits for any worker who is storing results, which can then be erased.
    ledger.remove(connection, [pk for pk, deleted in outdated.items() if deleted])
    ledger.enqueue(connection, [*fresh.values(), *outdated], llm_kinds, priority)
    results.erase(connection, list(outdated))
    dead_letters.forget(connection, list(outdated))


def has_arrived(connection: Connection, message: Message) -> bool:
    """Whether intake has stored or refused this very version."""
    query = text("""
        SELECT EXISTS (SELECT FROM messages WHERE source = :source AND id = :id AND :fingerprint = ANY(seen))
            OR EXISTS (SELECT FROM rejects WHERE digest = sha256(:payload))
    """)
    version = {"fingerprint": message.fingerprint(), "payload": message.encode()}
    return connection.execute(query, {"source": message.source, "id": message.id} | version).scalar_one()


def _replace(connection: Connection, known: dict[Identity, list[Arrival]], zone: tzinfo) -> dict[int, bool]:
    """Update stored messages. Returns those whose results no longer hold, each with whether it is deleted."""
    rows, outdated = [], {}
    sources, ids = zip(*known, strict=True)
    stored_rows = connection.execute(_LOCK, {"sources": list(sources), "ids": list(ids)}).all()
    if len(stored_rows) < len(known):
        raise DatabaseDown("a message was pruned while it was being edited")  # repeating the transaction inserts it
    for stored in stored_rows:
        history = History(list(stored.seen), stored.updated_at, stored.erased_through)
        row = _latest(known[stored.source, stored.id], history, stored.created_at, zone)
        if row is None and history.seen != stored.seen:
            connection.execute(_REMEMBER, {"pk": stored.pk, "seen": history.seen})
        elif row:
            rows.append(row | {"pk": stored.pk})
            if (row["text"], row["kind"]) != (stored.text, stored.kind):
                outdated[stored.pk] = row["text"] is None
    if rows:
        connection.execute(_REPLACE, {"rows": _dump(rows), "pks": [row["pk"] for row in rows]})
    return outdated


def _latest(group: list[Arrival], history: History, first_seen: datetime, zone: tzinfo) -> dict[str, Any] | None:
    """The row for the last version that the history admits, if it admits any."""
    admitted = [arrival for arrival in group if history.admit(arrival.message, arrival.position)]
    if not admitted:
        return None
    message, payload, _ = admitted[-1]
    dates = (arrival.message.created_at for arrival in reversed(admitted))
    created_at = next(filter(None, dates), first_seen)
    row = {
        "source": message.source,
        "id": message.id,
        "kind": message.kind,
        "created_at": created_at,
        "day": created_at.astimezone(zone).date(),
        "updated_at": history.updated_at,
        "seen": history.seen,
        "erased_through": history.erased_through,
    }
    if message.deleted:
        return row | {"text": None, "ratings": {}, "meta": {}}
    content = {"subject": message.subject, "text": message.text, "ratings": message.ratings, "meta": message.meta}
    return row | content | {"payload": payload.hex()}


def _dump(rows: Sequence[dict[str, Any] | None]) -> str:
    return json.dumps(rows, ensure_ascii=False, default=str)
