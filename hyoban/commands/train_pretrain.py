"""`hyoban train pretrain`"""

from typing import Annotated

import typer

from hyoban.commands.reading import Reading, reads_files
from hyoban.commands.train_rating import BatchSize, Credit, Epochs, Out, Seed, read_credit
from pipeline.errors import HyobanError


@reads_files
def pretrain(
    reading: Reading,
    files: Annotated[list[str], typer.Argument(help="The corpus: one document in each row. It needs no labels.")],
    out: Out,
    base: Annotated[
        str | None, typer.Option(help="A hub name or a folder to continue from.", show_default="start from scratch")
    ] = None,
    layers: Annotated[int | None, typer.Option(min=1, help="Of a new model.", show_default="12")] = None,
    hidden_size: Annotated[int | None, typer.Option(min=1, help="Of a new model.", show_default="768")] = None,
    vocabulary: Annotated[
        int | None, typer.Option(min=16, help="The most pieces in a new model's vocabulary.", show_default="32000")
    ] = None,
    window: Annotated[int, typer.Option(min=8, help="The most tokens in one sequence.")] = 128,
    epochs: Epochs = 3,
    learning_rate: Annotated[float | None, typer.Option(min=0, show_default="1e-4, or 5e-5 with --base")] = None,
    batch_size: BatchSize = 32,
    seed: Seed = 0,
    credit: Credit = None,
) -> None:
    """Pre-train a BERT on your own texts, to use as `train rating --base`."""
    options = {"layers": layers, "hidden_size": hidden_size, "vocabulary": vocabulary}
    size = {name: value for name, value in options.items() if value}
    if base and size:
        raise HyobanError("--layers, --hidden-size and --vocabulary size a new model; a --base keeps its own")

    from pipeline.models import CARD
    from training.pretrain import recipe
    from training.pretrain.corpus import Corpus
    from training.run import Schedule

    start = base or recipe.Size(**size)
    schedule = Schedule(epochs, learning_rate or (5e-5 if base else 1e-4), batch_size, seed)
    corpus = Corpus.of(reading.messages(*files))
    recipe.pretrain(corpus, start, window, schedule, out, reading.settings, read_credit(credit))
    print((out / CARD).read_text(encoding="utf-8"))
    typer.echo(f"To use it, run `hyoban train rating FILE --base {out} --full`.", err=True)
