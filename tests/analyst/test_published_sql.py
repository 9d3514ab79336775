"""The SQL in docs/sql.md and in the Grafana dashboards, run as a reader."""

import json
import re
from datetime import date
from pathlib import Path
from unittest.mock import ANY

from pytest import approx

from db.views import view_names

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/sql.md").read_text(encoding="utf-8")
AUGUST, SEPTEMBER = date(2026, 8, 1), date(2026, 9, 1)


def test_the_page_lists_every_view():
    assert sorted(re.findall(r"(?m)^\| `(\w+)` \|", PAGE)) == sorted(view_names())


def test_every_cookbook_query_gives_the_right_answer(stocked, reader):
    recipes = re.findall(r"(?s)### (.+?)\n.*?```sql\n(.*?)```", PAGE)
    assert len(recipes) == PAGE.count("```sql")
    assert {title: reader.sql(query) for title, query in recipes} == {
        "One subject by week": [(date(2026, 9, 7), "総合", 12, 5), (date(2026, 9, 28), "総合", 4, 1)],
        "The worst subjects of a month": [("駅前ホテル", 16, 4)],
        "Complaints with their evidence": [(date(2026, 9, 30), "総合", 1, "本", "F")] * 4,
        "What has just got worse": [("駅前ホテル", "総合", 4, 4, 1, 0)],
        "Agreement with the writers": [("景気", 1, 0, 1), ("総合", 16, 0.25, approx(0.75**0.5))],
        "What the profile labels mean": [("F", "about", None, None, None, ["語"], 17)],
        "The profile mix by month": [(AUGUST, "F", 1), (SEPTEMBER, "F", 1)],
        "Mixed labels": [("F+L", "駅前ホテル", "本文")] * 4,
        "Clusters": [("p1", 1, 17, approx(3.1 / 17), approx(12.6 / 17), approx(1.3 / 17))],
        "The national diffusion index": [(SEPTEMBER, "present", 43.75, 75)],
        "What the LLM costs": [(ANY, "m", 5, 1, 1, 180, 0.75)],
        "Whether the workers keep up": [
            ("encoder", 21, ANY, 0, None),
            ("llm", 0, 0, 0, None),
            ("profile", 0, 0, 0, None),
        ],
    }


def dashboard_queries():
    for path in (ROOT / "deploy/grafana/dashboards").glob("*.json"):
        dashboard = json.loads(path.read_text(encoding="utf-8"))
        yield from (
            (each["name"], each["query"]) for each in dashboard["templating"]["list"] if each["type"] == "query"
        )
        yield from ((panel["title"], target["rawSql"]) for panel in dashboard["panels"] for target in panel["targets"])


def expand(query, **variables):
    """As Grafana would, but for variables only in their quoted form."""
    start, end = "'2026-07-01T00:00:00Z'", "'2099-01-01T00:00:00Z'"
    query = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN {start} AND {end}", query)
    query = query.replace("$__timeFrom()", start).replace("$__timeTo()", end)
    for name, values in variables.items():
        quoted = ",".join("'{}'".format(value.replace("'", "''")) for value in values)
        query = query.replace(f"${{{name}:sqlstring}}", quoted)
    assert "$" not in query
    return query


def test_every_dashboard_query_finds_rows_and_obeys_its_variables(stocked, reader):
    def run(**variables):
        return {title: reader.sql(expand(query, **variables)) for title, query in dashboard_queries()}

    everything = run(subject=[""], aspect=["総合", "交通"])
    assert [title for title, rows in everything.items() if not rows] == []
    assert everything["Lowest subjects"][0] == ("渓谷", "交通", 1, 2)
    assert everything["Diffusion index"] == [(ANY, "present", 43.75)]

    stocked.add(3, subject="Joe's")
    assert run(subject=["Joe's"], aspect=["総合"])["Lowest subjects"] == [("Joe's", "総合", 1, 3)]
    assert run(subject=[""], aspect=[])["Mean score"] == []
