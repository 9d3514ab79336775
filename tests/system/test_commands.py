import json
from pathlib import Path

from tests.support.llm import completion, error
from tests.support.system import HYOBAN, run_hyoban


def lines(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_score_keeps_the_order_across_batches_and_kinds_and_reports_bad_rows():
    rows = [
        json.dumps({"id": row, "text": "良い" * (9 - row), "kind": ["post", "tourism"][row % 2]}) for row in range(9)
    ]
    rows.insert(3, '{"id": "x"}')
    run = run_hyoban("score", "-", input="\n".join(rows), env={"HYOBAN_BATCH_SIZE": 2}, check=False)
    assert [(line["id"], len(line["ratings"])) for line in lines(run)] == [
        (str(row), 1 + row % 2 * 2) for row in range(9)
    ]
    assert lines(run)[0].keys() == {"id", "ratings", "profile"} and lines(run)[0]["profile"].keys() == {"L", "F", "C"}
    assert run.returncode == 1 and "line 4" in run.stderr


def test_score_asks_the_llm_once_for_each_text_and_retries(llm):
    replies = [error(429, headers={"Retry-After": "0"}), error(500), completion("prose")]
    respond = llm.respond
    llm.respond = lambda request: replies.pop() if replies else respond(request)
    run = run_hyoban("score", "-", input="最悪でした\n良かった\n最悪でした\n", env=llm.environment)
    assert [line["ratings"]["総合"]["decided_by"] for line in lines(run)] == ["llm", "encoder", "llm"]
    assert len(llm.requests) == 2 + 3


def test_score_stops_rather_than_change_its_method(llm):
    llm.respond = lambda _: error(401)
    run = run_hyoban("score", "-", input="良かった\n", env=llm.environment, check=False)
    assert (run.returncode, run.stdout) == (1, "") and "HYOBAN_LLM_API_KEY" in run.stderr


def test_score_never_overwrites_its_input():
    Path("a.csv").write_text("本文\n良い\n", encoding="utf-8")
    assert run_hyoban("score", "a.csv", "-o", "./a.csv", check=False).returncode == 1
    assert Path("a.csv").read_text(encoding="utf-8") == "本文\n良い\n"


def test_dead_letters_are_listed_shown_replayed_and_purged(system, stepper):
    fixable, corrected = ({"id": name, "kind": "inn", "text": "古い"} for name in ("a\x1b[2J[red]", "b"))
    stepper().accept(fixable, corrected, b"not json")
    stepper().accept({"id": "b", "text": "新しい"})
    listing = system.run("dead-letters", "list").stdout
    assert listing.count("kind: is not one of") == 2 and "a\\x1b[2J[red]" in listing
    number = system.value("SELECT number FROM dead_letters WHERE id IS NULL")
    assert system.run("dead-letters", "show", number).stdout == "not json"
    assert system.run("dead-letters", "purge", check=False).returncode == 1

    (system.folder / "hyoban.toml").write_text('[kinds.inn]\naspects = ["総合"]', encoding="utf-8")
    assert system.run("dead-letters", "replay", "--all", check=False).stdout == "2 queued again, 1 still refused\n"
    stepper().drain()
    assert system.sql("SELECT kind, text FROM ratings ORDER BY id") == [("inn", "古い"), ("review", "新しい")]
    assert system.run("dead-letters", "purge", "--stage", "intake").stdout == "1 removed\n"


def test_publish_wait_reports_what_became_a_dead_letter(system):
    system.start("intake")
    (system.folder / "mine.toml").write_text('[kinds.inn]\naspects = ["総合"]', encoding="utf-8")
    run = system.run(
        "publish", "-", "--kind", "inn", "--wait", input="良い\n", env={"HYOBAN_CONFIG": "mine.toml"}, check=False
    )
    assert run.returncode == 1 and "1 message(s) from its source became dead letters" in run.stderr


def test_messages_past_each_limit_are_refused_under_a_cap_on_memory_and_processor_time(system):
    capped = ["sh", "-c", 'ulimit -d 700000; ulimit -t 60; exec "$@"', "sh", *HYOBAN]
    payloads = {
        b'{"id": 1, "text": "' + b"a" * 30_000_000 + b'"}': "256 KiB",
        b'{"id": 2, "text": "' + b"a" * 200_000 + b'"}': "20000 characters",
        b'{"id": "' + b"3" * 200_000 + b'", "text": "a"}': "256 characters",
        b"[" * 200_000: "32 levels",
    }
    system.publish(*payloads, {"id": 5, "text": "a"})
    system.start("intake", program=capped)
    system.await_count("dead_letters", 4)
    assert all(payloads[row.payload] in row.reason for row in system.sql("SELECT * FROM dead_letters"))
    assert system.value("SELECT sum(waiting) FROM backlog") == 1
