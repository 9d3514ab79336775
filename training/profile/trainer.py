"""From corpora to a model folder, step by step."""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from pipeline.errors import HyobanError
from pipeline.likelihoods import Scorer, Words
from pipeline.messages import Message
from pipeline.models import CARD, MANIFEST
from pipeline.profile_manifest import CORPUS_NAME, Corpus, Manifest, Method, Phase, checksum, holds_profile_model
from pipeline.words import Variant, split_words
from training.profile.about import About, Described
from training.profile.calibration import blends, fit_calibration, singles
from training.profile.card import write_card
from training.profile.corpora import PseudoCorpus, build, draw
from training.profile.readings import characteristic_words, cluster_centres
from training.profile.search import search

_PHASE_FILE = "phase-{}.bin"


@dataclass(frozen=True)
class Recipe:
    """docs/profiling.md describes each of these under the option of the same name."""

    method: Method = "flat"
    apart: str | None = None
    variant: Variant = "all"
    limit: int = 20_000
    clusters: int | None = None
    seed: int = 1
    about: About = field(default_factory=About)


def train_profile(
    corpora: Mapping[str, Iterable[Message]],
    out: Path,
    recipe: Recipe,
    cluster_on: Iterable[Message] | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> str:
    """Write a model to `out` and return its card. An earlier model there stays until the new one is complete."""
    plan = _plan(list(corpora), recipe)
    _prepare(out)
    data = build(corpora, recipe.variant, recipe.limit, recipe.seed)
    unlabelled = None if cluster_on is None else _unlabelled(cluster_on, recipe)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        phases, settings = [], []
        for number, groups in enumerate(plan, 1):
            say(f"Phase {number} of {len(plan)}: " + " / ".join(", ".join(group) for group in groups))
            path = folder / _PHASE_FILE.format(number)
            settings.append(search(data, groups, recipe.seed, path, say))
            phases.append(Phase(file=path.name, sha256=checksum(path), groups=groups))
        scorer = Scorer(folder, phases, data.names)
        manifest = _manifest(scorer, phases, data, unlabelled, recipe)
        card = write_card(manifest, scorer, data, settings, recipe.about, recipe.seed)
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        (folder / CARD).write_text(card, encoding="utf-8")
        for stale in out.glob(_PHASE_FILE.format("*")):
            stale.unlink()
        for path in folder.iterdir():
            shutil.copyfile(path, out / path.name)
    return card


def _plan(names: list[str], recipe: Recipe) -> list[list[list[str]]]:
    """For each phase, the groups of corpora that it tells apart."""
    if len(names) < 2:
        raise HyobanError("a profile compares corpora: give at least two")
    for name in names:
        if not re.fullmatch(CORPUS_NAME, name):
            raise HyobanError(f"corpus name {name!r}: must have 1 to 64 characters, and no + or control character")
    if recipe.method == "flat":
        if recipe.apart is not None:
            raise HyobanError("--apart belongs to --method two-phase")
        return [[[name] for name in names]]
    if len(names) < 3:
        raise HyobanError("the two-phase method needs at least three corpora")
    apart = names[-1] if recipe.apart is None else recipe.apart
    if apart not in names:
        raise HyobanError(f"--apart: {apart} is not one of {', '.join(names)}")
    rest = [name for name in names if name != apart]
    return [[rest, [apart]], [[name] for name in rest]]


def _prepare(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        occupied = any(out.iterdir())
    except OSError as error:
        raise HyobanError(f"{out}: cannot be used as a folder: {error.strerror}") from None
    if occupied and not ((out / MANIFEST).is_file() and holds_profile_model(out)):
        raise HyobanError(f"{out}: holds something other than a profile model; name a new or empty folder")


def _unlabelled(messages: Iterable[Message], recipe: Recipe) -> list[Words]:
    drawn = draw(messages, recipe.limit, recipe.seed)
    texts: list[Words] = [words for message in drawn if (words := split_words(message.text, recipe.variant))]
    if not texts:
        raise HyobanError("--cluster-on: no text has a word left after normalising")
    return texts


def _manifest(
    scorer: Scorer, phases: list[Phase], data: PseudoCorpus, unlabelled: Sequence[Words] | None, recipe: Recipe
) -> Manifest:
    dev = singles(data.dev, data.names) + blends(data.dev, data.names, recipe.seed)
    calibration = fit_calibration(scorer, dev, usual_words=median(len(example.words) for example in data.dev))
    clusters = 2 * len(data.names) if recipe.clusters is None else recipe.clusters
    corpora = {}
    for name in data.names:
        told = recipe.about.corpora.get(name, Described())
        words = told.words or characteristic_words(data.train, name)
        corpora[name] = Corpus(**told.model_dump(exclude={"source", "words"}), words=words)
    return Manifest(
        variant=recipe.variant,
        corpora=corpora,
        phases=phases,
        calibration=calibration,
        clusters=cluster_centres(scorer.likelihoods(unlabelled or dev.texts, calibration), clusters, recipe.seed),
    )
