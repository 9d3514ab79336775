"""`hyoban score`"""

from pathlib import Path
from typing import Annotated

import typer

from hyoban.commands.reading import File, Reading, reads_files
from pipeline.errors import HyobanError


@reads_files
def score(
    reading: Reading,
    file: File,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .csv, .xlsx or .jsonl file.")] = None,
) -> None:
    """Score a file with no servers, and print JSON Lines in the file's order."""
    from hyoban.files.output import open_output
    from pipeline.offline import OfflineChain

    if output and output.exists() and Path(file).exists() and output.samefile(file):
        raise HyobanError(f"{output} is the input; name another file for --output")
    messages = (message for message in reading.messages(file) if not message.deleted)
    with open_output(output, reading.settings.timezone) as write:
        for message, ratings, profile in OfflineChain(reading.settings).score(messages):
            if isinstance(ratings, HyobanError):
                reading.report(f"{file} id {message.id}", str(ratings))
                continue
            stars = {
                rating.aspect: {"star": rating.star, "score": rating.score, "decided_by": rating.decided_by}
                for rating in ratings
            }
            write(message, {"id": message.id, "ratings": stars, "profile": profile.likelihoods})
