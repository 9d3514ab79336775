"""Which of several messages with one identity stands."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime

from pipeline.messages import Message

_REMEMBERED = 100  # versions of one message


@dataclass
class History:
    seen: list[int] = field(default_factory=list)  # fingerprints, oldest first
    updated_at: datetime | None = None

    def admit(self, message: Message, receipt: bytes | None = None) -> bool:
        """Note a version, and say whether it replaces the present one.

        `receipt` names the delivery, where the broker keeps that name when it delivers again.
        """
        fingerprint = message.fingerprint()
        if message.deleted and message.updated_at is None:
            return self._admit_undated_delete(fingerprint, receipt)
        if fingerprint in self.seen:
            return False
        self._remember(fingerprint)
        written = message.updated_at or message.created_at
        if written and self.updated_at and written < self.updated_at:
            return False
        self.updated_at = message.updated_at or self.updated_at
        return True

    def _admit_undated_delete(self, fingerprint: int, receipt: bytes | None) -> bool:
        """A second delete looks just like the first, and must still erase what was published between them."""
        mark = receipt and int.from_bytes(hashlib.blake2b(receipt, digest_size=8).digest(), signed=True)
        if mark in self.seen:
            return False
        if fingerprint in self.seen:
            # If this is a replay after all, the versions that followed will come again too, and must count as new.
            del self.seen[self.seen.index(fingerprint) + 1 :]
        else:
            self._remember(fingerprint)
        if mark:
            self.seen.insert(self.seen.index(fingerprint), mark)
        return True

    def _remember(self, fingerprint: int) -> None:
        self.seen = [*self.seen, fingerprint][-_REMEMBERED:]
