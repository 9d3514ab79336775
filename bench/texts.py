"""What the benchmarks score: real reviews from a file, as they are and joined into long ones."""

import random

from hyoban.commands.reading import Reading
from pipeline.messages import Message
from pipeline.settings import Settings


def read_texts(path, count):
    """The file's last texts, which are its newest."""
    return [message.text for message in Reading(Settings()).messages(path)][-count:]


def lengthen(texts, count):
    """Texts of 150 to 1,000 characters, most of them near the short end, as hotel reviews are."""
    chance = random.Random(0)
    longer = []
    for _ in range(count):
        length, text = round(150 * (1000 / 150) ** chance.random() ** 2), ""
        while len(text) < length:
            text += chance.choice(texts)
        longer.append(text[:length])
    return longer


def as_payloads(texts, kind, prefix):
    return [Message(id=f"{prefix}-{row}", text=text, kind=kind).encode() for row, text in enumerate(texts)]
