"""Cut the Economy Watchers Survey into the `economy` starter's splits: economy_splits.py ARCHIVE_OR_FOLDER OUT_DIR

2000-2018 is split 6:2:2, as in the paper. 2019-2023 joins the training split, and 2024 is a second test set.
"""

import sys
from pathlib import Path

from hyoban.commands.reading import Reading
from pipeline.settings import load_settings
from training.rating.data import split_of


def main(source, out):
    out.mkdir(parents=True, exist_ok=True)
    reading = Reading(load_settings())
    with (
        (out / "training.jsonl").open("wb") as training,
        (out / "test-paper.jsonl").open("wb") as paper,
        (out / "test-2024.jsonl").open("wb") as recent,
    ):
        for message in reading.messages(source):
            year = int(message.meta["month"][:4])
            split = split_of(message) if year <= 2018 else "train" if year <= 2023 else "test"
            message.meta["split"] = split
            file = training if split != "test" else paper if year <= 2018 else recent
            file.write(message.encode() + b"\n")
    reading.finish()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
