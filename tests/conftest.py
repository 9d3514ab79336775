import os
from itertools import count

import hypothesis
import pytest
import redis

from db.connection import Database
from hyoban.stack.servers import Postgres, Redis
from migrations.upgrade import upgrade
from tests.support.llm import FakeLLM
from tests.support.rabbitmq import RabbitMQ, find_rabbitmq
from tests.support.stages import Stepper
from tests.support.system import System, clean_environment, create_database

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
_numbers = count()


@pytest.fixture(autouse=True)
def _no_outside_configuration(monkeypatch, tmp_path):
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def needs():
    """Skip for want of a program on a developer's machine, but never in CI."""

    def check(found, name):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return check


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    server = Postgres(tmp_path_factory.mktemp("postgres"))
    yield server
    server.child.stop()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.child.stop()


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory, needs):
    needs(find_rabbitmq(), "RabbitMQ")
    server = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    yield server
    server.stop()


@pytest.fixture
def broker(request):
    """An empty Redis, or with `@on_both_brokers` each broker in turn."""
    if getattr(request, "param", "redis") == "rabbitmq":
        server = request.getfixturevalue("rabbitmq")
        server.clear()
    else:
        server = request.getfixturevalue("redis_server")
        with redis.Redis.from_url(server.url) as client:
            client.flushall()
    return server


@pytest.fixture
def bare_system(postgres, broker, tmp_path):
    """A new database with no tables, and no process running."""
    system = System(create_database(postgres, f"test_{next(_numbers)}"), broker.url, tmp_path)
    yield system
    system.stop()
    print(system.logs())


@pytest.fixture
def system(bare_system):
    database = Database(bare_system.settings())
    database.run(upgrade)
    database.engine.dispose()
    return bare_system


@pytest.fixture
def stepper(system):
    """Makes a Stepper with the given settings."""
    made = []

    def make(**settings):
        made.append(Stepper(system, **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def llm():
    server = FakeLLM()
    yield server
    server.close()
