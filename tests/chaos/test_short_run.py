"""A short, seeded `make chaos`."""

from dataclasses import replace

import pytest

from tests.chaos.cluster import Cluster
from tests.chaos.run import Plan, compare, play
from tests.chaos.workload import make_workload
from tests.support.rabbitmq import find_rabbitmq

PLAN = Plan(messages=1000, seed=1, rounds=1, outage_seconds=3, freeze_seconds=4, settings={"HYOBAN_LEASE_SECONDS": "2"})
WORKLOAD = make_workload(PLAN.messages, PLAN.seed)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return play(PLAN, WORKLOAD, tmp_path_factory.mktemp("calm"), faulty=False)


@pytest.mark.parametrize("broker", ["redis", "rabbitmq"])
def test_no_fault_changes_a_result(calm, broker, tmp_path, needs):
    needs(broker == "redis" or find_rabbitmq(), "RabbitMQ")
    assert compare(WORKLOAD, calm, play(replace(PLAN, broker=broker), WORKLOAD, tmp_path, faulty=True)) == []


def test_the_check_catches_an_acknowledgement_before_the_commit(calm, tmp_path, monkeypatch):
    monkeypatch.setattr(Cluster, "faults", lambda self: [self.kill_the_intakes_before_their_commit, self.publish])
    faults = compare(WORKLOAD, calm, play(replace(PLAN, early_ack=True), WORKLOAD, tmp_path, faulty=True))
    assert faults[0].startswith("the fault run: ") and not faults[0].startswith("the fault run: 0 lost")
