"""Every metric, declared once. docs/operations.md lists them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from db import control, dead_letters
from db.connection import Database
from pipeline.errors import HyobanError

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200)

MESSAGES = Counter("hyoban_messages", "Messages that left a stage, by what became of them.", ["stage", "outcome"])
BATCH_SIZE = Histogram("hyoban_batch_size", "Messages in a batch.", ["stage"], buckets=(1, 4, 16, 64, 256, 1024))
BATCH_SECONDS = Histogram(
    "hyoban_batch_seconds", "Time from taking a batch to its commit.", ["stage"], buckets=_SECONDS
)
LATENCY = Histogram("hyoban_latency_seconds", "Time from intake's commit to the last result.", buckets=_SECONDS)
LLM_CALLS = Counter("hyoban_llm_calls", "Questions to the LLM: answered, failed, or reused unpaid.", ["outcome"])
LLM_TOKENS = Counter("hyoban_llm_tokens", "Tokens, as the LLM reports them.", ["direction"])
LLM_SECONDS = Histogram("hyoban_llm_seconds", "Time that one call to the LLM takes.", buckets=_SECONDS)

_BY_STAGE = {
    "hyoban_backlog": ("Messages waiting at a stage.", lambda stage: stage.waiting),
    "hyoban_backlog_oldest_seconds": ("Age of a stage's oldest message.", lambda stage: stage.oldest_seconds),
    "hyoban_workers": ("Live workers of a stage.", lambda stage: stage.workers),
    "hyoban_stage_blocked": (
        "1 if a stage is paused, has work and no worker, or has a worker with a problem.",
        lambda stage: bool(control.trouble(stage)),
    ),
}


class SharedState(Collector):
    """Gauges of the whole system, read at each scrape. Intakes serve them."""

    def __init__(self, database: Database, inbox_size: Callable[[], int]) -> None:
        self._database = database
        self._inbox_size = inbox_size

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        reached = GaugeMetricFamily("hyoban_server_up", "1 if intake reaches the server.", labels=["server"])
        for server, read in (("database", self._read_database), ("broker", self._read_broker)):
            families = []
            with suppress(HyobanError):
                families = list(read())
            reached.add_metric([server], bool(families))
            yield from families
        yield reached

    def _read_database(self) -> Iterator[GaugeMetricFamily]:
        stages = self._database.run(control.stage_states)
        for name, (meaning, read) in _BY_STAGE.items():
            family = GaugeMetricFamily(name, meaning, labels=["stage"])
            for stage in stages:
                family.add_metric([stage.stage], read(stage))
            yield family
        count = self._database.run(dead_letters.count)
        yield GaugeMetricFamily("hyoban_dead_letters", "Dead letters that are stored.", count)

    def _read_broker(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "hyoban_inbox", "Messages in the broker that intake has yet to take.", self._inbox_size()
        )
