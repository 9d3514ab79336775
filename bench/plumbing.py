"""The queue and the database: beside Celery chains, under load, and in latency and memory."""

import statistics
import sys
import time

from celery import Celery, chain

from bench import views
from bench.rig import CORES, RUNS, STACK, await_finished, await_stored, await_true, median, pace, publish, seconds, show

_NO_MODELS = [sys.executable, "-m", "bench.no_models"]
_MILLION = 1_000_000
_BURST = 40_000


def _repeat(texts, count):
    return (texts * -(-count // len(texts)))[:count]


def _chain_pace(rig, texts, passes):
    with rig.system(BENCH_PASSES=str(passes)) as system, Celery(broker=rig.redis.url, set_as_current=False) as client:
        system.sql("CREATE TABLE public.chained (text text)")
        worker = ["-A", "bench.chain_per_message", "worker", "-c", str(CORES)]
        system.start(*worker, program=[sys.executable, "-m", "celery"])

        def run(texts=texts):
            system.sql("TRUNCATE chained")
            began = time.perf_counter()
            for text in texts:
                chain(client.signature("first", [text]), client.signature("second"), client.signature("third")).delay()
            await_true(system, "SELECT count(*) = %s FROM chained", len(texts), every=0.05)
            return len(texts) / (time.perf_counter() - began)

        run(texts[:20])
        return median(run)


def against_chains(rig, sets):
    texts = sets["tourism"][1]
    with rig.system(STACK) as system, rig.showing_costs("the starter", system, RUNS * len(texts)):
        real = median(lambda: pace(system, texts))
    with rig.system(STACK, _NO_MODELS) as system:
        idle = median(lambda: pace(system, _repeat(texts, _BURST), "review"))
    for name, ours, theirs in (
        ("six fp32 passes", real, _chain_pace(rig, texts[::50], 6)),
        ("no models", idle, _chain_pace(rig, texts[:2000], 0)),
    ):
        show(f"{name}: a chain for each message", theirs)
        show(f"{name}: hyoban", ours)
        show(f"{name}: hyoban over the chain", ours / theirs, "x")


def under_load(rig, sets):
    """With a backlog, a run stores a burst at its back and finishes as many messages at its front.

    The empty database is timed before and after, since in turns it would pay for the other's vacuuming.
    """
    burst = _repeat(sets["tourism"][1], _BURST)

    def empty():
        with rig.system(STACK, _NO_MODELS) as system:
            return median(lambda: pace(system, burst, "review"))

    def hold(held):
        system.sql("UPDATE hyoban_data.stages SET held = %s", held)

    def run():
        front = system.value("SELECT min(message_pk) FROM hyoban_data.work")
        began = time.perf_counter()
        hold(False)
        last = publish(system, burst, "review")
        await_finished(system, up_to=front + _BURST)
        hold(True)  # or the workers would go on through the backlog, uncounted, while intake catches up
        await_stored(system, last)
        return _BURST / (time.perf_counter() - began)

    show("no models, an empty database, before", before := empty())
    with rig.system(STACK, _NO_MODELS) as system:
        views.fill(system.env["HYOBAN_DATABASE_URL"], 5 * _MILLION)
        hold(True)
        began, backlog = time.perf_counter(), _MILLION + RUNS * _BURST
        await_stored(system, publish(system, _repeat(burst, backlog), "review"))
        show("5 million ratings: intake alone, building the backlog", backlog / (time.perf_counter() - began))
        show("5 million ratings and a backlog of a million", loaded := median(run))
        left = system.value("SELECT sum(waiting)::int FROM backlog")
        began = time.perf_counter()
        hold(False)
        await_finished(system)
        show(f"workers alone, draining the last {left:,}", left / (time.perf_counter() - began))
    show("no models, an empty database, after", after := empty())
    show("with the backlog, as a share of the mean of those two", 100 * loaded / statistics.mean([before, after]), "%")


def latency(rig, sets):
    texts = sets["tourism"][1]

    def p95(system):
        waits = []
        for number, text in enumerate(texts[:50]):
            began = time.perf_counter()
            last = publish(system, [text], "tourism")
            await_true(system, "SELECT count(*) FROM profiles WHERE source = 'default' AND id = %s", last, every=0.005)
            waits.append(time.perf_counter() - began)
            time.sleep(number * 0.037 % 0.11)  # out of step with the workers' batches
        return statistics.quantiles(waits, n=20)[-1] * 1000

    for name, queues in (("a worker for each stage", STACK), ("one worker for both", [",".join(STACK)])):
        with rig.system(queues) as system:
            show(f"publish to row, p95, {name}: idle", median(lambda: p95(system)), "ms")
            await_stored(system, publish(system, _repeat(texts, 100_000), "tourism"))
            show(f"publish to row, p95, {name}: during a backfill", median(lambda: p95(system)), "ms")
            assert system.value("SELECT waiting FROM backlog WHERE stage = 'encoder'"), "the backfill ended too soon"
    show(
        "hyoban score on one line", median(lambda: seconds("score", rig.write("one.jsonl", texts[:1], "tourism"))), "s"
    )


def a_million(rig, sets):
    """One run, in ten parts. The texts repeat, each time with another number at the end."""
    texts, part = sets["tourism"][1], _MILLION // 10
    with rig.system(STACK) as system, rig.showing_costs("a million reviews", system, _MILLION):
        for done in range(0, _MILLION, part):
            paced = pace(system, [f"{text}{done + row}" for row, text in enumerate(_repeat(texts, part))])
            if done + part in (part, _MILLION // 2, _MILLION):
                show(f"after {done + part:,} reviews: the last {part:,}", paced)
                for name, size in rig.megabytes(system).items():
                    show(f"after {done + part:,} reviews: {name}", size, "MB")
