"""Private servers, two intakes and four workers, and the faults that can befall them."""

import random
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import redis

from hyoban.stack.servers import Postgres, Redis
from tests.support.llm import FakeLLM
from tests.support.rabbitmq import RabbitMQ
from tests.support.system import HYOBAN, System, until
from worker.inbox.interface import BrokerDown

_FAULTY = [sys.executable, "-m", "tests.chaos.faulty"]


class Cluster(ExitStack):
    def __init__(self, folder, plan, oracle, faulty):
        super().__init__()
        self.plan, self.oracle = plan, oracle
        self.chance = random.Random(plan.seed)
        self.postgres = Postgres(folder / "postgres")
        self.callback(self.postgres.child.stop)
        self.broker = (RabbitMQ if plan.broker == "rabbitmq" else Redis)(folder / "broker")
        self.callback(getattr(self.broker, "stop", self.broker.child.stop))
        llm = FakeLLM(oracle)
        self.callback(llm.close)
        self.system = system = System(self.postgres.url, self.broker.url, folder)
        self.callback(system.stop)
        system.env |= llm.environment | plan.environment | {"PYTHONPATH": str(Path(__file__).parents[2])}
        system.run("migrate")
        copies = 2 if faulty else 1
        intake = [*_FAULTY, "early-ack"] if faulty and plan.early_ack else HYOBAN
        encoder = [*_FAULTY, "poison"] if faulty else HYOBAN
        self.intakes = [system.start("intake", program=intake) for _ in range(copies)]
        self.workers = [system.start("worker", "-Q", "llm") for _ in range(copies)]
        self.workers += [system.start("worker", "-Q", "encoder,profile", program=encoder) for _ in range(copies)]

    def wait(self, seconds):
        """Meanwhile restart whatever has died, as a process supervisor would."""
        deadline = time.monotonic() + seconds
        while True:
            for child in self.intakes + self.workers:
                if not child.alive:
                    child.start()
            if time.monotonic() >= deadline:
                return
            time.sleep(0.1)

    def publish(self, payloads):
        """As a careful publisher does: again and again until the broker confirms."""
        while True:
            with suppress(BrokerDown):
                return self.system.publish(*payloads)
            self.wait(0.2)

    def is_idle(self):
        with suppress(BrokerDown, psycopg.OperationalError), self.system.inbox() as inbox:
            return not inbox.waiting() and not self.system.value("SELECT sum(waiting) FROM backlog")
        return False

    # Each fault publishes its share of the messages at the worst moment.

    def kill_a_worker(self, payloads):
        self.publish(payloads)
        self.wait(self.chance.random())
        self.chance.choice(self.workers).process.kill()

    def kill_the_intakes_before_their_commit(self, payloads):
        with psycopg.connect(self.postgres.url) as blocker:
            blocker.execute("LOCK hyoban_data.messages IN EXCLUSIVE MODE")
            self.publish(payloads)
            blocked = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'relation' AND query ~ 'INTO messages'"
            until(lambda: self.wait(0) or self.system.value(blocked))
            for child in self.intakes:
                child.process.kill()

    def freeze_past_the_lease(self, payloads):
        self.publish(payloads)
        self.wait(self.chance.random() / 2)
        frozen = [self.chance.choice(self.intakes), *self.workers[self.chance.randrange(2) :: 2]]
        for child in frozen:
            child.process.send_signal(signal.SIGSTOP)
        self.wait(self.plan.freeze_seconds)
        for child in frozen:
            child.process.send_signal(signal.SIGCONT)

    def restart_the_broker(self, payloads):
        self.publish(payloads)
        if self.plan.broker == "redis":
            self.broker.child.process.kill()
        self.broker.child.stop()
        self.broker.child.start()
        self.broker.await_ready()

    def lose_celerys_queues(self, payloads):
        self.publish(payloads)
        if self.plan.broker == "rabbitmq":
            self.broker.clear(["llm", "encoder", "profile"])
        else:
            with redis.Redis.from_url(self.broker.url) as client:
                client.delete("llm", *(key for key in client.scan_iter() if key != b"hyoban:inbox"))

    def crash_postgres_just_after_a_paid_answer(self, payloads):
        crashed = threading.Event()

        def crash():
            self.oracle.on_answer = None
            self.postgres.child.process.send_signal(signal.SIGQUIT)  # no checkpoint: it must recover
            crashed.set()

        self.oracle.on_answer = crash
        self.publish(payloads)
        until(lambda: self.wait(0) or crashed.is_set())
        self.postgres.child.wait()
        self.wait(self.plan.outage_seconds)
        self.postgres.child.start()
        self.postgres.await_ready()

    def faults(self):
        """One of each kind, and more kills, in a random order."""
        deck = [self.kill_a_worker] * 3 + [
            self.kill_the_intakes_before_their_commit,
            self.freeze_past_the_lease,
            self.restart_the_broker,
            self.lose_celerys_queues,
            self.crash_postgres_just_after_a_paid_answer,
        ]
        return self.chance.sample(deck, len(deck))
