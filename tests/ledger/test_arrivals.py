from concurrent.futures import ThreadPoolExecutor
from datetime import date

from tests.support.system import encode
from worker.inbox.interface import Delivery
from worker.intake import Intake

FIRST = {"id": 1, "text": "とても良かったです。", "subject": "宿", "created_at": "2027-01-01T16:00:00Z"}
EDIT = {"id": 1, "text": "やはり最悪でした。"}
DELETE = {"id": 1, "deleted": True}


def everything(system):
    tables = ("messages", "work", "rating_results", "profile_results", "llm_answers", "rejects")
    return [system.sql(f"SELECT xmin::text, * FROM hyoban_data.{table}") for table in tables]


def test_the_same_content_again_changes_nothing(system, stepper):
    steps = stepper()
    steps.accept(FIRST, b"bad")
    steps.drain()
    before = everything(system)
    steps.accept(dict(reversed(FIRST.items())) | {"id": "1"}, FIRST, b"bad")
    assert everything(system) == before
    assert system.value("SELECT day FROM ratings") == date(2027, 1, 2)


def test_an_edit_is_scored_again_and_its_old_results_go_at_once(system, stepper):
    steps = stepper()
    steps.accept(FIRST)
    steps.drain()
    (before,) = system.sql("SELECT * FROM ratings")
    steps.accept(EDIT, FIRST)
    assert not system.sql("SELECT * FROM ratings") and not system.sql("SELECT * FROM profiles")
    steps.drain()
    (after,) = system.sql("SELECT * FROM ratings")
    assert (after.text, after.created_at) == (EDIT["text"], before.created_at) and after.score < before.score


def test_a_new_subject_shows_without_scoring_again(system, stepper):
    steps = stepper()
    steps.accept(FIRST)
    steps.drain()
    steps.accept(FIRST | {"subject": "別館", "ratings": {"総合": 1}})
    assert system.sql("SELECT subject, writer_star FROM ratings") == [("別館", 1)]
    assert system.value("SELECT sum(waiting) FROM backlog") == 0


def test_a_delete_erases_the_text_everywhere_and_an_old_copy_stays_out(system, stepper, llm):
    steps = stepper(llm_model="m", llm_base_url=llm.url)
    steps.accept(FIRST | {"meta": {"note": "とても"}}, FIRST, FIRST | {"ratings": {"総合": 9}})
    steps.drain()
    assert system.value("SELECT evidence FROM ratings") and system.value("SELECT count(*) FROM dead_letters")
    steps.accept(DELETE)
    steps.accept(FIRST)
    (tombstone,), *others = everything(system)
    assert others == [[]] * 5
    assert (tombstone.text, tombstone.payload, tombstone.subject, tombstone.meta) == (None, None, None, {})
    assert system.sql("SELECT key FROM hyoban_data.llm_calls") == [(None,)]


def test_awkward_content_is_stored_beside_its_neighbours(system, stepper):
    steps = stepper()
    longest = "😀" * 256
    steps.accept(
        b'{"id":"a","text":"x\\u0000y\\ud83d","meta":{"k\\u0000":[NaN,1e308,"\\udc00"]}}',
        {"id": longest, "source": longest, "text": "'); DROP TABLE messages; -- :rows %s {a,b}"},
        {"id": "NULL", "text": "😀"},
        b"\0\xff",
    )
    steps.drain()
    assert system.value("SELECT count(*) FROM ratings") == 3
    assert system.value("SELECT text FROM ratings WHERE id = 'a'") == "x y\ufffd"
    assert system.sql("SELECT label, likelihoods FROM profiles WHERE id = 'NULL'") == [(None, {})]
    assert system.value("SELECT payload FROM dead_letters") == b"\0\xff"


class _NoWaker:
    def wake(self, stages):
        pass


def test_a_row_that_postgres_refuses_does_not_fail_its_batch(system, stepper):
    system.sql("ALTER TABLE hyoban_data.messages ADD CHECK (id <> '5')")
    steps = stepper()
    deliveries = [Delivery(encode({"id": number, "text": "a"})) for number in range(9)]
    Intake(steps.settings, steps.database, _NoWaker()).accept(deliveries)
    assert system.value("SELECT sum(waiting) FROM backlog") == 8
    assert system.sql("SELECT payload FROM dead_letters") == [(deliveries[5].payload,)]


def test_intakes_that_overlap_in_any_order_store_each_message_once(system, stepper):
    steps = stepper()
    intake = Intake(steps.settings, steps.database, _NoWaker())
    deliveries = [Delivery(encode({"id": number, "text": "a"})) for number in range(300)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(intake.accept, [deliveries, deliveries[::-1]] * 2))
    assert system.value("SELECT sum(waiting) FROM backlog") == 300
    assert not system.sql("SELECT * FROM dead_letters")
