"""hyoban's GPU path beside a transformers pipeline, from raw text: `python -m bench.gpu` in a checkout.

It needs only torch and transformers, and no model hub: the weights are random, in BERT-base's shape, and the
vocabulary is learnt from the synthetic sample. It fails unless the GPU's results agree with the CPU's.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, processors, trainers

from pipeline.encoder.cuda import CudaRuntime
from pipeline.encoder.network import Network, fastest_dtype
from pipeline.encoder.windows import Windower

_SAMPLE = Path(__file__).parents[1] / "hyoban" / "sample.jsonl"
_WINDOW = 128
_LANES = 2  # batches at once, as in a worker
_PEER_BATCHES = (32, 64, 128, 256, 512, 1024)
_CHECKED_TEXTS = 64
_MOST_ERROR = {"fp32": 0.01, "half precision": 0.1}  # of the logits' spread


def build(lines, layers):
    special = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "pad", "cls", "sep")}
    backend = Tokenizer(models.Unigram())
    backend.train_from_iterator(
        lines, trainers.UnigramTrainer(special_tokens=[*special.values()], unk_token="[UNK]", show_progress=False)
    )
    ends = [(name, backend.token_to_id(name)) for name in ("[SEP]", "[CLS]")]
    backend.post_processor = processors.BertProcessing(*ends)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=32_000, num_hidden_layers=layers, num_labels=30)
    return transformers.BertForSequenceClassification(config).eval().requires_grad_(False), tokenizer


def check(network, windower, texts, device):
    """Returns the half-precision runtime. The reference is the plain network, one window at a time."""
    expected = windower.read(
        texts, lambda windows: torch.cat([network(input_ids=torch.tensor([each])) for each in windows]).numpy()
    )
    for name, most in _MOST_ERROR.items():
        runtime = CudaRuntime(copy.deepcopy(network), windower, name == "fp32", device)
        found = np.concatenate([windower.read(part, runtime.run) for part in (texts[:-1], texts[-1:])])
        error = np.abs(found - expected).mean() / expected.std(0).mean()
        print(f"{runtime.description} differs from the CPU's float32 by {error:.2%} of the logits' spread")
        if not error <= most:
            sys.exit(f"that is over {most:.0%}")
    return runtime


def pace(run, texts):
    """Texts a second: the median of three runs, after one that warms up."""
    run(texts)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        run(texts)
        times.append(time.perf_counter() - began)
    return len(texts) / statistics.median(times)


def time_peer(peer, texts):
    """At its best batch size, and given the texts sorted by length."""
    ordered = sorted(texts, key=len)

    def with_batches(size):
        return lambda texts: peer(texts, batch_size=size, truncation=True, max_length=512, top_k=1)

    sizes = [size for size in _PEER_BATCHES if size <= max(len(texts), _PEER_BATCHES[0])]
    best = max(sizes, key=lambda size: pace(with_batches(size), ordered[::4]))
    return pace(with_batches(best), ordered), best


def time_hyoban(runtime, texts, batch_size):
    def run(texts):
        batches = [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)]
        with ThreadPoolExecutor(_LANES) as lanes:
            list(lanes.map(lambda batch: runtime.windower.read(batch, runtime.run), batches))

    return pace(run, texts)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=16_000, help="of each length")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=512, help="as HYOBAN_BATCH_SIZE")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script out")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU")
    transformers.logging.set_verbosity_error()

    lines = [json.loads(line)["text"] for line in _SAMPLE.read_text(encoding="utf-8").splitlines()]
    random = np.random.default_rng(0)
    sets = {
        name: ["".join(random.choice(lines, random.integers(*parts))) for _ in range(options.texts)]
        for name, parts in {"short": (1, 5), "long": (5, 20)}.items()
    }
    model, tokenizer = build(lines, options.layers)
    network, windower = Network(model.bert, 6).requires_grad_(False), Windower.of(copy.deepcopy(tokenizer), _WINDOW)
    checked = [text for texts in sets.values() for text in texts[: _CHECKED_TEXTS // 2]]
    runtime = check(network, windower, checked, options.device)
    model.to(fastest_dtype(options.device))
    peer = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=options.device)

    print(f"\n{torch.cuda.get_device_name() if options.device == 'cuda' else 'CPU'}, {options.layers} layers\n")
    print("| Texts | Mean tokens | transformers, texts/s | hyoban, texts/s | Ratio | hyoban, tokens/s |")
    print("|---|---|---|---|---|---|")
    for name, texts in sets.items():
        tokens = statistics.mean(map(len, windower.tokens(texts)))
        (theirs, size), ours = time_peer(peer, texts), time_hyoban(runtime, texts, options.batch_size)
        print(
            f"| {name} | {tokens:.0f} | {theirs:,.0f} (batches of {size}) | {ours:,.0f} | {ours / theirs:.2f} "
            f"| {ours * tokens:,.0f} |"
        )


if __name__ == "__main__":
    main()
