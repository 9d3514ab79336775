import re
import shutil
import subprocess
from pathlib import Path

import yaml
from prometheus_client.metrics import MetricWrapperBase

from tests.support.system import until
from worker import metrics

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/operations.md").read_text()
PROMETHEUS = ROOT / "deploy/prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
_COLLECTORS = [metrics.SharedState, *(each for each in vars(metrics).values() if isinstance(each, MetricWrapperBase))]
CATALOGUE = {
    family.name + ("_total" if family.type == "counter" else ""): family.type
    for collector in _COLLECTORS
    for family in collector.describe()
}


def test_the_manual_lists_exactly_the_metrics_of_the_catalogue():
    assert dict(re.findall(r"^\| `(hyoban_\w+)\S*` \| (\w+) \|", MANUAL, re.M)) == CATALOGUE


def test_each_alert_reads_metrics_of_the_catalogue_and_is_tested_and_in_the_manual():
    for rule in RULES:
        assert set() < set(re.findall(r"hyoban_\w+", rule["expr"])) <= CATALOGUE.keys()
    alerts = {rule["alert"] for rule in RULES}
    assert set(re.findall(r"^\| `(Hyoban\w+)`", MANUAL, re.M)) == alerts
    assert set(re.findall(r"alertname: (\w+)", (PROMETHEUS / "alerts_test.yml").read_text())) == alerts


def test_promtool_accepts_the_rules_and_their_unit_tests_pass(needs):
    promtool = needs(shutil.which("promtool"), "promtool")
    for arguments in (["check", "config", "prometheus.yml"], ["test", "rules", "alerts_test.yml"]):
        run = subprocess.run([promtool, *arguments], cwd=PROMETHEUS, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


def test_live_processes_count_what_happened(system, llm, endpoint):
    def shows(process, expected):
        until(lambda: process.metrics().items() >= expected.items())

    system.env |= llm.environment
    intake, worker = endpoint(), endpoint()
    system.publish({"id": 1, "text": "良い"}, {"id": 2, "text": "最悪"}, {"id": 3, "text": "良い"}, {"id": 4})
    system.start("intake", env=intake.env)
    shows(intake, {"messages_total done intake": 3, "messages_total dead intake": 1, "batch_size_sum intake": 4})
    shows(intake, {"inbox": 0, "dead_letters": 1, "server_up broker": 1, "server_up database": 1})
    shows(intake, {"backlog llm": 3, "workers llm": 0, "stage_blocked llm": 1, "stage_blocked encoder": 0})
    system.sql("UPDATE hyoban_data.work SET queued_at = now() - interval '1 hour'")
    assert 3600 <= intake.metrics()["backlog_oldest_seconds llm"] < 7200

    system.start("worker", env=worker.env)
    shows(worker, {f"messages_total done {stage}": 3 for stage in ("llm", "encoder", "profile")})
    shows(worker, {"llm_calls_total answered": 2, "llm_calls_total reused": 1, "llm_seconds_count": 2})
    shows(worker, {"llm_tokens_total input": 200, "llm_tokens_total output": 40, "batch_size_sum profile": 3})
    shows(worker, {"latency_seconds_bucket 1800.0": 0, "latency_seconds_bucket 7200.0": 3})
    shows(intake, {"backlog llm": 0, "backlog_oldest_seconds llm": 0, "workers llm": 1, "stage_blocked llm": 0})
    served = {"hyoban_" + name.split()[0] for name in intake.metrics() | worker.metrics()}
    assert {re.sub(r"_(bucket|count|sum)$", "", name) for name in served} == CATALOGUE.keys()
