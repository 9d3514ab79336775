"""The rating models: beside the peers, beside fp32, and as workers are added."""

import json
import statistics
from contextlib import suppress
from functools import partial

import psutil

from bench.rig import CORES, STACK, in_turns, median, pace, seconds, show
from tests.support.system import run_hyoban


def against_peers(rig, sets):
    from bench.peers import Peers

    def score_in_full(file, count):
        return count / seconds("score", file, **rig.full_size())

    peers = Peers(rig.folder, sets["tourism"][1], CORES)
    start_up = 1 / median(lambda: score_in_full(rig.write("one.jsonl", ["良い"], "tourism"), 1))
    with rig.system(STACK) as system:
        for name, (kind, texts) in sets.items():
            file = rig.write("texts.jsonl", texts, kind)
            theirs = peers.tuned(texts[::3])
            ours = {"broker to SQL": partial(pace, system, texts, kind)}
            if kind == "tourism":
                ours["score, 12 layers"] = partial(score_in_full, file, len(texts))
            paces = in_turns(theirs | ours)
            if whole := paces.get("score, 12 layers"):
                paces["score, 12 layers, less start-up"] = len(texts) / (len(texts) / whole - start_up)
            for timer, value in paces.items():
                show(f"{name} ({statistics.mean(map(len, texts)):.0f} characters): {timer}", value)
            for timer in [timer for timer in paces if timer not in theirs]:
                show(f"{name}: {timer}, over the fastest peer", paces[timer] / max(map(paces.get, theirs)), "x")


def agreement(rig, sets):
    def stars(file, **variables):
        lines = run_hyoban("score", file, env=variables).stdout.splitlines()
        return [rating["star"] for line in lines for rating in json.loads(line)["ratings"].values()]

    for name, (kind, texts) in sets.items():
        file = rig.write("texts.jsonl", texts[::3], kind)
        for model, variables in (
            {"starter": {}} | ({"12 layers": rig.full_size()} if kind == "tourism" else {})
        ).items():
            pairs = zip(stars(file, **variables), stars(file, HYOBAN_PRECISION="fp32", **variables), strict=True)
            show(f"{name}, {model}: stars equal to fp32's", 100 * statistics.mean(a == b for a, b in pairs), "%")


def scaling(rig, sets):
    """On two cores, one worker leaves a core to the servers, so the fair half of two workers is one on one core."""
    texts, own = sets["tourism"][1], psutil.Process()
    allowed = own.cpu_affinity()

    def confine(cores):
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):  # Postgres's come and go
                process.cpu_affinity(cores)

    def run(workers, cores):
        confine(allowed[:cores])  # before the workers start: OpenVINO keeps to the cores that it first finds
        with rig.system(["encoder"] * workers + ["profile"], HYOBAN_THREADS="1") as system:
            pace(system, texts[:500])
            psutil.cpu_percent(percpu=True)
            paced = pace(system, texts)
            assert sum(psutil.cpu_percent(percpu=True)) < 100 * cores + 15, "other cores were at work"
        confine(allowed)
        return paced

    paces = in_turns({shape: partial(run, *shape) for shape in ((1, 1), (1, 2), (2, 2))})
    for (workers, cores), value in paces.items():
        show(f"{workers} one-thread encoder worker(s), the whole stack on {cores} core(s)", value)
    show("two workers on two cores, over one on one", paces[2, 2] / paces[1, 1], "x")
