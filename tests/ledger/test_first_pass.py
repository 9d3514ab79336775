from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from db import control, llm_calls
from hyoban.stack.servers import free_port
from tests.support.llm import answer, by_keyword, completion, error

GOOD = {"id": "good", "text": "景色が素晴らしく、スタッフも親切で最高でした。また来たいです。"}
BAD = {"id": "bad", "text": "最悪でした。店員の態度が悪く、汚くて、二度と行きません。"}


@pytest.fixture
def asking(stepper, llm):
    return lambda **settings: stepper(**{"llm_model": "m", "llm_base_url": llm.url} | settings)


def trouble(steps):
    return steps.database.run(control.stage_states)[0].paused


def decided(system):
    return dict(system.sql("SELECT id, decided_by FROM ratings"))


def test_identical_texts_are_asked_once_even_at_the_same_moment(system, asking, llm):
    llm.respond = lambda request: answer(request, 4, delay=0.3)
    steps = asking(llm_input_price=2, llm_output_price=10)
    steps.accept(*(GOOD | {"id": number} for number in range(12)))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(steps.step, ["llm"] * 3))
    steps.drain()
    assert len(llm.requests) == 1 and len(decided(system)) == 12
    assert system.sql("SELECT input_tokens, output_tokens, cost FROM hyoban_data.llm_calls") == [(100, 20, 0.0004)]

    steps.accept(*({"id": number, "deleted": True} for number in range(11)))
    assert system.value("SELECT count(*) FROM hyoban_data.llm_answers") == 1


def test_another_model_is_asked_anew(asking, llm):
    for number, model in enumerate(["m", "n"]):
        steps = asking(llm_model=model)
        steps.accept(GOOD | {"id": number})
        steps.drain()
    assert [request.body["model"] for request in llm.requests] == ["m", "n"]


def test_a_stored_answer_survives_a_crash_before_its_batch_commits(system, asking, llm):
    steps = asking()
    steps.accept(BAD)
    steps.runners["llm"]._commit = lambda *_: None
    steps.step("llm")
    asking().drain()
    assert len(llm.requests) == 1 and decided(system) == {"bad": "llm"}


def test_an_answer_that_arrives_after_a_delete_is_not_kept(system, asking, llm):
    steps = asking()
    llm.respond = lambda request: steps.accept({"id": "bad", "deleted": True}) or by_keyword(request)
    steps.accept(BAD)
    steps.drain()
    assert len(llm.requests) == 1 and not system.sql("SELECT * FROM hyoban_data.llm_answers")


def test_a_refusal_goes_to_the_encoder_alone(system, asking, llm):
    llm.respond = lambda request: completion(None, refusal="no") if "最悪" in request.text else by_keyword(request)
    steps = asking()
    steps.accept(GOOD, BAD)
    steps.drain()
    assert decided(system) == {"good": "encoder", "bad": "local"}


def test_without_a_head_the_llm_decides_and_a_refusal_is_a_dead_letter(system, asking, llm, tmp_path):
    (tmp_path / "hyoban.toml").write_text('[kinds.review]\naspects = ["サービス", "風呂"]', encoding="utf-8")
    llm.respond = lambda request: completion(None, refusal="no") if "最悪" in request.text else by_keyword(request)
    steps = asking()
    steps.accept(GOOD, BAD)
    steps.drain()
    assert dict(system.sql("SELECT aspect, decided_by FROM ratings")) == {"サービス": "encoder", "風呂": "llm"}
    assert "no head for 風呂" in system.value("SELECT reason FROM dead_letters WHERE id = 'bad'")


def test_a_kind_with_no_llm_sends_nothing(system, asking, llm):
    steps = asking()
    steps.accept(BAD | {"kind": "economy"})
    steps.drain()
    assert decided(system) == {"bad": "local"} and not llm.requests


def test_a_gate_asks_only_where_a_low_star_is_plausible(system, asking, llm, tmp_path):
    (tmp_path / "hyoban.toml").write_text("[kinds.review]\ngate = 0.1")
    steps = asking()
    steps.accept(GOOD, BAD)
    steps.drain()
    assert decided(system) == {"good": "local", "bad": "llm"}
    assert [request.text for request in llm.requests] == [BAD["text"]]


def test_unusable_answers_are_stored_and_asked_again_up_to_the_limit(system, asking, llm):
    llm.respond = lambda request: completion("星は\0です") if "最悪" in request.text else by_keyword(request)
    steps = asking(max_attempts=3)
    steps.accept(GOOD, BAD)
    steps.drain()
    assert len(llm.requests) == 4 and decided(system) == {"good": "encoder"}
    assert system.sql("SELECT id, stage FROM dead_letters") == [("bad", "llm")]
    assert system.value("SELECT count(*) FROM hyoban_data.llm_answers") == 2  # equal responses are kept once


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (error(429, "credit_balance_exhausted", "insufficient_quota"), "billing"),
        (error(401), "HYOBAN_LLM_API_KEY"),
        (error(404, "model_not_found"), "HYOBAN_LLM_MODEL"),
        (error(400, "unsupported_parameter"), "HYOBAN_LLM_PARAMETERS"),
        (error(500), "HTTP 500"),
        (None, "cannot be reached"),
    ],
)
def test_an_llm_that_is_down_makes_rows_wait_and_uses_up_no_attempts(system, asking, llm, reply, shown):
    llm.respond = lambda _: reply
    steps = asking(max_attempts=1, llm_base_url=llm.url if reply else f"http://127.0.0.1:{free_port()}/v1")
    steps.accept(GOOD, BAD)
    for _ in range(4):
        steps.skip_waits()
        steps.step("llm", "encoder")
    assert shown in trouble(steps)
    assert not decided(system) and not system.sql("SELECT * FROM dead_letters")

    llm.respond = by_keyword
    asking(max_attempts=1).drain()
    assert decided(system) == {"good": "encoder", "bad": "llm"}


def test_a_text_that_always_fails_while_others_succeed_is_a_dead_letter(system, asking, llm):
    llm.respond = lambda request: error(500) if "最悪" in request.text else by_keyword(request)
    steps = asking(max_attempts=2)
    steps.accept(BAD)
    for number in range(6):
        steps.accept({"id": number, "text": f"良い{number}"})
        steps.skip_waits()
        steps.step("llm")
    assert system.sql("SELECT id, reason FROM dead_letters") == [("bad", "the LLM answered HTTP 500")]


def test_a_text_that_always_fails_is_a_dead_letter_with_no_other_traffic_too(system, asking, llm):
    llm.respond = lambda request: error(500) if "最悪" in request.text else by_keyword(request)
    steps = asking(max_attempts=3)
    steps.accept(BAD)
    steps.drain()
    assert system.sql("SELECT id FROM dead_letters") == [("bad",)]


def test_one_workers_retry_after_holds_all_workers(system, asking, llm):
    llm.respond = lambda _: error(429, headers={"Retry-After": "600"})
    one, other = asking(), asking()
    one.accept(GOOD)
    one.step("llm")
    other.accept(BAD)
    other.step("llm")
    assert len(llm.requests) == 1
    assert 500 < system.value("SELECT extract(epoch FROM max(paused_until) - now()) FROM hyoban_data.stages") <= 600


def test_workers_share_one_rate_limit(system, asking, llm):
    workers = [asking(llm_requests_per_minute=0.1) for _ in range(2)]
    workers[0].accept(*({"id": number, "text": f"良い{number}"} for number in range(10)))
    for steps in workers * 2:
        steps.step("llm")
    assert len(llm.requests) == 1
    assert system.value("SELECT count(*) FROM hyoban_data.llm_calls") == 1


def test_the_daily_budget_pauses_the_stage_until_the_next_day(system, asking, llm):
    steps = asking(llm_daily_tokens=240, llm_concurrency=1)
    steps.accept(*({"id": number, "text": f"良い{number}"} for number in range(4)))
    steps.step(*["llm"] * 4)
    assert len(llm.requests) == 2 and "HYOBAN_LLM_DAILY_TOKENS" in trouble(steps)
    system.sql("UPDATE hyoban_data.llm_calls SET day = day - 1")
    steps.drain()
    assert len(decided(system)) == 4


def test_a_running_total_of_tokens_misses_no_call_that_was_still_in_flight(system, stepper):
    database, day = stepper().database, date(2027, 1, 2)

    def call(tokens, hours_ago, key=None):
        system.sql(
            """INSERT INTO hyoban_data.llm_calls (day, model, input_tokens, started_at, key)
               VALUES (%s, 'm', %s, now() - %s * interval '1 hour', %s)""",
            *(day, tokens, hours_ago, key),
        )

    call(1, 3), call(0, 2, b"slow"), call(10, 1)
    known = database.run(llm_calls.spending, llm_calls.Spending(day))
    assert (known.tokens, known.settled) == (11, 1)
    system.sql("UPDATE hyoban_data.llm_calls SET output_tokens = 100, key = NULL WHERE key IS NOT NULL")
    call(1000, 0)
    for _ in range(2):
        known = database.run(llm_calls.spending, known)
        assert (known.tokens, known.settled) == (1111, 111)


def test_batches_grow_while_the_server_keeps_up_and_shrink_when_it_fails(asking, llm):
    steps = asking(llm_concurrency=128)
    stage = steps.runners["llm"].stage
    steps.accept(*({"id": number, "text": f"良い{number}"} for number in range(150)))
    first = stage.batch_size
    with stage._client.concurrency.room_for(20):  # other lanes' calls
        steps.step(*["llm"] * 5)
    assert stage.batch_size >= 2 * first
    llm.respond = lambda _: error(500)
    steps.step(*["llm"] * 3)
    assert stage.batch_size == first


def test_an_encoder_that_lacks_the_llms_settings_defers_to_a_live_llm_worker(system, stepper):
    steps = stepper()
    steps.database.run(control.report, "elsewhere", "llm", "m", None)
    steps.accept(GOOD, BAD | {"kind": "economy"})
    steps.step("encoder")
    assert decided(system) == {"bad": "local"}
    assert system.value("SELECT waiting FROM backlog WHERE stage = 'llm'") == 1
