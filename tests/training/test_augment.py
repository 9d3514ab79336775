import numpy as np

from pipeline.messages import Message
from training.rating.augment import paragraphs
from training.rating.data import Examples

OPINIONS = {"良い": [0.01, 0.01, 0.03, 0.25, 0.7], "悪い！": [0.3, 0.4, 0.2, 0.05, 0.05], "二行\nある": [0.2] * 5}


def test_a_paragraphs_target_depends_on_its_parts_and_not_on_their_order():
    messages = [Message(id=text, text=text) for text in OPINIONS]
    joined = paragraphs(Examples(("総合",), messages, np.array([[each] for each in OPINIONS.values()])), 300, seed=0)
    scores = {
        message.text: target[0] @ np.arange(1, 6)
        for message, target in zip(joined.messages, joined.targets, strict=True)
    }
    assert not any("二行" in text for text in scores)
    assert scores["良い。悪い！"] == scores["悪い！良い。"]
    assert scores["悪い！悪い！"] < 2.15 < scores["良い。悪い！"] < 4.62 < scores["良い。良い。"]
