"""How long the views take to answer for one subject or one month: `python -m bench.views [RATINGS]`.

The synthetic rows arrive in order of time over 36 months. Of ten messages, five have three aspects, three have one,
and two are economy comments from 12 regions; the others share 1,000 subjects. One rating in ten is low.
"""

import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from db.connection import Database
from hyoban.stack.servers import Postgres
from hyoban.terminal import print_table
from migrations.upgrade import upgrade
from pipeline.settings import Settings

_RATINGS_PER_MESSAGE = 2
_RUNS = 5

_FILL = """
SET session_replication_role = replica;  -- skips the checks of foreign keys

INSERT INTO hyoban_data.messages (pk, source, id, kind, subject, text, created_at, day, ratings, meta, payload, seen)
SELECT n, 'bench', n, kind, CASE kind WHEN 'economy' THEN 'region-' || draw % 12 ELSE 'subject-' || draw % 1000 END,
       text, created_at, created_at::date,
       CASE WHEN n % 3 > 0 THEN '{{}}' WHEN kind = 'economy' THEN '{{"景気": 3}}' ELSE '{{"総合": 4}}' END::jsonb,
       CASE kind WHEN 'economy' THEN '{{"question": "present"}}' ELSE '{{}}' END::jsonb,
       convert_to(text, 'UTF8'), ARRAY[n]
FROM generate_series(1, {messages}) n, LATERAL (
    SELECT CASE WHEN n % 10 < 5 THEN 'tourism' WHEN n % 10 < 8 THEN 'review' ELSE 'economy' END AS kind,
           hashint4(n) & 1048575 AS draw, repeat('部屋は清潔でしたが、朝食が冷めていました。', 3) AS text,
           timestamptz '2023-01-01' + (n - 1)::float8 / {messages} * interval '1096 days' AS created_at) made;

SELECT setval(pg_get_serial_sequence('hyoban_data.messages', 'pk'), {messages});

INSERT INTO hyoban_data.rating_results (message_pk, aspect, star, score, decided_by, model_version)
SELECT n, aspect, star, star * 0.9 + 0.3, 'local', '0123456789ab'
FROM generate_series(1, {messages}) n,
     unnest(CASE WHEN n % 10 < 5 THEN '{{総合,サービス,交通}}' WHEN n % 10 < 8 THEN '{{総合}}'
                 ELSE '{{景気}}' END::text[]) aspect,
     width_bucket(hashtext(aspect || n) & 127, '{{0,4,13,38,83}}'::int[]) star;

INSERT INTO hyoban_data.profile_results (message_pk, label, likelihoods, cluster, model_version, scored_at)
SELECT n, ('{{L,F,C}}'::text[])[n % 3 + 1], '{{"L": 0.2, "F": 0.7, "C": 0.1}}', n % 6, '0123456789ab', '2026-01-01'
FROM generate_series(1, {messages}) n;
"""

_SUBJECT, _MONTH = "subject = 'subject-42'", "month = '2025-06-01'"
_BY_ASPECT = "SELECT aspect, count(*), avg(score) FROM ratings WHERE {} GROUP BY 1"
_BY_DAY = "SELECT day, aspect, sum(average * ratings) / sum(ratings) FROM rating_trend WHERE {} GROUP BY 1, 2"
_WORST = "SELECT * FROM low_ratings WHERE {} ORDER BY score LIMIT 50"
_MIX = "SELECT day, label, sum(messages) FROM profile_mix WHERE {} GROUP BY 1, 2"
_AGREEMENT = "SELECT aspect, sum(exact * compared) / sum(compared) FROM writer_agreement WHERE {} GROUP BY 1"

QUERIES = {
    f"{view}, one {scope}": query.format(condition)
    for view, query in {
        "ratings": _BY_ASPECT,
        "rating_trend": _BY_DAY,
        "low_ratings": _WORST,
        "profile_mix": _MIX,
        "writer_agreement": _AGREEMENT,
    }.items()
    for scope, condition in {"subject": _SUBJECT, "month": _MONTH}.items()
} | {
    "ratings, 30 days": _BY_ASPECT.format("day BETWEEN '2025-06-01' AND '2025-06-30'"),
    "diffusion_index, one subject": "SELECT * FROM diffusion_index WHERE region = 'region-3'",
    "diffusion_index, one month": f"SELECT * FROM diffusion_index WHERE {_MONTH}",
    "low_rating_jumps, one subject": f"SELECT * FROM low_rating_jumps WHERE {_SUBJECT}",
}


def fill(url: str, ratings: int) -> None:
    database = Database(Settings(_env_file=None, database_url=url))
    database.run(upgrade)
    database.engine.dispose()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_FILL.format(messages=max(1, ratings // _RATINGS_PER_MESSAGE)))
        connection.execute("VACUUM ANALYZE")


def _milliseconds(connection: psycopg.Connection, query: str) -> float:
    began = time.perf_counter()
    connection.execute(query).fetchall()
    return (time.perf_counter() - began) * 1000


def time_queries(url: str) -> list[tuple[str, float]]:
    """On a plain connection, with the server's default planner settings, as a dashboard would ask."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        return [
            (name, statistics.median(_milliseconds(connection, query) for _ in range(_RUNS)))
            for name, query in QUERIES.items()
        ]


def measure(ratings: int) -> list[tuple[str, float]]:
    """Each query's name and median milliseconds, on a private Postgres that holds this many ratings."""
    with TemporaryDirectory(prefix="hyoban-bench-") as folder:
        server = Postgres(Path(folder))
        try:
            fill(server.url, ratings)
            return time_queries(server.url)
        finally:
            server.child.stop()


if __name__ == "__main__":
    print_table(["query", "median ms"], measure(int(sys.argv[1]) if sys.argv[1:] else 5_000_000))
