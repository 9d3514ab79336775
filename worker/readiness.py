"""Which kinds a stage can work on right now. Rows of any other kind are left unclaimed, and use up no attempts."""

import threading
import time
from collections.abc import Iterable

import structlog

from pipeline.errors import HyobanError
from worker.logs import describe
from worker.stages.interface import Stage

LOADING = "loading models"
_SECONDS_BETWEEN_TRIES = 5

log = structlog.get_logger()


class Readiness:
    def __init__(self, stage: Stage, kinds: Iterable[str]) -> None:
        self._stage = stage
        self._next_tries = dict.fromkeys(kinds, 0.0)
        self._lock = threading.Lock()
        self._ready: dict[str, str | None] = {}
        self._problems: dict[str, str] = {}

    @property
    def kinds(self) -> list[str]:
        return list(self._ready)

    @property
    def uses(self) -> str | None:
        return ", ".join(sorted(set(filter(None, self._ready.copy().values())))) or None

    @property
    def problem(self) -> str | None:
        if 0 in self._next_tries.copy().values():
            return LOADING
        return "; ".join(dict.fromkeys(self._problems.copy().values())) or None

    def refresh(self) -> None:
        """Prepare each kind whose next try is due. Other threads go on with the kinds that are ready."""
        if not self._next_tries or not self._lock.acquire(blocking=False):
            return
        try:
            for kind in [kind for kind, due in self._next_tries.copy().items() if due <= time.monotonic()]:
                try:
                    uses = self._stage.prepare(kind)
                    self._stage.check(kind)
                except Exception as error:
                    self.withdraw(kind, error)
                else:
                    self._next_tries.pop(kind, None)
                    self._problems.pop(kind, None)
                    self._ready[kind] = uses
        finally:
            self._lock.release()

    def withdraw(self, kind: str, error: Exception) -> None:
        problem = str(error) if isinstance(error, HyobanError) else f"kind {kind} fails: {describe(error)}"
        if problem not in self._problems.copy().values():
            log.warning("not taking work", stage=self._stage.name, reason=problem)
        self._ready.pop(kind, None)
        self._problems[kind] = problem
        self._next_tries[kind] = time.monotonic() + _SECONDS_BETWEEN_TRIES
