import json

import pytest

from tests.support.system import System, until

PASSWORD = "open-sesame"


@pytest.fixture
def nowhere(closed_port, tmp_path):
    (tmp_path / "one.jsonl").write_text('{"id": 1, "text": "good"}\n')
    return f"hyoban:{PASSWORD}@127.0.0.1:{closed_port}"


def assert_one_line(ending, beginning):
    assert ending.status == 1
    assert ending.err.startswith(f"hyoban: {beginning}") and ending.err.count("\n") == 1
    assert "sesame" not in ending.out + ending.err


@pytest.mark.parametrize(
    "command",
    [
        "migrate",
        "status",
        "pause llm",
        "resume llm",
        "rescore",
        "prune --older-than 1 --yes",
        "dead-letters list",
        "dead-letters show 1",
        "dead-letters replay --all",
        "dead-letters purge --all",
        "report",
        "grant reader",
    ],
)
def test_a_database_that_is_down_is_one_line(hyoban, nowhere, command):
    env = {"HYOBAN_DATABASE_URL": f"postgresql://{nowhere}/x", "HYOBAN_READER_PASSWORD": PASSWORD}
    assert_one_line(hyoban(*command.split(), env=env), "the database is unavailable")


@pytest.mark.parametrize("scheme", ["redis", "rediss", "amqp", "amqps"])
def test_a_broker_that_is_down_is_one_line(hyoban, system, nowhere, scheme):
    env = system.env | {"HYOBAN_BROKER_URL": f"{scheme}://{nowhere}"}
    assert_one_line(hyoban("status", env=env), "the broker is unavailable")
    assert_one_line(hyoban("publish", "one.jsonl", env=env), "the broker is unavailable")


def test_a_wrong_password_is_one_line_that_does_not_show_it(hyoban, system):
    for server in ("database", "broker"):
        name = f"HYOBAN_{server.upper()}_URL"
        wrong = system.env[name].replace("@", f"{PASSWORD}@")
        assert_one_line(hyoban("status", env=system.env | {name: wrong}), f"the {server} is unavailable")


@pytest.mark.parametrize("scheme", ["redis", "amqp"])
def test_a_broker_password_that_breaks_its_url_is_not_shown(hyoban, nowhere, scheme):
    env = {"HYOBAN_BROKER_URL": f"{scheme}://{nowhere.replace('@', '/x@')}"}
    assert_one_line(hyoban("publish", "one.jsonl", env=env), "HYOBAN_BROKER_URL")


def test_a_database_password_that_breaks_its_url_is_not_shown(hyoban, nowhere):
    env = {"HYOBAN_DATABASE_URL": f"postgresql://{nowhere.replace('-', '@')}/x"}
    assert_one_line(hyoban("migrate", env=env), "HYOBAN_DATABASE_URL")


@pytest.mark.parametrize("server", ["database", "broker"])
def test_intake_and_workers_wait_for_a_server_and_say_so(system, nowhere, server):
    urls = {"database": system.env["HYOBAN_DATABASE_URL"], "broker": system.env["HYOBAN_BROKER_URL"]}
    urls[server] = f"{urls[server].partition(':')[0]}://{nowhere}/0"
    system.env = System(*urls.values(), system.folder).env
    children = system.start_all()
    for child in children:
        until(lambda child=child: "refused" in child.log.read_text())
        assert child.alive
    assert all(json.loads(line)["event"] for line in system.logs().splitlines())
    assert "sesame" not in system.logs() and "Traceback" not in system.logs()
