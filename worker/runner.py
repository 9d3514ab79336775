"""One batch of any stage: claim it, process it, and commit its results with its progress."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial

import structlog
from sqlalchemy import Connection

from db import dead_letters, ledger
from db.connection import Database, DatabaseDown, DatabaseRefused
from db.ledger import Batch, Delay, Item, Move, Priority
from pipeline.retry import back_off
from pipeline.settings import Settings
from worker import health, metrics
from worker.logs import describe
from worker.readiness import Readiness
from worker.stages.interface import Done, Failed, Later, Outcome, Stage
from worker.wakeups import LANES

_TURN_SECONDS = 5  # well within the time after which a broker delivers a task again

# One batch of rows that have crashed a worker at a time, so that the next crash accuses no other such row.
_suspects_turn = threading.Lock()

log = structlog.get_logger()


class Runner:
    def __init__(self, stage: Stage, settings: Settings, database: Database, wake: Callable[[Iterable[str]], None]):
        self.stage = stage
        self.readiness = Readiness(stage, settings.kinds)
        self.in_progress: dict[object, Batch] = {}  # by lease; the keeper renews these
        self._settings = settings
        self._database = database
        self._wake = wake
        self._lanes = threading.Semaphore(LANES[stage.name])

    def take_turn(self, stopping: threading.Event) -> None:
        """Answer a wake-up: batch after batch in a free lane, or else one batch of live messages."""
        if not self._lanes.acquire(blocking=False):
            self.run_once(Priority.LIVE)
            return
        ends = time.monotonic() + _TURN_SECONDS
        try:
            while (worked := self.run_once()) and not stopping.is_set() and time.monotonic() < ends:
                pass
        finally:
            self._lanes.release()
        if worked:
            self._wake([self.stage.name])

    def run_once(self, down_to: Priority = Priority.RESCORE) -> bool:
        """Whether there was a batch. Safe to call from several threads."""
        self.readiness.refresh()
        began = time.monotonic()
        with ExitStack() as cleanup:
            if batch := self._claim(cleanup, down_to):
                self.in_progress[batch.lease] = batch
                cleanup.callback(self.in_progress.pop, batch.lease)
                if batch.leaves_more:
                    self._wake([self.stage.name])  # for an idle thread or worker
                self._commit(batch, self._process(batch))
                metrics.BATCH_SIZE.labels(self.stage.name).observe(len(batch.items))
                metrics.BATCH_SECONDS.labels(self.stage.name).observe(time.monotonic() - began)
            # Finding nothing is progress only if no other thread is stuck on the rows.
            if batch or not self.in_progress:
                health.note_round(self.stage.name)
        return batch is not None

    def _claim(self, cleanup: ExitStack, down_to: Priority) -> Batch | None:
        if not (kinds := self.readiness.kinds):
            return None
        with ExitStack() as turn:
            if suspects := _suspects_turn.acquire(blocking=False):
                turn.callback(_suspects_turn.release)
            limits = self.stage.batch_size, self.stage.batch_characters, self._settings.lease_seconds
            try:
                batch = self._database.run(ledger.claim, self.stage.name, kinds, *limits, suspects, down_to)
            except DatabaseDown:
                return None  # the keeper logs it, and the sweep comes again
            if batch.items and batch.items[0].crashes:
                cleanup.push(turn.pop_all())
            return batch if batch.items else None

    def _process(self, batch: Batch) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = {}
        by_kind = defaultdict(list)
        for item in batch.items:
            if item.crashes >= self._settings.max_crashes:
                outcomes[item.pk] = Failed(f"its worker died {item.crashes} times while working on it", final=True)
            else:
                by_kind[item.kind].append(item)
        for kind, items in by_kind.items():
            outcomes.update(zip((item.pk for item in items), self._isolate(kind, items, batch), strict=True))
        return outcomes

    def _isolate(self, kind: str, items: Sequence[Item], batch: Batch) -> list[Outcome]:
        """Process items; if that raises, find out whether the stage or one of them is at fault."""
        try:
            return self.stage.process(kind, items, batch.lease)
        except Exception as error:
            failure = Failed(describe(error))
        try:
            self.stage.check(kind)
        except Exception as error:
            self.readiness.withdraw(kind, error)
            return [Later() for _ in items]
        if len(items) == 1:
            return [failure]
        middle = len(items) // 2
        return self._isolate(kind, items[:middle], batch) + self._isolate(kind, items[middle:], batch)

    def _commit(self, batch: Batch, outcomes: dict[int, Outcome]) -> None:
        try:
            settled = self._database.insist(partial(self._settle, batch, outcomes), partial(health.wait, batch.stage))
        except DatabaseRefused as error:
            if len(batch.items) == 1 and isinstance(outcomes[batch.items[0].pk], Failed):
                raise
            for item in batch.items:
                outcome = outcomes[item.pk] if len(batch.items) > 1 else Failed(str(error))
                self._commit(Batch(batch.stage, batch.lease, [item]), {item.pk: outcome})
            return
        counts, next_stages, latencies = settled
        self._wake(next_stages)
        for name, count in counts.items():
            metrics.MESSAGES.labels(batch.stage, name).inc(count)
        for seconds in latencies:
            metrics.LATENCY.observe(seconds)
        if counts["dead"]:
            log.warning("dead letters", stage=batch.stage, count=counts["dead"])

    def _settle(
        self, batch: Batch, outcomes: dict[int, Outcome], connection: Connection
    ) -> tuple[Counter[str], set[str], Sequence[float]]:
        held = ledger.hold(connection, batch)
        results, moves, delays, dead, finished = {}, {}, {}, {}, []
        for item in batch.items:
            match outcomes[item.pk] if item.pk in held else None:
                case Done(result, None):
                    results[item.pk] = result
                    finished.append(item.pk)
                case Done(result, Move() as move):
                    results[item.pk], moves[item.pk] = result, move
                case Move() as move:
                    moves[item.pk] = move
                case Later(seconds):
                    delays[item.pk] = Delay(seconds)
                case Failed(reason, counts, final):
                    if final or item.attempts + counts >= self._settings.max_attempts:
                        dead[item.pk] = reason
                    else:
                        delays[item.pk] = Delay(back_off(item.failures + 1), failed=True, counts=counts)
        self.stage.store(connection, results)
        ledger.move(connection, moves)
        ledger.delay(connection, delays)
        dead_letters.quarantine(connection, batch.stage, dead)
        latencies = ledger.remove(connection, finished)
        fenced = len(batch.items) - len(held)
        counted = Counter(done=len(moves) + len(finished), delayed=len(delays), dead=len(dead), fenced=fenced)
        return counted, {move.stage for move in moves.values()}, latencies
