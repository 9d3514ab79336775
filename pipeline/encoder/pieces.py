"""Handing a vocabulary to SentencePiece, which needs a fraction of the tokenizers library's time and memory."""

import base64
import json

from sentencepiece import SentencePieceProcessor
from sentencepiece import sentencepiece_model_pb2 as formats

_SPLITS_AT_SPACES = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "WhitespaceSplit"},
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
    ],
}


def as_sentencepiece(definition: str) -> bytes | None:
    """A model with the same ids as a tokenizer.json, or None if SentencePiece would read texts otherwise."""
    tokenizer = json.loads(definition)
    unigram, normaliser, added = tokenizer["model"], tokenizer["normalizer"] or {}, tokenizer["added_tokens"]
    is_plain = (unigram["type"], normaliser.get("type")) == ("Unigram", "Precompiled")
    if not is_plain or tokenizer["pre_tokenizer"] != _SPLITS_AT_SPACES:
        return None
    if unigram["byte_fallback"] or unigram["unk_id"] is None or not all(token["special"] for token in added):
        return None
    model = formats.ModelProto()  # type: ignore[attr-defined]  # protobuf builds the class on import
    piece_types = model.SentencePiece
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(normaliser["precompiled_charsmap"])
    special = {token["id"]: piece_types.CONTROL for token in added} | {unigram["unk_id"]: piece_types.UNKNOWN}
    for number, (piece, score) in enumerate(unigram["vocab"]):
        model.pieces.add(piece=piece, score=score, type=special.get(number, piece_types.NORMAL))
    written = model.SerializeToString()
    try:
        splits_at_line_breaks = SentencePieceProcessor.from_proto(written).normalize("a\nb") == "▁a▁b"
    except (RuntimeError, ValueError):  # it is stricter, about repeated pieces for one
        return None
    return written if splits_at_line_breaks else None
