import io
import json
import shutil

import pytest

from db import upkeep
from pipeline.models import content_hash, locate

MESSAGES = [
    {"id": "old", "text": "部屋が広くて快適でした。", "created_at": "2020-01-31T23:30:00+09:00"},
    {"id": "new", "text": "最悪でした。", "created_at": "2020-02-01T00:30:00+09:00"},
    {"id": "economy", "kind": "economy", "text": "来客数が増えている。", "created_at": "2020-02-02"},
]


@pytest.fixture
def steps(stepper):
    steps = stepper()
    steps.accept(*MESSAGES)
    steps.drain()
    return steps


@pytest.fixture
def run(hyoban, system):
    def run(*arguments):
        ending = hyoban(*arguments, env=system.env)
        assert ending.status == 0, ending.err
        return ending.out

    return run


def queued(system):
    return {
        row.id for row in system.sql("SELECT id FROM hyoban_data.work JOIN hyoban_data.messages ON pk = message_pk")
    }


def test_rescore_chooses_by_kind_local_day_and_model_version(system, steps, run):
    for options, ids in [
        ("--kind review", {"old", "new"}),
        ("--since 2020-02-01", {"new", "economy"}),
        ("--until 2020-01-31", {"old"}),
        ("--kind review --since 2020-02-01 --until 2020-02-01", {"new"}),
        ("--model-version " + system.value("SELECT model_version FROM ratings WHERE id = 'economy'"), {"economy"}),
        ("--model-version " + system.value("SELECT model_version FROM profiles"), {"old", "new", "economy"}),
        ("--model-version unheard-of", set()),
    ]:
        assert run("rescore", *options.split()).endswith(f"\n{len(ids)} message(s) queued\n")
        assert queued(system) == ids
        steps.drain()


def test_old_results_stay_until_a_new_model_replaces_them(system, steps, stepper, run, tmp_path):
    model = shutil.copytree(locate("starter:profile"), tmp_path / "profile-2")
    with (model / "manifest.json").open("a") as manifest:
        manifest.write("\n")
    (tmp_path / "hyoban.toml").write_text(f'[kinds.review]\nprofiler = "{model}"\n')
    ratings, profiles = (f"SELECT * FROM {view} ORDER BY id" for view in ("ratings", "profiles"))
    before = system.sql(ratings), system.sql(profiles)

    run("rescore", "--kind", "review")
    assert (system.sql(ratings), system.sql(profiles)) == before
    upgraded = stepper()
    upgraded.step("encoder")
    assert [row.scored_at > old.scored_at for row, old in zip(system.sql(ratings), before[0], strict=True)] == [0, 1, 1]
    assert system.sql(profiles) == before[1]
    upgraded.step("profile")
    assert [row.model_version == content_hash(model) for row in system.sql(profiles)] == [False, True, True]


def test_an_interrupted_rescore_goes_on_without_repeating_itself(system, steps, hyoban, run, monkeypatch):
    rescore_page = upkeep.rescore_page

    def first_page_only(connection, scope, after):
        if after:
            raise KeyboardInterrupt
        return rescore_page(connection, scope, after)

    monkeypatch.setattr(upkeep, "PAGE", 1)
    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "rescore_page", first_page_only)
        advice = hyoban("rescore", env=system.env).out.splitlines()[0]
    (first,) = queued(system)
    steps.drain()
    run("rescore", *advice.removeprefix("If interrupted, add ").split())
    assert queued(system) == {"old", "new", "economy"} - {first}


def test_live_messages_go_before_a_burst_and_a_burst_before_a_rescore(system, steps, run):
    run("rescore")
    steps.accept(*({"id": number, "source": "burst", "text": "良い"} for number in range(100)))
    steps.accept({"id": 1, "source": "live", "text": "良い"})
    order = []
    for _ in range(3):
        steps.step("encoder")
        order.append(system.value("SELECT source FROM ratings ORDER BY scored_at DESC LIMIT 1"))
    assert order == ["live", "burst", "default"]


def test_a_rescore_buys_no_llm_answer_again(system, stepper, llm, run):
    steps = stepper(llm_model="stand-in", llm_base_url=llm.url)
    steps.accept(*MESSAGES[:2])
    steps.drain()
    query = "SELECT id, star, decided_by, llm_star, evidence FROM ratings ORDER BY id"
    before, scored = system.sql(query), system.value("SELECT max(scored_at) FROM ratings")
    run("rescore")
    steps.drain()
    assert system.value("SELECT min(scored_at) FROM ratings") > scored
    assert system.sql(query) == before and [row.llm_star for row in before] == [1, 5]
    assert len(llm.requests) == 2


def test_a_rescore_leaves_out_deleted_messages_and_kinds_that_are_gone(system, steps, run):
    steps.accept({"id": "old", "deleted": True})
    system.sql("UPDATE hyoban_data.messages SET kind = 'retired' WHERE id = 'economy'")
    assert run("rescore").startswith("Leaving out retired,")
    assert queued(system) == {"new"}


def test_a_paused_stage_keeps_its_messages_until_it_is_resumed(system, stepper, run):
    steps = stepper()
    steps.accept(MESSAGES[0])
    run("pause", "profile")
    steps.step("encoder", "profile")
    stage = json.loads(run("status", "--json"))["stages"]["profile"]
    assert (stage["waiting"], stage["trouble"]) == (1, "paused by an operator; run `hyoban resume profile`")
    assert system.sql("SELECT (SELECT count(*) FROM ratings) AS rated, count(*) FROM profiles") == [(1, 0)]
    run("resume", "profile")
    steps.step("profile")
    assert system.sql("SELECT id FROM profiles") == [("old",)]


def test_messages_that_wait_for_an_llm_can_go_on_without_it(system, stepper, llm, run):
    stepper(llm_model="stand-in", llm_base_url=llm.url).accept(MESSAGES[0])
    assert run("resume", "llm", "--without-llm").startswith("1 message(s) sent to the encoder")
    stepper().drain()
    assert system.sql("SELECT decided_by FROM ratings") == [("local",)] and not llm.requests


def test_prune_asks_first_and_removes_only_what_is_old_and_finished(system, stepper, llm, hyoban, run, monkeypatch):
    steps = stepper(llm_model="stand-in", llm_base_url=llm.url)
    steps.accept(*MESSAGES, {"id": "today", "text": "良い"}, b"old junk")
    steps.drain()
    system.sql("UPDATE hyoban_data.rejects SET failed_at = '2020-01-01'")
    system.sql("UPDATE hyoban_data.llm_calls SET started_at = '2020-01-01' WHERE pk > 1")
    steps.accept(MESSAGES[0] | {"id": "unfinished"}, b"new junk")

    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    refusal = hyoban("prune", "--older-than", "30", env=system.env)
    assert refusal.status == 1 and "Delete 3 message(s)" in refusal.out
    assert system.value("SELECT count(*) FROM profiles") == 4

    monkeypatch.setattr(upkeep, "PAGE", 2)
    assert run("prune", "--older-than", "30", "--yes") == "3 message(s) deleted\n"
    assert system.sql("SELECT id FROM ratings UNION ALL SELECT id FROM profiles") == [("today",)] * 2
    assert queued(system) == {"unfinished"}
    assert system.sql("SELECT payload FROM dead_letters") == [(b"new junk",)]
    assert [system.value(f"SELECT count(*) FROM hyoban_data.llm_{name}") for name in ("answers", "calls")] == [1, 1]
