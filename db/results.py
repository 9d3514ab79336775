"""Writing and erasing results."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, text
from sqlalchemy.dialects.postgresql import insert

from db.tables import corpus_notes
from pipeline.chain import Rating
from pipeline.profiler import Profile

_STORE_RATINGS = text("""
    INSERT INTO rating_results
        (message_pk, aspect, star, score, decided_by, llm_star, mentioned, evidence, model_version)
    SELECT * FROM json_to_recordset(:rows) AS (
        pk bigint, aspect text, star smallint, score float8, decided_by text, llm_star smallint, mentioned bool,
        evidence text, model_version text)
""")

_STORE_PROFILES = text("""
    INSERT INTO profile_results (message_pk, label, likelihoods, mixed, cluster, model_version)
    SELECT * FROM json_to_recordset(:rows) AS (
        pk bigint, label text, likelihoods jsonb, mixed text, cluster smallint, model_version text)
""")


def store_ratings(connection: Connection, ratings: Mapping[int, Sequence[Rating]]) -> None:
    """Replace each message's whole set, so that an aspect which its kind has dropped goes too."""
    rows = [{"pk": pk, **rating._asdict()} for pk, group in ratings.items() for rating in group]
    _replace(connection, "rating_results", list(ratings), _STORE_RATINGS, rows)


def store_profiles(connection: Connection, profiles: Mapping[int, tuple[Profile, str]]) -> None:
    rows = [{"pk": pk, "model_version": version, **vars(profile)} for pk, (profile, version) in profiles.items()]
    _replace(connection, "profile_results", list(profiles), _STORE_PROFILES, rows)


def describe_corpora(connection: Connection, version: str, corpora: Mapping[str, Mapping[str, Any]]) -> None:
    columns = ("description", "stance", "logic", "style", "words")
    rows = [
        {"model_version": version, "label": label, **{column: notes[column] for column in columns}}
        for label, notes in corpora.items()
    ]
    connection.execute(insert(corpus_notes).on_conflict_do_nothing(), rows)


def erase(connection: Connection, pks: list[int]) -> None:
    """Remove all that was derived from these messages' texts."""
    for table in ("rating_results", "profile_results", "llm_answers"):
        _delete(connection, table, pks)


def _replace(connection: Connection, table: str, pks: list[int], store: Any, rows: list[dict[str, Any]]) -> None:
    if pks:
        _delete(connection, table, pks)
        connection.execute(store, {"rows": json.dumps(rows, ensure_ascii=False)})


def _delete(connection: Connection, table: str, pks: list[int]) -> None:
    if pks:
        connection.execute(text(f"DELETE FROM {table} WHERE message_pk = ANY(:pks)"), {"pks": pks})
