"""A process that this one starts, restarts and stops."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_DRAIN = 90  # longer than an LLM call


class Child:
    """Start it from the main thread: on Linux it gets `orphan_signal` when the thread that started it is gone."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path | None = None,
        stop_signal: signal.Signals = signal.SIGTERM,
        orphan_signal: signal.Signals = signal.SIGKILL,
        **options: Any,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._stop_signal = stop_signal
        self._options = options
        if sys.platform == "linux":
            self._options["preexec_fn"] = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(orphan_signal))
        self.start()

    def start(self) -> None:
        with self.log.open("ab") if self.log else nullcontext() as log:
            # In a session of its own, so that Ctrl-C reaches only the parent, which then stops things in order.
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self._options
            )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines() if self.log else []
        return f"{self.name} exited with status {self.process.returncode}" + (f": {lines[-1]}" if lines else "")

    def ask_to_stop(self) -> None:
        self.process.send_signal(self._stop_signal)

    def wait(self) -> int:
        try:
            return self.process.wait(_SECONDS_TO_DRAIN)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def stop(self) -> int:
        self.ask_to_stop()
        return self.wait()
