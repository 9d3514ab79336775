import csv
from collections import Counter
from pathlib import Path

import pytest

from hyoban.files import read_messages
from pipeline.errors import HyobanError
from pipeline.messages import Message

PUBLISHED = Path(__file__).parents[3] / "shared" / "data"

PRESENT = """Ⅰ．景気の現状に対する判断理由等,,,,,
,,,,,
　１．北海道（地域別調査機関：見本研究所）,,,,,
,,,,,（－：回答が存在しない、＊：主だった回答等が存在しない）
分野,,景気の現状判断,業種・職種,判断の理由,追加説明及び具体的状況の説明
"家計
動向

(北海道)",,◎,－,－,－
,,○,書店（店長）,来客数の動き,・客が増えた。,・余分なセル
,,□,＊,＊,＊
"雇用
関連",,×,学校（職員）,求人数の動き,"･求人が減った。
・採用・研修も減った。"
　１０．南関東,,,,,
分野,,景気の現状判断,業種・職種,判断の理由,追加説明及び具体的状況の説明
企業動向関連,東京都,▲,印刷業（営業）,それ以外,受注が鈍い。
"""
OUTLOOK = """Ⅱ．景気の先行きに対する判断理由,,,,
　２．東北,,,,
分野,,景気の先行き判断,業種・職種,景気の先行きに対する判断理由
家計動向関連,,◎,旅館（経営者）,・予約が多い。
"""


@pytest.mark.parametrize("encoding", ["cp932", "utf-8-sig"])
def test_comments_keep_their_month_region_field_industry_and_question(read, encoding):
    first, second, third = read("202401_watcher4.csv", PRESENT.encode(encoding))
    meta = {"month": "2024-01", "question": "present"}
    assert first == Message(
        id="2024-01-present-1",
        source="economy-watchers",
        kind="economy",
        text="客が増えた。",
        subject="北海道",
        created_at="2024-01-01T00:00+09:00",
        ratings={"景気": 4},
        meta=meta | {"region": "北海道", "field": "家計動向関連", "industry": "書店（店長）"},
    )
    assert (second.text, second.ratings) == ("求人が減った。\n採用・研修も減った。", {"景気": 1})
    assert second.meta["field"] == "雇用関連"
    assert third.meta == meta | {
        "region": "南関東",
        "prefecture": "東京都",
        "field": "企業動向関連",
        "industry": "印刷業（営業）",
    }


@pytest.mark.parametrize(
    ("name", "title"),
    [("202403_x.csv", ""), ("景気2024-3.csv", ""), ("令和6年3月.csv", ""), ("201001.csv", "令和６年３月調査\n")],
)
def test_the_month_comes_from_the_title_or_else_the_name(read, name, title):
    [message] = read(name, title + OUTLOOK)
    assert (message.id, message.text, message.ratings) == ("2024-03-outlook-1", "予約が多い。", {"景気": 5})


@pytest.mark.parametrize("name", ["watcher5.csv", "20240208_watcher5.csv", "-"])
def test_a_file_with_no_month_says_how_to_name_it(read, name):
    with pytest.raises(HyobanError, match="put the survey's month in the file's name"):
        read(name, OUTLOOK)


def test_a_misprinted_row_is_left_out_with_a_warning(read, caplog):
    assert len(read("202403.csv", OUTLOOK + ",,〇,書店（店長）,・客が増える。\n")) == 1
    assert "202403.csv line 5: left out" in caplog.text


@pytest.mark.skipif(not (PUBLISHED / "economy-watchers.tar.xz").exists(), reason="needs the published files")
def test_all_600_published_files_match_an_independent_count(settings):
    counts, regions = Counter(), set()
    for message in read_messages(PUBLISHED / "economy-watchers.tar.xz", settings):
        number = 4 if message.meta["question"] == "present" else 5
        counts[f"{message.meta['month'].replace('-', '')}_watcher{number}.csv", message.ratings["景気"]] += 1
        regions.add(message.subject)
    with (PUBLISHED / "economy-watchers-counts.csv").open() as file:
        wanted = {(row["file"], star): int(row[str(star)]) for row in csv.DictReader(file) for star in range(1, 6)}
    assert len(wanted) == 600 * 5 and counts == Counter(wanted)
    assert " ".join(sorted(regions)) == "中国 九州 北海道 北関東 北陸 南関東 四国 東北 東海 沖縄 甲信越 近畿 関東"
