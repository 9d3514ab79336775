import json
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from tests.support.system import System, run_hyoban, until


def start(system, *options):
    child = system.start("up", "--dir", "my データ", *options)
    env_file = system.folder / "my データ" / "hyoban.env"
    until(lambda: "hyoban is ready" in child.log.read_text() or not child.alive, 600)
    system.env = dict(line.split("=", 1) for line in env_file.read_text().splitlines())
    return child, env_file


def test_up_is_private_heals_itself_and_keeps_its_data(tmp_path):
    system = System("", "", tmp_path)
    try:
        up, env_file = start(system, "--encoders", "2")
        urls = dict(system.env)
        database, broker = (urlsplit(url) for url in urls.values())
        assert stat.S_IMODE(env_file.stat().st_mode) == 0o600
        with pytest.raises(redis.AuthenticationError):
            redis.Redis(broker.hostname, broker.port, retry=None).ping()
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(host=database.hostname, port=database.port, user="hyoban", password="guess")
        assert "already running" in system.run("up", "--dir", "my データ", check=False).stderr
        status = system.status()
        assert status["stages"]["encoder"]["workers"] == 2 and status["llm"] == []

        family = psutil.Process(up.process.pid).children()
        assert not any(broker.password in " ".join(process.cmdline()) for process in family)
        next(process for process in family if "intake" in process.cmdline()).kill()
        client = redis.Redis.from_url(urls["HYOBAN_BROKER_URL"])
        client.xadd("hyoban:inbox", {"json": json.dumps({"id": 1, "text": "良かった"})})
        system.await_count("profiles", 1)

        family = psutil.Process(up.process.pid).children(recursive=True)
        assert up.stop() == 0
        assert not psutil.wait_procs(family, 10)[1] and not env_file.exists()

        up, _ = start(system)
        assert system.env == urls and system.value("SELECT count(*) FROM profiles") == 1
        if sys.platform == "linux":
            family = psutil.Process(up.process.pid).children()
            up.process.kill()
            until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
    finally:
        for child in system.children:
            child.stop()
        print(system.logs())


def test_up_refuses_an_aspect_that_nothing_can_rate(tmp_path):
    (tmp_path / "hyoban.toml").write_text('[kinds.inn]\naspects = ["風呂"]', encoding="utf-8")
    run = run_hyoban("up", check=False)
    assert run.returncode == 1 and "nothing can rate 風呂" in run.stderr


def test_the_demo_prints_rows_from_sql_and_writes_the_report(tmp_path):
    output = run_hyoban("demo").stdout
    assert "FROM ratings" in output and "Stopped." in output
    assert (tmp_path / "hyoban-report.html").stat().st_size > 10_000


def test_help_imports_nothing_heavy():
    code = "import sys, hyoban.cli; print(*{'torch', 'numpy', 'pydantic', 'sqlalchemy', 'celery'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"\n"
