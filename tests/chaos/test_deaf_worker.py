import sys
from pathlib import Path

from tests.support.system import on_both_brokers, until


@on_both_brokers
def test_a_worker_that_is_sent_no_wake_ups_reconnects(system, broker):
    system.start("intake")
    faulty = [sys.executable, "-m", "tests.chaos.faulty", "deaf"]
    system.start("worker", program=faulty, env={"PYTHONPATH": str(Path(__file__).parents[2])})
    until(lambda: "no wake-ups arrive" in system.logs())
    system.publish({"id": 1, "text": "良かったです。"})
    assert until(lambda: system.sql("SELECT id FROM profiles")) == [("1",)]
