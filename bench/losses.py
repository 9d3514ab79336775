"""The rating paper's Table 1 for its six losses, as Markdown: losses.py REVIEWS FIRST_PASS OUT_DIR [LAYERS]"""

import sys
from pathlib import Path

from hyoban.commands.reading import Reading
from hyoban.commands.train_rating import DEFAULT_BASE
from hyoban.trials import Material
from pipeline.encoder.manifest import Architecture
from pipeline.models import MANIFEST
from pipeline.settings import load_settings
from training.rating.data import Examples
from training.rating.evaluation import evaluate
from training.rating.recipe import Recipe, train_rating
from training.run import Schedule


def row(name, figures):
    values = [*figures["by_star"]["score_rmse"], figures["score_micro"]["value"], figures["score_macro"]["value"]]
    return f"| {name} | " + " | ".join(f"{value:.3f}" for value in values) + " |"


def main(reviews, first_pass, out, layers=None):
    reading = Reading(load_settings())
    examples = Examples.labelled(reading.messages(reviews), reading.settings.kind("tourism").aspects)
    architecture = Architecture(base=DEFAULT_BASE, layers=layers and int(layers))
    print("| Rater | ★1 | ★2 | ★3 | ★4 | ★5 | micro | macro |\n|---|---|---|---|---|---|---|---|")
    for loss in ("mse", "wce", "focal", "dice", "adl", "ranking"):
        folder = Path(out, loss)
        if not (folder / MANIFEST).is_file():
            train_rating(
                examples, Recipe(architecture, Schedule(1, 1e-3, 32, 0), loss, plain=True), folder, reading.settings
            )
        material = Material(reading, reviews, str(folder))
        raters = evaluate(material.trial("test", Path(first_pass)), material.kind, None)["raters"]
        print(row(loss, raters["encoder"]), row(f"{loss}, cascade", raters["cascade"]), sep="\n", flush=True)
    print(row("LLM", raters["LLM"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
