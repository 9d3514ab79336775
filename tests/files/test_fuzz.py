"""Whatever a file holds, only messages, bad rows and HyobanError come out."""

import csv
import gzip
import io
import json
import os
from contextlib import suppress

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hyoban.files import BadRow
from pipeline.errors import HyobanError
from pipeline.messages import decode

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
COLUMNS = ["id", "text", "本文", "kind", "subject", "created_at", "総合", "ratings", "meta", "deleted", "split", ""]
PIECES = [*',\t;"\n\r\\[]{}:-/. \x00\ufeff0１①年月日時★○・', "2027", "99999", "e+99", "午後", "令和", "良い", '"text"']
scraps = st.lists(st.sampled_from(PIECES + COLUMNS), max_size=30).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | scraps | st.sampled_from(["\ud83d", 10**400]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(scraps | st.just("\ud83d"), inner, max_size=3),
    max_leaves=4,
)
STARTS = ["", "text\n", "id,text,created_at,総合\n", "id\ttext\n", "[{", "分野,,景気の現状判断,業種,理由\n,,○,店,,"]


def survives(read, name, content):
    with suppress(HyobanError):
        for row in read(name, content):
            if isinstance(row, BadRow):
                assert row.reason.encode()
            else:
                assert decode(row.encode())["id"] == row.id


@fuzz
@given(st.sampled_from(["202401.csv", "a.json", "-"]), st.sampled_from(STARTS), scraps, st.binary(max_size=8))
def test_any_text_is_survived(read, name, start, scrap, tail):
    for encoding in ("utf-8", "cp932", "utf-16"):
        survives(read, name, (start + scrap).encode(encoding, "replace") + tail)


@fuzz
@given(st.dictionaries(st.sampled_from(COLUMNS), values, max_size=3))
@example({"split": {"\ud83d": None}})
def test_any_value_in_any_column_is_survived(read, row):
    survives(read, "a.jsonl", json.dumps({"text": "良い"} | row))


@pytest.fixture(params=["xlsx", "parquet", "gz"])
def packed(request, workbook):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["良い"], "総合": [5]}), file := io.BytesIO())
    sheet = workbook(Sheet=[["text", "総合"], ["良い", 5]])
    return {"xlsx": sheet, "parquet": file.getvalue(), "gz": gzip.compress(b"text\ngood\n", mtime=0)}[request.param]


@fuzz
@given(st.integers(0, 10_000), st.binary(max_size=3), st.integers(0, 3))
def test_any_damage_to_a_binary_file_is_survived(read, packed, place, patch, removed):
    place %= len(packed)
    survives(read, "a", packed[:place] + patch + packed[place + removed :])


@fuzz
@given(st.lists(st.text('あa,"\n\\ []{}', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_texts_come_back_as_they_were_written(read, texts):
    rows = [{"id": n, "text": text, "総合": 3} for n, text in enumerate(texts)]
    assert [row.text for row in read("a.json", json.dumps(rows, indent=1))] == texts
    for delimiter in ",\t":
        writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
        assert [row.text for row in read("a.csv", file.getvalue())] == texts
