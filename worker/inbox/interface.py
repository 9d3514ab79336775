"""What intake needs of a broker."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pipeline.errors import HyobanError

BATCH = 500  # messages; at the size limit that is 128 MB
WAIT_SECONDS = 1


class BrokerDown(HyobanError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(f"the broker is unavailable; check it and HYOBAN_BROKER_URL ({type(cause).__name__}: {cause})")


class Delivery(NamedTuple):
    payload: bytes
    position: int | None = None  # its place in the inbox, the same on redelivery, if the broker tells it
    fault: str | None = None  # why the payload is not even a message


class Inbox(Protocol):
    """Delivers in order, to one intake at a time, until acknowledged. Any call may raise BrokerDown and be retried."""

    def publish(self, payloads: Sequence[bytes]) -> None:
        """Returns once the broker has confirmed them all."""

    def fetch(self) -> list[Delivery]:
        """The oldest messages, up to BATCH. Blocks for up to WAIT_SECONDS; empty while another intake is reading."""

    def holds(self) -> bool:
        """Whether the last fetch still awaits this intake, so that no other can have gone past it."""

    def acknowledge(self) -> None:
        """Remove what the last fetch returned."""

    def idle(self, seconds: float) -> None:
        """Sleep, still holding what was fetched. Never raises."""

    def waiting(self) -> int: ...

    def risks(self) -> list[str]:
        """How this broker's settings could lose messages, each with its fix."""

    def close(self) -> None: ...
