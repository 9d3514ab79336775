"""Which of several messages with one identity stands."""

from dataclasses import dataclass, field
from datetime import datetime

from pipeline.messages import Message

_REMEMBERED = 100  # versions of one message


@dataclass
class History:
    seen: list[int] = field(default_factory=list)  # fingerprints, oldest first
    updated_at: datetime | None = None
    erased_through: int | None = None  # the position of the last delete that had no date

    def admit(self, message: Message, position: int | None = None) -> bool:
        """Note a version, and say whether it replaces the present one.

        `position` is the delivery's place in the inbox, if the broker tells it.
        """
        if position and self.erased_through and position <= self.erased_through:
            return False
        fingerprint = message.fingerprint()
        if message.deleted and message.updated_at is None:
            # A second such delete looks just like the first, and must still erase what came between them. If it is
            # a replay after all, those versions will come again too, so they are forgotten.
            if fingerprint in self.seen:
                del self.seen[self.seen.index(fingerprint) :]
            self._remember(fingerprint)
            self.erased_through = position or self.erased_through
            return True
        if fingerprint in self.seen:
            return False
        self._remember(fingerprint)
        written = message.updated_at or message.created_at
        if written and self.updated_at and written < self.updated_at:
            return False
        self.updated_at = message.updated_at or self.updated_at
        return True

    def _remember(self, fingerprint: int) -> None:
        self.seen = [*self.seen, fingerprint][-_REMEMBERED:]
