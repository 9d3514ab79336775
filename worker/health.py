"""Health is progress: a process is well while each of its loops keeps coming round."""

import threading
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from pipeline.errors import HyobanError
from pipeline.settings import Settings
from worker.inbox import open_inbox
from worker.inbox.interface import BrokerDown

_last_rounds: dict[str, float] = {}


def note_round(loop: str) -> None:
    """The loop has finished a batch, found nothing to do, or is waiting for a server that is down."""
    _last_rounds[loop] = time.monotonic()


def wait(loop: str, seconds: float) -> None:
    """Sleep while a server is down. Restarting this process would not help, and could lose a paid answer."""
    note_round(loop)
    time.sleep(seconds)


def stalled(settings: Settings) -> list[str]:
    """A worker's loops are turned by wake-ups, so while the broker is down their clocks start again."""
    loops = [loop for loop, last in list(_last_rounds.items()) if time.monotonic() - last > settings.stall_seconds]
    if loops:
        try:
            with closing(open_inbox(settings)) as inbox:
                inbox.waiting()
        except BrokerDown:
            for loop in loops:
                note_round(loop)
            return []
    return loops


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        """Probes come every few seconds."""


def serve(settings: Settings) -> None:
    """Answer /health and /metrics at HYOBAN_METRICS_ADDRESS, if it is set."""
    if not settings.metrics_address:
        return
    metrics = make_wsgi_app()

    def application(request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        if request["PATH_INFO"] != "/health":
            return metrics(request, respond)
        loops = stalled(settings)
        respond("503 Service Unavailable" if loops else "200 OK", [("Content-Type", "text/plain")])
        return [f"no progress: {', '.join(loops)}\n".encode() if loops else b"ok\n"]

    host, _, port = settings.metrics_address.rpartition(":")
    try:
        server = make_server(host, int(port), application, ThreadingWSGIServer, _Quiet)
    except OSError as error:
        raise HyobanError(f"cannot listen at HYOBAN_METRICS_ADDRESS {settings.metrics_address}: {error}") from None
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
