"""The local steps of the chain, as workers and `hyoban score` both call them."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pipeline.cascade import Estimate, decide, suspicion
from pipeline.encoder.manifest import Manifest
from pipeline.errors import HyobanError
from pipeline.kinds import STARS, Kind
from pipeline.llm.answers import FirstPass
from pipeline.models import ModelError, locate, read_manifest
from pipeline.settings import Settings

if TYPE_CHECKING:
    from pipeline.encoder.rater import Rater
    from pipeline.profiler import Profiler

HARMLESS = "良かったです。"  # whatever fails on this text is at fault itself
_Model = TypeVar("_Model")


class Rating(NamedTuple):
    aspect: str
    star: int
    score: float
    decided_by: str
    llm_star: int | None
    mentioned: bool | None
    evidence: str | None
    model_version: str


class Unratable(HyobanError):
    """The LLM refused a text, and the encoder has no head for one of its aspects."""


class Chain:
    """Loads each model when it is first needed, once. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._models: dict[tuple[str, str], Any] = {}
        self._lock = threading.RLock()

    def rater(self, name: str) -> "Rater":
        from pipeline.encoder.rater import Rater

        return self._load("rater", name, lambda: Rater(locate(name), self.settings))

    def profiler(self, name: str) -> "Profiler":
        from pipeline.profiler import Profiler

        return self._load("profiler", name, lambda: Profiler(name))

    def headless(self, kind: Kind) -> list[str]:
        """The kind's aspects that only an LLM can rate."""
        return [aspect for aspect in kind.aspects if aspect not in self._manifest(kind.model).heads]

    def check(self, name: str) -> None:
        """Refuse a kind with an aspect or a star that nothing can rate."""
        kind = self.settings.kind(name)
        if self._manifest(kind.model).stars != STARS:
            raise HyobanError(f"kind {name}: {kind.model} gives only some stars; name it as `rerater`, not `model`")
        if kind.rerater and not set(kind.majority) <= set(self._manifest(kind.rerater).stars):
            raise HyobanError(f"kind {name}: {kind.rerater} was trained for other minority stars; train it again")
        if not self.settings.uses_llm(kind) and (missing := self.headless(kind)):
            llm_fix = "set HYOBAN_LLM_MODEL" if kind.llm else "set `llm = true` and HYOBAN_LLM_MODEL"
            raise HyobanError(
                f"kind {name}: nothing can rate {', '.join(missing)}, as {kind.model} has no head for it. "
                f"Either {llm_fix}, or run `hyoban train rating` and name its folder as the kind's `model`"
            )

    def check_all(self) -> None:
        """A model that does not load is let pass: its kind waits for it, and the others go on."""
        for name in self.settings.kinds:
            with suppress(ModelError):
                self.check(name)

    def raters(self, kind: Kind) -> dict[str, "Rater"]:
        """The rating models that the kind uses, loaded."""
        own = kind.model if len(self.headless(kind)) < len(kind.aspects) else None
        return {model: self.rater(model) for model in (own, kind.rerater) if model}

    def try_raters(self, kind: Kind) -> dict[str, "Rater"]:
        """The same, each run once."""
        raters = self.raters(kind)
        for rater in raters.values():
            rater.probabilities([HARMLESS])
        return raters

    def estimate(self, model: str, aspects: Sequence[str], texts: Sequence[str]) -> list[dict[str, Estimate]]:
        """One pass over each text, for those of the aspects that the model has heads for."""
        if not texts:
            return []
        rater = self.rater(model)
        heads = [(at, name, head) for at, (name, head) in enumerate(rater.manifest.heads.items()) if name in aspects]
        return [
            {name: Estimate(by_aspect[at], head) for at, name, head in heads}
            for by_aspect in rater.probabilities(texts).tolist()
        ]

    def rate(
        self, kind: Kind, texts: Sequence[str], first_passes: Sequence[FirstPass | None], may_ask: bool
    ) -> list[list[Rating] | Unratable | None]:
        """Each text's ratings, or None where the LLM must be asked first."""
        headless = self.headless(kind)
        results: list[list[Rating] | Unratable | None] = [None] * len(texts)
        by_model: dict[str, list[int]] = {}
        for row, first in enumerate(first_passes):
            judged = first.judgements if first else {}
            if first is None and may_ask and (headless or not kind.gate):
                continue
            if missing := [aspect for aspect in headless if aspect not in judged]:
                results[row] = Unratable(f"no LLM rated this text, and {kind.model} has no head for {missing[0]}")
            else:
                by_model.setdefault(kind.rerater if kind.rerater and judged else kind.model, []).append(row)
        for model, rows in by_model.items():
            if model == kind.model and len(headless) == len(kind.aspects):
                version, estimates = "", [dict[str, Estimate]() for _ in rows]
            else:
                version = self.rater(model).version
                estimates = self.estimate(model, kind.aspects, [texts[row] for row in rows])
            for row, estimate in zip(rows, estimates, strict=True):
                first = first_passes[row]
                if first or not (may_ask and kind.gate and suspicion(kind, list(estimate.values())) >= kind.gate):
                    results[row] = [_rating(kind, name, first, estimate.get(name), version) for name in kind.aspects]
        return results

    def _manifest(self, name: str) -> Manifest:
        return self._load("manifest", name, lambda: read_manifest(locate(name), Manifest))

    def _load(self, role: str, name: str, load: Callable[[], _Model]) -> _Model:
        if (role, name) not in self._models:
            with self._lock:
                if (role, name) not in self._models:
                    try:
                        self._models[role, name] = load()
                    except ModelError:
                        raise
                    except Exception as error:
                        raise ModelError(f"model {name} cannot be loaded: {error}") from error
        return self._models[role, name]


def _rating(kind: Kind, aspect: str, first: FirstPass | None, estimate: Estimate | None, version: str) -> Rating:
    judgement = first.judgements.get(aspect) if first else None
    star, score, decided_by = decide(kind, judgement.star if judgement else None, estimate)
    if first is None or judgement is None:
        return Rating(aspect, star, round(score, 4), decided_by, None, None, None, version)
    version = {"llm": first.version, "fusion": f"{version}+{first.version}"}.get(decided_by, version)
    return Rating(
        aspect, star, round(score, 4), decided_by, judgement.star, judgement.mentioned, judgement.evidence, version
    )
