"""`hyoban evaluate`, and the two settings that are fitted from the same material: `train gate` and `train fusion`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from hyoban.commands.reading import File, Reading, reads_files
from hyoban.commands.train_rating import FromDb, LabelledFile
from pipeline.errors import HyobanError

Model = Annotated[str | None, typer.Option(help="A rating model to use instead of the kind's.")]
FirstPass = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="Saved LLM stars, as JSON Lines of id, stars and weight.",
        show_default="ask the LLM, if set",
    ),
]


@reads_files
def evaluate(
    reading: Reading,
    file: File,
    model: Model = None,
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        typer.Option(show_default="test, if the file has splits or was trained on; else all"),
    ] = None,
    first_pass: FirstPass = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Where TF-IDF is trained.", show_default="FILE's train split")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    html: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="FILE", help="Also write the tables as an HTML page.")
    ] = None,
) -> None:
    """Measure a model against the writers' own stars."""
    from hyoban.figures import print_figures
    from hyoban.trials import Material
    from training.rating.data import Examples
    from training.rating.evaluation import evaluate as measure

    material = Material(reading, file, model)
    split_name = split or material.unseen_split()
    taught = material.examples if split_name in ("dev", "test") else None
    if baseline:
        taught = Examples.labelled(reading.messages(baseline), material.examples.aspects)
    result = {"split": split_name} | measure(material.trial(split_name, first_pass), material.kind, taught)
    if as_json:
        print(json.dumps(result, ensure_ascii=False))
    else:
        print_figures(result)
    if html:
        from hyoban.report.pages import write_evaluation

        write_evaluation(html, result)


@reads_files
def gate(
    reading: Reading,
    file: LabelledFile = None,
    from_db: FromDb = False,
    recall: Annotated[
        float, typer.Option(min=0.01, max=1, help="The share of texts with a minority star that must reach the LLM.")
    ] = 0.75,
    model: Model = None,
) -> None:
    """Fit, on dev, a gate that spares the LLM most texts. Prints the setting."""
    from hyoban.trials import Material
    from training.rating.combining import fit_gate

    material = Material(reading, file, model, from_db)
    if missing := material.chain.headless(material.kind):
        raise HyobanError(f"a gate needs a head for every aspect, and {material.kind.model} has none for {missing[0]}")
    trial = material.trial("dev", ask_llm=False)
    threshold = fit_gate(trial, material.kind, recall)
    asked = trial.asked(material.kind.model_copy(update={"gate": threshold}))
    if not any(asked):
        raise HyobanError(f"{material.kind.model} gives minority stars no chance; a gate needs a model of all five")
    print(f"On {len(asked):,} dev texts it skips {1 - sum(asked) / len(asked):.1%} of LLM calls.", file=sys.stderr)
    print(f"[kinds.{json.dumps(material.name, ensure_ascii=False)}]\ngate = {threshold}")


@reads_files
def fusion(
    reading: Reading,
    file: File,
    macro_share: Annotated[
        float, typer.Option(min=0, max=1, help="How much macro RMSE counts, against micro. More favours rare stars.")
    ] = 0.3,
    model: Model = None,
    first_pass: FirstPass = None,
) -> None:
    """Fit, on dev, a fusion of the LLM and the encoder. Prints the setting."""
    from hyoban.trials import Material
    from training.rating.combining import fit_fusion

    material = Material(reading, file, model)
    if not (first_pass or reading.settings.uses_llm(material.kind)):
        raise HyobanError("a fusion needs an LLM's stars; set HYOBAN_LLM_MODEL or give --first-pass")
    fitted = fit_fusion(material.trial("dev", first_pass), material.kind, macro_share)
    values = ", ".join(f"{name} = {value}" for name, value in fitted.model_dump().items())
    print(f"[kinds.{json.dumps(material.name, ensure_ascii=False)}]\nfusion = {{ {values} }}")
