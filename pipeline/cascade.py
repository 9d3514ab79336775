"""Who decides a star."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipeline.encoder.manifest import Head
from pipeline.kinds import STARS, Fusion, Kind


class Estimate(NamedTuple):
    """The encoder's view of one aspect of one text."""

    probabilities: Sequence[float]  # of stars 1 to 5
    head: Head

    def mean(self, stars: Sequence[int] = STARS, prior_power: float = 0) -> float:
        """The expected star among `stars`. A power above 0 gives rare stars back weight that imbalance took."""
        weights = [self.probabilities[star - 1] / self.head.prior[star - 1] ** prior_power for star in stars]
        return sum(weight * star for weight, star in zip(weights, stars, strict=True)) / sum(weights)

    def chance(self, stars: Sequence[int]) -> float:
        return sum(self.probabilities[star - 1] for star in stars)


class Decision(NamedTuple):
    star: int
    score: float
    decided_by: Literal["llm", "encoder", "local", "fusion"]


def decide(kind: Kind, llm_star: int | None, estimate: Estimate | None) -> Decision:
    """The rating paper's cascade, unless the kind asks for a fusion. At least one of the two raters must be there."""
    if llm_star is None:
        assert estimate is not None
        return decide_locally(estimate)
    if estimate is not None and kind.fusion:
        return _fuse(kind.fusion, llm_star, estimate)
    if estimate is None or llm_star in kind.minority:
        return Decision(llm_star, float(llm_star), "llm")
    score = estimate.mean(kind.majority)
    return Decision(_nearest(score, kind.majority), score, "encoder")


def suspicion(kind: Kind, estimates: Sequence[Estimate]) -> float:
    """How plausible a minority star is, for any aspect. A gate asks the LLM only where this reaches its threshold."""
    return max(estimate.chance(kind.minority) for estimate in estimates)


def decide_locally(estimate: Estimate) -> Decision:
    head = estimate.head
    score = estimate.mean(prior_power=head.prior_power)
    if head.stretch != 1:
        centre = Estimate(head.prior, head).mean()
        score = _clip(centre + head.stretch * (score - centre))
    if weights := head.star_weights:
        return Decision(max(STARS, key=lambda star: estimate.chance([star]) * weights[star - 1]), score, "local")
    return Decision(int(score + 0.5), score, "local")


def _fuse(fusion: Fusion, llm_star: int, estimate: Estimate) -> Decision:
    own = estimate.mean(prior_power=fusion.prior_power)
    score = _clip(fusion.llm_weight * llm_star + (1 - fusion.llm_weight) * own + fusion.shift)
    return Decision(_nearest(score, STARS), score, "fusion")


def _clip(score: float) -> float:
    return min(5.0, max(1.0, score))


def _nearest(score: float, stars: Sequence[int]) -> int:
    return min(stars, key=lambda star: abs(star - score))
