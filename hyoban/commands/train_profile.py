"""`hyoban train profile`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hyoban.commands.reading import Reading, reads_files
from pipeline.errors import HyobanError


@reads_files
def profile(
    reading: Reading,
    corpora: Annotated[
        list[str], typer.Argument(metavar="NAME=FILE...", help="Two or more corpora. A bare FILE is named by its stem.")
    ],
    out: Annotated[Path, typer.Option(help="The model's folder: new, empty, or an earlier profile model's.")],
    about: Annotated[
        Path | None, typer.Option(help="A TOML file with each corpus's description, stance, logic, style and source.")
    ] = None,
    method: Annotated[
        Literal["flat", "3-label", "two-phase"],
        typer.Option(help="One classifier (flat, the paper's 3-label), or one corpus first and then the rest."),
    ] = "flat",
    apart: Annotated[
        str | None, typer.Option(help="The corpus that the first of two phases sets apart.", show_default="the last")
    ] = None,
    variant: Annotated[Literal["all", "nouns", "no-nouns"], typer.Option(help="The words to learn from.")] = "all",
    limit: Annotated[int, typer.Option(min=10, help="The most texts to draw from each file.")] = 20_000,
    clusters: Annotated[
        int | None, typer.Option(min=0, help="How many clusters; 0 for none.", show_default="two for each corpus")
    ] = None,
    cluster_on: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Your own unlabelled texts to fit clusters on. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same model.")] = 1,
) -> None:
    """Train a model that says which of your corpora a text resembles. The texts need no labels."""
    from training.profile.about import About, read_about
    from training.profile.trainer import Recipe, train_profile

    files = _name_files(corpora)
    recipe = Recipe(
        method="flat" if method == "3-label" else method,
        apart=apart,
        variant=variant,
        limit=limit,
        clusters=clusters,
        seed=seed,
        about=read_about(about, files) if about else About(),
    )
    card = train_profile(
        {name: reading.messages(path) for name, path in files.items()},
        out,
        recipe,
        cluster_on=reading.messages(*cluster_on) if cluster_on else None,
        say=lambda line: typer.echo(line, err=True),
    )
    typer.echo(card, nl=False)
    typer.echo(f'Wrote {out}. To use it, set profiler = "{out.absolute()}" for a kind in hyoban.toml.', err=True)


def _name_files(arguments: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for argument in arguments:
        name, equals, path = argument.partition("=")
        if not equals or Path(argument).is_file():
            name, path = Path(argument).name.split(".")[0], argument
        if not path:
            raise HyobanError(f"corpus {name}: no file follows the =")
        if name in files:
            raise HyobanError(f"two corpora are named {name}; give each its own name, as NAME=FILE")
        files[name] = path
    return files
