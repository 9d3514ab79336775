"""Jobs over many stored messages, done a page at a time: rescoring and retention."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, text

from db import dead_letters, ledger

PAGE = 5000


class Scope(NamedTuple):
    kinds: list[str]
    since: date | None = None
    until: date | None = None
    model_version: str | None = None
    scored_before: datetime | None = None


# Messages on the ledger are about to be scored anyway, and must keep their priority.
_IN_SCOPE = text("""
    SELECT pk FROM messages m
    WHERE pk > :after AND text IS NOT NULL AND NOT EXISTS (SELECT FROM work WHERE message_pk = pk)
      AND kind = ANY(:kinds)
      AND day BETWEEN coalesce(CAST(:since AS date), '-infinity') AND coalesce(CAST(:until AS date), 'infinity')
      AND (CAST(:model_version AS text) IS NULL
           OR EXISTS (SELECT FROM rating_results WHERE message_pk = pk AND strpos(model_version, :model_version) > 0)
           OR EXISTS (SELECT FROM profile_results WHERE message_pk = pk AND model_version = :model_version))
      AND EXISTS (SELECT FROM profile_results WHERE message_pk = pk
                  AND scored_at < coalesce(CAST(:scored_before AS timestamptz), 'infinity'))
    ORDER BY pk LIMIT :page
""")

_PRUNABLE = "messages WHERE created_at < :before AND NOT EXISTS (SELECT FROM work WHERE message_pk = pk)"
_PRUNE_MESSAGES = text(f"""
    DELETE FROM messages WHERE pk = ANY(ARRAY(SELECT pk FROM {_PRUNABLE} LIMIT :page FOR UPDATE SKIP LOCKED))
""")


def rescore_page(connection: Connection, scope: Scope, after: int) -> Sequence[int]:
    """Queue the next messages in scope, behind all other work. Their results stay until they are replaced."""
    pks = connection.scalars(_IN_SCOPE, scope._asdict() | {"after": after, "page": PAGE}).all()
    retry(connection, pks, ledger.Priority.RESCORE)
    return pks


def other_kinds(connection: Connection, kinds: list[str]) -> Sequence[str]:
    """The kinds of stored messages, besides these."""
    query = text("SELECT DISTINCT kind FROM messages WHERE kind <> ALL(:kinds) AND text IS NOT NULL ORDER BY 1")
    return connection.scalars(query, {"kinds": kinds}).all()


def retry(connection: Connection, pks: Sequence[int], priority: ledger.Priority) -> None:
    """They go to the encoder, which sends on those that need the LLM: the caller need not know if there is one."""
    ledger.enqueue(connection, pks, [], priority)
    dead_letters.forget(connection, pks)


def count_older(connection: Connection, before: datetime) -> int:
    return connection.execute(text(f"SELECT count(*) FROM {_PRUNABLE}"), {"before": before}).scalar_one()


def prune_page(connection: Connection, before: datetime) -> int:
    """Delete finished messages written before a time, with all that was derived from them."""
    return connection.execute(_PRUNE_MESSAGES, {"before": before, "page": PAGE}).rowcount


def prune_records(connection: Connection, before: datetime) -> None:
    connection.execute(text("DELETE FROM rejects WHERE failed_at < :before"), {"before": before})
    connection.execute(text("DELETE FROM llm_calls WHERE started_at < :before AND key IS NULL"), {"before": before})


def unfinished(connection: Connection, before: datetime, rescoring: bool = False) -> int:
    """How many of the messages queued up to a time are still on the ledger."""
    query = text("SELECT count(*) FROM work WHERE queued_at <= :before AND (priority < :rescore OR :rescoring)")
    values = {"before": before, "rescore": int(ledger.Priority.RESCORE), "rescoring": rescoring}
    return connection.execute(query, values).scalar_one()


def now(connection: Connection) -> datetime:
    return connection.execute(text("SELECT now()")).scalar_one()
