"""Commands and views, at a usual size and at ten times that."""

import shutil

from bench import views
from bench.rig import median, seconds, show
from hyoban.commands.reading import Reading
from pipeline.settings import Settings

_USUAL_ROWS = {"publish": 20_000, "score": 2_000, "evaluate": 2_000, "train": 500}


def at_two_sizes(rig, sets):
    rated = list(Reading(Settings()).messages(rig.reviews))
    model = rig.folder / "model"

    def train(file):
        shutil.rmtree(model, ignore_errors=True)
        return seconds("train", "rating", file, "--out", model, "--layers", 4, "--epochs", 1)

    with rig.system() as system:

        def publish(file):
            with system.inbox() as inbox:
                taken = seconds("publish", file, **system.env)
                while inbox.waiting() and inbox.fetch():
                    inbox.acknowledge()
            return taken

        commands = {
            "publish": publish,
            "score": lambda file: seconds("score", file),
            "evaluate": lambda file: seconds("evaluate", file, "--split", "all", "--baseline", file),
            "train": train,
        }
        for name, command in commands.items():
            for rows in (_USUAL_ROWS[name], 10 * _USUAL_ROWS[name]):
                chosen = (rated[row % len(rated)].model_copy(update={"id": str(row)}) for row in range(rows))
                (file := rig.folder / "rows.jsonl").write_bytes(b"\n".join(message.encode() for message in chosen))
                show(f"hyoban {name}, {rows:,} rows", median(lambda command=command, file=file: command(file)), "s")


def dashboards(rig, sets):
    for ratings in (500_000, 5_000_000):
        for name, milliseconds in views.measure(ratings):
            show(f"{ratings:,} ratings: {name}", milliseconds, "ms")
