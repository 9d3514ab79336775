"""The `hyoban` command."""

import os
import sys
from typing import Annotated

import typer

from hyoban.commands import dead_letters, operate, serve
from hyoban.commands.doctor import doctor
from hyoban.commands.evaluate import evaluate, fusion, gate
from hyoban.commands.publish import publish, schema
from hyoban.commands.report import grant, report
from hyoban.commands.score import score
from hyoban.commands.train_pretrain import pretrain
from hyoban.commands.train_profile import profile
from hyoban.commands.train_rating import distill, rating
from pipeline.errors import HyobanError

_TRAINING_LIBRARIES = ("accelerate", "peft", "scipy", "sentencepiece", "sklearn")

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
train = typer.Typer(help="Train models on your own data.", no_args_is_help=True)

for panel, commands in {
    "Use": (score, publish, schema, evaluate),
    "Analyse": (report, grant),
    "Run": (serve.demo, serve.up, serve.migrate, serve.intake, serve.worker),
    "Operate": (operate.status, doctor, operate.pause, operate.resume, operate.rescore, operate.prune),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for command in (rating, distill, gate, fusion, profile, pretrain):
    train.command()(command)
app.add_typer(train, name="train", rich_help_panel="Use")
app.add_typer(dead_letters.app, name="dead-letters", rich_help_panel="Operate")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hyoban {version('hyoban')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Scores Japanese reviews and social posts as they arrive."""


def main() -> None:
    # numpy's BLAS only multiplies small matrices here, and its idle threads spin on the encoder's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="hyoban")
    except (HyobanError, OSError) as error:
        sys.exit(f"hyoban: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_LIBRARIES:
            raise
        sys.exit(f'hyoban: this needs the `train` extra; in the checkout, run pip install ".[train]" ({error})')
