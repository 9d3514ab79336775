"""Writes the model card, which is also the training report."""

from collections.abc import Iterable, Sequence

from pipeline.likelihoods import Scorer
from pipeline.profile_manifest import Calibration, Manifest
from training.profile.about import About
from training.profile.calibration import blends, singles
from training.profile.corpora import PseudoCorpus
from training.profile.evaluation import CERTAIN, accuracy_by_length, confidence, length_only_accuracy
from training.profile.search import Setting

_VARIANTS = {"all": "all words", "nouns": "nouns only", "no-nouns": "all words but nouns"}


def write_card(
    manifest: Manifest, scorer: Scorer, data: PseudoCorpus, settings: Sequence[Setting], about: About, seed: int
) -> str:
    """Markdown. This is the only place where the test split is read."""
    sources = [f"- **{name}**: {corpus.source}" for name, corpus in about.corpora.items() if corpus.source]
    parts = [
        "# Profile model",
        "A fastText model for hyoban. It gives a Japanese text a likelihood for each corpus below. "
        "Likelihoods say which corpus a text resembles most, in topic as well as in style, even if it resembles none.",
        _table(
            ["Corpus", "Description", "Stance", "Logic", "Style", "Characteristic words"],
            (
                [name, c.description, c.stance, c.logic, c.style, " ".join(c.words)]
                for name, c in manifest.corpora.items()
            ),
        ),
        "## Training",
        f"Written by `hyoban train profile` with seed {seed}, from the same number of texts of each corpus: "
        f"{len(data.train):,} train, {len(data.dev):,} dev and {len(data.test):,} test in all. "
        f"Texts were normalised and split by MeCab with IPAdic; the model reads {_VARIANTS[manifest.variant]}. "
        "Settings and calibration were chosen on dev.",
        _table(
            ["File", "Tells apart", "Settings"],
            (
                [phase.file, " / ".join(", ".join(group) for group in phase.groups), setting]
                for phase, setting in zip(manifest.phases, settings, strict=True)
            ),
        ),
        *_accuracy(scorer, data),
        *_calibration(scorer, data, manifest.calibration, seed),
    ]
    if manifest.clusters:
        rows = ([number, *centre] for number, centre in enumerate(manifest.clusters))
        parts += ["## Cluster centres", _table(["Cluster", *data.names], rows)]
    if sources or about.notice:
        parts += ["## Sources and licence", "\n".join(sources), about.notice or ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def _accuracy(scorer: Scorer, data: PseudoCorpus) -> list[str]:
    (dev, _), (test, bands) = (
        accuracy_by_length(scorer.scores([example.words for example in split]), split, data.names)
        for split in (data.dev, data.test)
    )
    return [
        "## Accuracy",
        f"Test accuracy is **{test.accuracy:.4f}** (dev: {dev.accuracy:.4f}). "
        f"Length alone gives {length_only_accuracy(data.train, data.test):.3f}, so the table splits the test texts "
        "by length. Balanced accuracy weighs alike each corpus that is present in a band.",
        _table(
            ["Characters", *(f"Texts of {name}" for name in data.names), "Accuracy", "Balanced"],
            ([f"{band.shortest}-{band.longest}", *band.counts, band.accuracy, band.balanced] for band in bands),
        ),
    ]


def _calibration(scorer: Scorer, data: PseudoCorpus, fitted: Calibration, seed: int) -> list[str]:
    sets = {"test": singles(data.test, data.names), "blends of test": blends(data.test, data.names, seed)}
    rows = []
    for title, shares in sets.items():
        for state, calibration in (("raw", Calibration()), ("calibrated", fitted)):
            found = confidence(scorer, shares, calibration)
            rows.append([f"{title}, {state}", found.certain, found.top, found.cross_entropy, found.misplaced])
    return [
        "## Calibration",
        f"Scores are divided by {fitted.temperature} × max(1, words / {fitted.usual_words:g})^{fitted.length_power}. "
        "A blend joins several texts; its right answer is each corpus's share of the words.",
        _table(
            ["Texts", f"Share above {CERTAIN}", "Mean top likelihood", "Cross-entropy", "Likelihood misplaced"], rows
        ),
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
        return " ".join(text.split()).replace("|", r"\|")

    lines: list[Sequence[object]] = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
