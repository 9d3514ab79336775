"""Celery's configuration, and the one message that hyoban sends through it: "this stage may have work"."""

import ssl
import threading
from collections.abc import Iterable
from typing import Any

import structlog
from celery import Celery
from kombu import Exchange, Queue

from db.ledger import STAGES
from pipeline.settings import Settings
from worker.inbox.rabbitmq import split_tls

WAKE_TASK = "hyoban.wake"
INGEST_QUEUE = "celery"  # where any client's send_task goes by default
# Batches in progress at once. One is written while the next is in the model; a slow call holds up only an eighth.
LANES = {"llm": 8, "encoder": 2, "profile": 2}
_ENOUGH_WAKEUPS = 2  # each one that leaves work behind sends another, so more would only pile up

log = structlog.get_logger()


def make_app(settings: Settings) -> Celery:
    url, tls = split_tls(settings.url("broker"))
    is_amqp = url.startswith("amqp")
    arguments = {"x-queue-type": "quorum"} if is_amqp else None
    app = Celery("hyoban", set_as_current=False)
    app.conf.update(
        broker_url=url,
        broker_read_url=url,  # these two, because CELERY_BROKER_URL in the environment overrides broker_url
        broker_write_url=url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options=_AMQP if is_amqp else _REDIS,
        broker_use_ssl=tls or _redis_tls(url),
        task_queues=[
            Queue(INGEST_QUEUE, Exchange(INGEST_QUEUE), INGEST_QUEUE),
            *(Queue(name, Exchange("hyoban", "topic"), name, queue_arguments=arguments) for name in STAGES),
        ],
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_pool="threads",  # models are loaded once, and CUDA never meets a fork
        worker_consumer="worker.consumer:Consumer",
        worker_prefetch_multiplier=1,
        worker_redirect_stdouts=False,
    )
    return app


_AMQP = {"confirm_publish": True, "read_timeout": 30, "write_timeout": 30, "max_retries": 0}
_REDIS = {
    "socket_timeout": 30,
    "socket_connect_timeout": 5,
    "max_retries": 0,
    # Only hyoban.ingest depends on redelivery. By default that would take an hour.
    "visibility_timeout": 20,
    "unacked_restore_interval": 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 10,
}


def _redis_tls(url: str) -> dict[str, Any] | None:
    """kombu checks no certificate for rediss:// unless told to."""
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss://") else None


class Waker:
    """Sends wake-ups from a thread of its own, so that a slow broker holds nothing up.

    A wake-up that is lost costs only time: every worker's sweep sends another within a second.
    """

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._wanted: set[str] = set()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="waker", daemon=True).start()

    def wake(self, stages: Iterable[str]) -> None:
        with self._changed:
            self._wanted.update(stages)
            self._changed.notify()

    def _run(self) -> None:
        failing = False
        while True:
            try:
                with self._app.connection_for_write() as connection:
                    while True:
                        for stage in self._take():
                            self._send(connection, stage)
                            failing = False
            except Exception as error:
                if not failing:
                    log.warning("cannot send wake-ups", reason=type(error).__name__)
                failing = True

    def _take(self) -> set[str]:
        with self._changed:
            self._changed.wait_for(lambda: self._wanted)
            stages, self._wanted = self._wanted, set()
            return stages

    def _send(self, connection: Any, stage: str) -> None:
        queue = self._app.amqp.queues[stage]
        if queue(connection.default_channel).queue_declare().message_count < _ENOUGH_WAKEUPS:
            producer = self._app.amqp.Producer(connection.default_channel, auto_declare=False)
            self._app.send_task(WAKE_TASK, [stage], exchange="", routing_key=stage, queue=stage, producer=producer)
