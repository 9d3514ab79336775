import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from db import ledger
from pipeline.models import STARTERS
from tests.support.system import encode
from worker import readiness
from worker.wakeups import LANES


def reviews(count, start=0):
    return [{"id": number, "text": f"良かったです{number}"} for number in range(start, start + count)]


def claim(steps, size=1000, characters=10**6):
    return steps.database.run(ledger.claim, "encoder", ["review"], size, characters, 60, True)


def intercept(steps, action):
    """Run `action` on each batch's items before the encoder does."""
    stage = steps.runners["encoder"].stage
    process = stage.process

    def intercepted(kind, items, lease):
        action(items)
        return process(kind, items, lease)

    stage.process = intercepted
    return stage


def test_concurrent_claims_share_no_row_and_keep_to_their_size(stepper):
    steps = stepper()
    steps.accept(*reviews(200))
    with ThreadPoolExecutor(6) as pool:
        batches = list(pool.map(lambda _: claim(steps, 7), range(40)))
    assert sorted(item.pk for batch in batches for item in batch.items) == list(range(1, 201))
    assert max(len(batch.items) for batch in batches) == 7


def test_a_batch_keeps_to_its_characters_but_never_starves_a_long_text(stepper):
    steps = stepper()
    steps.accept(*({"id": number, "text": "あ" * size} for number, size in enumerate([500, 60, 40, 1])))
    assert [[len(item.text) for item in claim(steps, characters=100).items] for _ in range(3)] == [[500], [60, 40], [1]]


def test_a_batch_says_whether_it_may_have_left_rows_for_other_workers(stepper):
    steps = stepper()
    steps.accept(*reviews(6))
    batches = claim(steps, size=2), claim(steps, characters=10), claim(steps)
    assert [(len(batch.items), batch.leaves_more) for batch in batches] == [(2, True), (1, True), (3, False)]


def test_a_claim_reads_only_the_front_of_a_backlog_that_postgres_has_not_yet_counted(system, stepper):
    steps = stepper()
    system.sql("ALTER TABLE hyoban_data.work SET (autovacuum_enabled = off)")
    steps.accept(*reviews(3000))

    def rows_read(connection):
        query = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'work'"
        before = connection.exec_driver_sql(query).scalar_one()
        assert len(ledger.claim(connection, "encoder", ["review"], 10, 10**6, 60, True).items) == 10
        return connection.exec_driver_sql(query).scalar_one() - before

    assert steps.database.run(rows_read) < 100


def test_a_message_that_trickles_in_overtakes_a_backfill(stepper):
    steps = stepper()
    steps.accept(*reviews(150))
    steps.accept({"id": "live", "text": "いま"})
    assert [item.text for item in claim(steps).items] == ["いま"]


def test_while_a_backfill_fills_every_lane_only_live_messages_are_taken(system, stepper):
    steps, stopping = stepper(batch_size=10), threading.Event()
    steps.accept(*reviews(150))
    runner, entered, go_on = steps.runners["encoder"], threading.Semaphore(0), threading.Event()
    intercept(steps, lambda items: items[0].text == "いま" or (entered.release(), go_on.wait(60)))
    runner.readiness.refresh()
    with ThreadPoolExecutor() as pool:
        turns = [pool.submit(runner.take_turn, stopping) for _ in range(LANES["encoder"])]
        assert all(entered.acquire(timeout=60) for _ in turns)
        steps.accept({"id": "live", "text": "いま"})
        runner.take_turn(stopping)
        runner.take_turn(stopping)
        rated = [row.id for row in system.sql("SELECT id FROM ratings")]
        stopping.set()
        go_on.set()
    assert rated == ["live"]
    assert system.value("SELECT count(*) FROM ratings") == 1 + 10 * len(turns)


def test_a_turn_goes_on_to_the_next_batch_without_a_wake_up(system, stepper, monkeypatch):
    monkeypatch.setattr("worker.runner._TURN_SECONDS", 600)
    steps = stepper(batch_size=10)
    steps.accept(*reviews(35))
    steps.runners["encoder"].take_turn(threading.Event())
    assert system.value("SELECT count(*) FROM ratings") == 35


def test_a_worker_that_lost_its_lease_stores_nothing(system, stepper):
    steps = stepper()
    steps.accept(*reviews(1))
    intercept(steps, lambda _: (steps.skip_waits(), claim(steps)))
    steps.step("encoder")
    assert not system.sql("SELECT * FROM ratings")
    assert system.sql("SELECT stage, crashes FROM hyoban_data.work") == [("encoder", 1)]


@pytest.mark.parametrize(("change", "left"), [({"text": "最悪"}, 1), ({"deleted": True}, 0)])
def test_results_for_a_text_that_changed_meanwhile_are_dropped(system, stepper, change, left):
    steps = stepper()
    steps.accept(*reviews(2))
    intercept(steps, lambda _: steps.accept({"id": 0, **change}))
    steps.step("encoder")
    assert system.sql("SELECT id FROM ratings") == [("1",)]
    assert system.value("SELECT waiting FROM backlog WHERE stage = 'encoder'") == left


def test_a_text_that_raises_is_a_dead_letter_alone_and_can_be_replayed(system, stepper):
    steps = stepper(max_attempts=3)
    secret = {"id": "x", "text": "ひみつ"}
    steps.accept(*reviews(9), secret)
    tries = []

    def choke(items):
        if any(item.text == secret["text"] for item in items):
            tries.append(len(items))
            raise ValueError(secret["text"])

    stage = intercept(steps, choke)
    steps.drain()
    assert system.value("SELECT count(*) FROM profiles") == 9 and tries.count(1) == 3
    ((number, name, reason, payload),) = system.sql("SELECT number, stage, reason, payload FROM dead_letters")
    assert (name, payload) == ("encoder", encode(secret))
    assert reason.startswith("ValueError in choke") and secret["text"] not in reason

    del stage.process
    assert system.run("dead-letters", "replay", number).stdout == "1 queued again, 0 still refused\n"
    steps.drain()
    assert system.value("SELECT count(*) FROM profiles") == 10 and not system.sql("SELECT * FROM dead_letters")


def test_a_text_that_kills_its_worker_is_quarantined_alone(system, stepper):
    steps = stepper()
    steps.accept(*reviews(20), {"id": "x", "text": "毒"}, *reviews(20, start=20))
    sizes = []

    def die(items):
        if any(item.text == "毒" for item in items):
            sizes.append(len(items))
            raise SystemExit

    intercept(steps, die)
    while system.value("SELECT sum(waiting) FROM backlog") and len(sizes) < 9:
        try:
            steps.drain()
        except SystemExit:
            continue
    assert len(sizes) == 5 and sizes[0] == 41 and sizes[1] <= ledger.SUSPECT_BATCH and sizes[2:] == [1, 1, 1]
    assert system.sql("SELECT id, reason FROM dead_letters") == [("x", "its worker died 5 times while working on it")]
    assert system.value("SELECT count(*) FROM profiles") == 40


def test_a_dead_letter_keeps_no_half_set_of_results(system, stepper):
    steps = stepper(max_attempts=1)
    steps.accept(*reviews(3))
    system.sql("ALTER TABLE hyoban_data.profile_results ADD CHECK (message_pk <> 2)")
    steps.drain()
    assert system.sql("SELECT id, stage FROM dead_letters") == [("1", "profile")]
    assert system.sql("SELECT id FROM ratings ORDER BY id") == [("0",), ("2",)]


def test_a_model_that_fails_on_every_text_uses_up_no_attempts(system, stepper):
    steps = stepper(max_attempts=1)
    steps.accept(*reviews(3))

    def break_down(_):
        stage.check = lambda _: 1 / 0
        raise RuntimeError

    stage = intercept(steps, break_down)
    steps.step("encoder", "encoder")
    assert system.sql("SELECT DISTINCT stage, attempts, crashes, lease FROM hyoban_data.work") == [
        ("encoder", 0, 0, None)
    ]
    assert "ZeroDivisionError" in steps.runners["encoder"].readiness.problem


def test_a_model_that_fails_to_load_holds_only_its_kind_and_resumes_by_itself(system, stepper, tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "_SECONDS_BETWEEN_TRIES", 0)
    (tmp_path / "hyoban.toml").write_text('[kinds.post]\nmodel = "./deployed"')
    steps = stepper(max_attempts=1)
    steps.accept({"id": "p", "kind": "post", "text": "良い"}, *reviews(1))
    steps.step("encoder", "profile", "encoder")
    assert system.sql("SELECT id FROM profiles") == [("0",)]
    assert "no manifest.json" in steps.runners["encoder"].readiness.problem

    shutil.copytree(STARTERS / "review", tmp_path / "deployed")
    steps.drain()
    assert system.value("SELECT count(*) FROM profiles") == 2 and steps.runners["encoder"].readiness.problem is None
