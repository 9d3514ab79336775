"""What the report shows, aggregated in SQL from the views. No result grows with the number of messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, text

Rows = Sequence[Row[Any]]

_MOST_ASPECTS = 8
_MOST_SUBJECTS = 20
_MOST_REVIEWS = 10
_MOST_POINTS = 120  # on a trend line
_FEWEST_RATINGS = 10  # behind an average point; with fewer, a line shows noise
_CELLS = 20  # along a side of the triangle

# Economy comments are on another scale, and have the diffusion index to themselves.
_REVIEWS = "{scope} AND aspect <> '景気'"

_TOTALS = """
    SELECT count(*) AS ratings, count(DISTINCT subject) AS subjects, min(day) AS first, max(day) AS last,
        avg(score) FILTER (WHERE aspect <> '景気') AS average,
        avg((star <= 2)::int::float8) FILTER (WHERE aspect <> '景気') AS low_share
    FROM public.ratings WHERE {scope}
"""

_ASPECTS = f"""
    SELECT aspect, count(*) AS ratings FROM public.ratings WHERE {_REVIEWS}
    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_ASPECTS}
"""

_TREND = """
    SELECT aspect, date_trunc(:unit, day::timestamp)::date AS period, count(*) AS ratings, avg(score) AS average,
        avg((star <= 2)::int::float8) AS low_share
    FROM public.ratings WHERE {scope} AND aspect = ANY(:aspects) GROUP BY 1, 2 ORDER BY 2
"""

_HEAT = f"""
    WITH cells AS (
        SELECT subject, aspect, count(*) AS ratings, avg(score) AS average
        FROM public.ratings WHERE {{scope}} AND aspect = ANY(:aspects) GROUP BY 1, 2)
    SELECT subject, json_object_agg(aspect, json_build_object('ratings', ratings, 'average', average)) AS cells,
        sum(average * ratings) / sum(ratings) AS average
    FROM cells GROUP BY 1 ORDER BY sum(ratings) DESC, 1 LIMIT {_MOST_SUBJECTS}
"""

# One card for each message, under its worst aspect.
_WORST = f"""
    SELECT * FROM (
        SELECT DISTINCT ON (source, id) * FROM (
            SELECT source, id, subject, day, aspect, star, score, evidence, text, writer_star
            FROM public.ratings WHERE {_REVIEWS} AND star <= 2 AND mentioned IS NOT FALSE
            ORDER BY score, day DESC, id LIMIT {_MOST_REVIEWS * 50}
        ) AS lowest ORDER BY source, id, score
    ) AS once ORDER BY score, day DESC, id LIMIT {_MOST_REVIEWS}
"""

# Profilers may differ by kind, or in the middle of a rescore. The commonest one's corpora are shown.
_CORPORA = """
    WITH counts AS (
        SELECT model_version, label, count(*) AS messages FROM public.profiles
        WHERE {scope} AND label IS NOT NULL GROUP BY 1, 2)
    SELECT corpora.*, coalesce(messages, 0) AS messages
    FROM public.corpora LEFT JOIN counts USING (model_version, label)
    WHERE model_version = (SELECT model_version FROM counts GROUP BY 1 ORDER BY sum(messages) DESC, 1 LIMIT 1)
    ORDER BY label DESC
"""

_TRIANGLE = f"""
    SELECT label, count(*) AS messages, avg(a) AS a, avg(b) AS b, avg(c) AS c FROM (
        SELECT label, (likelihoods ->> :a)::float8 AS a, (likelihoods ->> :b)::float8 AS b,
            (likelihoods ->> :c)::float8 AS c
        FROM public.profiles WHERE {{scope}} AND model_version = :version AND label IS NOT NULL
    ) AS points GROUP BY label, round(a * {_CELLS}), round(b * {_CELLS}) ORDER BY 2 DESC
"""

# From ratings, since the diffusion_index view cannot be cut by day or kind.
_DIFFUSION = """
    SELECT month, CASE WHEN meta ->> 'question' IN ('present', 'outlook') THEN meta ->> 'question' ELSE 'other' END
        AS question, count(*) AS comments, avg(score - 1) * 25 AS predicted, avg(writer_star - 1) * 25 AS reported
    FROM public.ratings WHERE {scope} AND aspect = '景気' GROUP BY 1, 2 ORDER BY 1
"""


class Scope(NamedTuple):
    kind: str | None = None
    subject: str | None = None
    since: date | None = None
    until: date | None = None

    def condition(self) -> str:
        tests = ("kind = :kind", "subject = :subject", "day >= :since", "day <= :until")
        return " AND ".join(test for test, value in zip(tests, self, strict=True) if value is not None) or "true"


@dataclass(frozen=True)
class Facts:
    totals: Row[Any]
    unit: str
    aspects: list[str]
    trend: Rows
    heat: Rows
    worst: Rows
    corpora: Rows
    triangle: Rows
    diffusion: Rows


def gather(connection: Connection, scope: Scope) -> Facts:
    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")  # so the parts agree

    def ask(query: str, **values: Any) -> Rows:
        return connection.execute(text(query.format(scope=scope.condition())), scope._asdict() | values).all()

    (totals,) = ask(_TOTALS)
    counts = ask(_ASPECTS)
    aspects = [row.aspect for row in counts]
    unit = period((totals.last - totals.first).days + 1, counts[0].ratings) if counts else "day"
    corpora = ask(_CORPORA)
    triangle: Rows = []
    if len(corpora) == 3:
        a, b, c = (corpus.label for corpus in corpora)
        triangle = ask(_TRIANGLE, version=corpora[0].model_version, a=a, b=b, c=c)
    return Facts(
        totals=totals,
        unit=unit,
        aspects=aspects,
        trend=ask(_TREND, unit=unit, aspects=aspects),
        heat=sorted(ask(_HEAT, aspects=aspects), key=lambda row: row.average),
        worst=ask(_WORST),
        corpora=corpora,
        triangle=triangle,
        diffusion=ask(_DIFFUSION),
    )


def period(days: int, ratings: int) -> str:
    """The finest unit that gives a readable line. Few ratings call for a coarser one, if that leaves three points."""
    for unit, length, coarser in (("day", 1, 7), ("week", 7, 30)):
        points = days / length
        if points <= _MOST_POINTS and (ratings / points >= _FEWEST_RATINGS or days < 3 * coarser):
            return unit
    return "month"
