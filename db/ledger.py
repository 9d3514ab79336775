"""The work ledger: enqueue, claim, renew, settle.

A row is due when `due_at` has passed. Claiming writes a lease (a random token) and moves `due_at` to the lease's
end, so the rows of a dead worker fall due again by themselves. Only the holder of a row's token can settle it.
"""

import json
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

STAGES = ("llm", "encoder", "profile")
SUSPECT_BATCH = 16  # rows of a batch that crashed once are retried this many at a time, and after that alone
LLM_LOOKAHEAD_SECONDS = 2  # under a rate limit, calls are booked this far ahead; longer than a sweep's interval


class Priority(IntEnum):
    LIVE = 0
    BULK = 1
    RESCORE = 2


class Item(NamedTuple):
    pk: int
    kind: str
    text: str
    first_pass: dict[str, Any] | None
    failures: int
    attempts: int
    crashes: int
    failed_at: datetime | None


@dataclass(frozen=True)
class Batch:
    stage: str
    lease: uuid.UUID
    items: list[Item]
    leaves_more: bool = False  # other rows may be due


class Move(NamedTuple):
    """On to another stage."""

    stage: str
    first_pass: dict[str, Any] | None = None


class Delay(NamedTuple):
    """The same stage again, later."""

    seconds: float
    failed: bool = False
    counts: bool = False  # as one of the message's attempts


# Replacing a row clears its lease, which fences off whoever still works on the old text.
_ENQUEUE = text("""
    INSERT INTO work (message_pk, stage, kind, priority, characters)
    SELECT pk, CASE WHEN kind = ANY(:llm_kinds) THEN 'llm' ELSE 'encoder' END, kind, :priority, length(text)
    FROM messages WHERE pk = ANY(:pks) AND text IS NOT NULL ORDER BY pk FOR SHARE
    ON CONFLICT (message_pk) DO UPDATE SET
        stage = excluded.stage, kind = excluded.kind, characters = excluded.characters,
        priority = least(work.priority, excluded.priority), queued_at = now(), due_at = now(), lease = NULL,
        failures = 0, attempts = 0, crashes = 0, failed_at = NULL, first_pass = NULL
""")

# After a burst the ledger's statistics still say that it is empty, and Postgres would read and sort a whole stage.
_IN_INDEX_ORDER = text("SET LOCAL enable_sort = off")

# A due row that still has a lease was abandoned: that is one crash, and it is committed before the work is risked
# again. A batch holds only rows like the first in priority and crashes, within a budget of characters.
_CLAIM = text("""
    WITH due AS MATERIALIZED (
        SELECT message_pk, priority, characters, crashes + (lease IS NOT NULL)::int AS crashes
        FROM work
        WHERE stage = :stage AND priority <= :down_to AND due_at <= now() AND kind = ANY(:kinds)
          AND (:suspects OR (crashes = 0 AND lease IS NULL))
          AND NOT EXISTS (
              SELECT FROM stages WHERE name = :stage
                AND (held OR paused_until > now() OR next_call_at > now() + :lookahead * interval '1 s'))
        ORDER BY priority, message_pk LIMIT :size
        FOR UPDATE SKIP LOCKED
    ), alike AS (
        SELECT message_pk, crashes, row_number() OVER queue AS place, sum(characters) OVER queue AS total
        FROM due
        WHERE (priority, crashes) = (SELECT priority, crashes FROM due ORDER BY priority, message_pk LIMIT 1)
        WINDOW queue AS (ORDER BY message_pk)
    )
    UPDATE work SET lease = :lease, due_at = now() + :seconds * interval '1 s',
        crashes = crashes + (lease IS NOT NULL)::int
    WHERE message_pk = ANY(ARRAY(
        SELECT message_pk FROM alike
        WHERE place = 1 OR total <= :characters AND (crashes = 0 OR crashes = 1 AND place <= :suspect_size)))
    RETURNING message_pk, first_pass, failures, attempts, crashes, failed_at, (SELECT count(*) FROM due) AS due
""")

# A statement of its own, so that it sees any edit that committed before the rows were locked.
_TEXTS = text("SELECT pk, kind, text FROM messages WHERE pk = ANY(:pks) ORDER BY pk")

_RENEW = text("""
    WITH held AS MATERIALIZED (
        SELECT message_pk FROM work WHERE message_pk = ANY(:pks) AND lease = ANY(:leases) FOR UPDATE SKIP LOCKED
    )
    UPDATE work SET due_at = now() + :seconds * interval '1 s'
    WHERE message_pk = ANY(ARRAY(SELECT message_pk FROM held))
""")

_HOLD = text("SELECT message_pk FROM work WHERE message_pk = ANY(:pks) AND lease = :lease ORDER BY 1 FOR UPDATE")

_MOVE = text("""
    UPDATE work SET stage = :stage, first_pass = CAST(:first_passes AS jsonb) -> message_pk::text,
        due_at = now(), lease = NULL, failures = 0, attempts = 0, crashes = 0, failed_at = NULL
    WHERE message_pk = ANY(:pks)
""")

_DELAY = text("""
    UPDATE work SET due_at = now() + :seconds * interval '1 s', lease = NULL,
        failures = failures + CAST(:failed AS int), attempts = attempts + CAST(:counts AS int),
        failed_at = CASE WHEN :failed THEN now() ELSE failed_at END
    WHERE message_pk = ANY(:pks)
""")

_REMOVE = text("DELETE FROM work WHERE message_pk = ANY(:pks) RETURNING date_part('epoch', now() - queued_at)")

_SKIP_LLM = text("UPDATE work SET stage = 'encoder', due_at = now(), lease = NULL WHERE stage = 'llm'")


def enqueue(connection: Connection, pks: Sequence[int], llm_kinds: Sequence[str], priority: Priority) -> None:
    """Start, or start again, the chain for these messages. Those of `llm_kinds` begin with the first pass."""
    if pks:
        connection.execute(_ENQUEUE, {"pks": list(pks), "llm_kinds": list(llm_kinds), "priority": int(priority)})


def claim(
    connection: Connection,
    stage: str,
    kinds: Sequence[str],
    size: int,
    characters: int,
    seconds: float,
    suspects: bool,
    down_to: Priority = Priority.RESCORE,
) -> Batch:
    """Lease the next due rows. `suspects` allows rows that were in a batch that crashed."""
    lease = uuid.uuid4()
    limits = {"size": size, "characters": characters, "suspect_size": SUSPECT_BATCH, "lookahead": LLM_LOOKAHEAD_SECONDS}
    values = {"stage": stage, "kinds": list(kinds), "suspects": suspects, "lease": lease, "seconds": seconds}
    connection.execute(_IN_INDEX_ORDER)
    if not (rows := connection.execute(_CLAIM, limits | values | {"down_to": int(down_to)}).all()):
        return Batch(stage, lease, [])
    states = {pk: state for pk, *state, _ in rows}
    items = [Item(pk, kind, text, *states[pk]) for pk, kind, text in connection.execute(_TEXTS, {"pks": list(states)})]
    return Batch(stage, lease, items, leaves_more=len(rows) == size or len(rows) < rows[0].due)


def renew(connection: Connection, batches: Collection[Batch], seconds: float) -> None:
    pks = [item.pk for batch in batches for item in batch.items]
    if pks:
        connection.execute(_RENEW, {"pks": pks, "leases": [batch.lease for batch in batches], "seconds": seconds})


def hold(connection: Connection, batch: Batch) -> set[int]:
    """Lock the batch's rows that are still its own. Results for any other must be dropped."""
    return set(connection.scalars(_HOLD, {"pks": [item.pk for item in batch.items], "lease": batch.lease}))


def move(connection: Connection, moves: Mapping[int, Move]) -> None:
    for stage in {step.stage for step in moves.values()}:
        pks = [pk for pk, step in moves.items() if step.stage == stage]
        first_passes = json.dumps({pk: moves[pk].first_pass for pk in pks if moves[pk].first_pass})
        connection.execute(_MOVE, {"stage": stage, "pks": pks, "first_passes": first_passes})


def delay(connection: Connection, delays: Mapping[int, Delay]) -> None:
    for wait in set(delays.values()):
        connection.execute(_DELAY, wait._asdict() | {"pks": [pk for pk in delays if delays[pk] == wait]})


def remove(connection: Connection, pks: Collection[int]) -> Sequence[float]:
    """Returns how many seconds each row was on the ledger."""
    return connection.scalars(_REMOVE, {"pks": list(pks)}).all() if pks else []


def skip_llm(connection: Connection) -> int:
    """Send whatever waits for the first pass straight to the encoder."""
    return connection.execute(_SKIP_LLM).rowcount
