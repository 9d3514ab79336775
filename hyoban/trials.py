"""Gathering what an evaluation needs from a user's file: its kind, a split, and the LLM's stars."""

import sys
from pathlib import Path

import numpy as np

from hyoban.commands.reading import Reading
from hyoban.commands.train_rating import gather, kind_of
from pipeline.chain import Chain
from pipeline.encoder.manifest import Manifest
from pipeline.errors import HyobanError
from pipeline.llm.answers import FirstPass
from pipeline.models import locate, read_manifest
from pipeline.offline import OfflineChain
from training.rating.data import Examples, text_hash
from training.rating.evaluation import Trial
from training.rating.replay import Saved, read_first_pass


class Material:
    def __init__(self, reading: Reading, file: str | None, model: str | None, from_db: bool = False) -> None:
        messages = gather(reading, file, from_db)
        self.name, kind = kind_of(messages, reading)
        self.kind = kind.model_copy(update={"model": model}) if model else kind
        self.chain = Chain(reading.settings)
        self.examples = Examples.labelled(messages, kind.aspects)
        if not len(self.examples):
            raise HyobanError(f"no row has a rating for {', '.join(kind.aspects)}; is --kind right?")

    def unseen_split(self) -> str:
        """A file that has splits, or that the model was trained on, is judged by its test split alone."""
        models = filter(None, [self.kind.model, self.kind.rerater])
        seen = {each for model in models for each in read_manifest(locate(model), Manifest).seen}
        is_split = any(message.meta.get("split") or text_hash(message) in seen for message in self.examples.messages)
        return "test" if is_split else "all"

    def trial(self, split: str, first_pass: Path | None = None, ask_llm: bool = True) -> Trial:
        examples = self.examples if split == "all" else self.examples.split(split)
        if not len(examples):
            raise HyobanError(f"no rated row is in the {split} split")
        if first_pass:
            saved = read_first_pass(first_pass)
            answers = [saved.get(message.id) for message in examples.messages]
        elif ask_llm and self.chain.settings.uses_llm(self.kind):
            answers = self._ask(examples)
        else:
            if missing := self.chain.headless(self.kind):
                raise HyobanError(
                    f"{self.kind.model} has no head for {', '.join(missing)}; change --model or --kind, or use an LLM"
                )
            return Trial.of(self.chain, self.kind, examples, np.ones(len(examples)), None)
        usable = {row: each for row, each in enumerate(answers) if each and each.stars.keys() >= set(self.kind.aspects)}
        if not usable:
            raise HyobanError(f"the LLM's stars cover no row of the {split} split for every aspect")
        print(f"{len(usable):,} of {len(examples):,} texts have the LLM's stars; using those", file=sys.stderr)
        weights = np.array([each.weight for each in usable.values()])
        return Trial.of(
            self.chain, self.kind, examples.take(list(usable)), weights, [each.stars for each in usable.values()]
        )

    def _ask(self, examples: Examples) -> list[Saved | None]:
        print(f"asking {self.chain.settings.llm_model} about {len(examples):,} texts", file=sys.stderr)
        passes = OfflineChain(self.chain.settings).first_passes(self.kind, [each.text for each in examples.messages])
        return [
            Saved(id=message.id, stars={aspect: judgement.star for aspect, judgement in first.judgements.items()})
            if isinstance(first, FirstPass)
            else None
            for message, first in zip(examples.messages, passes, strict=True)
        ]
