import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from db.ledger import STAGES
from pipeline.kinds import load_kinds
from pipeline.settings import Settings

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}
PROCESSES = {name: service for name, service in OURS.items() if service["command"][0] in ("intake", "worker")}


def test_every_process_gets_every_setting_alike():
    settings = SERVICES["intake"]["environment"]
    assert {name for name in settings if name.startswith("HYOBAN_")} == {
        f"HYOBAN_{name.upper()}" for name in Settings.model_fields
    }
    own = {"encoder-gpu": {"HYOBAN_DEVICE": "cuda"}, "grant": {"HYOBAN_READER_PASSWORD": None}}
    for name, service in OURS.items():
        assert service["environment"] == settings | own.get(name, {})
        assert service["volumes"] == ["${CONFIG_DIR:-./deploy/config}:/config:ro", "cache:/cache"]
    assert load_kinds(ROOT / "deploy/config/hyoban.toml") == load_kinds()


def test_each_queue_has_a_service_that_can_be_multiplied():
    for stage in STAGES:
        assert SERVICES[stage]["command"] == ["worker", "--queues", stage]
        assert "profiles" not in SERVICES[stage]
    assert not any({"ports", "container_name", "hostname"} & service.keys() for service in PROCESSES.values())


def test_processes_start_after_the_migration_and_outlast_an_llm_call_when_stopped():
    for service in PROCESSES.values():
        assert service["depends_on"]["migrate"] == {"condition": "service_completed_successfully"}
        grace = re.fullmatch(r"\$\{STOP_GRACE:-(\d+)s\}", service["stop_grace_period"])[1]
        assert int(grace) > Settings.model_fields["llm_timeout_seconds"].default
        assert service["environment"]["HYOBAN_METRICS_ADDRESS"] == "0.0.0.0:9464"
        assert "127.0.0.1:9464/health" in service["healthcheck"]["test"][-1]


def test_whatever_keeps_running_is_checked_and_restarted():
    for name, service in SERVICES.items():
        once = name in ("migrate", "grant")
        assert (service["restart"], "healthcheck" in service) == (("no", False) if once else ("unless-stopped", True))


def test_the_servers_keep_their_data_and_redis_never_evicts():
    command = " ".join(SERVICES["redis"]["command"])
    assert "--appendonly yes --appendfsync always --maxmemory-policy noeviction" in command
    assert SERVICES["redis"]["volumes"] == ["redis:/data"]
    assert SERVICES["postgres"]["volumes"] == ["postgres:/var/lib/postgresql/data"]


def test_ports_are_on_loopback_and_the_image_is_not_root():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 4 and all(port.startswith("127.0.0.1:") for port in ports)
    assert re.findall(r"^USER (.+)", (ROOT / "Dockerfile").read_text(), re.M) == ["10001:10001"]
    assert not any("user" in service for service in SERVICES.values())


def test_no_password_has_a_default():
    assert set(re.findall(r"\$\{(\w+PASSWORD)(:\?|:-\}|.)", TEXT)) == {
        ("POSTGRES_PASSWORD", ":?"),
        ("REDIS_PASSWORD", ":?"),
        ("GF_SECURITY_ADMIN_PASSWORD", ":?"),
        ("HYOBAN_READER_PASSWORD", ":?"),
        ("GRAFANA_ADMIN_PASSWORD", ":-}"),
    }
    assert re.findall(r"PASSWORD=(.*)", (ROOT / ".env.example").read_text()) == [""] * 4


@pytest.mark.parametrize(("password", "output"), [("", "set GRAFANA_ADMIN_PASSWORD"), ("chosen", "started")])
def test_grafana_starts_only_with_an_admin_password(password, output):
    *shell, script = SERVICES["grafana"]["entrypoint"]
    script = script.replace("$$", "$").replace("/run.sh", "echo started")
    env = os.environ | {"GF_SECURITY_ADMIN_PASSWORD": password, "HYOBAN_READER_PASSWORD": "chosen"}
    run = subprocess.run([*shell, script], env=env, capture_output=True, text=True)
    assert output in run.stdout + run.stderr and bool(run.returncode) != bool(password)


@pytest.fixture
def compose(tmp_path):
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]) and b"--format" in _output([*program, "config", "--help"]):
            break
    else:
        pytest.skip("Docker Compose is not installed")

    def config(settings):
        (tmp_path / "env").write_text((ROOT / ".env.example").read_text() + settings)
        options = ["-f", ROOT / "docker-compose.yml", "--env-file", tmp_path / "env", "--profile", "*"]
        env = {name: os.environ[name] for name in ("PATH", "HOME")}
        return subprocess.run([*program, *options, "config", "--format", "json"], env=env, capture_output=True)

    return config


def _output(command):
    return subprocess.run(command, capture_output=True).stdout


def test_compose_itself_needs_the_passwords_and_passes_settings_on(compose):
    assert b"_PASSWORD is missing a value" in compose("").stderr
    run = compose("POSTGRES_PASSWORD=one\nREDIS_PASSWORD=two\nHYOBAN_LLM_PARAMETERS='{\"seed\": 1}'\n")
    assert (run.returncode, run.stderr) == (0, b"")
    services = json.loads(run.stdout)["services"]
    assert services.keys() == SERVICES.keys()
    for name in OURS:
        environment = services[name]["environment"]
        assert environment["HYOBAN_DATABASE_URL"] == "postgresql://hyoban:one@postgres:5432/hyoban"
        assert environment["HYOBAN_BROKER_URL"] == "redis://default:two@redis:6379/0"
        assert environment["HYOBAN_LLM_PARAMETERS"] == '{"seed": 1}'
        assert environment.get("HYOBAN_LLM_MODEL") is None
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
