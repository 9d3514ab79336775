"""Private servers with default settings, and timing from the broker to SQL."""

import statistics
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from bench.texts import as_payloads
from db import control
from db.connection import Database
from db.ledger import STAGES
from hyoban.stack.servers import Postgres, Redis
from pipeline.settings import Settings
from tests.support.system import HYOBAN, System, create_database, run_hyoban, until

RUNS = 3
CORES = Settings().cores
STACK = ["encoder", "profile"]  # what `hyoban up` starts
_PUBLISHED_AT_ONCE = 20_000
_numbers = count()


def median(measure):
    return statistics.median(measure() for _ in range(RUNS))


def in_turns(measures):
    """Each one's median. They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(RUNS)]
    return {name: statistics.median(each[name] for each in rounds) for name in measures}


def show(name, value, unit="texts/s"):
    print(f"{name:<78}{value:>10,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}", flush=True)


class Rig(ExitStack):
    def __init__(self, folder, reviews=None):
        super().__init__()
        self.folder, self.reviews = folder, reviews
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
                until(lambda: _ready(database.run(control.stage_states), len(",".join(queues).split(","))), 900)
                database.engine.dispose()
            yield system
        finally:
            for child in system.children:
                child.stop()

    def write(self, name, texts, kind):
        (self.folder / name).write_bytes(b"\n".join(as_payloads(texts, kind, "file")))
        return self.folder / name

    def full_size(self):
        """The variables that choose the 12-layer starter."""
        (self.folder / "full.toml").write_text('[kinds.tourism]\nmodel = "starter:review-full"')
        return {"HYOBAN_CONFIG": str(self.folder / "full.toml")}

    def totals(self, system, measure):
        """By name, for each of hyoban's processes and each server, a measure summed over it and its children."""
        totals = Counter()
        for child in (*system.children, self.postgres.child, self.redis.child):
            root = psutil.Process(child.process.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):  # Postgres's come and go
                    totals[child.name] += measure(process)
        return totals

    @contextmanager
    def showing_costs(self, title, system, messages):
        """Shows the processor time, the WAL and the disk that each message took."""

        def used():
            busy = self.totals(system, lambda process: sum(process.cpu_times()[:4]))
            return {
                **{(name, "µs"): 1e6 * spent for name, spent in busy.items()},
                ("WAL", "bytes"): float(system.value("SELECT pg_current_wal_lsn() - '0/0'")),
                ("stored", "bytes"): system.value("SELECT pg_database_size(current_database())"),
            }

        before = used()
        yield
        for (name, unit), value in used().items():
            show(f"{title}, for each message: {name}", (value - before[name, unit]) / messages, unit)

    def megabytes(self, system):
        """Each process's resident memory, and the whole stack's with shared pages counted once."""
        own = {child.name: psutil.Process(child.process.pid).memory_info().rss / 1e6 for child in system.children}
        sizes = self.totals(system, lambda process: getattr(size := process.memory_full_info(), "pss", size.rss))
        return own | {"the whole stack": sizes.total() / 1e6}


def _ready(stages, workers):
    return sum(stage.workers for stage in stages) >= workers and not any(stage.problems for stage in stages)


def publish(system, texts, kind):
    """Returns the last message's id."""
    for start in range(0, len(texts), _PUBLISHED_AT_ONCE):
        prefix, part = next(_numbers), texts[start : start + _PUBLISHED_AT_ONCE]
        system.publish(*as_payloads(part, kind, prefix))
    return f"{prefix}-{len(part) - 1}"


def seconds(*arguments, **variables):
    """Of a command as a whole process, start-up included."""
    began = time.perf_counter()
    run_hyoban(*arguments, env=variables)
    return time.perf_counter() - began


def await_true(system, query, *values, every=0.02):
    with psycopg.connect(system.env["HYOBAN_DATABASE_URL"], autocommit=True) as connection:
        while not connection.execute(query, values).fetchone()[0]:
            time.sleep(every)


def await_stored(system, id):
    await_true(system, "SELECT count(*) FROM hyoban_data.messages WHERE source = 'default' AND id = %s", id)


def await_finished(system, stages=STAGES, up_to=2**62):
    """Through the ledger's index, so that watching costs the database little."""
    first = "SELECT message_pk FROM hyoban_data.work WHERE stage = name ORDER BY priority, message_pk LIMIT 1"
    await_true(
        system, f"SELECT bool_and(coalesce(({first}) > %s, true)) FROM unnest(%s::text[]) name", up_to, [*stages]
    )


def pace(system, texts, kind="tourism", stages=STAGES):
    """Texts a second, from before the first is published until the last has left the stages."""
    began = time.perf_counter()
    await_stored(system, publish(system, texts, kind))
    await_finished(system, stages)
    elapsed = time.perf_counter() - began
    assert not system.value("SELECT count(*) FROM dead_letters")
    return len(texts) / elapsed
