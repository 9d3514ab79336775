import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.likelihoods import calibrate
from pipeline.models import MANIFEST, STARTERS, ModelError
from pipeline.profile_manifest import Calibration, load_manifest
from pipeline.profiler import Profile, Profiler, mixed_label

SYNTHETIC = {
    "L": "当該資産の譲渡により生じた所得は、原則として課税の対象となります。",
    "F": "駐車場の案内が分かりにくく、トイレも少なくて不便だった。",
    "C": "えー、それ私も好き！最近ハマってるんだよね笑",
}


@pytest.fixture(scope="module")
def starter() -> Profiler:
    return Profiler("starter:profile")


@pytest.fixture
def copy(tmp_path: Path) -> Path:
    return Path(shutil.copytree(STARTERS / "profile", tmp_path / "model"))


def test_the_starter_tells_law_from_complaint_from_chat(starter: Profiler) -> None:
    centres = load_manifest(STARTERS / "profile").clusters
    for column, (name, text) in enumerate(SYNTHETIC.items()):
        (profile,) = starter.profile([text])
        assert (profile.label, profile.mixed) == (name, None)
        assert profile.likelihoods[name] > 0.9
        assert profile.cluster == np.argmax([centre[column] for centre in centres])


def test_the_starter_has_the_papers_traits_and_is_small(starter: Profiler) -> None:
    assert {name: (c.stance, c.logic, c.style) for name, c in starter.corpora.items()} == {
        "L": ("neutral", "logical", "written"),
        "F": ("critical", "emotional", "written"),
        "C": ("friendly", "emotional", "spoken"),
    }
    assert "不便" in starter.corpora["F"].words
    assert sum(path.stat().st_size for path in (STARTERS / "profile").iterdir()) < 3_000_000


def test_a_long_text_of_two_natures_is_not_called_certain(starter: Profiler) -> None:
    (profile,) = starter.profile([(SYNTHETIC["L"] + SYNTHETIC["F"]) * 4])
    assert min(profile.likelihoods["L"], profile.likelihoods["F"]) > 0.1


def test_a_text_with_nothing_left_gets_no_label_and_keeps_its_place(starter: Profiler) -> None:
    empty, full = starter.profile(["🎉 https://example.com", SYNTHETIC["F"]])
    assert empty == Profile(None, {}, None, None)
    assert full.label == "F"
    assert starter.profile([]) == []


@pytest.mark.parametrize("stop", ["\0", "\n", " </s> ", " __label__0 ", " " * 19_000, "ﷺ" * 19_000], ids=range(6))
def test_nothing_makes_the_rest_of_a_text_vanish(starter: Profiler, stop: str) -> None:
    assert starter.profile([f"へえ{stop}{SYNTHETIC['L']}"])[0].label == "L"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.text("".join(SYNTHETIC.values())), max_size=6))
def test_likelihoods_sum_to_one_whatever_else_is_in_the_batch(starter: Profiler, texts: list[str]) -> None:
    for text, profile in zip(texts, starter.profile(texts), strict=True):
        assert [profile] == starter.profile([text])
        if profile.label is not None:
            values = profile.likelihoods.values()
            assert sum(values) == pytest.approx(1, abs=1e-9)
            assert all(0 <= value == round(value, 4) for value in values)
            assert profile.likelihoods[profile.label] == max(values)


def test_threads_that_share_a_profiler_get_the_same_answers(starter: Profiler) -> None:
    batches = [[text[:end] for end in range(len(text))] for text in SYNTHETIC.values()] * 10
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(starter.profile, batches)) == [starter.profile(batch) for batch in batches]


@pytest.mark.parametrize(
    ("likelihoods", "mixed"),
    [
        ((0.64, 0.36, 0), "F+L"),
        ((0.36, 0.64, 0), "F+L"),
        ((0, 0.5, 0.46), "C+F"),
        ((0.65, 0.35, 0), None),
        ((0.4, 0.3, 0.3), None),
    ],
)
def test_a_label_is_mixed_from_a_product_of_023(likelihoods: tuple[float, ...], mixed: str | None) -> None:
    assert mixed_label(dict(zip("LFC", likelihoods, strict=True))) == mixed


def test_calibration_softens_longer_texts_more() -> None:
    calibration = Calibration(temperature=2, length_power=0.5, usual_words=10)
    likelihoods = np.exp(calibrate(np.log([[81, 1]] * 3), np.array([1.0, 10, 40]), calibration))
    assert likelihoods[:, 0] == pytest.approx([0.9, 0.9, 0.75])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"type": "rating"}, "not a profile model"),
        ({"format": 2}, "another version"),
        ({"clusters": [[1.0]]}, "one likelihood for each corpus"),
        ({"corpora": {"A": {}, "B": {}}}, "the same corpora"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_reason(copy: Path, change: dict[str, Any], reason: str) -> None:
    (copy / MANIFEST).write_text(json.dumps(json.loads((copy / MANIFEST).read_bytes()) | change))
    with pytest.raises(ModelError, match=reason):
        Profiler(str(copy))


def test_truncated_weights_are_refused(copy: Path) -> None:
    weights = copy / "phase-1.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ModelError, match="missing or damaged"):
        Profiler(str(copy))


def test_serving_imports_no_training_library() -> None:
    code = (
        "import sys; from pipeline.profiler import Profiler; Profiler('starter:profile').profile(['広い']);"
        "print(sorted({'torch', 'sklearn', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
