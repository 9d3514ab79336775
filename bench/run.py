"""Each figure beside its peer, as the median of three runs. See `make bench ARGS=--help`."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from celery import Celery, chain

from bench import views
from bench.rig import RUNS, Rig, await_true, median, pace, publish
from bench.texts import as_payloads, lengthen, read_texts
from pipeline.settings import Settings
from tests.support.llm import FakeLLM, answer
from tests.support.system import run_hyoban

CORES = Settings().cores
STACK = ["encoder", "profile"]  # what `hyoban up` starts


def show(name, value, unit="texts/s"):
    print(f"{name:<66}{value:>10,.{2 if value < 10 else 0}f} {unit}", flush=True)


def score_pace(rig, texts, kind, **variables):
    """`hyoban score` as a whole process, start-up included."""
    path = rig.folder / "texts.jsonl"
    path.write_bytes(b"\n".join(as_payloads(texts, kind, "score")))
    began = time.perf_counter()
    run_hyoban("score", path, env=variables)
    return len(texts) / (time.perf_counter() - began)


def against_peers(rig, sets):
    from bench.peers import Peers

    peers = Peers(rig.folder, sets["tourism"][1], CORES)
    (rig.folder / "full.toml").write_text('[kinds.tourism]\nmodel = "starter:review-full"')
    full = {"HYOBAN_CONFIG": rig.folder / "full.toml"}
    score_pace(rig, ["良い"], "tourism", **full)
    with rig.system(STACK) as system:
        for name, (kind, texts) in sets.items():
            timers = peers.tuned(texts[:: 3 if name != "long" else 2])
            timers["hyoban, broker to SQL"] = lambda kind=kind, texts=texts: pace(system, texts, kind)
            if kind == "tourism":
                timers["hyoban score, 12 layers"] = lambda texts=texts: score_pace(rig, texts, "tourism", **full)
            rounds = [{timer: run() for timer, run in timers.items()} for _ in range(RUNS)]
            paces = {timer: statistics.median(each[timer] for each in rounds) for timer in timers}
            for timer, value in paces.items():
                show(f"{name} ({statistics.mean(map(len, texts)):.0f} characters): {timer}", value)
            fastest = max(value for timer, value in paces.items() if not timer.startswith("hyoban"))
            show(f"{name}: broker to SQL over the fastest peer", paces["hyoban, broker to SQL"] / fastest, "x")
        own, whole = rig.megabytes(system)
    for name, size in (own | {"the whole stack": whole}).items():
        show(f"memory: {name}", size, "MB")


def chain_pace(rig, texts, passes):
    with rig.system(BENCH_PASSES=str(passes)) as system, Celery(broker=rig.redis.url, set_as_current=False) as client:
        system.sql("CREATE TABLE public.chained (text text)")
        system.start(
            "-A", "bench.chain_per_message", "worker", "-c", str(CORES), program=[sys.executable, "-m", "celery"]
        )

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
    show("a chain for each message, six fp32 passes", chain_pace(rig, texts[::60], 6))
    show("a chain for each message, no models", chain_pace(rig, texts[:1500], 0))
    with rig.system(STACK, program=[sys.executable, "-m", "bench.no_models"]) as system:
        show("hyoban, no models", median(lambda: pace(system, texts * 4, "review")))


def latency(rig, sets):
    texts = sets["tourism"][1]

    def p95(system):
        waits = []
        for text in texts[:40]:
            began = time.perf_counter()
            last = publish(system, [text], "tourism")
            await_true(system, "SELECT count(*) FROM profiles WHERE source = 'default' AND id = %s", last, every=0.005)
            waits.append(time.perf_counter() - began)
            time.sleep(0.03)
        return statistics.quantiles(waits, n=20)[-1] * 1000

    with rig.system(STACK) as system:
        show("publish to row, p95, idle", median(lambda: p95(system)), "ms")
        last = publish(system, texts * 8, "tourism")
        await_true(system, "SELECT count(*) FROM hyoban_data.messages WHERE source = 'default' AND id = %s", last)
        show("publish to row, p95, during a backfill", median(lambda: p95(system)), "ms")
        assert system.value("SELECT waiting FROM backlog WHERE stage = 'encoder'"), "the backfill ended too soon"
    show("hyoban score on one line", 1 / median(lambda: score_pace(rig, texts[:1], "tourism")), "s")


def scaling(rig, sets):
    texts = sets["tourism"][1]
    llm = FakeLLM(lambda request: answer(request, 4, delay=1))
    rig.callback(llm.close)

    def unseen(count):
        return [f"{text}{time.monotonic_ns()}" for text in texts[:count]]

    for workers, calls in ((1, 256), (1, 32), (4, 32)):
        with rig.system(["llm"] * workers, HYOBAN_LLM_CONCURRENCY=str(calls), **llm.environment) as system:
            paced = median(lambda total=workers * calls: pace(system, unseen(total * 8), stages=["llm"]))
        show(f"LLM stage, 1 s a call: {workers} worker(s) with {calls} calls each", paced)
    for workers in (1, 2):
        with rig.system(["encoder"] * workers + ["profile"], HYOBAN_THREADS="1") as system:
            show(f"{workers} one-thread encoder worker(s)", median(lambda: pace(system, texts[:3000])))


def dashboards(rig, sets):
    for name, milliseconds in views.measure(5_000_000):
        show(f"5 million ratings: {name}", milliseconds, "ms")


SECTIONS = {
    "peers": against_peers,
    "chains": against_chains,
    "latency": latency,
    "scaling": scaling,
    "views": dashboards,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="a file of at least 5,000 real reviews")
    parser.add_argument("--economy", help="a file of Economy Watchers comments")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    reviews = read_texts(arguments.reviews, 5000)
    sets = {"tourism": ("tourism", reviews), "long": ("tourism", lengthen(reviews, 1000))}
    if arguments.economy:
        sets["economy"] = ("economy", read_texts(arguments.economy, 4000))
    with TemporaryDirectory(prefix="hyoban-bench-") as folder, Rig(Path(folder)) as rig:
        for name in arguments.only:
            SECTIONS[name](rig, sets)


if __name__ == "__main__":
    main()
