import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.llm.concurrency import Concurrency

TIMEOUT = 60


def limits(seconds_for, most=384, wanted=1000):
    """The limit after each round, against a server whose answers take `seconds_for(calls in flight)`."""
    concurrency, found = Concurrency(most, TIMEOUT), []
    for _ in range(12):
        calls = min(wanted, concurrency.limit)
        with concurrency.room_for(calls):
            for _ in range(calls):
                concurrency.note(seconds_for(calls))
        found.append(concurrency.limit)
    return found


def test_a_server_that_keeps_up_soon_gets_the_most():
    assert limits(lambda calls: 1)[2:] == [384] * 10


@pytest.mark.parametrize("answers_a_second", [2, 3.3, 10, 30])
def test_a_server_that_only_queues_is_never_driven_near_the_time_out(answers_a_second):
    assert max(limits(lambda calls: calls / answers_a_second)) / answers_a_second <= TIMEOUT / 2


def test_a_trickle_proves_nothing_about_a_flood():
    assert limits(lambda calls: 1, wanted=2)[-1] == 32


def test_a_low_setting_holds_whatever_happens():
    assert set(limits(lambda calls: 1, most=4) + limits(lambda calls: None, most=4)) == {4}


def test_no_more_calls_run_at_once_than_the_limit():
    concurrency, all_in = Concurrency(3, TIMEOUT), threading.Barrier(3, timeout=30)
    running, counts = [], []

    def call(number):
        with concurrency.room_for(1):
            running.append(number)
            all_in.wait()
            counts.append(len(running))
            all_in.wait()
            running.remove(number)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(call, range(12)))
    assert counts == [3] * 12
