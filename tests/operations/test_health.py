import threading
import time

from db import control
from db.connection import Database
from tests.support.system import until

STALL_SECONDS = 2
WELL = (200, "ok\n")


def test_health_fails_only_while_a_worker_is_stuck_on_work(system, postgres, broker, llm, endpoint):
    """One pair of processes goes through each situation in turn."""

    def are_well_after_the_limit():
        time.sleep(STALL_SECONDS + 0.5)
        until(lambda: intake.health() == worker.health() == WELL, seconds=20)

    system.env |= llm.environment | {"HYOBAN_STALL_SECONDS": str(STALL_SECONDS)}
    intake, worker = endpoint(), endpoint()
    system.start("intake", env=intake.env)
    system.start("worker", "--queues", "llm", env=worker.env)
    until(lambda: "worker is ready" in system.logs())
    are_well_after_the_limit()  # idle

    database = Database(system.settings())
    database.run(control.set_held, "llm", True)
    system.publish({"id": 1, "text": "良い"})
    are_well_after_the_limit()  # paused
    assert not llm.requests

    released, respond = threading.Event(), llm.respond
    llm.respond = lambda request: released.wait(90) and respond(request)
    database.run(control.set_held, "llm", False)
    database.engine.dispose()
    until(lambda: llm.requests and worker.health() == (503, "no progress: llm\n"))
    released.set()
    until(lambda: worker.health() == WELL)

    for server, down, up in ((postgres, "database", "broker"), (broker, "broker", "database")):
        server.child.stop()
        try:
            are_well_after_the_limit()
            gauges = intake.metrics()
        finally:
            server.child.start()
            server.await_ready()
        assert (gauges[f"server_up {down}"], gauges[f"server_up {up}"]) == (0, 1)
        assert ("inbox" in gauges, "backlog llm" in gauges) == (up == "broker", up == "database")
