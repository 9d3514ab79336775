import json
import logging
import os
import subprocess
import warnings
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from hyoban.cli import app
from pipeline.encoder import compiled, compiler
from pipeline.errors import HyobanError
from pipeline.settings import Settings
from tests.training import tiny
from training import loop

QUICK = ["--lora-rank", 4, "--learning-rate", 0.01, "--batch-size", 16]


def _compile_here(command, **_):
    """The compiler's own code, without the seconds that a new process spends importing torch."""
    try:
        with warnings.catch_warnings():
            compiler.main(*map(Path, command[-2:]))
    except SystemExit as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
    finally:
        logging.disable(logging.NOTSET)
    return subprocess.CompletedProcess(command, 0)


class Hyoban:
    """The command line, in this process."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "empty.toml").touch()
        self.settings = Settings(_env_file=None, cache_dir=folder / "cache", device="cpu", threads=1, precision="fp32")

    def __call__(self, *arguments, env=None):
        config = "hyoban.toml" if Path("hyoban.toml").is_file() else self.folder / "empty.toml"
        own = {"CACHE_DIR": self.folder / "cache", "DEVICE": "cpu", "THREADS": 1, "CONFIG": config}
        environment = {name: None for name in os.environ if name.startswith("HYOBAN_")}
        environment |= {f"HYOBAN_{name}": str(value) for name, value in own.items()} | (env or {})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compiled, "subprocess", SimpleNamespace(run=_compile_here, DEVNULL=None))
            result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def refuses(self, fault, *arguments, **options):
        with pytest.raises(HyobanError, match=fault) as caught:
            self(*arguments, **options)
        assert "\n" not in str(caught.value)

    def train(self, file, base, out, *options, **more):
        return self("train", "rating", file, "--base", base, "--out", out, *QUICK, *options, **more)

    def configure(self, name="review", **keys):
        lines = [f"[kinds.{name}]", *(f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items())]
        Path("hyoban.toml").write_text("\n".join(lines) + "\n")

    def score(self, texts, *options, env=None):
        """Each text's ratings, by aspect."""
        tiny.write_lines("texts.jsonl", [{"id": row, "text": text} for row, text in enumerate(texts)])
        lines = self("score", "texts.jsonl", *options, env=env).stdout.splitlines()
        return [json.loads(line)["ratings"] for line in lines]

    def evaluate(self, *arguments, env=None):
        return json.loads(self("evaluate", *arguments, "--json", env=env).stdout)


@pytest.fixture(scope="session")
def hyoban(tmp_path_factory):
    return Hyoban(tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="session")
def base(hyoban):
    """The folder of one of tiny.py's checkpoints, by name."""

    @cache
    def build(name="xlmr"):
        getattr(tiny, name)(hyoban.folder / name)
        return hyoban.folder / name

    return build


@pytest.fixture(scope="session")
def reviews(hyoban):
    return tiny.write_lines(hyoban.folder / "reviews.jsonl", tiny.reviews())


@pytest.fixture(scope="session")
def model(hyoban, base, reviews):
    """Trained the default way on `reviews`. Tests must not change it."""
    hyoban.train(reviews, base(), hyoban.folder / "model", "--epochs", 8)
    return hyoban.folder / "model"


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a command, and stops it as Ctrl-C would once a given step is done."""

    class Interrupted(BaseException):
        pass

    def run(step, command):
        def stop(self, args, state, control, **_):
            if state.global_step == step:
                raise Interrupted

        with monkeypatch.context() as patch, pytest.raises(Interrupted):
            patch.setattr(loop._Progress, "on_step_end", stop)
            command()

    return run
