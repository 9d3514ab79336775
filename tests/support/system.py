"""hyoban as a user runs it: real processes on real servers, driven through the command line, the inbox and SQL."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from hyoban.stack.child import Child
from pipeline.settings import Settings
from worker.inbox import open_inbox

HYOBAN = [sys.executable, "-P", "-m", "hyoban"]


def clean_environment():
    """Nothing that the developer has configured, least of all a real LLM, reaches a test."""
    kept = "HYOBAN_CACHE_DIR"
    return {name: value for name, value in os.environ.items() if name == kept or not name.startswith("HYOBAN_")}


def run_hyoban(*arguments, env=None, check=True, **options):
    environment = clean_environment() | {name: str(value) for name, value in (env or {}).items()}
    command = [*HYOBAN, *map(str, arguments)]
    run = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=900, **options)
    assert "Traceback" not in run.stderr, run.stderr
    assert not check or run.returncode == 0, run.stderr
    return run


def until(condition, seconds=90):
    """The condition's first true value. The limit only ends a test that is stuck."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def create_database(postgres, name):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres.url.rpartition('/')[0]}/{name}"


class System:
    def __init__(self, database_url, broker_url, folder):
        self.folder = folder
        self.env = {"HYOBAN_DATABASE_URL": database_url, "HYOBAN_BROKER_URL": broker_url}
        self.children = []

    def settings(self, **changes):
        values = {name.removeprefix("HYOBAN_").lower(): value for name, value in self.env.items()}
        return Settings(_env_file=None, **values | changes)

    def run(self, *arguments, env=None, **options):
        return run_hyoban(*arguments, env=self.env | (env or {}), cwd=self.folder, **options)

    def start(self, *arguments, env=None, program=HYOBAN):
        environment = clean_environment() | self.env | (env or {})
        log = self.folder / f"process-{len(self.children)}.log"
        self.children.append(Child(" ".join(arguments), [*program, *arguments], log, env=environment, cwd=self.folder))
        return self.children[-1]

    def start_all(self):
        return self.start("intake"), self.start("worker")

    def inbox(self):
        return closing(open_inbox(self.settings()))

    def publish(self, *messages):
        with self.inbox() as inbox:
            inbox.publish([encode(message) for message in messages])

    def sql(self, query, *values):
        with psycopg.connect(
            self.env["HYOBAN_DATABASE_URL"], row_factory=namedtuple_row, autocommit=True
        ) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def value(self, query, *values):
        return self.sql(query, *values)[0][0]

    def await_count(self, view, count):
        until(lambda: self.value(f"SELECT count(*) FROM {view}") == count)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def logs(self):
        return "".join(child.log.read_text() for child in self.children)

    def stop(self):
        for child in self.children:
            child.process.kill()
            child.wait()


on_both_brokers = pytest.mark.parametrize("broker", ["redis", "rabbitmq"], indirect=True)
