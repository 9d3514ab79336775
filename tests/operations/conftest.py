import socket
import sys
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hyoban.cli import main
from hyoban.stack.servers import free_port


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def hyoban(monkeypatch, capsys):
    """Runs a command in this process, which spares a second of imports each time. A traceback fails the test."""

    def run(*arguments, env):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setattr(sys, "argv", ["hyoban", *arguments])
            for name, value in env.items():
                patch.setenv(name, value)
            main()
        out, err = capsys.readouterr()
        code = ending.value.code
        return Ending(1, out, f"{err}{code}\n") if isinstance(code, str) else Ending(code or 0, out, err)

    return run


@pytest.fixture
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Endpoint:
    """Where one process serves /health and /metrics."""

    def __init__(self):
        self.env = {"HYOBAN_METRICS_ADDRESS": f"127.0.0.1:{free_port()}"}

    def get(self, path):
        url = f"http://{self.env['HYOBAN_METRICS_ADDRESS']}{path}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def health(self):
        return self.get("/health")

    def metrics(self):
        """By name without its prefix, followed by the labels' values in the order of their names."""
        return {
            " ".join([sample.name.removeprefix("hyoban_"), *dict(sorted(sample.labels.items())).values()]): sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name.startswith("hyoban_")
        }


@pytest.fixture
def endpoint():
    return Endpoint
