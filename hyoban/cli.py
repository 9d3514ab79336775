"""The `hyoban` command."""

import sys

import typer

from pipeline.errors import HyobanError

app = typer.Typer(help="Scores Japanese reviews and social posts as they arrive.", pretty_exceptions_enable=False)
train = typer.Typer(help="Train models on your own data.", no_args_is_help=True)
app.add_typer(train, name="train")


def main() -> None:
    try:
        app()
    except HyobanError as error:
        print(f"hyoban: {error}", file=sys.stderr)
        sys.exit(1)
