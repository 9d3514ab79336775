import json

import pytest

from hyoban.files import BadRow
from pipeline.errors import HyobanError
from pipeline.messages import decode, validate

PAYLOADS = [
    r'{"id": 1, "text": " 良い\u0000\ud83d ", "総合": 3, "本文": "x", "price": NaN, "created_at": "2027-01-02"}',
    '{"id": "2", "text": "行\u2028區\t[{,\\"\\\\", "ratings": {"総合": 4}, "meta": {"a": [1, {"b": 2}]}}',
    '{"id": 3, "deleted": true}',
]


@pytest.mark.parametrize("content", ["\n".join(PAYLOADS), f"[{','.join(PAYLOADS)}]"])
def test_a_file_gives_the_messages_that_the_broker_would(read, settings, content):
    assert read("-", content) == [validate(decode(payload.encode()), settings.timezone) for payload in PAYLOADS]


def test_a_bad_line_is_reported_and_the_others_go_on(read):
    *bad, good = read("a.jsonl", '{"id": 1, "text": "秘密\n\n[]\n{"deleted": true}\n{"id": 4, "text": "良い"}')
    assert [row.where for row in bad] == ["a.jsonl line 1", "a.jsonl line 3", "a.jsonl line 4"]
    assert "秘密" not in bad[0].reason and good.id == "4"


def test_a_bad_item_of_an_array_is_reported_at_its_first_line(read):
    first, bad, scalar, last = read("a.json", '[\n {"text": "a"},\n {\n "text": oops\n },\n 5,\n {"text": "b"}\n]')
    assert (first.text, bad.where, last.text) == ("a", "a.json line 3", "b")
    assert scalar == BadRow("a.json line 6", "message: must be a JSON object")


def test_an_array_that_is_cut_short_is_an_error(read):
    with pytest.raises(HyobanError, match=r"a\.json line 2: .* cut short"):
        read("a.json", '[{"text": "a"},\n{"text": "b')


@pytest.mark.parametrize("shift", range(3))
def test_escapes_survive_the_edges_of_the_blocks_that_an_array_is_read_in(read, shift):
    texts = ["x" * shift + '\\"' * 9_000] * 5
    assert [row.text for row in read("a.json", json.dumps([{"text": text} for text in texts]))] == texts


def test_indented_objects_are_read_one_after_another(read):
    content = "\n".join(json.dumps({"id": n, "text": "良い"}, indent=2) for n in (1, 2))
    assert [row.id for row in read("-", content)] == ["1", "2"]


def test_an_object_that_is_no_message_is_read_as_a_tables_row(read):
    [row] = read("a.jsonl", '{"ID": 7, "本文": "良い", "総合": "４", "投稿日": "2027/1/3", "tags": ["a"]}')
    assert (row.id, row.text, row.ratings, row.meta) == ("7", "良い", {"総合": 4}, {"tags": ["a"]})


def test_options_apply_to_messages_too(read):
    [row] = read("a.jsonl", '{"id": 1, "text": "a", "声": "b", "kind": "x"}', text_column="声", kind="post", source="s")
    assert (row.text, row.kind, row.source, row.meta) == ("b", "post", "s", {"text": "a"})


@pytest.mark.parametrize(("written", "split"), [("Train", "train"), ("validation", "dev"), ("テスト", "test")])
def test_splits_have_one_spelling(read, written, split):
    assert read("a.jsonl", json.dumps({"id": 1, "text": "a", "split": written}))[0].meta == {"split": split}
