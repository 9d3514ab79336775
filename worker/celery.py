"""The Celery application and its two tasks: `celery -A worker worker`, or `hyoban worker`."""

import json
import os
import threading
import time
from functools import cache
from typing import Any

import structlog
from celery import signals
from celery.concurrency import get_implementation, thread
from celery.worker import state

from db.ledger import STAGES
from pipeline.settings import load_settings
from worker import health
from worker.inbox.interface import BATCH, Delivery
from worker.logs import configure_logs
from worker.process import WorkerProcess
from worker.wakeups import LANES, WAKE_TASK, Waker, make_app

_SWEEP_SECONDS = 1
_DEAF_SECONDS = 30  # with no wake-up for a stage, though this very worker sends one each second

settings = load_settings()
app = make_app(settings)
log = structlog.get_logger()
_stopping = threading.Event()
_starting = threading.RLock()
_heard: dict[str, float] = {}  # when each stage's last wake-up came


# By process id: under the prefork pool, neither threads nor connections survive the fork.
@cache
def _waker(pid: int) -> Waker:
    return Waker(app)


@cache
def _process(pid: int) -> WorkerProcess:
    return WorkerProcess(settings, _waker(pid))


def _this_process() -> WorkerProcess:
    with _starting:
        return _process(os.getpid())


@app.task(name=WAKE_TASK)
def wake(stage: str) -> None:
    """The ledger says what there is to do, so losing or repeating this task does no harm."""
    if not _stopping.is_set():
        _this_process().runner(stage).take_turn(_stopping)


@app.task(name="hyoban.ingest")
def ingest(*messages: Any) -> None:
    """Accept messages, or lists of them. While the database is down this waits: raising would drop them."""
    flat = [each for message in messages for each in (message if isinstance(message, list) else [message])]
    for start in range(0, len(flat), BATCH):
        _this_process().intake.accept([Delivery(_as_json(message)) for message in flat[start : start + BATCH]])


def _as_json(message: Any) -> bytes:
    if isinstance(message, bytes):
        return message
    text = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _own_stages() -> list[str]:
    return [stage for stage in STAGES if stage in app.amqp.queues.consume_from]


@signals.worker_init.connect
def _size_the_pool(sender: Any, **_: Any) -> None:
    """A thread for each lane, and one for each stage's live messages. Not so many processes: each loads the models."""
    if not sender.options.get("concurrency") and get_implementation(sender.pool_cls) is thread.TaskPool:
        sender.concurrency = sum(LANES[stage] + 1 for stage in _own_stages()) or 1


@signals.setup_logging.connect
def _log_as_json(**_: Any) -> None:
    configure_logs()


@signals.task_received.connect
def _note_wake_up(request: Any, **_: Any) -> None:
    if request.name == WAKE_TASK and request.args:
        _heard[request.args[0]] = time.monotonic()


def _reconnect_if_deaf(consumer: Any, stages: list[str]) -> None:
    """After its queue is deleted and declared again, a consumer can stay connected and be sent nothing."""
    if consumer.connection is None:  # it is reconnecting already
        _heard.clear()
    now = time.monotonic()
    deaf = [stage for stage in stages if now - _heard.setdefault(stage, now) > _DEAF_SECONDS]
    if deaf and not state.reserved_requests:  # a busy worker is sent nothing either
        _heard.clear()

        def reconnect() -> None:
            if not _stopping.is_set():
                log.warning("no wake-ups arrive; reconnecting", stages=deaf)
                raise ConnectionResetError  # in the consumer's own loop, which then starts afresh

        consumer.call_soon(reconnect)


@signals.worker_ready.connect
def _start_sweeping(sender: Any, **_: Any) -> None:
    """Each worker wakes its own stages, so there is no scheduler that must stay alive."""
    stages = _own_stages()

    def sweep() -> None:
        while not _stopping.is_set():
            with _starting:
                _waker(os.getpid()).wake(stages)
            _reconnect_if_deaf(sender, stages)
            _stopping.wait(_SWEEP_SECONDS)

    threading.Thread(target=sweep, name="sweep", daemon=True).start()
    for stage in stages:
        health.note_round(stage)
    log.info("worker is ready", stages=stages, concurrency=sender.pool.limit)


@signals.worker_shutting_down.connect
def _stop_claiming(**_: Any) -> None:
    _stopping.set()


@signals.worker_shutdown.connect
def _sign_off(**_: Any) -> None:
    if _process.cache_info().currsize:
        _this_process().close()
