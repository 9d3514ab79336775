import pytest
import redis

from db import control
from hyoban import doctor
from pipeline.chain import Chain
from pipeline.models import content_hash, locate
from tests.support import llm as replies


@pytest.fixture
def examine(system, stepper, hyoban, monkeypatch):
    """The doctor's faults and its other findings, on a system whose workers have all just reported."""
    steps = stepper()

    def with_loaded_models(settings):
        chain = Chain(settings)
        chain._models = steps.runners["encoder"].stage._chain._models
        return chain

    monkeypatch.setattr(doctor, "Chain", with_loaded_models)
    monkeypatch.setattr(doctor, "_INBOX_LOOKS", 2)
    for stage in steps.runners:
        steps.database.run(control.report, "one", stage, None, None)
    system.sql("UPDATE hyoban_data.workers SET seen_at = 'infinity'")

    def run(**env):
        ending = hyoban("doctor", env=system.env | env)
        found = {"FAULT": {}, "ok": {}}
        for line in ending.out.splitlines():
            subject, remark = line[7:].split(": ", 1)
            found[line.split()[0]][subject] = remark
        assert ending.status == bool(found["FAULT"])
        return found["FAULT"], found["ok"]

    return run


def test_a_sound_system_has_no_fault_and_no_llm_is_asked_unless_one_is_named(examine, llm):
    faults, well = examine(HYOBAN_LLM_BASE_URL=llm.url)
    assert faults == {}
    assert well["kind review"].startswith(f"starter:review {content_hash(locate('starter:review'))} (")
    assert (well["migrations"], well["stage encoder"]) == ("up to date", "1 worker(s), 0 waiting")
    assert not llm.requests


def test_the_llm_gets_one_request_and_each_way_of_failing_names_its_fix(examine, llm):
    assert examine(**llm.environment)[1]["LLM"] == "stand-in answered, for 120 tokens"
    assert len(llm.requests) == 1
    for reply, fix in [
        (replies.error(401), "HTTP 401; check HYOBAN_LLM_API_KEY"),
        (replies.error(429), "HTTP 429; check the server, its rate limits and HYOBAN_LLM_TIMEOUT_SECONDS"),
        (replies.completion("five stars"), "check HYOBAN_LLM_FORMAT and HYOBAN_LLM_PARAMETERS"),
        (replies.completion(None, refusal="no"), "check its content filter and its context size"),
    ]:
        llm.respond = lambda _, reply=reply: reply
        faults, _ = examine(**llm.environment)
        assert list(faults) == ["LLM"] and faults["LLM"].endswith(fix)


def test_work_that_stands_still_is_traced_to_its_cause(examine, system, hyoban):
    system.publish({"id": 1, "text": "良い"})
    system.sql("DELETE FROM hyoban_data.workers WHERE stage <> 'profile'")
    hyoban("pause", "profile", env=system.env)
    assert examine()[0] == {
        "inbox": "1 unread and not going down; run `hyoban intake`, or read its log",
        "stage encoder": "no worker; run `hyoban worker --queues encoder`",
        "stage profile": "paused by an operator; run `hyoban resume profile`",
    }


def test_servers_that_can_lose_messages_are_faults(examine, system, broker):
    system.sql(f"ALTER DATABASE {system.value('SELECT current_database()')} SET synchronous_commit = off")
    with redis.Redis.from_url(broker.url) as client:
        client.config_set("maxmemory-policy", "allkeys-lru")
        try:
            faults, _ = examine()
        finally:
            client.config_set("maxmemory-policy", "noeviction")
    assert faults["broker"].endswith("set `maxmemory-policy noeviction`")
    assert faults["database"].endswith("set `synchronous_commit = on`")


def test_a_database_with_no_tables_needs_a_migration(examine, system):
    system.sql("DROP SCHEMA hyoban_data CASCADE")
    assert examine()[0] == {"migrations": "the database is behind this release; run `hyoban migrate`"}


def test_each_kind_that_cannot_run_is_named(examine, tmp_path):
    config = '[kinds.ramen]\naspects = ["スープ"]\n[kinds.post]\nprofiler = "./gone"\n'
    (tmp_path / "hyoban.toml").write_text(config)
    faults, _ = examine()
    assert faults.keys() == {"kind ramen", "kind post"}
    assert "nothing can rate スープ" in faults["kind ramen"] and "set HYOBAN_LLM_MODEL" in faults["kind ramen"]
    assert faults["kind post"].endswith("name a folder written by `hyoban train`")
    (tmp_path / "hyoban.toml").write_text("[kinds")
    assert list(examine()[0]) == ["kinds"]


def test_a_missing_gpu_is_one_fault(examine):
    if examine()[1]["device"].startswith("cuda"):
        pytest.skip("this machine has a GPU")
    assert examine(HYOBAN_DEVICE="cuda")[0].keys() == {"device"}


def test_servers_that_are_down_are_one_line_each_with_no_password(examine, closed_port):
    address = f"hyoban:open-sesame@127.0.0.1:{closed_port}"
    faults, well = examine(HYOBAN_DATABASE_URL=f"postgresql://{address}/x", HYOBAN_BROKER_URL=f"redis://{address}")
    assert faults.keys() == {"broker", "database"}
    assert "HYOBAN_BROKER_URL" in faults["broker"] and "HYOBAN_DATABASE_URL" in faults["database"]
    assert "kind review" in well and "sesame" not in str((faults, well))
