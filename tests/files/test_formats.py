import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import tracemalloc
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from hyoban.files import BadRow, read_messages
from pipeline.errors import HyobanError
from pipeline.messages import Message

ROWS = [{"id": "007", "text": "部屋は清潔でした。", "総合": 5}, {"id": "008", "text": "朝食が冷めていた。", "総合": 2}]
WANTED = [Message(id=row["id"], text=row["text"], ratings={"総合": row["総合"]}) for row in ROWS]
CSV = "id,text,総合\n007,部屋は清潔でした。,5\n008,朝食が冷めていた。,2\n"


def parquet(table):
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(params=["csv", "tsv", "jsonl", "json", "xlsx", "parquet"])
def sample(request, workbook):
    return request.param, {
        "csv": lambda: CSV.encode(),
        "tsv": lambda: CSV.replace(",", "\t").encode(),
        "jsonl": lambda: b"\n".join(message.encode() for message in WANTED),
        "json": lambda: json.dumps([json.loads(message.encode()) for message in WANTED], indent=2).encode(),
        "xlsx": lambda: workbook(Sheet=[list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
        "parquet": lambda: parquet(pyarrow.Table.from_pylist(ROWS)),
    }[request.param]()


def test_every_format_gives_the_same_messages_from_a_file_from_gzip_and_from_a_pipe(read, sample):
    suffix, content = sample
    assert read(f"a.{suffix}", content) == WANTED
    assert read(f"a.{suffix.upper()}.gz", gzip.compress(content)) == WANTED
    assert read("-", content) == WANTED
    assert read("-", gzip.compress(content)) == WANTED


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress])
def test_xz_and_bzip2_are_unpacked_too(read, compress):
    assert read("a", compress(CSV.encode())) == WANTED


@pytest.mark.parametrize("encoding", ["cp932", "utf-8-sig", "utf-16", "euc_jp", "utf-32"])
@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_encodings_and_line_endings_are_recognised(read, encoding, ending):
    assert read("a.csv", CSV.replace("\n", ending).encode(encoding)) == WANTED


@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_the_encoding_is_found_wherever_the_first_block_cuts_a_character(read, encoding, shift):
    texts = ["x" * shift + "上々"] + ["髙﨑の宿は①番でした" * 40] * 100
    assert [message.text for message in read("-", "\n".join(texts).encode(encoding))] == texts


@pytest.mark.parametrize("text", ["宿泊施設", "ｻｲｺｰ", "(^_^)♪", "😀", "Good, but noisy", "[PR]最高", "{笑}"])
def test_a_bare_line_on_standard_input_is_a_text(read, text):
    assert [message.text for message in read("-", text + "\n")] == [text]


def test_plain_text_is_one_text_a_line_even_if_a_line_looks_like_a_header(read):
    lines = ["Good, but noisy.", '"最高, でした', "コメント", "また来ます"]
    assert [message.text for message in read("a.txt", "\n\n".join(lines))] == lines


def test_excels_unicode_text_is_a_table_despite_its_name(read):
    assert read("a.txt", CSV.replace(",", "\t").encode("utf-16")) == WANTED


def test_a_piped_table_with_unknown_columns_is_not_taken_for_plain_text(read):
    with pytest.raises(HyobanError, match=r"'番号', '声'.*--text-column"):
        read("-", "番号,声\n1,良い\n")


def test_bytes_that_do_not_decode_spoil_only_their_row(read):
    first, bad, last = read("a.csv", CSV.encode().replace(b"008", b"1,\xff\xff\x81,3\n008"))
    assert [first, last] == WANTED
    assert bad == BadRow("a.csv line 3", "has bytes that are not utf-8; name the encoding with --encoding")


def test_the_encoding_can_be_named_and_shift_jis_means_what_windows_means(read):
    assert read("a.txt", "①ｻｲｺｰ".encode("cp932"), encoding="Shift_JIS")[0].text == "①ｻｲｺｰ"
    with pytest.raises(HyobanError, match="--encoding klingon is not known"):
        read("a.csv", CSV, encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.csv", None, "No such file"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot be read"),
        ("a.xlsx", b"PK\x03\x04broken", "cannot be read as an xlsx workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
        ("a.parquet", b"PAR1\x15broken", "cannot be read as Parquet"),
        ("a.png", b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\xff\xff\x81", "is not text"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error_that_names_it(read, name, content, cause):
    with pytest.raises(HyobanError, match=f"^{name}: .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.txt", "-"])
def test_an_empty_file_has_no_rows(read, name):
    assert read(name, "") == read(name, "\n") == []


def test_a_folder_and_its_archive_are_read_file_by_file_past_a_bad_one(read, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name, content in {"a.csv": "x,y\n1,2", "b.csv": CSV, "~$b.xlsx": "", "._b.csv": "", "README.txt": "x"}.items():
        (folder / name).write_text(content, encoding="utf-8")
    with tarfile.open("data.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")
    for name in ("data", "data.tar.gz"):
        bad, *messages = read(name)
        assert bad.where.endswith("a.csv") and bad.reason.startswith("found no text column")
        assert messages == WANTED


def test_a_workbook_keeps_padded_ids_dates_and_line_breaks(read, workbook):
    def pad(book):
        book["口コミ"]["B4"].number_format = "00000"

    rows = [["レビュー"], [], [None, "ID", "本文", "投稿日"], [None, 7, "良い_x000D_\n宿", datetime(2027, 1, 2, 9)]]
    good, bad = read("a.xlsx", workbook(pad, 表紙=[["報告"]], 口コミ=[*rows, [None, 12345678901234567890, "良い"]]))
    assert good == Message(id="00007", text="良い\n宿", created_at=datetime(2027, 1, 2, tzinfo=UTC))
    assert bad.where == "a.xlsx sheet 口コミ row 5" and "rounded" in bad.reason


def test_two_sheets_of_reviews_need_a_choice(read, workbook):
    content = workbook(一月=[["本文"], ["良い"]], 二月=[["本文"], ["悪い"]])
    with pytest.raises(HyobanError, match="一月, 二月 with --sheet"):
        read("a.xlsx", content)
    assert [message.text for message in read("a.xlsx", content, sheet="二月")] == ["悪い"]


def test_parquets_own_types_become_json(read):
    table = pyarrow.table(
        {
            "id": [7.0],
            "text": ["良い"],
            "created_at": pyarrow.array([1798848000_000000_001], pyarrow.timestamp("ns", "UTC")),
            "ratings": [{"総合": 4, "交通": None}],
            "サービス": [float("nan")],
            "price": [Decimal("1.50")],
            "__index_level_0__": [3],
        }
    )
    assert read("a.parquet", parquet(table), kind="tourism") == [
        Message(id=7, text="良い", kind="tourism", created_at="2027-01-02", ratings={"総合": 4}, meta={"price": "1.50"})
    ]


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("a.csv", "id,text\n1,{}\n2,良い\n"),
        ("a.jsonl", '\n{{"id":1,"text":"{}"}}\n{{"id":2,"text":"良い"}}'),
        ("a.json", '[\n{{"id":1,"text":"{}"}},{{"id":2,"text":"良い"}}]'),
        ("a.txt", "\n{}\n良い"),
    ],
)
def test_a_giant_row_is_refused_without_being_held(read, tmp_path, name, layout):
    (tmp_path / name).write_text(layout.format("x" * 20_000_000), encoding="utf-8")
    tracemalloc.start()
    bad, good = read(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bad == BadRow(f"{name} line 2", "message: over the limit of 256 KiB")
    assert good.text == "良い"
    assert peak < 5_000_000


def test_the_size_limit_counts_bytes_in_a_table_too(read):
    assert read("a.csv", f"text,note\n良い,{'あ' * 90_000}")[0].reason == "message: over the limit of 256 KiB"


def test_rows_leave_nothing_behind_in_memory(tmp_path, settings):
    (path := tmp_path / "a.csv").write_text("text\n" + "".join(f"review {n}\n" for n in range(12_000)))
    blocks = [sys.getallocatedblocks() for n, _ in enumerate(read_messages(path, settings)) if n in (1_000, 11_000)]
    assert blocks[1] - blocks[0] < 1_000


def test_heavy_libraries_wait_for_their_format():
    code = "import sys, hyoban.files.output; sys.exit(bool({'pyarrow', 'openpyxl', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
