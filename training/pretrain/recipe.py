"""From a corpus to a folder that `train rating --base` takes."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from transformers import AutoModelForMaskedLM, BertConfig, BertForPreTraining, set_seed

from pipeline.encoder.bases import load_base, load_tokenizer, quiet_transformers
from pipeline.encoder.manifest import Architecture
from pipeline.encoder.windows import Windower
from pipeline.errors import HyobanError
from pipeline.models import CARD
from pipeline.settings import Settings
from training.cards import training_section
from training.loop import fit, open_device
from training.pretrain.corpus import IGNORED, Corpus, Item, paired_sequences, single_sequences
from training.pretrain.objective import Masker, Pretrainer, frequency_loss, learns_next_sentence, measure
from training.pretrain.vocabulary import train_tokenizer
from training.run import Run, Schedule

_HEAD_WIDTH = 64
_POSITIONS = 512


@dataclass(frozen=True)
class Size:
    """Of a new model. The defaults are BERT-base's."""

    layers: int = 12
    hidden_size: int = 768
    vocabulary: int = 32_000

    def __post_init__(self) -> None:
        if self.hidden_size % _HEAD_WIDTH:
            raise HyobanError(f"--hidden-size must be a multiple of {_HEAD_WIDTH}, the width of one attention head")


def pretrain(
    corpus: Corpus, start: Size | str, window: int, schedule: Schedule, out: Path, settings: Settings, credit: str = ""
) -> None:
    """`start` is the size of a new model, or the name of a base to continue from."""
    run = Run(out, f"{start!r} {window} {schedule!r} {corpus.digest()}")
    device = open_device(settings)
    set_seed(schedule.seed)
    if isinstance(start, Size):
        model, tokenizer = _new_model(corpus, start, window, schedule.seed, run, settings.cores)
    else:
        model, tokenizer = _existing_model(start, window, run)
    windower, masker, learner = Windower.of(tokenizer, window), Masker(tokenizer), Pretrainer(model)

    def sequences(texts: list[str], seed: int) -> list[Item]:
        if learns_next_sentence(model):
            return paired_sequences(texts, windower, window, seed)
        return single_sequences(texts, windower)

    train, held_out = sequences(corpus.train, schedule.seed), masker.fix(sequences(corpus.held_out, 0))
    if all((item["labels"] == IGNORED).all() for item in held_out):
        raise HyobanError("too few texts: the held-out ones have no word to mask")
    print(f"{len(train):,} sequences to train on, {len(held_out):,} held out", file=sys.stderr)
    before = measure(learner, held_out, masker, schedule.batch_size, device)
    history = fit(learner, train, held_out, masker.collate, schedule, run.checkpoints, device)
    after = measure(learner, held_out, masker, schedule.batch_size, device)
    model.save_pretrained(run.draft)

    facts = {
        "base": "none" if isinstance(start, Size) else start,
        "layers": model.config.num_hidden_layers,
        "hidden size": model.config.hidden_size,
        "vocabulary": len(tokenizer),
        "window": window,
        "texts": len(corpus.train),
        **asdict(schedule),
    }
    card = [
        "# A base model pre-trained by hyoban",
        "",
        "Give this folder to `hyoban train rating --base`.",
        *training_section(facts, history, credit),
        "",
        f"| On {len(corpus.held_out):,} held-out texts | Before | After |",
        "|---|---|---|",
        *(f"| {name} | {before[name]:.3f} | {after[name]:.3f} |" for name in before),
        "",
        f"Guessing masked words by frequency has a loss of {frequency_loss(train, held_out, len(tokenizer)):.3f}.",
    ]
    (run.draft / CARD).write_text("\n".join(card) + "\n", encoding="utf-8")
    run.finish()


def _new_model(corpus: Corpus, size: Size, window: int, seed: int, run: Run, threads: int) -> tuple[Any, Any]:
    quiet_transformers()
    if not run.has_checkpoint:
        print(f"making a vocabulary from {len(corpus.train):,} texts", file=sys.stderr)
        train_tokenizer(corpus.train, size.vocabulary, seed, threads).save_pretrained(run.draft)
    tokenizer = load_tokenizer(str(run.draft))
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=size.hidden_size,
        num_hidden_layers=size.layers,
        num_attention_heads=size.hidden_size // _HEAD_WIDTH,
        intermediate_size=4 * size.hidden_size,
        max_position_embeddings=max(window, _POSITIONS),
        pad_token_id=tokenizer.pad_token_id,
    )
    return BertForPreTraining(config), tokenizer


def _existing_model(base: str, window: int, run: Run) -> tuple[Any, Any]:
    model, tokenizer = load_base(
        Architecture(base=base, window=window),
        base,
        lambda config: BertForPreTraining if config.model_type == "bert" else AutoModelForMaskedLM,
    )
    if tokenizer.mask_token is None:
        raise HyobanError(f"base model {base} has no mask token, so it cannot learn masked words")
    tokenizer.save_pretrained(run.draft)
    return model, tokenizer
