"""Servers on loopback, with a certificate from a made-up authority."""

import os
import secrets
import shutil
from types import SimpleNamespace

import psycopg
import pytest
import redis
import trustme
from kombu.exceptions import OperationalError

from hyoban.stack.child import Child
from hyoban.stack.servers import Postgres, await_server, find_redis, free_port
from tests.support.rabbitmq import RabbitMQ, find_rabbitmq
from tests.support.system import System, create_database, until
from worker.wakeups import make_app


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """The servers' certificate is for 127.0.0.1 alone."""
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    files = SimpleNamespace(**{name: folder / f"{name}.pem" for name in ("trusted", "other", "server")})
    authority.cert_pem.write_to_path(files.trusted)
    trustme.CA().cert_pem.write_to_path(files.other)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files.server)
    return files


@pytest.fixture(scope="module")
def tls_postgres(tmp_path_factory, pems):
    data = tmp_path_factory.mktemp("tls-postgres") / "data"
    server = Postgres(data.parent)
    server.child.stop()
    for name in ("server.crt", "server.key"):
        shutil.copy(pems.server, data / name)
        os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
        (data / name).chmod(0o600)
    (data / "postgresql.auto.conf").write_text("ssl = on\n")
    (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    server.child.start()
    server.await_ready()
    yield server
    server.child.stop()


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory, pems):
    folder, port, password = tmp_path_factory.mktemp("tls-redis"), free_port(), secrets.token_hex(12)
    (folder / "redis.conf").write_text(
        f"bind 127.0.0.1\nport 0\ntls-port {port}\nrequirepass {password}\n"
        f"tls-cert-file {pems.server}\ntls-key-file {pems.server}\ntls-auth-clients no\n"
    )
    child = Child("Redis", [find_redis(), "redis.conf"], folder / "log", cwd=folder)
    url = f"rediss://default:{password}@127.0.0.1:{port}/0"
    with redis.Redis.from_url(url, ssl_ca_certs=str(pems.trusted), retry=None) as client:
        await_server(child, client.ping, redis.ConnectionError)
    yield url
    child.stop()


@pytest.fixture(scope="module")
def tls_rabbitmq(tmp_path_factory, pems, needs):
    needs(find_rabbitmq(), "RabbitMQ")
    folder, port = tmp_path_factory.mktemp("tls-rabbitmq"), free_port()
    options = f'{{certfile, "{pems.server}"}}, {{keyfile, "{pems.server}"}}, {{verify, verify_none}}'
    (folder / "advanced.config").write_text(
        f'[{{rabbit, [{{ssl_listeners, [{{"127.0.0.1", {port}}}]}}, {{ssl_options, [{options}]}}]}}].'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RABBITMQ_ADVANCED_CONFIG_FILE", str(folder / "advanced.config"))
        server = RabbitMQ(folder)
    yield f"{server.url.replace('amqp:', 'amqps:').rpartition(':')[0]}:{port}//"
    server.stop()


@pytest.fixture(params=["tls_redis", "tls_rabbitmq"])
def secured(request, tls_postgres, pems, tmp_path):
    """Both URLs name the trusted authority."""
    database_url = create_database(tls_postgres, f"tls_{secrets.token_hex(4)}")
    system = System(
        f"{database_url}?sslmode=verify-full&sslrootcert={pems.trusted}",
        f"{request.getfixturevalue(request.param)}?ssl_ca_certs={pems.trusted}",
        tmp_path,
    )
    yield system
    system.stop()
    print(system.logs())


def untrusted(url, pems):
    """With another authority, and with a name for the same host that its certificate does not hold."""
    alias = "@127.1" if url.startswith("amqp") else "@localhost"  # kombu turns localhost into 127.0.0.1
    return url.replace(str(pems.trusted), str(pems.other)), url.replace("@127.0.0.1", alias)


def test_a_message_goes_all_the_way_over_tls(secured):
    secured.publish({"id": 1, "text": "良い宿でした。"})
    secured.start_all()
    until(lambda: "worker is ready" in secured.logs())
    secured.await_count("profiles", 1)
    assert secured.sql("SELECT id, aspect FROM ratings") == [("1", "総合")]
    with pytest.raises(psycopg.OperationalError, match="no encryption"):
        psycopg.connect(secured.env["HYOBAN_DATABASE_URL"], sslmode="disable")


def test_an_untrusted_certificate_is_refused(secured, pems, hyoban):
    assert hyoban("migrate", env=secured.env).status == hyoban("status", env=secured.env).status == 0
    database_url, broker_url = secured.env.values()
    for url in untrusted(database_url, pems):
        assert "certificate" in hyoban("status", env=secured.env | {"HYOBAN_DATABASE_URL": url}).err
    for url in (*untrusted(broker_url, pems), broker_url.partition("?")[0]):
        assert "CERTIFICATE_VERIFY_FAILED" in hyoban("status", env=secured.env | {"HYOBAN_BROKER_URL": url}).err
        # Celery makes its own connections, and by default would check nothing.
        with (
            make_app(secured.settings(broker_url=url)).connection_for_read() as connection,
            pytest.raises((OSError, OperationalError, redis.ConnectionError), match="CERTIFICATE_VERIFY_FAILED"),
        ):
            connection.connect()
