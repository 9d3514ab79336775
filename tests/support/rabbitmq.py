"""A private RabbitMQ, on loopback."""

import os
import secrets
import shutil
import signal
from pathlib import Path

import kombu

from hyoban.stack.child import Child
from hyoban.stack.servers import await_server, free_port


def find_rabbitmq():
    # Debian's program on the PATH is a wrapper that insists on the system's own account and folders.
    path = os.pathsep.join(["/usr/lib/rabbitmq/bin", os.environ["PATH"], "/opt/homebrew/sbin", "/usr/local/sbin"])
    return shutil.which("rabbitmq-server", path=path)


class RabbitMQ:
    def __init__(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        port, mapper_port, password = free_port(), free_port(), secrets.token_hex(12)
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{port}\ndefault_user = hyoban\ndefault_pass = {password}\n"
        )
        environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(mapper_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "hyoban@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        self.url = f"amqp://hyoban:{password}@127.0.0.1:{port}//"
        # Started here, Erlang's port mapper is ours to stop; otherwise it would stay behind as a daemon.
        self._mapper = Child("epmd", ["epmd"], folder / "epmd.log", env=environment)
        self.child = Child("RabbitMQ", [find_rabbitmq()], folder / "log", orphan_signal=signal.SIGTERM, env=environment)
        self.await_ready()

    def await_ready(self):
        await_server(self.child, self._probe, Exception)

    def _probe(self):
        with kombu.Connection(self.url) as connection:
            connection.connect()

    def clear(self, queues=("hyoban.inbox", "celery", "llm", "encoder", "profile")):
        with kombu.Connection(self.url) as connection:
            for queue in queues:
                connection.default_channel.queue_delete(queue)

    def stop(self):
        self.child.stop()
        self._mapper.stop()
