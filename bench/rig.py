"""Private servers with default settings, and timing from the broker to SQL."""

import statistics
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import psutil
import psycopg

from bench.texts import as_payloads
from db import control
from db.connection import Database
from hyoban.stack.servers import Postgres, Redis
from tests.support.system import HYOBAN, System, create_database, until

RUNS = 3
_numbers = count()


def median(measure):
    return statistics.median(measure() for _ in range(RUNS))


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.postgres = Postgres(folder / "postgres")
        self.callback(self.postgres.child.stop)
        self.redis = Redis(folder / "redis")
        self.callback(self.redis.child.stop)

    @contextmanager
    def system(self, queues=(), program=HYOBAN, **variables):
        """A new database; with `queues`, also an intake and a worker for each, ready to work."""
        name = f"bench_{next(_numbers)}"
        (self.folder / name).mkdir()
        system = System(create_database(self.postgres, name), self.redis.url, self.folder / name)
        system.env |= {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
        system.run("migrate")
        try:
            if queues:
                system.start("intake")
                for queue in queues:
                    system.start("worker", "-Q", queue, program=program)
                database = Database(system.settings())
                until(lambda: _ready(database.run(control.stage_states), len(queues)), 900)
                database.engine.dispose()
            yield system
        finally:
            for child in system.children:
                child.stop()

    def megabytes(self, system):
        """Each process's resident memory, and the whole stack's with shared pages counted once."""
        own = {child.name: psutil.Process(child.process.pid).memory_info().rss / 1e6 for child in system.children}
        roots = [
            psutil.Process(child.process.pid) for child in (*system.children, self.postgres.child, self.redis.child)
        ]
        family = [process for root in roots for process in (root, *root.children(recursive=True))]
        sizes = [process.memory_full_info() for process in family]
        return own, sum(getattr(size, "pss", size.rss) for size in sizes) / 1e6


def _ready(stages, workers):
    return sum(stage.workers for stage in stages) >= workers and not any(stage.problems for stage in stages)


def publish(system, texts, kind):
    """Returns the last message's id."""
    prefix = next(_numbers)
    system.publish(*as_payloads(texts, kind, prefix))
    return f"{prefix}-{len(texts) - 1}"


def await_true(system, query, *values, every=0.02):
    with psycopg.connect(system.env["HYOBAN_DATABASE_URL"], autocommit=True) as connection:
        while not connection.execute(query, values).fetchone()[0]:
            time.sleep(every)


def pace(system, texts, kind="tourism", stages=("llm", "encoder", "profile")):
    """Texts a second, from before the first is published until the last has left the stages."""
    began = time.perf_counter()
    last = publish(system, texts, kind)
    done = """SELECT EXISTS (SELECT FROM hyoban_data.messages WHERE source = 'default' AND id = %s)
              AND NOT EXISTS (SELECT FROM hyoban_data.work WHERE stage = ANY(%s))"""
    await_true(system, done, last, list(stages))
    seconds = time.perf_counter() - began
    assert not system.value("SELECT count(*) FROM dead_letters")
    return len(texts) / seconds
