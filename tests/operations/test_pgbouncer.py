import os
import shutil
from urllib.parse import urlsplit

import psycopg
import pytest

from hyoban.stack.child import Child
from hyoban.stack.servers import await_server, free_port
from tests.support.system import until


@pytest.fixture
def pooled(bare_system, needs, tmp_path):
    """An empty database behind two server connections, which all clients' transactions share."""
    program = needs(shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"), "PgBouncer")
    direct, port = urlsplit(bare_system.env["HYOBAN_DATABASE_URL"]), free_port()
    (tmp_path / "users").write_text(f'"{direct.username}" "{direct.password}"\n')
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={direct.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    user = [] if os.geteuid() else ["--user", "nobody"]  # it refuses to run as root
    child = Child("PgBouncer", [program, *user, "pgbouncer.ini"], tmp_path / "pgbouncer.log", cwd=tmp_path)
    url = bare_system.env["HYOBAN_DATABASE_URL"] = direct.geturl().replace(f":{direct.port}/", f":{port}/")
    await_server(child, lambda: psycopg.connect(url).close(), psycopg.OperationalError)
    yield bare_system
    child.process.kill()
    child.wait()


def test_migration_the_chain_and_a_rescore_work_in_transaction_mode(pooled, llm, hyoban):
    pooled.env |= llm.environment | {"HYOBAN_BATCH_SIZE": "2"}  # many transactions: a driver prepares the sixth
    pooled.publish(*({"id": number, "text": f"{number}泊しました。"} for number in range(30)))
    pooled.start_all()
    until(lambda: "worker is ready" in pooled.logs())
    pooled.await_count("profiles", 30)
    scored = pooled.value("SELECT max(scored_at) FROM profiles")
    assert hyoban("rescore", "--wait", env=pooled.env).status == 0

    assert pooled.value("SELECT min(scored_at) FROM profiles") > scored
    assert pooled.sql("SELECT decided_by, count(*) FROM ratings GROUP BY 1") == [("encoder", 30)]
    assert len(llm.requests) == 30
    assert '"warning"' not in pooled.logs() and '"error"' not in pooled.logs()
    for _ in range(2):  # nothing is left on either connection for other clients to meet
        assert pooled.value("SHOW search_path") == '"$user", public'
        assert pooled.value("SELECT count(*) FROM pg_prepared_statements") == 0
