"""Synthetic texts, and tiny random checkpoints in the shapes of real bases."""

import json
import random
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

VERDICTS = {1: "最悪だ", 2: "不満だ", 3: "普通だ", 4: "満足だ", 5: "最高だ"}
PLACES = ["東京", "大阪", "京都", "奈良", "福岡", "札幌", "仙台", "横浜", "神戸", "金沢"]
TIMES = ["春", "夏", "秋", "冬", "朝", "夜"]
TOPICS = ["宿", "店", "駅", "海", "山", "寺"]
SKEWED = [1, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 5]
# IPAdic reads 図書館 as one word; UniDic cuts it into 図書 and 館.
WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "図書館",
    "図書",
    "館",
    "の",
    "は",
    "だ",
    "。",
    "へ",
    "行っ",
    "た",
]
WORDS += [*(verdict[:2] for verdict in VERDICTS.values()), *PLACES, *TIMES, *TOPICS, "a"]
CHARACTERS = sorted(set("".join(WORDS[5:]) + "▁"))
SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def reviews(count=300, stars=SKEWED, seed=0):
    """Distinct texts in which one word gives the star away."""
    scenes = [(time, place, topic) for time in TIMES for place in PLACES for topic in TOPICS]
    random.Random(seed).shuffle(scenes)
    return [
        {"id": str(row), "text": f"{time}の{place}へ行った。{topic}は{VERDICTS[star]}。", "ratings": {"総合": star}}
        for row, (time, place, topic) in enumerate(scenes[:count])
        for star in [stars[row % len(stars)]]
    ]


# One text for each star, in a scene that `reviews` leaves out.
UNSEEN = [
    f"{row['text'].rpartition('は')[0]}は{verdict}。" for row in reviews(360)[-1:] for verdict in VERDICTS.values()
]


def star_in(text):
    return next(star for star, verdict in VERDICTS.items() if verdict in text)


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def bert(folder, **tokenizer_settings):
    config = transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=128, **SIZE)
    _save(transformers.BertForPreTraining, config, folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n", encoding="utf-8")
    settings = {"word_tokenizer_type": "mecab", "subword_tokenizer_type": "wordpiece", "do_lower_case": False}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | tokenizer_settings))


def ipadic(folder):
    """As the first Japanese BERTs were published: no class, no dictionary, and pickled weights."""
    bert(folder)
    torch.save(transformers.BertForPreTraining.from_pretrained(folder).state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def unidic(folder):
    bert(folder, tokenizer_class="BertJapaneseTokenizer", mecab_kwargs={"mecab_dic": "unidic_lite"})


def xlmr(folder):
    size = _unigram(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"], "always", "XLMRobertaTokenizer")
    config = transformers.XLMRobertaConfig(vocab_size=size, max_position_embeddings=130, type_vocab_size=1, **SIZE)
    _save(transformers.XLMRobertaForMaskedLM, config, folder)


def modernbert(folder):
    """Local attention over 8 tokens, and a unigram vocabulary that calls itself Llama's."""
    special = ["<unk>", "<s>", "</s>", "<pad>", "<sep>", "<mask>", "<cls>"]
    size = _unigram(folder, special, "never", "LlamaTokenizer", add_bos_token=True, add_eos_token=True, legacy=False)
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 3, "sep_token_id": 4, "cls_token_id": 6}
    shape = SIZE | {"num_hidden_layers": 3, "local_attention": 8, "global_attn_every_n_layers": 3}
    config = transformers.ModernBertConfig(vocab_size=size, initializer_range=0.2, **shape, **tokens)
    _save(transformers.ModernBertForMaskedLM, config, folder)


def deberta(folder):
    """It takes no positions, so its windows cannot share a row."""
    size = _unigram(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"], "always", "XLMRobertaTokenizer")
    attention = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False}
    config = transformers.DebertaV2Config(vocab_size=size, initializer_range=0.2, **attention, **SIZE)
    _save(transformers.DebertaV2Model, config, folder)


def _save(model_class, config, folder):
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)


def _unigram(folder, special, prefix, class_name, **settings):
    pieces = [(name, 0.0) for name in special] + [(piece, -5.0) for piece in dict.fromkeys(WORDS[5:] + CHARACTERS)]
    tokenizer = Tokenizer(models.Unigram(pieces, special.index("<unk>")))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = normalizers.NFKC() if prefix == "never" else None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prefix)
    ends = [(name, special.index(name)) for name in ("<s>", "</s>")]
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    names = {"bos": "<s>", "eos": "</s>", "pad": "<pad>", "unk": "<unk>", "mask": "<mask>"}
    settings |= {"tokenizer_class": class_name} | {f"{role}_token": name for role, name in names.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return len(pieces)
