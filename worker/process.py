"""What one worker process holds: its runners, and the thread that keeps their leases alive."""

import os
import socket
import threading
from contextlib import suppress

import structlog
from sqlalchemy import Connection

from db import control, ledger, llm_calls
from db.connection import Database
from pipeline.chain import Chain
from pipeline.errors import HyobanError
from pipeline.settings import Settings
from worker.intake import Intake
from worker.runner import Runner
from worker.stages.interface import Stage
from worker.wakeups import Waker

_RENEWALS_PER_LEASE = 5
_LONGEST_SILENCE_SECONDS = 2

log = structlog.get_logger()


class WorkerProcess:
    def __init__(self, settings: Settings, waker: Waker) -> None:
        self._settings = settings
        self._waker = waker
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._chain = Chain(settings)
        self._database = Database(settings)
        self._keepers_database = Database(settings)  # its own connection: renewing must not queue behind the work
        self._runners: dict[str, Runner] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="keeper", daemon=True)
        self._keeper.start()
        self.intake = Intake(settings, self._database, waker)

    def runner(self, stage: str) -> Runner:
        with self._lock:
            if stage not in self._runners:
                self._runners[stage] = Runner(self._stage(stage), self._settings, self._database, self._waker.wake)
            return self._runners[stage]

    def close(self) -> None:
        self._stopping.set()
        self._keeper.join()
        with suppress(HyobanError):
            self._database.run(control.sign_off, self._name)

    def _stage(self, name: str) -> Stage:
        if name == "llm":
            from worker.stages.first_pass import FirstPassStage

            return FirstPassStage(self._chain, self._database)
        from worker.stages.local import EncoderStage, ProfileStage

        return (EncoderStage if name == "encoder" else ProfileStage)(self._chain, self._database)

    def _keep(self) -> None:
        failing = False
        interval = min(self._settings.lease_seconds / _RENEWALS_PER_LEASE, _LONGEST_SILENCE_SECONDS)
        while not self._stopping.wait(interval):
            try:
                self._keepers_database.run(self._renew_and_report)
            except HyobanError as error:
                if not failing:
                    log.warning("waiting for the database", reason=str(error))
                failing = True
            else:
                failing = False

    def _renew_and_report(self, connection: Connection) -> None:
        for stage, runner in self._runners.copy().items():
            ledger.renew(connection, runner.in_progress.copy().values(), self._settings.lease_seconds)
            control.report(connection, self._name, stage, runner.readiness.uses, runner.readiness.problem)
            if stage == "llm":
                llm_calls.give_up_lost(connection)
