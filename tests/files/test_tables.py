from datetime import datetime

import pytest

from hyoban.files import BadRow
from pipeline.errors import HyobanError
from pipeline.messages import Message


def brief(rows):
    return [row.where if isinstance(row, BadRow) else (row.id, row.text) for row in rows]


@pytest.mark.parametrize("name", ["本文", "コメント", "テキスト", "ﾚﾋﾞｭｰ", " TEXT ", "Review Text", "ご感想（必須）"])
def test_the_text_column_goes_by_many_names(read, name):
    assert brief(read("a.csv", f"ＩＤ,{name}\n001,良い\n")) == [("001", "良い")]


@pytest.mark.parametrize("delimiter", ",\t;|")
def test_titles_empty_rows_and_a_repeated_header_are_skipped(read, delimiter):
    content = "レビュー\n内容,1月の分\n,\n\nID,本文\n\n1,良い\n , \n\ufeffID,本文\n2,悪い\n"
    assert brief(read("a.csv", content.replace(",", delimiter))) == [("1", "良い"), ("2", "悪い")]


def test_japanese_columns_fill_the_message_and_the_rest_is_meta(read):
    content = "No,レビューID,施設名,投稿日,本文,総合評価,交通,Split,備考,備考,\n1,r1,宿,2027/1/2,良い,４,-,TRAIN,a,b,c"
    assert read("a.csv", content, kind="tourism", source="site") == [
        Message(
            id="r1",
            source="site",
            kind="tourism",
            text="良い",
            subject="宿",
            created_at="2027-01-02T00:00+09:00",
            ratings={"総合": 4},
            meta={"No": "1", "split": "train", "備考": "a", "備考 10": "b", "column 11": "c"},
        )
    ]


def test_each_rows_kind_says_which_columns_are_ratings_unless_an_option_overrides_it(read):
    content = "kind,source,text,総合,交通\nreview,a,良い,5,4\ntourism,a,良い,5,4\nunknown,a,良い,5,4\n"
    review, tourism, bad = read("a.csv", content)
    assert (review.ratings, review.meta, tourism.ratings) == ({"総合": 5}, {"交通": "4"}, {"総合": 5, "交通": 4})
    assert bad.reason.startswith("kind: is not one of")
    rows = read("a.csv", content, kind="tourism", source="b")
    assert [(row.kind, row.source, row.ratings) for row in rows] == [("tourism", "b", {"総合": 5, "交通": 4})] * 3


def test_an_unknown_kind_option_is_one_error_not_one_a_row(read):
    with pytest.raises(HyobanError, match="kind hotel is not one of"):
        read("a.csv", "text\n良い", kind="hotel")


def test_rival_text_columns_need_a_choice(read):
    content = "番号,本文,コメント\n01,良い,悪い\n"
    with pytest.raises(HyobanError, match=r"a\.csv: 本文 and コメント could each be the text.*--text-column"):
        read("a.csv", content)
    assert read("a.csv", content, text_column="コメント", id_column="番号") == [
        Message(id="01", text="悪い", meta={"本文": "良い"})
    ]


@pytest.mark.parametrize("option", ["text_column", "id_column"])
def test_a_named_column_must_exist(read, option):
    with pytest.raises(HyobanError, match="has no column 声"):
        read("a.csv", "id,text\n1,良い", **{option: "声"})


@pytest.mark.parametrize(
    ("cell", "star"),
    [
        *[(cell, 4) for cell in ("4", "４", "4.0", "★4", "★★★★☆", "4点", "4/5", "星４つ", "4.0E+00", "肯定的")],
        *[(cell, 3.5) for cell in ("3.5", "３．５", '"3,5"')],
        *[(cell, None) for cell in ("", "-", "－", "na", "N/A", "NaN", "未回答")],
    ],
)
def test_ratings_are_read_as_people_write_them(read, cell, star):
    assert read("a.csv", f"text,総合\n良い,{cell}")[0].ratings.get("総合") == star


@pytest.mark.parametrize("cell", ["0", "6", "4/10", "-3", "inf", "#DIV/0!", "秘密"])
def test_any_other_rating_is_a_bad_row_that_names_the_column_but_not_the_value(read, cell):
    [bad] = read("a.csv", f"text,総合\n良い,{cell}")
    assert bad.where == "a.csv line 2" and bad.reason.startswith("総合: must be a rating") and cell not in bad.reason


@pytest.mark.parametrize(
    ("cells", "time"),
    [
        ("2027/1/2|2027年1月2日|２０２７年１月２日（土）|2027.01.02|20270102|令和9年1月2日|R9.1.2|46389", "02T00:00"),
        ("Jan 2, 2027|2 January 2027|2027-1-2|2027-01-02", "02T00:00"),
        ("2027/1/2 15:04|2027年1月2日 午後3時4分|2027/1/2 3:04 PM|2027-01-02T06:04:00Z|20270102150400", "02T15:04"),
        ("1798869840|1798869840000|Sat Jan 02 06:04:00 +0000 2027|2027/01/02 15:04:00 JST", "02T15:04"),
        ("2027/01/02 06:04 +00:00|2027/01/02 6:04 UTC", "02T15:04"),
        ("2027年1月|2027-01", "01T00:00"),
        ("15/01/2027|1/15/2027", "15T00:00"),
    ],
)
def test_dates_are_read_as_people_write_them(read, cells, time):
    rows = read("a.tsv", "text\t日付\n" + "".join(f"良い\t{cell}\n" for cell in cells.split("|")))
    assert [row.created_at for row in rows] == [datetime.fromisoformat(f"2027-01-{time}+09:00")] * len(rows)


@pytest.mark.parametrize("cell", ["01/02/2027", "27/1/2", "1月2日", "1/2", "2027", "2027/2/30", "2027/1/2 9:00 PST"])
def test_a_date_is_never_guessed(read, cell):
    assert read("a.csv", f"text,日付\n良い,{cell}")[0].reason.startswith("日付: ")


def test_ids_stay_as_written_unless_a_spreadsheet_destroyed_them(read):
    rows = read("a.csv", 'id,text\n007,a\n"=""008""",b\n1.23457E+18,c\n,d\n')
    assert brief(rows) == [("007", "a"), ("008", "b"), "a.csv line 4", "a.csv line 5"]
    assert rows[3].reason == "id: is blank"


def test_a_table_can_delete(read):
    assert read("a.csv", "id,text,deleted\n1,,TRUE\n2,良い,0") == [
        Message(id=1, deleted=True),
        Message(id=2, text="良い"),
    ]


def test_a_bad_row_has_its_own_line_after_cells_with_line_breaks(read):
    rows = read("a.csv", 'id,text\r\n1,"良い\r\n\r\n""宿"", です"\r\n2,\r\n3,安い,が遠い\r\n4,悪い\r\n')
    assert brief(rows) == [("1", '良い\n\n"宿", です'), "a.csv line 5", "a.csv line 6", ("4", "悪い")]
    assert rows[2].reason == "has 3 cells, but the header has 2"


@pytest.mark.parametrize("later", ["普通", '"普通"', '普通"', '"普通\n"'])
def test_an_unclosed_quote_costs_only_its_own_row(read, later):
    bad, *rest = read("a.csv", f'id,text\n1,"良い\n2,悪い\n3,{later}\n4,最高\n')
    assert bad.where == "a.csv line 2" and "quote" in bad.reason
    assert [row.id for row in rest] == ["2", "3", "4"]


def test_an_unclosed_quote_in_a_long_file_loses_no_later_row(read):
    rows = read("a.csv", 'id,text\n0,"良い\n' + "".join(f"{n},{'あ' * 500}\n" for n in range(1, 700)))
    assert [row.id for row in rows[1:]] == [str(n) for n in range(1, 700)]


def test_the_rest_of_a_broken_cell_is_not_taken_for_a_review(read):
    rows = read("a.csv", 'text,id\n"良い\n"宿"です\nまた来ます\n悪い,2\n')
    assert brief(rows)[:2] == ["a.csv line 2", "a.csv line 3"] and brief(rows)[-1] == ("2", "悪い")


def test_commas_in_a_cell_of_several_lines_do_not_make_it_rows(read):
    rows = read("a.csv", 'id,text,総合\n1,"Clean, quiet\nSmall, though",4\n')
    assert brief(rows) == [("1", "Clean, quiet\nSmall, though")]


def test_tsv_takes_bare_quotes_literally_and_excels_quotes_as_quotes(read):
    texts = ['"最高"でした', '"閉じない', '画面は27"', '彼は"良い"と']
    content = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts)) + '4\t"二\n""行"""\n'
    assert [row.text for row in read("a.tsv", content)] == [*texts, '二\n"行"']


def test_a_single_column_needs_no_quotes_round_its_commas(read):
    assert [row.text for row in read("a.csv", "text\nGood, but noisy\n")] == ["Good, but noisy"]
