"""Every metric, declared once. docs/operations.md lists them."""

from collections.abc import Callable, Iterator

from prometheus_client import Counter, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from db import control, dead_letters
from db.connection import Database
from pipeline.errors import HyobanError

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200)

disable_created_metrics()

MESSAGES = Counter("hyoban_messages", "Messages that left a stage, by what became of them.", ["stage", "outcome"])
BATCH_SIZE = Histogram("hyoban_batch_size", "Messages in a batch.", ["stage"], buckets=(1, 4, 16, 64, 256, 1024))
BATCH_SECONDS = Histogram(
    "hyoban_batch_seconds", "Time from taking a batch to its commit.", ["stage"], buckets=_SECONDS
)
LATENCY = Histogram("hyoban_latency_seconds", "Time from intake's commit to the last result.", buckets=_SECONDS)
LLM_CALLS = Counter("hyoban_llm_calls", "Questions to the LLM: answered, failed, or reused unpaid.", ["outcome"])
LLM_TOKENS = Counter("hyoban_llm_tokens", "Tokens, as the LLM reports them.", ["direction"])
LLM_SECONDS = Histogram("hyoban_llm_seconds", "Time that one call to the LLM takes.", buckets=_SECONDS)

# Of the whole system: each one's meaning and labels.
_GAUGES = {
    "hyoban_server_up": ("1 if intake reaches the server.", ["server"]),
    "hyoban_inbox": ("Messages in the broker that intake has yet to take.", []),
    "hyoban_backlog": ("Messages waiting at a stage.", ["stage"]),
    "hyoban_backlog_oldest_seconds": ("Age of a stage's oldest message.", ["stage"]),
    "hyoban_workers": ("Live workers of a stage.", ["stage"]),
    "hyoban_stage_blocked": (
        "1 if a stage is paused, has work and no worker, or has a worker with a problem.",
        ["stage"],
    ),
    "hyoban_dead_letters": ("Dead letters that are stored.", []),
}
_Reading = tuple[str, list[str], float]  # a gauge, its labels' values, and its own


class SharedState(Collector):
    """The gauges, read at each scrape. Intakes serve them. Those of a server that is down have no value."""

    def __init__(self, database: Database, inbox_size: Callable[[], int]) -> None:
        self._database = database
        self._inbox_size = inbox_size

    @staticmethod
    def describe() -> list[GaugeMetricFamily]:
        return [GaugeMetricFamily(name, meaning, labels=labels) for name, (meaning, labels) in _GAUGES.items()]

    def collect(self) -> list[GaugeMetricFamily]:
        gauges = {gauge.name: gauge for gauge in self.describe()}
        for server, read in (("database", self._read_database), ("broker", self._read_broker)):
            try:
                readings = [*read(), ("hyoban_server_up", [server], 1)]
            except HyobanError:
                readings = [("hyoban_server_up", [server], 0)]
            for name, labels, value in readings:
                gauges[name].add_metric(labels, value)
        return list(gauges.values())

    def _read_database(self) -> Iterator[_Reading]:
        for stage in self._database.run(control.stage_states):
            yield "hyoban_backlog", [stage.stage], stage.waiting
            yield "hyoban_backlog_oldest_seconds", [stage.stage], stage.oldest_seconds
            yield "hyoban_workers", [stage.stage], stage.workers
            yield "hyoban_stage_blocked", [stage.stage], bool(control.trouble(stage))
        yield "hyoban_dead_letters", [], self._database.run(dead_letters.count)

    def _read_broker(self) -> Iterator[_Reading]:
        yield "hyoban_inbox", [], self._inbox_size()
