"""The fault run: the same messages with and without faults must end the same. `make chaos ARGS=--help`"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.chaos.cluster import Cluster
from tests.chaos.workload import Oracle, make_workload

_LLM_TIMEOUT = 5
_RATINGS = """
    SELECT id, aspect, kind, text, meta::text, star, score, decided_by, llm_star, mentioned, evidence, model_version
    FROM ratings WHERE id <> 'poison'
"""
_PROFILES = "SELECT id, label, likelihoods::text, model_version FROM profiles WHERE id <> 'poison'"


@dataclass
class Plan:
    messages: int = 50_000
    seed: int = 0
    broker: str = "redis"
    rounds: int = 2  # of every kind of fault
    outage_seconds: float = 30
    freeze_seconds: float = 20  # past the lease, the intake's turn and RabbitMQ's heartbeats
    early_ack: bool = False
    settings: dict = field(default_factory=dict)

    @property
    def environment(self):
        return {"HYOBAN_LLM_TIMEOUT_SECONDS": str(_LLM_TIMEOUT), "HYOBAN_THREADS": "1"} | self.settings


def play(plan, workload, folder, faulty):
    oracle = Oracle(0.05 if faulty else 0, plan.seed, _LLM_TIMEOUT)
    began = time.monotonic()
    with Cluster(folder, plan, oracle, faulty) as cluster:
        system = cluster.system
        faults = [fault for _ in range(plan.rounds) for fault in cluster.faults()] if faulty else [cluster.publish]
        share = -(-len(workload.payloads) // len(faults))
        for number, fault in enumerate(faults):
            print(f"{time.monotonic() - began:5.0f} s  {fault.__name__.replace('_', ' ')}", flush=True)
            fault(workload.payloads[number * share : (number + 1) * share])
            cluster.wait(1)
        # The inbox is read in order, so once this is refused, all before it has been stored.
        cluster.publish([b"the end"])
        deadline = time.monotonic() + 300 + plan.messages / 20
        while not (cluster.is_idle() and system.value("SELECT count(*) FROM dead_letters WHERE payload = 'the end'")):
            assert time.monotonic() < deadline, f"stuck: {system.sql('SELECT * FROM hyoban_data.work LIMIT 5')}"
            cluster.wait(1)
        cluster.wait(5)  # for whatever was restarted last to come up
        children = cluster.intakes + cluster.workers
        for child in children:
            child.ask_to_stop()
        print(f"{time.monotonic() - began:5.0f} s  drained; LLM faults: {dict(oracle.faults)}", flush=True)
        return {
            "exits": [child.wait() for child in children],
            "ratings": Counter(system.sql(_RATINGS)),
            "profiles": Counter(system.sql(_PROFILES)),
            "refused": Counter(row.payload for row in system.sql("SELECT * FROM dead_letters WHERE stage = 'intake'")),
            "quarantined": [row.id for row in system.sql("SELECT * FROM dead_letters WHERE stage <> 'intake'")],
            "repeats": sum(count - 1 for count in oracle.good_answers.values()),
            "calls": dict(system.sql("SELECT outcome, count(*) FROM hyoban_data.llm_calls GROUP BY 1")),
            "bought twice": system.value(_BOUGHT_TWICE),
            "leaks": "駐車場" in system.logs() or "\\u99d0" in system.logs(),
        }


# Calls that began after a usable answer to the same question had been stored.
_BOUGHT_TWICE = """
    SELECT count(*) FROM hyoban_data.llm_answers again
    JOIN hyoban_data.llm_calls call ON call.pk = again.call_pk
    WHERE EXISTS (
        SELECT FROM hyoban_data.llm_answers first
        WHERE first.key = again.key AND first.stored_at < call.started_at - interval '1 s'
          AND convert_from(first.response, 'UTF8') ~ 'star.": [1-5]')
"""


def compare(workload, calm, rough):
    """What went wrong; nothing if the promise held."""
    faults = []
    for name, run in (("the calm run", calm), ("the fault run", rough)):
        scored = Counter(row.id for row in run["profiles"].elements())
        if scored != Counter(workload.standing):
            lost, extra = workload.standing - scored.keys(), scored - Counter(workload.standing)
            faults.append(f"{name}: {len(lost)} lost, {extra.total()} doubled or not deleted")
        if run["refused"] != Counter([*workload.refused, b"the end"]):
            faults.append(f"{name}: bad messages and dead letters do not match one to one")
        if run["bought twice"] or run["leaks"] or any(run["exits"]):
            faults.append(f"{name}: " + ", ".join(f"{key} {run[key]}" for key in ("bought twice", "leaks", "exits")))
    for view in ("ratings", "profiles"):
        if differing := (calm[view] - rough[view]) + (rough[view] - calm[view]):
            faults.append(f"{differing.total()} rows of {view} differ, such as {next(iter(differing))}")
    if (calm["quarantined"], rough["quarantined"]) != ([], ["poison"]):
        faults.append(f"quarantined: {calm['quarantined']} and {rough['quarantined']}, not the poison alone")
    return faults


def run(plan, folder):
    workload = make_workload(plan.messages, plan.seed)
    calm = play(plan, workload, folder / "calm", faulty=False)
    rough = play(plan, workload, folder / "rough", faulty=True)
    print(f"{len(workload.standing):,} messages stand, {len(workload.refused):,} are bad")
    for name, each in (("calm", calm), ("faults", rough)):
        print(f"{name}: LLM calls {each['calls']}, {each['repeats']} questions answered again")
    return compare(workload, calm, rough)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=Plan.messages)
    parser.add_argument("--seed", type=int, default=Plan.seed)
    parser.add_argument("--rounds", type=int, default=Plan.rounds)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default=Plan.broker)
    parser.add_argument("--early-ack", action="store_true", help="acknowledge before the commit: the check must fail")
    with tempfile.TemporaryDirectory(prefix="hyoban-chaos-") as folder:
        faults = run(Plan(**vars(parser.parse_args())), Path(folder))
    print("\n".join(faults) or "nothing was lost, doubled, stale or different")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
