import re
from pathlib import Path

import pytest

from pipeline.chain import Chain
from pipeline.errors import HyobanError
from pipeline.kinds import Kind, load_kinds
from pipeline.settings import Settings, load_settings

ROOT = Path(__file__).parents[2]


def test_a_users_file_overrides_built_in_kinds_key_by_key(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "k.toml").write_text('\ufeff[kinds.tourism]\nmodel = "mine"\nminority = [5]\n', encoding="utf-8")
    kind = load_kinds(tmp_path / "k.toml")["tourism"]
    assert (kind.aspects, kind.model, kind.majority) == (
        ("総合", "サービス", "交通"),
        str(tmp_path / "mine"),
        (1, 2, 3, 4),
    )


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("[kinds.a]\naspect = ['x']", "kind a: aspects: Field required; aspect: Extra"),
        ("[kinds.a]\naspects = ['x', 'x']", "appears twice"),
        ("[kinds.review]\nminority = [1, 2, 3, 4, 5]", "minority"),
        ("llm_model = 'm'", "HYOBAN_"),
        ("[kinds", "cannot be read as TOML"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(content, fault):
    Path("hyoban.toml").write_text(content)
    with pytest.raises(HyobanError, match=fault):
        _ = Settings().kinds


def test_a_faulty_variable_is_named(monkeypatch):
    monkeypatch.setenv("HYOBAN_TIMEZONE", "Tokyo")
    with pytest.raises(HyobanError, match="timezone"):
        load_settings()


def test_an_aspect_that_nothing_can_rate_is_refused_with_the_fix():
    hotel = ROOT / "examples" / "hotel.toml"
    with pytest.raises(HyobanError, match=r"nothing can rate 立地, 部屋.*HYOBAN_LLM_MODEL.*train rating"):
        Chain(Settings(config=hotel)).check_all()
    Chain(Settings(config=hotel, llm_model="m")).check_all()


def test_every_setting_and_key_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `HYOBAN_(\w+)`", page, re.MULTILINE)) == {
        name.upper() for name in Settings.model_fields
    }
    assert set(re.findall(r"^\| `([a-z_]+)`", page.partition("| Key |")[2], re.MULTILINE)) == set(Kind.model_fields)
