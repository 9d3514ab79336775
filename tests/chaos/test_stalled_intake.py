"""An intake wakes with a batch that its successor has gone past."""

import signal

import psycopg

from tests.support.system import on_both_brokers, until

_BLOCKED = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = current_database()"


def overtake(system, held, later):
    """The texts that stand in the end, by id. The last of `later` must be a bad message."""

    def texts():
        return dict(system.sql("SELECT id, text FROM hyoban_data.messages"))

    with psycopg.connect(system.env["HYOBAN_DATABASE_URL"]) as blocker:
        blocker.execute("LOCK hyoban_data.messages IN EXCLUSIVE MODE")
        system.publish(*held)
        stalled = system.start("intake")
        ((backend,),) = until(lambda: system.sql(_BLOCKED))
        stalled.process.send_signal(signal.SIGSTOP)
        system.sql("SELECT pg_terminate_backend(%s, 60000)", backend)
    successor = system.start("intake")
    system.publish(*later)
    system.await_count("dead_letters", 1)
    successor.stop()

    stalled.process.send_signal(signal.SIGCONT)
    system.publish({"id": "end", "deleted": True})
    until(lambda: "end" in texts())
    return {id: text for id, text in texts().items() if text}


@on_both_brokers
def test_its_deletes_erase_nothing_that_came_after_them(system, broker):
    held = [{"id": "good", "deleted": True}, {"id": "bad", "deleted": True}]
    later = [{"id": "good", "text": "書き直しました。"}, {"id": "bad", "text": None}]
    assert overtake(system, held, later) == {"good": "書き直しました。"}
    assert system.sql("SELECT id FROM dead_letters") == [("bad",)]


@on_both_brokers
def test_its_texts_do_not_outlive_a_second_delete(system, broker, stepper):
    delete = {"id": "twice", "deleted": True}
    stepper().accept(delete)
    assert overtake(system, [{"id": "twice", "text": "消したい文です。"}], [delete, b"bad"]) == {}
