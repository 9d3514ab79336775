"""The commands that keep running, and the migration that comes before them."""

import os
import signal
import socket
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import HyobanError

if TYPE_CHECKING:
    from db.connection import Database
    from pipeline.settings import Settings

_SWITCH_SECONDS = 0.0005  # how long a thread that returns from the model may wait for Python's lock


def _interrupt_once() -> None:
    """SIGTERM and SIGHUP act as Ctrl-C does; a second signal must not cut the orderly stop short."""
    numbers = signal.SIGTERM, signal.SIGINT, signal.SIGHUP

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, interrupt)


def demo() -> None:
    """Score a synthetic sample on a temporary stack, and show the results from SQL."""
    from hyoban.demo import run_demo
    from pipeline.settings import load_settings

    _interrupt_once()
    run_demo(load_settings())


def up(
    folder: Annotated[Path, typer.Option("--dir", help="Where the data lives; it survives restarts.")] = Path(
        ".hyoban"
    ),
    encoders: Annotated[int, typer.Option(min=1, help="How many encoder workers share the cores.")] = 1,
) -> None:
    """Run a private Postgres and Redis, intake and workers, until Ctrl-C."""
    from hyoban.stack.supervisor import run_stack
    from pipeline.settings import ENV_FILE, load_settings

    _interrupt_once()
    with suppress(KeyboardInterrupt), run_stack(folder, load_settings(), encoders) as stack:
        print(f"hyoban is ready. Its URLs are in {folder / ENV_FILE}. Ctrl-C stops it.", flush=True)
        while True:
            time.sleep(1)
            stack.revive()


def migrate() -> None:
    """Create or upgrade the tables and views. Intake and workers do this too, when they start."""
    from db.connection import Database
    from migrations.upgrade import upgrade
    from pipeline.settings import load_settings

    print("migrated" if Database(load_settings()).run(upgrade) else "already up to date")


def _start(settings: "Settings") -> "Database":
    from db.connection import Database
    from migrations.upgrade import upgrade
    from pipeline.chain import Chain
    from worker.logs import configure_logs

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is work to drain
    configure_logs()
    settings.url("broker")
    Chain(settings).check_all()
    database = Database(settings)
    database.insist(upgrade)
    return database


def intake() -> None:
    """Move messages from the inbox into Postgres. Run two or more, and the others stand by."""
    from pipeline.settings import load_settings
    from worker.intake import run_intake

    settings = load_settings()
    run_intake(settings, _start(settings))


def worker(
    queues: Annotated[
        list[str] | None,
        typer.Option("--queues", "-Q", help="Of llm, encoder and profile, with commas.", show_default="all"),
    ] = None,
) -> None:
    """Work on the chain's stages. Add as many workers as you like, on any host."""
    from db.ledger import STAGES
    from pipeline.settings import load_settings

    settings = load_settings()
    usable = [stage for stage in STAGES if stage != "llm" or settings.llm_model]
    stages = list(dict.fromkeys(name.strip() for names in queues or usable for name in names.split(",")))
    if unknown := [name for name in stages if name not in STAGES]:
        raise HyobanError(f"there is no queue {unknown[0]}; choose from {', '.join(STAGES)}")
    _start(settings).engine.dispose()

    from celery.exceptions import SecurityWarning

    from worker import health
    from worker.celery import app
    from worker.wakeups import INGEST_QUEUE

    health.serve(settings)
    sys.setswitchinterval(_SWITCH_SECONDS)
    warnings.simplefilter("ignore", SecurityWarning)  # about running as root; no pickle is ever accepted
    runner = app.Worker(
        hostname=f"{'+'.join(stages)}-{os.getpid()}@{socket.gethostname()}",
        queues=[*stages, INGEST_QUEUE],
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        quiet=True,
    )
    runner.start()
    raise typer.Exit(runner.exitcode or 0)
