"""What all LLM workers share: stored answers, calls in flight, the rate limit and the day's tokens."""

import uuid
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, text

from db.ledger import LLM_LOOKAHEAD_SECONDS


class Question(NamedTuple):
    pk: int
    lease: uuid.UUID
    key: bytes
    text: str
    model: str
    day: date


# A call whose lease has ended will never be closed by its worker in time. It may have been paid for.
_GIVE_UP = text("""
    UPDATE llm_calls SET outcome = 'lost', key = NULL, holder_pk = NULL, lease = NULL
    WHERE key IS NOT NULL AND (key = :key OR CAST(:key AS bytea) IS NULL) AND NOT EXISTS (
        SELECT FROM work WHERE message_pk = holder_pk AND work.lease = llm_calls.lease)
""")

# The second arm finds the row of an attempt whose commit was never confirmed.
_OPEN = text("""
    INSERT INTO llm_calls (day, model, key, holder_pk, lease)
    SELECT :day, :model, :key, :pk, :lease WHERE EXISTS (SELECT FROM work WHERE message_pk = :pk AND lease = :lease)
    ON CONFLICT (key) WHERE key IS NOT NULL
        DO UPDATE SET started_at = now() WHERE (llm_calls.holder_pk, llm_calls.lease) = (:pk, :lease)
    RETURNING pk
""")

_CLOSE = text("""
    UPDATE llm_calls SET outcome = :outcome, input_tokens = :input, output_tokens = :output, cost = :cost,
        key = NULL, holder_pk = NULL, lease = NULL
    WHERE pk = :call
""")

# Each message keeps its own copy, so deleting one message removes its answer and no other's. The lock keeps an
# answer from outliving an edit or a delete that commits at the same moment.
_KEEP = text("""
    INSERT INTO llm_answers (message_pk, key, response, call_pk)
    SELECT pk, :key, :response, :call FROM messages
    WHERE pk = :pk AND text = :text
      AND NOT EXISTS (SELECT FROM llm_answers WHERE message_pk = :pk AND key = :key AND response = :response)
    FOR SHARE
""")

_BOOK = text("""
    UPDATE stages SET next_call_at = greatest(next_call_at, clock_timestamp()) + :spacing * interval '1 s'
    WHERE name = 'llm' AND next_call_at <= clock_timestamp() + :lookahead * interval '1 s'
    RETURNING extract(epoch FROM next_call_at - clock_timestamp())::float8 - :spacing
""")


def stored(connection: Connection, key: bytes) -> list[bytes]:
    """The latest responses to this question, whichever message it was asked for."""
    query = text("SELECT response FROM llm_answers WHERE key = :key ORDER BY pk DESC LIMIT 4")
    return list(connection.scalars(query, {"key": key}))


def keep(connection: Connection, question: Question, response: bytes, call: int | None = None) -> None:
    connection.execute(_KEEP, question._asdict() | {"response": response, "call": call})


def open_call(connection: Connection, question: Question) -> int | None:
    """The new call's number, or None while the same question is in flight elsewhere."""
    give_up_lost(connection, question.key)
    return connection.scalar(_OPEN, question._asdict())


def give_up_lost(connection: Connection, key: bytes | None = None) -> None:
    connection.execute(_GIVE_UP, {"key": key})


def cancel_call(connection: Connection, call: int) -> None:
    connection.execute(text("DELETE FROM llm_calls WHERE pk = :call"), {"call": call})


def close_call(
    connection: Connection, call: int, outcome: str, tokens: tuple[int, int] = (0, 0), cost: float | None = None
) -> None:
    connection.execute(
        _CLOSE, {"call": call, "outcome": outcome, "input": tokens[0], "output": tokens[1], "cost": cost}
    )


def book_turn(connection: Connection, spacing: float) -> float | None:
    """Seconds until this caller's turn under the rate limit, or None if the next few seconds are all booked."""
    return connection.scalar(_BOOK, {"spacing": spacing, "lookahead": LLM_LOOKAHEAD_SECONDS})


def tokens_used(connection: Connection, day: date) -> int:
    query = text("SELECT coalesce(sum(input_tokens::bigint + output_tokens), 0) FROM llm_calls WHERE day = :day")
    return int(connection.execute(query, {"day": day}).scalar_one())


def answered_since(connection: Connection, day: date, time: datetime) -> bool:
    query = text(
        "SELECT EXISTS (SELECT FROM llm_calls WHERE day = :day AND started_at > :time AND outcome = 'answered')"
    )
    return connection.execute(query, {"day": day, "time": time}).scalar_one()
