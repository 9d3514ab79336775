from datetime import date

import pytest

from bench import views as bench
from db.views import view_names


def test_every_view_and_column_has_a_comment(system):
    rows = system.sql("""
        SELECT relname, attname, obj_description(pg_class.oid, 'pg_class') AS view, col_description(attrelid, attnum)
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace
    """)
    assert {row.relname for row in rows} == set(view_names())
    assert [row for row in rows if not all(row)] == []


def test_the_trend_turns_its_days_and_months_in_the_configured_time_zone(shelf):
    shelf.add(5, created_at="2026-08-31T14:59:00Z")
    shelf.add(1, created_at="2026-08-31T15:00:00Z")
    shelf.add(4, "2026-09-01")
    assert shelf.system.sql("SELECT month, day, ratings, average, low FROM rating_trend ORDER BY day") == [
        (date(2026, 8, 1), date(2026, 8, 31), 1, 5, 0),
        (date(2026, 9, 1), date(2026, 9, 1), 2, 2.5, 1),
    ]


def test_edits_and_deletes_show_at_once(shelf):
    moved, rewritten, deleted = (shelf.add(1, profile={"L": 0, "F": 1}, ratings={"総合": 1}) for _ in range(3))
    shelf.accept(
        {"id": moved, "text": "本文", "subject": "別館", "created_at": "2026-07-07", "ratings": {"総合": 2}},
        {"id": rewritten, "text": "書き直し"},
        {"id": deleted, "deleted": True},
    )
    for view in ("ratings", "profiles", "rating_trend", "low_ratings", "profile_mix", "writer_agreement"):
        assert shelf.system.sql(f"SELECT subject, month FROM {view}") == [("別館", date(2026, 7, 1))], view


def test_a_low_rating_shows_before_its_profile_exists(shelf):
    shelf.add({"総合": 3, "交通": 2}, evidence="本")
    assert shelf.system.sql("SELECT aspect, evidence, label FROM low_ratings") == [("交通", "本", None)]


def test_a_jump_must_be_more_than_its_sample_size_explains(shelf):
    cases = {  # low and other ratings before, then lately
        "doubled on hundreds": (50, 450, 40, 160),
        "doubled on tens": (5, 45, 4, 16),
        "collapsed": (0, 12, 4, 0),
        "two complaints": (0, 100, 2, 0),
        "always bad": (20, 0, 20, 0),
        "improved": (30, 0, 3, 30),
        "new": (0, 0, 9, 0),
        "gone quiet": (5, 5, 0, 0),
    }
    periods = [(2, "2026-08-27"), (3, "2026-09-23"), (2, "2026-09-24"), (3, "2026-09-30")]
    for subject, counts in cases.items():
        for (star, day), times in zip(periods, counts, strict=True):
            if times:
                shelf.add(star, day, times, subject=subject)
    shelf.add(1, "2026-08-26", 30, subject="collapsed")  # a day too old to count
    shelf.add(5, "2099-01-01")  # a wrong date must not move the window
    rows = shelf.system.sql("SELECT subject, as_of, share, share_before, margin FROM low_rating_jumps ORDER BY 1")
    assert rows == [
        ("collapsed", date(2026, 9, 30), 1, 0, pytest.approx(0.5101 - 0.2425, abs=1e-3)),
        ("doubled on hundreds", date(2026, 9, 30), 0.2, 0.1, pytest.approx(0.1505 - 0.1294, abs=1e-3)),
    ]


def test_agreement_counts_only_ratings_with_a_writers_star(shelf):
    for star, own in ((5, 5), (4, 4.5), (4, 3), (1, 4), (3, None)):
        shelf.add(star, ratings={"総合": own} if own else {})
    assert shelf.system.sql("SELECT compared, exact, within_one, bias, rmse FROM writer_agreement") == [
        (4, 0.5, 0.75, -0.625, pytest.approx((10.25 / 4) ** 0.5))
    ]


def test_the_operations_views_count_calls_live_workers_and_finished_messages(stocked):
    system = stocked.system
    system.sql("""
        INSERT INTO hyoban_data.workers (name, stage, uses, seen_at) VALUES
        ('live', 'encoder', 'cpu', now() + interval '1 hour'), ('dead', 'encoder', 'cuda', now() - interval '1 hour');
        UPDATE hyoban_data.stages SET held = true WHERE name = 'encoder'
    """)
    assert [row[1:] for row in system.sql("SELECT * FROM llm_usage")] == [("m", 5, 2, 1, 1, 150, 30, 0.75)]
    assert system.sql("SELECT stage, waiting, workers, uses FROM stage_status WHERE paused IS NOT NULL") == [
        ("encoder", 21, 1, ["cpu"])
    ]
    assert system.value("SELECT sum(messages) FROM throughput") == 17


def test_the_benchmark_stores_what_it_is_asked_for_and_its_queries_find_rows(system):
    url = system.env["HYOBAN_DATABASE_URL"]
    bench.fill(url, 20_000)
    assert system.value("SELECT count(*) FROM ratings") == 20_000
    assert [name for name, _ in bench.time_queries(url)] == list(bench.QUERIES)
    assert [name for name, query in bench.QUERIES.items() if not system.sql(query)] == ["low_rating_jumps, one subject"]
