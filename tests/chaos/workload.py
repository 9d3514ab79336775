"""The messages of a fault run, and an LLM whose true answers depend on the text alone."""

import random
import zlib
from collections import Counter
from dataclasses import dataclass, field

from tests.support.llm import answer, completion, error
from tests.support.system import encode

POISON = "この文は処理するプロセスを落とします。"
_THINGS = ["部屋", "朝食", "温泉", "駐車場", "接客", "景色", "バス", "売店"]
_VERDICTS = [
    "が最高でした。",
    "は普通でした。",
    "が汚くて残念。",
    "がとても良かった。",
    "は最悪でした。",
    "😀&hellip;",
    "\0が不便",
]
_BAD = [{"text": None}, {"kind": "film"}, {"created_at": "昨日"}, {"text": "あ" * 20_001}]


@dataclass
class Workload:
    payloads: list = field(default_factory=list)
    standing: set = field(default_factory=set)  # ids that must end with results
    refused: set = field(default_factory=set)  # payloads that must end as dead letters


def make_workload(count, seed):
    """New messages, with duplicates, edits (dated or not), deletes and bad ones among them."""
    chance = random.Random(seed)
    work, sent = Workload(), []

    def text():
        return "".join(chance.choice(_THINGS) + chance.choice(_VERDICTS) for _ in range(chance.randint(1, 3)))

    for number in range(count):
        roll = chance.random() if sent else 1
        earlier = chance.choice(sent[-300:]) if sent else None
        dated = {"updated_at": 1_800_000_000 + number} if number % 2 else {}
        if roll < 0.01:
            payload = encode({"id": f"bad-{number}", "text": "a"} | chance.choice(_BAD))
            work.payloads.append(chance.choice([payload, payload[:-3] + b"\xff"]))
            work.refused.add(work.payloads[-1])
            continue
        if roll < 0.08 and "text" in earlier:
            work.payloads.append(encode(earlier))
            continue
        if roll < 0.10:
            message = {"id": earlier["id"], "deleted": True} | dated
            work.standing.discard(message["id"])
        else:
            message = {"id": earlier["id"] if roll < 0.16 else str(number), "text": text(), "n": number} | dated
            message["kind"] = chance.choice(["review", "review", "tourism", "economy"])
            work.standing.add(message["id"])
        sent.append(message)
        work.payloads.append(encode(message))
    work.payloads.insert(count // 20, encode({"id": "poison", "text": POISON}))
    return work


class Oracle:
    """Answers by a hash of the text, and with `fault_rate` in one of the ways that a real server fails."""

    def __init__(self, fault_rate, seed, timeout):
        self.good_answers = Counter()
        self.faults = Counter()
        self.on_answer = None
        self._chance = random.Random(seed)
        self._fault_rate = fault_rate
        self._faults = {
            "timeout": lambda request: completion("late", delay=timeout + 1),
            "429": lambda request: error(429, headers={"retry-after-ms": "20"}),
            "500": lambda request: error(500),
            "503": lambda request: error(503),
            "prose": lambda request: completion("星は\0五つです。"),
            "truncated": lambda request: completion('{"総合": {"evidence": "', "length"),
            "out of range": lambda request: answer(request, 7),
        }

    def __call__(self, request):
        if self._chance.random() < self._fault_rate:
            name = self._chance.choices(list(self._faults), [1] + [10] * 6)[0]
            self.faults[name] += 1
            return self._faults[name](request)
        self.good_answers[request.body["messages"][0]["content"], request.text] += 1
        if hook := self.on_answer:
            hook()
        digest = zlib.crc32(request.text.encode())
        if digest % 50 == 0:
            return completion(None, refusal="no")
        return answer(request, 1 + digest // 50 % 5, evidence=request.text[:3] + "\0")
