"""Giving dead letters another try."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row

from db import arrivals, dead_letters, upkeep
from db.arrivals import Arrival
from db.ledger import Priority
from pipeline.settings import Settings
from worker.inbox.interface import Delivery
from worker.intake import sort_out


def replay_page(connection: Connection, letters: Sequence[Row[Any]], settings: Settings) -> int:
    """Returns how many are on the ledger again; the others stay as they are."""
    stored = [letter.message_pk for letter in letters if letter.message_pk]
    upkeep.retry(connection, stored, Priority.BULK)
    refused = [letter for letter in letters if not letter.message_pk]
    entries = sort_out([Delivery(letter.payload) for letter in refused], settings)
    accepted = {letter.pk: entry for letter, entry in zip(refused, entries, strict=True) if isinstance(entry, Arrival)}
    # A publisher may have sent a corrected version since, which the old one must not replace.
    current = [entry for pk, entry in accepted.items() if not dead_letters.is_superseded(connection, pk)]
    if accepted:
        dead_letters.purge(connection, dead_letters.Selection(list(accepted)))
    if current:
        arrivals.store(connection, current, settings.timezone, [], Priority.BULK)
    return len(stored) + len(accepted)
