"""Each family of base, trained and then run by both runtimes."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from pipeline.encoder import compiled, compiler
from pipeline.encoder.bases import load_network, load_tokenizer
from pipeline.encoder.cuda import CudaRuntime
from pipeline.encoder.rater import Rater
from pipeline.encoder.windows import Windower
from tests.training import tiny

TEXTS = [row["text"] for row in tiny.reviews(12, seed=1)]
TEXTS += ["宿", "".join(TEXTS[:5]), "".join(TEXTS * 3), "[SEP]</s>😀"]


@pytest.fixture(scope="module")
def trained(hyoban, base, reviews):
    @cache
    def train(name):
        out = hyoban.folder / f"on-{name}"
        hyoban.train(reviews, base(name), out, "--epochs", 1, "--plain")
        hyoban.configure(model=out)
        assert len(hyoban.score(TEXTS)) == len(TEXTS)
        return out

    return train


def windows_of(runtime):
    return [window for ids in runtime.windower.tokens(TEXTS) for window in runtime.windower.split(ids)]


@pytest.mark.parametrize("name", ["ipadic", "unidic", "xlmr", "modernbert", "deberta"])
def test_both_runtimes_agree_with_the_plain_network_at_every_length(hyoban, trained, name):
    rater = Rater(trained(name), hyoban.settings)
    network, tokenizer = load_network(trained(name), rater.manifest)
    as_on_a_gpu = CudaRuntime(network, Windower.of(tokenizer, 128), exact=True, device="cpu")
    windows = windows_of(rater.runtime)
    assert windows == windows_of(as_on_a_gpu)
    assert min(map(len, windows)) < 8 and 100 < max(map(len, windows)) <= 128
    expected = torch.cat([network(input_ids=torch.tensor([window])) for window in windows]).numpy()
    assert expected.std(0).mean() > 0.05
    for runtime in (rater.runtime, as_on_a_gpu):
        np.testing.assert_allclose(runtime.run(windows), expected, atol=0.005)


@pytest.mark.parametrize("name", ["ipadic", "xlmr", "modernbert"])
def test_int8_is_close_to_fp32_and_does_not_depend_on_the_packing(hyoban, trained, name, monkeypatch):
    monkeypatch.setattr(compiled, "_MOST_INT8_ERROR", np.inf)
    exact = Rater(trained(name), hyoban.settings).runtime
    rounded = Rater(trained(name), hyoban.settings.model_copy(update={"precision": "auto"})).runtime
    windows = windows_of(exact)
    together, expected = rounded.run(windows), exact.run(windows)
    assert 0 < np.abs(together - expected).mean() < 0.2 * expected.std(0).mean()
    np.testing.assert_array_equal(together, np.concatenate([rounded.run([window]) for window in windows]))


@pytest.mark.parametrize(("name", "ids"), [("ipadic", [2, 5, 12, 13, 14, 3]), ("unidic", [2, 6, 7, 12, 13, 14, 3])])
def test_a_japanese_bert_keeps_its_own_dictionary_in_the_compiled_cache(hyoban, trained, name, ids):
    windower = Rater(trained(name), hyoban.settings).runtime.windower
    assert windower.split(*windower.tokens(["図書館へ行った"])) == [ids]


@pytest.mark.parametrize("settings", [{}, {"do_lower_case": True}, {"subword_tokenizer_type": "character"}])
def test_a_japanese_bert_is_tokenised_as_the_library_does_it(tmp_path, settings):
    tiny.bert(tmp_path, **settings)
    with (tmp_path / "vocab.txt").open("a", encoding="utf-8") as file:
        file.write("##a\n##宿\nt\nシャツ\ntシャツ\n")
    tokenizer = load_tokenizer(str(tmp_path))
    words = [*tiny.WORDS[5:], "A", "Ａ", "Tシャツ", " ", "\n", "😀"]
    texts = ["".join(np.random.default_rng(seed).choice(words, 12)) for seed in range(200)]
    assert Windower.of(tokenizer, 128).tokens(texts) == tokenizer(texts, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("name", ["xlmr", "modernbert"])
def test_a_base_is_tokenised_as_its_published_file_says(hyoban, base, trained, name):
    windower = Rater(trained(name), hyoban.settings).runtime.windower
    published = Tokenizer.from_file(str(base(name) / "tokenizer.json"))
    assert windower.split(*windower.tokens(TEXTS[:1])) == [published.encode(TEXTS[0]).ids]


def test_a_pickled_base_is_bundled_as_safetensors_that_every_user_can_read(trained):
    files = [path for path in trained("ipadic").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".md", ".safetensors", ".txt"}
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in files if path.suffix == ".safetensors")


def test_a_moved_model_is_compiled_by_a_process_of_its_own(hyoban, model, tmp_path):
    shutil.copytree(model, "moved")
    rater = Rater(tmp_path / "moved", hyoban.settings.model_copy(update={"cache_dir": tmp_path / "cache"}))
    assert list(rater.probabilities(TEXTS[:12])[:, 0].argmax(-1) + 1) == [tiny.star_in(text) for text in TEXTS[:12]]


def test_the_compiler_of_a_killed_worker_is_not_disturbed_by_its_successor(tmp_path, monkeypatch):
    begun, go_on = threading.Semaphore(0), threading.Event()

    def write(folder, draft):
        (draft / f"{folder}-begun").touch()
        begun.release()
        go_on.wait(60)
        (draft / f"{folder}-ended").touch()

    monkeypatch.setattr(compiler, "_write", write)
    with ThreadPoolExecutor() as pool:
        orphan = pool.submit(compiler.compile_to, "orphan", tmp_path / "model")
        assert begun.acquire(timeout=60)
        successor = pool.submit(compiler.compile_to, "successor", tmp_path / "model")
        begun.acquire(timeout=0.5)
        go_on.set()
        orphan.result(), successor.result()
    assert sorted(file.name for file in (tmp_path / "model").iterdir()) == ["orphan-begun", "orphan-ended"]
