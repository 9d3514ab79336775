"""`hyoban` with a fault built in: python -m tests.chaos.faulty FAULT ARGUMENTS..."""

import os
import signal
import sys

from hyoban.cli import main
from tests.chaos.workload import POISON


def die_on_poison():
    from pipeline.encoder.rater import Rater

    logits = Rater.logits

    def fragile(self, texts):
        if POISON in texts:
            os.kill(os.getpid(), signal.SIGKILL)
        return logits(self, texts)

    Rater.logits = fragile


def acknowledge_early():
    """The bug that the check must catch: an intake that is killed while it waits to commit has lost its batch."""
    from worker.inbox.rabbitmq import RabbitInbox
    from worker.inbox.redis_stream import RedisInbox

    for inbox in (RedisInbox, RabbitInbox):

        def fetch(self, fetch=inbox.fetch, acknowledge=inbox.acknowledge):
            if deliveries := fetch(self):
                acknowledge(self)
            return deliveries

        inbox.fetch, inbox.acknowledge = fetch, lambda self: None


def go_deaf():
    """The first connection stays open, and is sent nothing."""
    from celery import signals

    from worker import celery

    celery._DEAF_SECONDS = 2
    signals.worker_ready.connect(lambda sender, **_: sender.call_soon(sender.task_consumer.cancel), weak=False)


if __name__ == "__main__":
    {"poison": die_on_poison, "early-ack": acknowledge_early, "deaf": go_deaf}[sys.argv.pop(1)]()
    main()
