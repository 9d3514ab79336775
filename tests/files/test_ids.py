def ids(rows):
    return [row.id for row in rows]


def test_a_rows_id_never_changes_between_versions(read):
    content = "text,subject,date,総合,note\n良い,宿,2027/1/2,5,a"
    assert ids(read("a.csv", content)) == ["row-8c5f3d1994811acffc8e"]


def test_identical_rows_stay_separate_messages(read):
    first, other, second = ids(read("a.csv", "text\n良い\n悪い\n良い\n"))
    assert second == f"{first}-2" and other != first


def test_a_new_export_keeps_the_old_rows_ids(read, workbook):
    old = ids(read("old.csv", 'text,総合,人数\n"10〜12時\nは混む",3,2\n良い,5,1\n良い,5,1\n'))
    new = '人数,本文,総合\r\n4,新しい,1\r\n2,"10〜12時\r\nは混む",３\r\n1,良い,5\r\n1,良い,5\r\n1,良い,5\r\n'
    assert ids(read("new.csv", new.encode("cp932")))[1:4] == old
    sheet = [["text", "総合", "人数"], ["10〜12時\nは混む", 3, 2], ["良い", 5, 1]]
    assert ids(read("new.xlsx", workbook(Sheet=sheet))) == old[:2]


def test_a_second_file_overwrites_nothing_even_with_the_same_row_numbers_or_text(read):
    first = ids(read("a.csv", "No,text,店名\n1,良い,東\n2,悪い,東\n"))
    second = ids(read("a.csv", "No,text,店名\n1,良い,西\n2,普通,東\n"))
    assert len({*first, *second}) == 4


def test_json_lines_and_plain_text_get_the_same_ids_as_a_table(read):
    assert ids(read("a.jsonl", '{"text": "良い"}')) == ids(read("-", "良い")) == ids(read("a.csv", "text\n良い"))
