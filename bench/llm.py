"""The LLM stage: its pace against a local server that takes a second, and the tokens that it spends."""

import json
import statistics
import time
from pathlib import Path

from bench.rig import RUNS, median, pace, show
from hyoban.commands.train_rating import DEFAULT_BASE
from pipeline.llm.prompt import Prompt
from pipeline.settings import Settings
from tests.support.llm import FakeLLM, answer

_EVIDENCE_CHARACTERS = 20


def scaling(rig, sets):
    """The stage alone. To compare counts of workers, each is held to 64 calls, so that the LLM is what limits it."""
    llm = FakeLLM(lambda request: answer(request, 4, delay=1))
    rig.callback(llm.close)

    def run(system, count):
        texts = [f"{text}{time.monotonic_ns()}" for text in sets["tourism"][1][:count]]
        return pace(system, texts, stages=["llm"])

    with rig.system(["llm"], **llm.environment) as system:
        with rig.showing_costs("LLM stage", system, RUNS * 5000):
            show("LLM stage: one worker, default settings", median(lambda: run(system, 5000)))
        show("LLM stage: that worker's memory", rig.megabytes(system)["worker -Q llm"], "MB")
    paces = []
    for workers in (1, 4):
        with rig.system(["llm"] * workers, HYOBAN_LLM_CONCURRENCY="64", **llm.environment) as system:
            paces.append(median(lambda count=workers * 1000: run(system, count)))
        show(f"LLM stage: {workers} worker(s) of 64 calls", paces[-1])
    show("LLM stage: four workers over one", paces[1] / paces[0], "x")


def tokens(rig, sets):
    """Instructions, schema, text and an answer with evidence for each aspect, in the default base's tokens."""
    from pipeline.encoder.bases import load_tokenizer

    tokenizer = load_tokenizer(DEFAULT_BASE)
    settings = Settings(_env_file=None, config=Path(__file__).parents[1] / "examples/hotel.toml", llm_model="any")

    def spent(kind, texts):
        prompt, totals = Prompt.of(kind, settings), []
        for text in texts[:200]:
            judgement = {"evidence": text[:_EVIDENCE_CHARACTERS], "mentioned": True, "star": 4}
            reply = dict.fromkeys(kind.aspects, judgement)
            schema = prompt.parameters["response_format"]["json_schema"]["schema"]
            objects = [json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in (schema, reply)]
            totals.append(sum(len(tokenizer.tokenize(part)) for part in (prompt.instructions, text, *objects)))
        return statistics.mean(totals)

    hotel, long = settings.kind("hotel"), sets["long"][1]
    together = spent(hotel, long)
    apart = sum(spent(hotel.model_copy(update={"aspects": (aspect,)}), long) for aspect in hotel.aspects)
    show("a long review, six aspects in one prompt", together, "tokens")
    show("a long review, six prompts of one aspect", apart, "tokens")
    show("one prompt over six", together / apart, "x")
    for name in ("review", "tourism"):
        show(f"a tourism review as kind {name}", spent(settings.kind(name), sets["tourism"][1]), "tokens")
