import json
import re
from collections import Counter
from datetime import UTC, date, datetime
from html import escape

import pytest

from hyoban.demo import SAMPLE
from hyoban.report.facts import Scope, gather, period
from hyoban.report.pages import write_report

MARKUP = '</script><img src=x onerror="console.log(1)"><a href="x.html">a</a><script>console.log(2)</script>{{7*7}}'


def charts_in(page):
    return json.loads(re.search(r"Object.entries\((\{\".*)\)\) \{\n  Plotly", page.read_text(encoding="utf-8"))[1])


@pytest.fixture
def write(shelf, tmp_path):
    def write(language="en", **scope):
        write_report(tmp_path / "page.html", shelf.database, Scope(**scope), language, datetime.now(UTC))
        return tmp_path / "page.html"

    return write


def test_the_report_holds_the_right_numbers(stocked, write):
    facts = stocked.database.run(gather, Scope())
    assert facts.totals == (22, 4, date(2026, 8, 3), date(2026, 9, 30), pytest.approx(70 / 18), pytest.approx(5 / 18))
    assert [(row.subject, row.average) for row in facts.heat] == [("渓谷", 3), ("駅前ホテル", 4)]
    charts = charts_in(write())
    overall = charts["average"]["data"][0]
    assert (overall["name"], overall["y"]) == ("総合", [4, 5, 1])
    assert overall["x"] == ["2026-08-03", "2026-09-07", "2026-09-28"]
    assert charts["low_share"]["data"][0]["y"] == [0, 0, 1]
    assert [line["y"] for line in charts["diffusion"]["data"]] == [[43.75], [75]]
    points = charts["profiles"]["data"][1]
    assert (points["name"], points["text"]) == ("F", ["Messages: 13", "Messages: 4"])
    assert points["a"] + points["b"] == pytest.approx([0.1, 0.45, 0.8, 0.55])


def test_a_reader_can_write_a_filtered_report(stocked, reader, tmp_path):
    filters = ["--kind", "review", "--subject", "駅前ホテル", "--since", "2026-09-07", "--until", "2026-09-07"]
    reader.run("report", *filters)
    page = tmp_path / "hyoban-report.html"
    assert "<dt>評価の数</dt><dd>12</dd>" in page.read_text(encoding="utf-8")
    assert set(charts_in(page)) == {"average", "low_share", "profiles"}


def test_each_filter_narrows_the_report(stocked):
    scopes = [Scope(kind="economy"), Scope(subject="北"), Scope(since=date(2026, 9, 30)), Scope(until=date(2026, 8, 3))]
    assert [stocked.database.run(gather, scope).totals.ratings for scope in scopes] == [4, 1, 8, 2]


def test_the_worst_reviews_appear_once_each_and_only_for_what_they_mention(shelf):
    shelf.add(1, mentioned=False)
    shelf.add({"総合": 2, "交通": 1})
    shelf.add(2, times=30)
    worst = shelf.database.run(gather, Scope()).worst
    assert [(row.aspect, row.star) for row in worst] == [("交通", 1)] + [("総合", 2)] * 9
    assert len({row.id for row in worst}) == 10


def test_a_profiler_without_three_corpora_gets_bars(shelf, write):
    shelf.add(3, times=2, profile={"news": 0.9, "chat": 0.1})
    (bars,) = charts_in(write())["profiles"]["data"]
    assert (bars["type"], bars["x"], bars["y"]) == ("bar", ["news", "chat"], [2, 0])


def test_the_period_suits_the_span_and_the_amount():
    cases = {(1, 1): "day", (30, 900): "day", (30, 20): "week", (180, 9000): "week", (180, 90): "month"}
    assert {case: period(*case) for case in cases} == cases


def test_an_empty_database_gives_a_page_that_says_so(write):
    assert "No ratings match yet" in write().read_text(encoding="utf-8")
    assert "該当する評価はまだありません" in write("ja").read_text(encoding="utf-8")


def test_a_browser_draws_every_chart_and_shows_markup_as_text(shelf, write, browse):
    profile = {MARKUP: 0.8, "b": 0.1, "c": 0.1}
    shelf.add({MARKUP: 1}, text=f"本文{MARKUP}", subject=MARKUP, source=MARKUP, evidence=MARKUP, profile=profile)
    shelf.add({"景気": 4}, kind="economy", subject=MARKUP, meta={"question": MARKUP})
    page = write(subject=MARKUP)
    body, console = browse(page)
    assert console == []
    assert body.count("js-plotly-plot") == 4
    assert body.count('class="point"') == 4
    shown = escape(MARKUP, quote=False)
    assert f"<p>本文{shown}</p>" in body
    assert f"<mark>{shown}</mark>" in body
    assert f">{shown}</text>" in body
    assert not re.search(r"<(img|a|script)\b", re.sub(r'="[^"]*"', "", body))

    # The console is a fair witness: a request would have shown there.
    page.write_text(page.read_text(encoding="utf-8").replace("<main>", "<main><img src=x>", 1), encoding="utf-8")
    assert browse(page)[1]


def test_evaluate_writes_its_tables_and_confusion_matrix(bare_system, browse, tmp_path):
    rows = [{"id": n, "text": "良い宿でした。", "ratings": {"総合": star}} for n, star in enumerate([1, 2, 3, 4, 5, 5])]
    (tmp_path / "rated.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = json.loads(bare_system.run("evaluate", "rated.jsonl", "--json", "--html", "figures.html").stdout)
    body, console = browse(tmp_path / "figures.html")
    assert console == []
    assert "RMSE of score" in body
    cells = re.findall(r">(\d+)</td>", body.partition("Confusion: encoder")[2])
    assert list(map(int, cells)) == [count for row in result["raters"]["encoder"]["confusion"] for count in row]


def test_intake_accepts_the_whole_sample(shelf):
    shelf.accept(*SAMPLE.read_bytes().splitlines())
    kinds = Counter(kind for (kind,) in shelf.system.sql("SELECT kind FROM hyoban_data.messages"))
    assert kinds == {"economy": 48, "review": 38, "tourism": 36, "post": 18}
