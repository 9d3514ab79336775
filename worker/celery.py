"""The Celery application and its two tasks: `celery -A worker worker`, or `hyoban worker`."""

import json
import os
import threading
from functools import cache
from typing import Any

import structlog
from celery import signals

from db.ledger import STAGES
from pipeline.settings import load_settings
from worker import health
from worker.inbox.interface import BATCH, Delivery
from worker.logs import configure_logs
from worker.process import WorkerProcess
from worker.wakeups import WAKE_TASK, Waker, make_app

_SWEEP_SECONDS = 1

settings = load_settings()
app = make_app(settings)
log = structlog.get_logger()
_stopping = threading.Event()
_starting = threading.RLock()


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
    """Work on one batch. The ledger says which, so losing or repeating this task does no harm."""
    worked = not _stopping.is_set() and _this_process().runner(stage).run_once()
    # During a backfill every thread is in the encoder, and a live message would wait for one a second time.
    if worked and stage == "encoder" and "profile" in app.amqp.queues.consume_from:
        _this_process().runner("profile").run_once()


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


@signals.setup_logging.connect
def _log_as_json(**_: Any) -> None:
    configure_logs()


@signals.worker_ready.connect
def _start_sweeping(**_: Any) -> None:
    """Each worker wakes its own stages, so there is no scheduler that must stay alive."""
    stages = [stage for stage in STAGES if stage in app.amqp.queues.consume_from]

    def sweep() -> None:
        while not _stopping.is_set():
            with _starting:
                _waker(os.getpid()).wake(stages)
            _stopping.wait(_SWEEP_SECONDS)

    threading.Thread(target=sweep, name="sweep", daemon=True).start()
    for stage in stages:
        health.note_round(stage)
    log.info("worker is ready", stages=stages)


@signals.worker_shutting_down.connect
def _stop_claiming(**_: Any) -> None:
    _stopping.set()


@signals.worker_shutdown.connect
def _sign_off(**_: Any) -> None:
    if _process.cache_info().currsize:
        _this_process().close()
