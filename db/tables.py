"""The tables. They live in a schema of their own; dashboards read the views in `public`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Computed,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

SCHEMA = "hyoban_data"
metadata = MetaData(schema=SCHEMA)
_Time = DateTime(timezone=True)


def _serial(name: str) -> Column[Any]:
    return Column(name, BigInteger, Identity(), primary_key=True)


def _message(**options: Any) -> Column[Any]:
    return Column("message_pk", ForeignKey("messages.pk", ondelete="CASCADE"), **options)


def _now(name: str) -> Column[Any]:
    return Column(name, _Time, nullable=False, server_default=func.now())


def _counter(name: str) -> Column[Any]:
    return Column(name, Integer, nullable=False, server_default="0")


# A deleted message keeps its row, with no text, so that an old copy cannot bring it back.
messages = Table(
    "messages",
    metadata,
    _serial("pk"),
    Column("source", Text(collation="C"), nullable=False),
    Column("id", Text(collation="C"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", Text),
    Column("text", Text),
    Column("created_at", _Time, nullable=False),
    Column("day", Date, nullable=False),  # of created_at, in the configured time zone
    Column("month", Date, Computed("date_trunc('month', day::timestamp)::date", persisted=True), nullable=False),
    Column("updated_at", _Time),
    _now("received_at"),
    Column("ratings", JSONB, nullable=False),
    Column("meta", JSONB, nullable=False),
    Column("payload", LargeBinary),
    Column("seen", ARRAY(BigInteger), nullable=False),
    Column("erased_through", BigInteger),
    # Copies small enough for an index: a region's diffusion index would otherwise read a page for each comment.
    Column("question", Text, Computed("left(meta ->> 'question', 100)", persisted=True)),
    Column("judgement", Double, Computed("(ratings ->> '景気')::float8", persisted=True)),
    UniqueConstraint("source", "id"),
    Index("messages_by_subject", "subject", "day", postgresql_include=["pk", "month", "question", "judgement"]),
    # Without pk these two are too small to scan in parallel, and Postgres reads all of the index above instead.
    Index("messages_by_day", "day", postgresql_include=["pk"]),
    Index("messages_by_month", "month", postgresql_include=["pk"]),
    Index("messages_by_time", "created_at"),
)

# The ledger: one row for each message that is not finished.
work = Table(
    "work",
    metadata,
    _message(primary_key=True),
    Column("stage", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("priority", SmallInteger, nullable=False),
    Column("characters", Integer, nullable=False),
    _now("queued_at"),
    _now("due_at"),  # the end of a back-off or of a lease; in no index, so that claiming and renewing are cheap
    Column("lease", Uuid),  # the fencing token
    _counter("failures"),
    _counter("attempts"),  # those failures that were the message's own
    _counter("crashes"),
    Column("failed_at", _Time),
    Column("first_pass", JSONB),
    Index("work_in_order", "stage", "priority", "message_pk"),
)

stages = Table(
    "stages",
    metadata,
    Column("name", Text, primary_key=True),
    Column("held", Boolean, nullable=False, server_default="false"),  # by an operator
    _now("paused_until"),
    Column("pause_reason", Text),
    _now("next_call_at"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("stage", Text, primary_key=True),
    Column("uses", Text),
    Column("problem", Text),
    _now("seen_at"),
)

rating_results = Table(
    "rating_results",
    metadata,
    _message(primary_key=True),
    Column("aspect", Text, primary_key=True),
    Column("star", SmallInteger, nullable=False),
    Column("score", Double, nullable=False),
    Column("decided_by", Text, nullable=False),
    Column("llm_star", SmallInteger),
    Column("mentioned", Boolean),
    Column("evidence", Text),
    Column("model_version", Text, nullable=False),
    _now("scored_at"),
    Index("rating_results_low", "message_pk", postgresql_where=text("star <= 2")),
    Index(
        "rating_results_economy",
        "message_pk",
        postgresql_include=["aspect", "score"],
        postgresql_where=text("aspect = '景気'"),
    ),
)

profile_results = Table(
    "profile_results",
    metadata,
    _message(primary_key=True),
    Column("label", Text),
    Column("likelihoods", JSONB, nullable=False),
    Column("mixed", Text),
    Column("cluster", SmallInteger),
    Column("model_version", Text, nullable=False),
    _now("scored_at"),
    Index("profile_results_by_time", "scored_at"),
)

corpus_notes = Table(
    "corpus_notes",
    metadata,
    Column("model_version", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("description", Text),
    Column("stance", Text),
    Column("logic", Text),
    Column("style", Text),
    Column("words", ARRAY(Text), nullable=False),
)

llm_answers = Table(
    "llm_answers",
    metadata,
    _serial("pk"),
    _message(nullable=False),
    Column("key", LargeBinary, nullable=False),  # of the model, the prompt and the text
    Column("response", LargeBinary, nullable=False),
    Column("call_pk", BigInteger),  # null on a copy, kept for another message with the same text
    _now("stored_at"),
    Index("llm_answers_by_key", "key"),
    Index("llm_answers_by_message", "message_pk"),
)

llm_calls = Table(
    "llm_calls",
    metadata,
    _serial("pk"),
    _now("started_at"),
    Column("day", Date, nullable=False),
    Column("model", Text, nullable=False),
    Column("outcome", Text),  # null in flight; then answered, failed, or lost with its worker
    _counter("input_tokens"),
    _counter("output_tokens"),
    Column("cost", Double),
    # Only while in flight: they make others with the same question wait for this answer.
    Column("key", LargeBinary),
    Column("holder_pk", BigInteger),
    Column("lease", Uuid),
    Index("llm_calls_in_flight", "key", unique=True, postgresql_where=text("key IS NOT NULL")),
    Index("llm_calls_by_day", "day", "started_at"),
)

rejects = Table(
    "rejects",
    metadata,
    _serial("pk"),
    Column("stage", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("source", Text(collation="C")),
    Column("id", Text(collation="C")),
    _message(),  # null if it never got past intake
    _now("failed_at"),
    Index("rejects_by_identity", "source", "id"),
    Index("rejects_by_message", "message_pk"),
)
