"""What the runner needs of a stage."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection

from db.ledger import Item, Move


class Done(NamedTuple):
    result: Any  # for the stage's `store`
    then: Move | None  # None ends the chain


class Failed(NamedTuple):
    reason: str
    counts: bool = True  # False when the server is as likely to be at fault as the message
    final: bool = False


class Later(NamedTuple):
    """Nothing was tried, or the message was not at fault."""

    seconds: float = 0


Outcome = Done | Move | Failed | Later


class Stage(Protocol):
    name: str
    batch_characters: int

    @property
    def batch_size(self) -> int: ...

    def prepare(self, kind: str) -> str | None:
        """Load what the kind needs, before any row is claimed, and name it for `status`. May block for minutes."""

    def process(self, kind: str, items: Sequence[Item], lease: uuid.UUID) -> list[Outcome]:
        """An outcome for each item. Called from several threads; holds no transaction."""

    def check(self, kind: str) -> None:
        """Raise if the stage fails even on a harmless text, in which case no message is to blame."""

    def store(self, connection: Connection, results: Mapping[int, Any]) -> None:
        """Write the results of `Done` outcomes, by message. May be repeated."""
