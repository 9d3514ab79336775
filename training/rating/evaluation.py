"""Comparing raters on labelled texts: the encoder, the LLM, their combinations and a TF-IDF baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.cascade import Estimate, decide, decide_locally, suspicion
from pipeline.chain import Chain
from pipeline.encoder.manifest import Head
from pipeline.kinds import Kind
from training.rating.calibration import Goal, calibrate
from training.rating.data import Examples
from training.rating.linear import fit_ngrams
from training.rating.metrics import diffusion_error, summarise

Estimates = list[dict[str, Estimate]]
_TEXTS_AT_ONCE = 2048


@dataclass(frozen=True)
class Trial:
    """Labelled texts with every rater's opinion of them, so that settings can be compared without running a model."""

    examples: Examples
    weights: np.ndarray
    estimates: Estimates
    reratings: Estimates  # the same, unless the kind has a re-rater
    llm_stars: Sequence[Mapping[str, int]] | None

    @classmethod
    def of(
        cls, chain: Chain, kind: Kind, examples: Examples, weights: np.ndarray, llm: Sequence[Mapping[str, int]] | None
    ) -> "Trial":
        texts = [message.text for message in examples.messages]
        has_heads = len(chain.headless(kind)) < len(kind.aspects)
        estimates = chain.estimate(kind.model, kind.aspects, texts) if has_heads else [{} for _ in texts]
        reratings = chain.estimate(kind.rerater, kind.aspects, texts) if kind.rerater and llm else estimates
        return cls(examples, weights, estimates, reratings, llm)

    def asked(self, kind: Kind) -> list[bool]:
        """Which texts the kind's gate lets through to the LLM."""
        return [
            not kind.gate or len(own) < len(kind.aspects) or suspicion(kind, list(own.values())) >= kind.gate
            for own in self.estimates
        ]

    def decisions(self, kind: Kind) -> np.ndarray:
        """By text and aspect: (star, score), as the workers would decide."""
        assert self.llm_stars
        rows = []
        for asked, llm, own, again in zip(
            self.asked(kind), self.llm_stars, self.estimates, self.reratings, strict=True
        ):
            judged = llm if asked else {}
            estimates = again if judged and not kind.fusion else own
            rows.append([decide(kind, judged.get(name), estimates.get(name))[:2] for name in self.examples.aspects])
        return np.array(rows)


def evaluate(trial: Trial, kind: Kind, baseline: Examples | None) -> dict[str, Any]:
    """docs/training.md describes the result."""
    examples, aspects = trial.examples, trial.examples.aspects
    raters = {}
    if baseline and (train := baseline.split("train")).stars.any(0).all():
        goal: Goal = "index" if any(own.head.star_weights for own in trial.estimates[0].values()) else "balanced"
        raters["TF-IDF"] = _alone(_baseline_estimates(train, baseline.split("dev"), examples.texts, goal), aspects)
    if set(aspects) <= trial.estimates[0].keys():
        raters["encoder"] = _alone(trial.estimates, aspects)
    if trial.llm_stars:
        raters["LLM"] = np.array([[(stars[name],) * 2 for name in aspects] for stars in trial.llm_stars])
        raters["cascade"] = trial.decisions(kind.model_copy(update={"gate": None, "fusion": None}))
        if kind.gate or kind.fusion:
            raters["configured"] = trial.decisions(kind)

    truth = examples.stars
    months = [message.meta.get("month") for message in examples.messages]
    questions = [str(message.meta.get("question")) for message in examples.messages]
    figures = {}
    for name, decisions in raters.items():
        stars, scores = decisions[..., 0].astype(int), decisions[..., 1]
        figures[name] = summarise(truth, stars, scores, trial.weights, kind.minority)
        if aspects == ("景気",) and all(isinstance(month, str) for month in months):
            figures[name]["diffusion_error"] = {
                "by_month": diffusion_error(truth[:, 0], scores[:, 0], months),
                "by_month_and_question": diffusion_error(
                    truth[:, 0], scores[:, 0], [*zip(months, questions, strict=True)]
                ),
            }
    result = {"texts": len(examples), "aspects": list(aspects), "minority": list(kind.minority), "raters": figures}
    if kind.gate and trial.llm_stars:
        result["llm_calls_skipped"] = round(1 - float(np.average(trial.asked(kind), weights=trial.weights)), 4)
    return result


def _alone(estimates: Estimates, aspects: Sequence[str]) -> np.ndarray:
    return np.array([[decide_locally(own[name])[:2] for name in aspects] for own in estimates])


def _baseline_estimates(train: Examples, dev: Examples, texts: list[str], goal: Goal) -> Estimates:
    """Calibrated on dev as a rating model is, so that the comparison is fair."""
    model = fit_ngrams(train, seed=0)

    def logits(texts: list[str]) -> np.ndarray:
        parts = [model.logits(texts[start : start + _TEXTS_AT_ONCE]) for start in range(0, len(texts), _TEXTS_AT_ONCE)]
        return np.concatenate(parts).reshape(len(texts), -1, 5)

    heads = [Head(prior=prior.tolist()) for prior in train.prior]
    if len(dev):
        held_out = logits(dev.texts)
        heads = calibrate(dev, train.prior, held_out, np.zeros_like(held_out), goal)
    estimates: Estimates = [{} for _ in texts]
    for name, head, found in zip(train.aspects, heads, logits(texts).swapaxes(0, 1), strict=True):
        for own, chances in zip(estimates, head.probabilities(found, np.zeros_like(found)).tolist(), strict=True):
            own[name] = Estimate(chances, head)
    return estimates
