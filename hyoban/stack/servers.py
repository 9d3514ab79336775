"""Postgres and Redis from the system's packages, each in a private folder, on loopback, behind a generated password."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
import redis

from hyoban.stack.child import Child
from pipeline.errors import HyobanError

_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
_INSTALL = "install it with `apt-get install postgresql redis-server`, `brew install postgresql@17 redis` or the like"
_SECONDS_TO_START = 300  # recovery after a crash replays the log first


def find_postgres(data: Path | None = None) -> Path:
    """The folder of its programs; where several versions are installed, the one that wrote `data`."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    known = sorted((folder for pattern in _POSTGRES_FOLDERS for folder in Path("/").glob(pattern)), reverse=True)
    folders = [folder for folder in on_path + known if (folder / "postgres").is_file()]
    if not folders:
        raise HyobanError(f"Postgres's server programs are missing; {_INSTALL}")
    version = (data / "PG_VERSION").read_text().strip() if data and data.is_dir() else None
    return next((folder for folder in folders if version and folder.parent.name.endswith(version)), folders[0])


def find_redis() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return program
    raise HyobanError(f"Redis is missing; {_INSTALL}")


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _credentials(folder: Path) -> tuple[str, int]:
    """The same password at every start, and the same port if it is free, so that clients' URLs keep working."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    password, port = folder / "password", folder / "port"
    if not password.is_file():
        password.touch(0o600)
        password.write_text(secrets.token_hex(24))
    port.write_text(str(free_port(int(port.read_text() or 0) if port.is_file() else 0)))
    return password.read_text(), int(port.read_text())


def await_server(child: Child, probe: Callable[[], Any], not_yet: type[Exception]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while child.alive and time.monotonic() < deadline:
        with suppress(not_yet):
            probe()
            return
        time.sleep(0.05)
    child.stop()
    raise HyobanError(child.last_words())


class Postgres:
    def __init__(self, folder: Path) -> None:
        programs = find_postgres(folder / "data")
        password, port = _credentials(folder)
        home, options = _as_ordinary_user(folder)
        if not (folder / "data").is_dir():
            shutil.rmtree(folder / "draft", ignore_errors=True)
            arguments = ["-U", "hyoban", "-A", "scram-sha-256", f"--pwfile={home}/password", "-E", "UTF8", "--locale=C"]
            run = subprocess.run([programs / "initdb", f"{home}/draft", *arguments], capture_output=True, **options)
            if run.returncode:
                raise HyobanError(f"initdb failed: {run.stderr.decode(errors='replace').strip()}")
            (folder / "draft").rename(folder / "data")
        configuration = {
            "listen_addresses": "127.0.0.1",
            "port": port,
            "unix_socket_directories": "",
            "shared_buffers": "256MB",
            "max_wal_size": "2GB",
            "max_connections": 200,
            "autovacuum_naptime": "10s",
            "log_error_verbosity": "terse",  # details quote values
            "log_checkpoints": "off",
        }
        flags = [f"--{name}={value}" for name, value in configuration.items()]
        command = [str(programs / "postgres"), "-D", f"{home}/data", *flags]
        self.url = f"postgresql://hyoban:{password}@127.0.0.1:{port}/hyoban"
        self.child = Child("Postgres", command, folder / "log", signal.SIGINT, signal.SIGINT, **options)
        self.await_ready()

    def await_ready(self) -> None:
        await_server(self.child, self._create_database, psycopg.OperationalError)

    def _create_database(self) -> None:
        with psycopg.connect(self.url, dbname="postgres", autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = 'hyoban'").rowcount:
                connection.execute("CREATE DATABASE hyoban")


def _as_ordinary_user(folder: Path) -> tuple[str, dict[str, Any]]:
    """The path by which Postgres reaches its folder, and how to start it. It refuses to run as root."""
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.environ["PATH"], "LC_ALL": "C"}}
    if os.geteuid():
        return str(folder.absolute()), options
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    for path in (folder, folder / "password"):
        os.chown(path, account.pw_uid, account.pw_gid)
    options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    if not Path("/proc/self/fd").is_dir():
        return str(folder.absolute()), options
    # An open handle leads there even from under /root, so no folder above needs to be opened up.
    handle = os.open(folder, os.O_RDONLY)
    return f"/proc/self/fd/{handle}", options | {"pass_fds": [handle]}


class Redis:
    def __init__(self, folder: Path) -> None:
        program = find_redis()
        password, port = _credentials(folder)
        configuration = ["bind 127.0.0.1", f"port {port}", f"requirepass {password}", 'save ""']
        durability = ["appendonly yes", "appendfsync always", "maxmemory-policy noeviction"]
        (folder / "redis.conf").touch(0o600)
        (folder / "redis.conf").write_text("\n".join(configuration + durability) + "\n")
        self.url = f"redis://default:{password}@127.0.0.1:{port}/0"
        self.child = Child("Redis", [program, "redis.conf"], folder / "log", orphan_signal=signal.SIGTERM, cwd=folder)
        self.await_ready()

    def await_ready(self) -> None:
        with redis.Redis.from_url(self.url, retry=None) as client:
            await_server(self.child, client.ping, redis.ConnectionError)
