"""What all LLM workers share: stored answers, calls in flight, the rate limit and the day's tokens."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from db.ledger import LLM_LOOKAHEAD_SECONDS


class Question(NamedTuple):
    pk: int
    lease: uuid.UUID
    key: bytes
    text: str
    model: str
    day: date


class Answer(NamedTuple):
    question: Question
    response: bytes
    call: int | None = None  # None for a copy of another message's answer
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class Spending(NamedTuple):
    """A day's tokens, with the part that can no longer change, so that it need not be added up again."""

    day: date
    tokens: int = 0
    settled: int = 0
    settled_until: datetime = datetime.fromtimestamp(0, UTC)


# A call whose lease has ended will never be closed by its worker in time. It may have been paid for.
_GIVE_UP = """
    UPDATE llm_calls SET outcome = 'lost', key = NULL, holder_pk = NULL, lease = NULL
    WHERE {} AND NOT EXISTS (SELECT FROM work WHERE message_pk = holder_pk AND work.lease = llm_calls.lease)
"""

# The second arm finds the row of an attempt whose commit was never confirmed.
_OPEN = text("""
    INSERT INTO llm_calls (day, model, key, holder_pk, lease)
    SELECT DISTINCT ON (key) :day, :model, key, pk, :lease
    FROM unnest(CAST(:keys AS bytea[]), CAST(:pks AS bigint[])) AS asked (key, pk)
    WHERE pk = ANY(ARRAY(SELECT message_pk FROM work WHERE message_pk = ANY(:pks) AND lease = :lease))
    ORDER BY key, pk
    ON CONFLICT (key) WHERE key IS NOT NULL DO UPDATE SET started_at = now()
        WHERE (llm_calls.holder_pk, llm_calls.lease) = (excluded.holder_pk, excluded.lease)
    RETURNING holder_pk, pk
""")

_STORED = text("""
    SELECT asked.key, response FROM unnest(CAST(:keys AS bytea[])) AS asked (key),
    LATERAL (SELECT pk, response FROM llm_answers WHERE key = asked.key ORDER BY pk DESC LIMIT 4) AS latest
    ORDER BY latest.pk DESC
""")

# Each message keeps its own copy, so deleting one message removes its answer and no other's. The lock keeps an
# answer from outliving an edit or a delete that commits at the same moment.
_KEEP = text("""
    WITH new AS (
        SELECT * FROM unnest(
            CAST(:pk AS bigint[]), CAST(:key AS bytea[]), CAST(:text AS text[]), CAST(:response AS bytea[]),
            CAST(:call AS bigint[]), CAST(:input_tokens AS int[]), CAST(:output_tokens AS int[]),
            CAST(:cost AS float8[])
        ) AS new (pk, key, text, response, call, input_tokens, output_tokens, cost)
    ), closed AS (
        UPDATE llm_calls SET outcome = 'answered', input_tokens = new.input_tokens, output_tokens = new.output_tokens,
            cost = new.cost, key = NULL, holder_pk = NULL, lease = NULL
        FROM new WHERE llm_calls.pk = new.call AND llm_calls.pk = ANY(CAST(:call AS bigint[]))
    )
    INSERT INTO llm_answers (message_pk, key, response, call_pk)
    SELECT new.pk, key, response, call
    FROM new, LATERAL (SELECT FROM messages WHERE pk = new.pk AND text = new.text FOR SHARE) AS unchanged
    WHERE (SELECT true FROM llm_answers WHERE message_pk = new.pk AND key = new.key AND response = new.response LIMIT 1)
        IS NULL
""")

_FAIL = text("UPDATE llm_calls SET outcome = 'failed', key = NULL, holder_pk = NULL, lease = NULL WHERE pk = :call")

_BOOK = text("""
    UPDATE stages SET next_call_at = greatest(next_call_at, clock_timestamp()) + :spacing * interval '1 s'
    WHERE name = 'llm' AND next_call_at <= clock_timestamp() + :lookahead * interval '1 s'
    RETURNING extract(epoch FROM next_call_at - clock_timestamp())::float8 - :spacing
""")

# Calls are settled once they are older than any in flight, and than any transaction that may yet open one.
_SPENT = text("""
    WITH edge AS MATERIALIZED (
        SELECT greatest(:since, least(now() - interval '30 s', min(started_at))) AS time
        FROM llm_calls WHERE key IS NOT NULL
    )
    SELECT coalesce(sum(tokens), 0), coalesce(sum(tokens) FILTER (WHERE started_at < (TABLE edge)), 0), (TABLE edge)
    FROM (SELECT started_at, input_tokens::bigint + output_tokens AS tokens FROM llm_calls
          WHERE day = :day AND started_at >= :since) AS calls
""")


def stored(connection: Connection, keys: Collection[bytes]) -> dict[bytes, list[bytes]]:
    """The latest responses to each question, whichever message it was asked for."""
    responses = defaultdict(list)
    for key, response in connection.execute(_STORED, {"keys": list(keys)}):
        responses[key].append(response)
    return responses


def keep(connection: Connection, answers: Sequence[Answer]) -> None:
    """Store the answers, and close their calls."""
    if answers:
        rows: list[dict[str, Any]] = [answer.question._asdict() | answer._asdict() for answer in answers]
        connection.execute(_KEEP, {column: [row[column] for row in rows] for column in rows[0]})


def open_calls(connection: Connection, questions: Sequence[Question]) -> dict[int, int]:
    """By message, the new call's number; none while the same question is in flight for another. All of one batch."""
    columns = {"keys": [question.key for question in questions], "pks": [question.pk for question in questions]}
    connection.execute(text(_GIVE_UP.format("key = ANY(:keys)")), columns)
    return dict(connection.execute(_OPEN, questions[0]._asdict() | columns).all())


def give_up_lost(connection: Connection) -> None:
    connection.execute(text(_GIVE_UP.format("key IS NOT NULL")))


def cancel_calls(connection: Connection, calls: Collection[int]) -> None:
    if calls:
        connection.execute(text("DELETE FROM llm_calls WHERE pk = ANY(:calls)"), {"calls": list(calls)})


def fail_call(connection: Connection, call: int) -> None:
    connection.execute(_FAIL, {"call": call})


def book_turn(connection: Connection, spacing: float) -> float | None:
    """Seconds until this caller's turn under the rate limit, or None if the next few seconds are all booked."""
    return connection.scalar(_BOOK, {"spacing": spacing, "lookahead": LLM_LOOKAHEAD_SECONDS})


def spending(connection: Connection, known: Spending) -> Spending:
    """Brought up to date, from the calls that were not yet settled."""
    recent, settled, edge = connection.execute(_SPENT, {"day": known.day, "since": known.settled_until}).one()
    return Spending(known.day, known.settled + int(recent), known.settled + int(settled), edge)


def answered_since(connection: Connection, day: date, time: datetime) -> bool:
    query = text(
        "SELECT EXISTS (SELECT FROM llm_calls WHERE day = :day AND started_at > :time AND outcome = 'answered')"
    )
    return connection.execute(query, {"day": day, "time": time}).scalar_one()
