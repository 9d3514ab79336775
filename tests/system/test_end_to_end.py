import json
import os
import signal
import sys

import psutil
import pytest
from celery import Celery

from tests.support.system import on_both_brokers, until

GOOD = {"id": 1, "kind": "tourism", "text": "景色が素晴らしく、スタッフも親切で最高でした。また来たいです。"}
BAD = {"id": 2, "kind": "tourism", "text": "最悪でした。店員の態度が悪く、汚くて、二度と行きません。"}


@on_both_brokers
def test_published_reviews_become_rows_equal_to_what_score_prints(system):
    system.publish(GOOD, b"\xff not json", BAD, GOOD)
    intake, worker = system.start_all()
    system.await_count("profiles", 2)

    rows = system.sql("SELECT id, aspect, star, score, decided_by FROM ratings")
    scored = system.run("score", "-", input=f"{json.dumps(GOOD)}\n{json.dumps(BAD)}\n").stdout.splitlines()
    printed = [json.loads(line) for line in scored]
    assert sorted(rows) == sorted(
        (line["id"], aspect, *rating.values()) for line in printed for aspect, rating in line["ratings"].items()
    )
    assert len(rows) == 6
    assert system.sql("SELECT id, likelihoods FROM profiles ORDER BY id") == [(p["id"], p["profile"]) for p in printed]
    assert system.sql("SELECT stage, payload FROM dead_letters") == [("intake", b"\xff not json")]
    for child in (intake, worker):
        if sys.platform == "linux":
            assert not any("libtorch" in mapping.path for mapping in psutil.Process(child.process.pid).memory_maps())
        assert child.stop() == 0
    assert system.status()["inbox"] == 0
    assert GOOD["text"] not in system.logs()
    events = [json.loads(line) for line in system.logs().splitlines() if line.startswith("{")]
    assert [event["event"] for event in events if event["level"] != "info"] == ["dead letters"]


@on_both_brokers
def test_any_celery_client_can_publish_to_a_worker_started_by_celery(system):
    with Celery(broker=system.env["HYOBAN_BROKER_URL"], set_as_current=False) as client:
        client.send_task("hyoban.ingest", [GOOD])
        client.send_task("hyoban.ingest", [[BAD, {"id": 3}]])
        client.send_task("someone.else", [BAD])
    system.start("-A", "worker", "worker", program=[sys.executable, "-m", "celery"])
    system.await_count("profiles", 2)
    assert system.sql("SELECT id, reason FROM dead_letters") == [("3", "text: is required and must not be blank")]
    until(lambda: "unregistered task" in system.logs())
    assert json.dumps(BAD["text"])[1:20] not in system.logs() and BAD["text"][:5] not in system.logs()


@pytest.mark.parametrize(
    ("command", "concurrency"),
    [
        ("hyoban worker -Q encoder,profile", 6),
        ("celery -A worker worker -Q llm", 9),
        ("celery -A worker worker -Q llm --concurrency 5", 5),
        ("celery -A worker worker -Q llm --pool processes", os.cpu_count()),
    ],
)
def test_a_pool_of_threads_fits_its_stages_unless_it_is_given_a_size(system, command, concurrency):
    system.start(*command.split(), program=[sys.executable, "-m"])
    ready = until(lambda: [line for line in system.logs().splitlines() if "worker is ready" in line])
    assert json.loads(ready[0])["concurrency"] == concurrency


def test_the_first_pass_is_final_on_low_stars_and_re_rated_otherwise(system, llm):
    system.env |= llm.environment
    system.start_all()
    (system.folder / "reviews.csv").write_text(f"ID,本文\n1,{GOOD['text']}\n2,{BAD['text']}\n", encoding="cp932")
    system.run("publish", "reviews.csv", "--wait")

    good, bad = system.sql("SELECT * FROM ratings ORDER BY id")
    assert (good.decided_by, good.llm_star, good.mentioned, good.evidence) == ("encoder", 5, True, GOOD["text"][:6])
    assert 3 <= good.score <= 5
    assert (bad.star, bad.score, bad.decided_by) == (1, 1, "llm")
    assert bad.model_version.startswith("stand-in@")
    for name in llm.environment:
        del system.env[name]  # status tells what the workers use, not what this shell is set to
    until(lambda: "LLM: stand-in, 240 tokens today" in system.run("status").stdout)


@on_both_brokers
def test_a_killed_worker_loses_no_message(system, llm):
    system.env |= llm.environment | {"HYOBAN_LEASE_SECONDS": "2"}
    respond = llm.respond
    _, worker = system.start_all()

    def kill_once(request):
        worker.process.send_signal(signal.SIGKILL)
        return respond(request)

    llm.respond = kill_once
    system.publish(GOOD)
    worker.wait()
    system.start("worker")
    system.await_count("profiles", 1)
    assert system.sql("SELECT outcome FROM hyoban_data.llm_calls ORDER BY pk") == [("lost",), ("answered",)]


@on_both_brokers
def test_a_slow_batch_keeps_its_lease_and_sigterm_waits_for_it(system, llm):
    system.env |= llm.environment | {"HYOBAN_LEASE_SECONDS": "3"}
    respond = llm.respond

    def slowly(request):
        reply = respond(request)
        reply.delay = 7
        return reply

    llm.respond = slowly
    system.start("intake")
    first = system.start("worker", "--queues", "llm")
    system.publish(GOOD)
    until(lambda: llm.requests)
    system.start("worker")
    assert first.stop() == 0
    system.await_count("profiles", 1)
    assert len(llm.requests) == 1


@on_both_brokers
def test_messages_wait_while_postgres_is_down(system, postgres):
    intake, worker = system.start_all()
    system.publish(GOOD)
    system.await_count("profiles", 1)
    postgres.child.stop()
    try:
        system.publish(BAD)
        until(lambda: "waiting for the database" in intake.log.read_text())
        refusal = system.run("status", check=False)
    finally:
        postgres.child.start()
        postgres.await_ready()
    assert refusal.stderr.startswith("hyoban: the database is unavailable") and refusal.stderr.count("\n") == 1
    system.await_count("profiles", 2)
    assert intake.alive and worker.alive
    assert postgres.url.split(":")[2].partition("@")[0] not in system.logs() + refusal.stderr
