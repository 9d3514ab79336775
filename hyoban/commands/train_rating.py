"""`hyoban train rating` and `hyoban train distill`"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hyoban.commands.reading import Reading, reads_files
from pipeline.errors import HyobanError

if TYPE_CHECKING:
    from pipeline.kinds import Kind
    from pipeline.messages import Message

DEFAULT_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Out = Annotated[Path, typer.Option(help="A new folder. Run the same command again to resume after an interruption.")]
Epochs = Annotated[float, typer.Option(min=0.001, help="Passes over the training split; fractions too.")]
BatchSize = Annotated[int, typer.Option(min=1)]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1)]
LabelledFile = Annotated[str | None, typer.Argument(help="Messages with `ratings`, and optionally a `split`.")]
FromDb = Annotated[bool, typer.Option("--from-db", help="Learn from a --kind's stored writers' stars and LLM answers.")]
Goal = Annotated[
    Literal["balanced", "index"],
    typer.Option(help="balanced: correct scores for rare stars. index: fit monthly averages, and pick stars for F1."),
]
Credit = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Markdown for the model card: the data's source and licence."),
]


def kind_of(messages: list["Message"], reading: Reading) -> tuple[str, "Kind"]:
    names = list(dict.fromkeys(message.kind for message in messages if not message.deleted))
    if len(names) != 1:
        raise HyobanError(
            f"the rows are of kinds {', '.join(names)}; choose with --kind" if names else "there are no rows"
        )
    return names[0], reading.settings.kind(names[0])


def gather(reading: Reading, file: str | None, from_db: bool) -> list["Message"]:
    if from_db == bool(file):
        raise HyobanError("give either a FILE or --from-db")
    return list(reading.messages(file)) if file else _stored_messages(reading)


@reads_files
def rating(
    reading: Reading,
    out: Out,
    file: LabelledFile = None,
    from_db: FromDb = False,
    aspect: Annotated[
        list[str] | None, typer.Option(help="An aspect to learn. Repeatable.", show_default="every one that is rated")
    ] = None,
    base: Annotated[str, typer.Option(help="A hub name or a folder: BERT, XLM-R or ModernBERT.")] = DEFAULT_BASE,
    layers: Annotated[int | None, typer.Option(min=1, help="Keep only the base's first layers.")] = None,
    window: Annotated[int, typer.Option(min=8, help="Tokens read at once; longer texts take several windows.")] = 128,
    lora_rank: Annotated[int, typer.Option(min=1)] = 32,
    full: Annotated[bool, typer.Option("--full", help="Train every weight instead of LoRA adapters.")] = False,
    loss: Literal["ordinal", "mse", "wce", "focal", "dice", "adl", "ranking"] = "ordinal",
    goal: Goal = "balanced",
    plain: Annotated[bool, typer.Option("--plain", help="As in the papers: no n-gram model, no calibration.")] = False,
    majority_only: Annotated[
        bool, typer.Option("--majority-only", help="The paper's re-rater: leave out the kind's minority stars.")
    ] = False,
    oversample: Annotated[bool, typer.Option("--oversample", help="Repeat the minority stars' texts.")] = False,
    extra: Annotated[
        str | None, typer.Option(metavar="FILE", help="More data; only its minority stars are used.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(help="A model of the same shape and aspects, to go on training it.")
    ] = None,
    epochs: Epochs = 3,
    learning_rate: Annotated[float | None, typer.Option(min=0, show_default="4e-4, or 3e-5 with --full")] = None,
    batch_size: BatchSize = 32,
    seed: Seed = 0,
    credit: Credit = None,
) -> None:
    """Train a rating model on labelled texts."""
    reading.options = replace(reading.options, aspects=tuple(aspect or ()))
    messages = gather(reading, file, from_db)
    name, kind = kind_of(messages, reading)
    rated = dict.fromkeys(each for message in messages for each in message.ratings)
    aspects = list(dict.fromkeys(aspect or [*(each for each in kind.aspects if each in rated), *rated]))
    if not aspects:
        raise HyobanError(
            f"no row has a rating for {', '.join(kind.aspects)}; name the columns with --aspect or --kind"
        )

    from pipeline.encoder.manifest import Architecture
    from pipeline.models import locate
    from training.rating.data import Examples
    from training.rating.recipe import Recipe, train_rating
    from training.run import Schedule

    architecture = Architecture(base=base, layers=layers, window=window, lora_rank=0 if full else lora_rank)
    schedule = Schedule(epochs, learning_rate or (3e-5 if full else 4e-4), batch_size, seed)
    earlier = locate(start_from) if start_from else None
    recipe = Recipe(architecture, schedule, loss, goal, plain, kind.minority, majority_only, oversample, earlier)
    more = Examples.labelled(reading.messages(extra), aspects) if extra else None
    train_rating(Examples.labelled(messages, aspects), recipe, out, reading.settings, read_credit(credit), more)
    _announce(out, name, kind)


@reads_files
def distill(
    reading: Reading,
    teacher: Annotated[str, typer.Argument(help="A rating model: a folder, or starter:NAME.")],
    files: Annotated[list[str], typer.Argument(help="Texts like those to be scored. They need no labels.")],
    out: Out,
    layers: Annotated[int, typer.Option(min=1, help="How many of the teacher's layers the student keeps.")] = 4,
    copies: Annotated[int, typer.Option(min=0, help="Texts to make for each given one, by recombining sentences.")] = 4,
    start_from: Annotated[
        str | None, typer.Option(help="An earlier student, to go on teaching it with new texts.")
    ] = None,
    goal: Goal = "balanced",
    epochs: Epochs = 1,
    learning_rate: Annotated[float, typer.Option(min=0)] = 1e-3,
    batch_size: BatchSize = 32,
    seed: Seed = 0,
    credit: Credit = None,
) -> None:
    """Make a faster model with fewer layers, taught by a trained one."""
    from pipeline.models import locate
    from training.rating.distill import distill as teach
    from training.run import Schedule

    folder = locate(teacher)
    messages = [message for message in reading.messages(*files) if not message.deleted]
    schedule = Schedule(epochs, learning_rate, batch_size, seed)
    teach(
        folder,
        messages,
        layers,
        copies,
        schedule,
        goal,
        out,
        reading.settings,
        read_credit(credit),
        locate(start_from) if start_from else None,
    )
    _announce(out, messages[0].kind, reading.settings.kind(messages[0].kind))


def _stored_messages(reading: Reading) -> list["Message"]:
    from db.connection import Database
    from db.labels import labelled_messages

    if not reading.options.kind:
        raise HyobanError("--from-db needs --kind")
    database = Database(reading.settings)
    messages = database.run(labelled_messages, reading.options.kind)
    database.engine.dispose()
    if not messages:
        raise HyobanError(f"no stored message of kind {reading.options.kind} has a writer's star or an LLM's answer")
    return messages


def read_credit(credit: Path | None) -> str:
    try:
        return credit.read_text(encoding="utf-8-sig") if credit else ""
    except UnicodeDecodeError:
        raise HyobanError(f"{credit} is not text in UTF-8") from None


def _announce(out: Path, name: str, kind: "Kind") -> None:
    from pipeline.encoder.manifest import Manifest
    from pipeline.models import CARD, read_manifest
    from training.rating.rerater import role_of

    manifest = read_manifest(out, Manifest)
    role = role_of(manifest)
    keys: dict[str, object] = {role: str(out.absolute())}
    if role == "model" and not manifest.heads.keys() >= set(kind.aspects):
        keys["aspects"] = list(manifest.heads)
    lines = " and ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    print((out / CARD).read_text(encoding="utf-8"))
    typer.echo(f"To use it, set {lines} under [kinds.{name}] in hyoban.toml.", err=True)
