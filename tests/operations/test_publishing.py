import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pipeline.settings import Settings
from tests.support.system import encode, on_both_brokers
from worker.inbox.interface import Delivery
from worker.intake import Arrival, sort_out

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / ".venv" / "node_modules"


def run_example(name, system, program=sys.executable):
    env = os.environ | system.env | {"NODE_PATH": str(NODE_MODULES)}
    return subprocess.run([program, ROOT / "examples" / name], env=env, capture_output=True, text=True, timeout=90)


@on_both_brokers
def test_each_example_is_scored(system, needs):
    if system.env["HYOBAN_BROKER_URL"].startswith("amqp"):
        examples = {"amqp": ("publish_amqp.py", sys.executable)}
    else:
        needs(shutil.which("redis-cli"), "redis-cli")
        node = needs((NODE_MODULES / "redis").is_dir() and shutil.which("node"), "Node.js with its redis package")
        examples = {"shell": ("publish.sh", "sh"), "python": ("publish_redis.py", sys.executable)}
        examples["node"] = ("publish.cjs", node)
    examples["celery"] = ("publish_celery.py", sys.executable)
    with system.inbox() as inbox:
        inbox.waiting()  # declares RabbitMQ's queue, as intake's first start does
    for name, program in examples.values():
        run = run_example(name, system, program)
        assert run.returncode == 0, run.stderr
    system.start_all()
    system.await_count("profiles", len(examples))
    assert system.sql("SELECT source, id, subject, text FROM ratings ORDER BY source") == [
        (source, "r-1", "hotel-42", "部屋は清潔でしたが、朝食が冷めていました。") for source in sorted(examples)
    ]


@pytest.mark.parametrize("broker", ["rabbitmq"], indirect=True)
def test_the_amqp_example_fails_rather_than_publish_to_no_queue(system):
    run = run_example("publish_amqp.py", system)
    assert run.returncode and "NOT_FOUND" in run.stderr


GOOD = {"id": "r-1", "text": "良い"}
ACCEPTED = [
    GOOD,
    json.loads(re.search(r"```json\n(.+?)```", (ROOT / "docs/publishing.md").read_text(), re.S)[1]),
    GOOD | {"id": 7, "subject": 42, "unknown": [1]},
    GOOD | {"id": "x" * 256, "text": "あ" * 20_000},
    GOOD | {"created_at": 1_800_000_000, "updated_at": "2027-01-02T09:30:00Z"},
    GOOD | {"subject": None, "created_at": None},
    GOOD | {"ratings": {"総合": 4.5}, "deleted": False},
    {"id": 1, "deleted": True},
    GOOD | {"source": None, "kind": None, "meta": None, "deleted": None, "ratings": None},
    GOOD | {"subject": "", "ratings": {"総合": None}},
    {"id": 1, "deleted": True, "text": None},
]
REFUSED = [
    [GOOD],
    {"id": 1},
    {"text": "良い"},
    {"id": 1, "deleted": False},
    {"id": 1, "deleted": "yes"},
    *(GOOD | {"id": id} for id in (None, True, 1.5, ["r-1"])),
    *(GOOD | {"text": text} for text in (None, 5, "あ" * 20_001)),
    *(GOOD | {"ratings": ratings} for ratings in ({"総合": 0}, {"総合": 6}, {"総合": "3"}, 3)),
    GOOD | {"meta": "plan"},
    GOOD | {"created_at": True},
    *(GOOD | {"id": id} for id in ("", "x" * 257)),
    *(GOOD | {"text": text} for text in ("", " \n")),
    *(GOOD | {"created_at": time} for time in ("yesterday", 20270102)),
]


def test_the_schema_accepts_and_refuses_what_intake_does(hyoban):
    schema = json.loads(hyoban("schema", env={}).out)
    Draft202012Validator.check_schema(schema)
    messages, verdicts = ACCEPTED + REFUSED, [True] * len(ACCEPTED) + [False] * len(REFUSED)
    entries = sort_out([Delivery(encode(message)) for message in messages], Settings())
    assert [isinstance(entry, Arrival) for entry in entries] == verdicts
    assert [Draft202012Validator(schema).is_valid(message) for message in messages] == verdicts
