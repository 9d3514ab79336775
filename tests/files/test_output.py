import csv
import json
import stat
from datetime import datetime

import openpyxl
import pytest

from hyoban.files import spreadsheets
from hyoban.files.output import open_output
from pipeline.errors import HyobanError
from pipeline.messages import Message

RATING = {"star": 4, "score": 3.75, "decided_by": "local"}
REVIEW = Message(id="007", text="=1+1", created_at="2027-01-02T09:30+09:00")
ECONOMY = Message(id="12", kind="economy", text='客が"増えた",\n良い', subject="東北")
RESULTS = [
    (REVIEW, {"id": "007", "ratings": {"総合": RATING}, "profile": {"L": 0.25}}),
    (ECONOMY, {"id": "12", "ratings": {"景気": RATING}, "profile": {}}),
]
HEADER = [
    *("id", "source", "kind", "subject", "created_at", "text"),
    *(f"{aspect} {part}" for aspect in ("総合", "景気") for part in RATING),
    "profile L",
]


def save(path, results=RESULTS):
    with open_output(path) as write:
        for message, result in results:
            write(message, result)
    return path


def texts(*texts):
    return [(Message(id=n, text=text), RESULTS[0][1]) for n, text in enumerate(texts)]


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_standard_output_and_jsonl_get_unescaped_utf_8(capsysbinary, tmp_path):
    save(None)
    printed = capsysbinary.readouterr().out
    assert [json.loads(line) for line in printed.splitlines()] == [result for _, result in RESULTS]
    assert "総合".encode() in printed
    assert save(tmp_path / "a.jsonl").read_bytes() == printed


def test_csv_has_a_bom_and_columns_for_every_kind(tmp_path):
    path = save(tmp_path / "a.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    assert csv_rows(path) == [
        HEADER,
        ['="007"', "default", "review", "", "2027-01-02 09:30:00", "'=1+1", "4", "3.75", "local", "", "", "", "0.25"],
        ["12", "default", "economy", "東北", "", ECONOMY.text, "", "", "", "4", "3.75", "local", ""],
    ]


def test_csv_keeps_as_text_whatever_excel_would_run_or_convert(tmp_path):
    cells = {text: f"'{text}" for text in ("+1", "-最悪", "@宿", "\t=A1", "＝A1")}
    cells |= {text: f'="{text}"' for text in ("1-2", "1E5", "123456789012", "1.10")}
    cells |= {text: text for text in ("202204-0", "r-1", "10点")}
    assert [row[5] for row in csv_rows(save(tmp_path / "a.csv", texts(*cells)))[1:]] == list(cells.values())


def test_xlsx_has_text_numbers_and_times_but_no_formula(tmp_path):
    header, review, economy = openpyxl.load_workbook(save(tmp_path / "a.XLSX")).active.rows
    assert [cell.value for cell in header] == HEADER
    assert [cell.value for cell in review[4:9]] == [datetime(2027, 1, 2, 9, 30), "=1+1", 4, 3.75, "local"]
    assert (review[0].value, review[0].data_type, review[5].data_type) == ("007", "s", "s")
    assert [cell.value for cell in economy[6:10]] == [None, None, None, 4]


def test_xlsx_keeps_characters_that_xml_forbids(tmp_path, read):
    awkward = ["\x1b[0m良い\x0b宿", "_x0041_", "<r>&</r>", "#N/A", "😀\uffff"]
    save(tmp_path / "a.xlsx", texts(*awkward))
    assert [message.text for message in read("a.xlsx")] == awkward


def test_rows_past_excels_limit_go_on_in_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "SHEET_ROWS", 2)
    book = openpyxl.load_workbook(save(tmp_path / "a.xlsx", texts("a", "b", "c")))
    assert [[row[5] for row in sheet.values] for sheet in book] == [["text", "a", "b"], ["text", "c"]]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
def test_an_interrupted_run_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as write:
        write(*RESULTS[0])
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private_when_replaced(tmp_path):
    (path := tmp_path / "a.csv").touch(0o600)
    assert stat.S_IMODE(save(path).stat().st_mode) == 0o600


@pytest.mark.parametrize(("name", "cause"), [("a.pdf", "must end in"), ("absent/a.csv", "No such file")])
def test_an_output_that_cannot_be_written_fails_before_any_scoring(tmp_path, name, cause):
    with pytest.raises(HyobanError, match=cause), open_output(tmp_path / name):
        pytest.fail("the block ran")
