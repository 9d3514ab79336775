"""How many calls to keep in flight: few at first, and more for as long as the server answers them quickly."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_LIMIT = 32
_GROWTH = 2  # for each quick answer, so the limit triples with each round of calls
_SHRINKAGE = 4  # for each slow or failed call
_QUICK_SHARE = 1 / 6  # of the time-out. A server that only queues more calls then stays under half of it


class Concurrency:
    def __init__(self, most: int, timeout_seconds: float) -> None:
        self.limit = self._least = min(most, _FIRST_LIMIT)
        self._most = most
        self._quick_seconds = timeout_seconds * _QUICK_SHARE
        self._in_flight = 0
        self._changed = threading.Condition()

    @contextmanager
    def room_for(self, calls: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight or self._in_flight + calls <= self.limit)
            self._in_flight += calls
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= calls
                self._changed.notify_all()

    def note(self, seconds: float | None) -> None:
        """How long a call took, or None if it failed. A limit that is hardly used has not been tried, and stays."""
        with self._changed:
            if seconds is None or seconds > self._quick_seconds:
                self.limit = max(self._least, self.limit - _SHRINKAGE)
            elif self._in_flight * (1 + _GROWTH) >= self.limit:
                self.limit = min(self._most, self.limit + _GROWTH)
