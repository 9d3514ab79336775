"""A SentencePiece vocabulary, as a tokenizer that the CPU runtime reads without the transformers library."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from pipeline.errors import HyobanError
from training.sentences import sentences

_SPECIAL = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
_MOST_TEXTS = 500_000  # SentencePiece holds its whole input in memory, many times over
_LONGEST_SENTENCE = 1000  # characters; it skips any sentence of more than 4,192 bytes


def train_tokenizer(texts: Sequence[str], size: int, seed: int, threads: int) -> Any:
    """At most `size` pieces; a small corpus yields fewer."""
    normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Lowercase(), normalizers.Replace(Regex(r"\s+"), " ")]
    )
    sample = np.random.default_rng(seed).permutation(len(texts))[:_MOST_TEXTS]
    lines = (normalizer.normalize_str(each)[:_LONGEST_SENTENCE] for row in sample for each in sentences(texts[row]))
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines,
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            pad_id=0,
            pad_piece="[PAD]",
            unk_id=1,
            unk_piece="[UNK]",
            bos_id=-1,
            eos_id=-1,
            control_symbols=["[CLS]", "[SEP]", "[MASK]"],
            num_threads=threads,
            minloglevel=2,
        )
    except RuntimeError as error:
        if "required_chars" in str(error):
            raise HyobanError(f"the texts have more than {size} different characters; raise --vocabulary") from None
        raise HyobanError(f"no vocabulary can be made from these texts: {str(error).splitlines()[0]}") from None
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [(trained.id_to_piece(number), trained.get_score(number)) for number in range(len(trained))]

    tokenizer = Tokenizer(models.Unigram(pieces, trained.unk_id()))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(name, trained.piece_to_id(name)) for name in ("[CLS]", "[SEP]")],
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **_SPECIAL)
