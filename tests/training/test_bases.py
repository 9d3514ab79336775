"""Each family of base, trained and then run by both runtimes."""

import shutil
from functools import cache

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from pipeline.encoder.batched import BatchedRuntime
from pipeline.encoder.manifest import Manifest
from pipeline.encoder.rater import Rater
from pipeline.models import read_manifest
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


@pytest.fixture
def batched(model):
    return BatchedRuntime(model, read_manifest(model, Manifest), "cpu", exact=True)


@pytest.mark.parametrize("name", ["ipadic", "unidic", "xlmr", "modernbert"])
def test_the_compiled_network_agrees_with_torch_at_every_length(hyoban, trained, name):
    rater = Rater(trained(name), hyoban.settings)
    in_torch = BatchedRuntime(trained(name), rater.manifest, "cpu", exact=True)
    windows = windows_of(rater.runtime)
    assert windows == windows_of(in_torch)
    assert min(map(len, windows)) < 8 and 100 < max(map(len, windows)) <= 128
    expected = in_torch.run(windows)
    assert expected.std(0).mean() > 0.05
    np.testing.assert_allclose(rater.runtime.run(windows), expected, atol=0.005)


@pytest.mark.parametrize(("name", "ids"), [("ipadic", [2, 5, 12, 13, 14, 3]), ("unidic", [2, 6, 7, 12, 13, 14, 3])])
def test_a_japanese_bert_keeps_its_own_dictionary_in_the_compiled_cache(hyoban, trained, name, ids):
    windower = Rater(trained(name), hyoban.settings).runtime.windower
    assert windower.split(*windower.tokens(["図書館へ行った"])) == [ids]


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


def watch(runtime, most_tokens):
    """The shape of each batch that the network finishes; a larger one runs out of memory."""
    shapes = []

    def check(network, arguments):
        if arguments[0].numel() > most_tokens:
            raise torch.OutOfMemoryError
        shapes.append(tuple(arguments[0].shape))

    runtime._network.register_forward_pre_hook(check)
    return shapes


def test_batches_go_longest_first_within_the_budget_and_results_come_in_input_order(batched):
    windows = windows_of(batched) * 10
    alone = np.concatenate([batched.run([window]) for window in windows_of(batched)] * 10)
    shapes = watch(batched, most_tokens=2048)
    np.testing.assert_allclose(batched.run(windows), alone, atol=1e-4)
    lengths = [length for _, length in shapes]
    assert 1 < len(shapes) < 10 and lengths == sorted(lengths, reverse=True)
    assert sum(rows for rows, _ in shapes) == len(windows)


def test_a_batch_that_runs_out_of_memory_is_halved_until_it_fits(batched):
    windows = windows_of(batched) * 10
    expected = batched.run(windows)
    shapes = watch(batched, most_tokens=300)
    np.testing.assert_allclose(batched.run(windows), expected, atol=1e-4)
    assert max(rows for rows, _ in shapes) > 1


def test_one_window_that_does_not_fit_in_memory_is_an_error(batched):
    watch(batched, most_tokens=1)
    with pytest.raises(torch.OutOfMemoryError):
        batched.run(windows_of(batched))
