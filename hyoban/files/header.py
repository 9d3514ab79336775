"""The names that users give their columns, and which row is the header."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from hyoban.files import watchers
from hyoban.files.rows import ReadOptions
from pipeline.errors import HyobanError
from pipeline.kinds import Kind

HEADER_ROWS = 50  # how far down a header is looked for

# For each field, groups of names; an earlier group wins. "No" and "番号" are not ids: they start again in each file.
_NAMES = {
    "text": (
        "text",
        "本文 コメント テキスト レビュー 口コミ クチコミ 感想 ご感想 ご意見 ご意見ご感想 自由記述 自由回答 レビュー本文"
        " レビュー内容 口コミ本文 口コミ内容 クチコミ本文 コメント本文 コメント内容 投稿本文 投稿内容 ツイート本文"
        " comment review body reviewtext reviewbody commenttext fulltext tweettext",
        "内容 文章 投稿 意見 ツイート メッセージ content message sentence tweet post comments reviews feedback",
    ),
    "id": (
        "id",
        "レビューid 口コミid クチコミid コメントid 投稿id 回答id ツイートid reviewid commentid postid tweetid",
    ),
    "subject": (
        "subject",
        "対象 施設名 ホテル名 宿名 店舗名 店名 商品名 製品名 スポット名 hotelname productname shopname storename",
        "施設 ホテル 店舗 商品 製品 スポット hotel product shop store place item",
        "施設id ホテルid 店舗id 商品id hotelid productid shopid storeid itemid",
    ),
    "created_at": (
        "createdat",
        "投稿日時 作成日時 回答日時 登録日時 postedat publishedat",
        "投稿日 作成日 回答日 登録日 レビュー日 created posted reviewdate postdate",
        "日時 日付 年月日 タイムスタンプ date datetime timestamp",
    ),
    "updated_at": ("updatedat", "更新日時 更新日 updated modifiedat"),
    "source": ("source",),
    "kind": ("kind",),
    "deleted": ("deleted",),
    "ratings": ("ratings",),
    "meta": ("meta",),
    "split": ("split", "分割"),
}
_OVERALL = "総合"
_ANY_RATING = ("評価", "評点", "星", "星の数", "rating", "star", "stars")
_NOISE = re.compile(r"[\s_\-.・:*#\ufeff\u200b]")
_REMARK = re.compile(r"(?<=.)[(\[【][^(\[【]*[)\]】]$")


def fold(name: Any) -> str:
    """A name without its case, width, spaces and punctuation."""
    return _NOISE.sub("", unicodedata.normalize("NFKC", str(name)[:256]).casefold()) if name is not None else ""


class Vocabulary:
    """Recognises columns, given the kinds and the user's options."""

    def __init__(self, kinds: Mapping[str, Kind], options: ReadOptions) -> None:
        if options.aspects:
            kinds = {name: kind.model_copy(update={"aspects": options.aspects}) for name, kind in kinds.items()}
        self.kinds, self.options = kinds, options
        self._groups = {field: [group.split() for group in groups] for field, groups in _NAMES.items()}
        for field, chosen in (("text", options.text_column), ("id", options.id_column)):
            if chosen is not None:
                self._groups[field] = [[fold(chosen)]]
        self._texts = {name for group in self._groups["text"] for name in group}
        self._known = {name for groups in self._groups.values() for group in groups for name in group}
        self._known |= {fold(aspect) for kind in kinds.values() for aspect in kind.aspects} | set(_ANY_RATING)

    def find_header(self, rows: Sequence[Sequence[Any]]) -> tuple[int, int] | None:
        """The index of the row most like a header, and how like: a title may itself be a word such as レビュー."""
        best = None
        for index, cells in enumerate(rows):
            if watchers.is_header(cells):
                return index, len(cells) * 2
            names = {self._key(cell) for cell in cells} - {""}
            likeness = 2 * len(names & self._known) + (len(names) > 1)
            if names & self._texts and (best is None or likeness > best[1]):
                best = index, likeness
        return best

    def no_header(self, name: str, rows: Sequence[Sequence[Any]]) -> HyobanError:
        filled = ([str(cell).strip() for cell in cells if cell not in (None, "")] for cells in rows)
        names: list[str] = max(filled, key=len, default=[])
        found = f" among {', '.join(repr(name[:24]) for name in names[:20])}" if names else ""
        if self.options.text_column is not None:
            return HyobanError(f"{name}: has no column {self.options.text_column} (--text-column){found}")
        return HyobanError(
            f"{name}: found no text column{found}; name it with --text-column, or add a header such as text or 本文"
        )

    def fields(self, names: Sequence[str]) -> dict[str, int]:
        """The column of each message field. Raises HyobanError where a guess could score the wrong text."""
        keys = [self._key(name) for name in names]
        columns: dict[str, int] = {}
        for field, groups in self._groups.items():
            for group in groups:
                found = [i for i, key in enumerate(keys) if key in group and i not in columns.values()]
                if len(found) > 1 and field in ("text", "id"):
                    chosen = getattr(self.options, f"{field}_column")
                    exact = [i for i in found if names[i] == (chosen or field)]
                    if len(exact) != 1:
                        rivals = " and ".join(names[i] for i in found)
                        raise HyobanError(f"{rivals} could each be the {field}; choose one with --{field}-column")
                    found = exact
                if found:
                    columns[field] = found[0]
                    break
        if self.options.id_column is not None and "id" not in columns:
            raise HyobanError(f"has no column {self.options.id_column} (--id-column)")
        return columns

    def aspects(self, names: Sequence[str], kind: Kind) -> dict[int, str]:
        """The columns that hold the writer's stars."""
        keys = [self._key(name) for name in names]
        columns = {}
        for aspect in kind.aspects:
            key = fold(aspect)
            spellings = [key, f"{key}評価", f"{key}の評価", f"{key}満足度", f"ratings{key}", f"rating{key}"]
            if aspect == _OVERALL:
                spellings += _ANY_RATING
            for spelling in spellings:
                if found := [i for i, name in enumerate(names) if spelling in (fold(name), keys[i])]:
                    columns[found[0]] = aspect
                    break
        return columns

    def _key(self, name: Any) -> str:
        """A remark such as (必須) is no part of a name."""
        key = fold(name)
        return key if key in self._known else _REMARK.sub("", key)
