"""Starting the whole stack in order, keeping it running, and stopping it in reverse."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import SecretStr

from db import control, ledger
from db.connection import Database
from hyoban.stack.child import Child
from hyoban.stack.servers import Postgres, Redis
from migrations.upgrade import upgrade
from pipeline.chain import Chain
from pipeline.errors import HyobanError
from pipeline.settings import ENV_FILE, Settings
from worker.readiness import LOADING


class Stack:
    def __init__(self, settings: Settings, children: list[Child]) -> None:
        self.settings = settings
        self._children = children

    def revive(self) -> None:
        for child in self._children:
            if not child.alive:
                print(f"hyoban: {child.last_words()}; starting it again", file=sys.stderr)
                child.start()


@contextmanager
def run_stack(folder: Path, settings: Settings, encoders: int = 1, quiet: bool = False) -> Iterator[Stack]:
    """`hyoban.env` is in the folder from when the models are loaded until the stack stops."""
    Chain(settings).check_all()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise HyobanError(f"a stack is already running in {folder}") from None
        env_file = folder / ENV_FILE
        env_file.unlink(missing_ok=True)
        postgres = Postgres(folder / "postgres")
        cleanup.callback(postgres.child.stop)
        redis = Redis(folder / "redis")
        cleanup.callback(redis.child.stop)
        urls = {"database_url": postgres.url, "broker_url": redis.url}
        settings = settings.model_copy(update={name: SecretStr(url) for name, url in urls.items()})
        variables = {f"HYOBAN_{name.upper()}": url for name, url in urls.items()}

        database = Database(settings)
        database.run(upgrade)
        database.run(control.forget_workers)
        if not settings.llm_model and (skipped := database.run(ledger.skip_llm)):
            print(
                f"hyoban: no LLM is set, so {skipped:,} message(s) that waited for one go on without", file=sys.stderr
            )

        queues = ["encoder"] * encoders + ["profile"] + (["llm"] if settings.llm_model else [])
        environment = os.environ | variables | {"HYOBAN_THREADS": str(max(1, settings.cores // encoders))}
        children: list[Child] = []
        cleanup.callback(_stop_together, children)
        for arguments in [["intake"], *(["worker", "--queues", queue] for queue in queues)]:
            command = [sys.executable, "-P", "-m", "hyoban", *arguments]
            children.append(Child(" ".join(arguments), command, folder / "log" if quiet else None, env=environment))
            environment = environment | {"HYOBAN_METRICS_ADDRESS": ""}  # one port: intake's
        _await_workers(database, children, len(queues))
        database.engine.dispose()

        draft = env_file.with_suffix(".draft")
        draft.touch(0o600)
        draft.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        draft.rename(env_file)
        cleanup.callback(env_file.unlink, missing_ok=True)
        yield Stack(settings, [postgres.child, redis.child, *children])


def _await_workers(database: Database, children: list[Child], count: int) -> None:
    while True:
        stages = database.run(control.stage_states)
        if sum(stage.workers for stage in stages) >= count and not any(LOADING in stage.problems for stage in stages):
            return
        for child in children:
            if not child.alive:
                raise HyobanError(child.last_words())
        time.sleep(0.2)


def _stop_together(children: list[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait()
