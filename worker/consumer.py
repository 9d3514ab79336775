"""Celery's consumer, without delayed delivery."""

from celery.worker import consumer


class Consumer(consumer.Consumer):
    """Waits are kept in the ledger. With quorum queues, Celery would declare 28 more queues for its own."""

    class Blueprint(consumer.Consumer.Blueprint):
        default_steps = tuple(
            step for step in consumer.Consumer.Blueprint.default_steps if not step.endswith(":DelayedDelivery")
        )
