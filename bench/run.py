"""Each figure beside its peer, as the median of three runs. See `make bench ARGS=--help`."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import commands, encoder, llm, plumbing
from bench.rig import Rig
from bench.texts import lengthen, read_texts

SECTIONS = {
    "peers": encoder.against_peers,
    "int8": encoder.agreement,
    "encoders": encoder.scaling,
    "latency": plumbing.latency,
    "chains": plumbing.against_chains,
    "backlog": plumbing.under_load,
    "million": plumbing.a_million,
    "llm": llm.scaling,
    "tokens": llm.tokens,
    "commands": commands.at_two_sizes,
    "views": commands.dashboards,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="a file of at least 5,000 real reviews, with ratings")
    parser.add_argument("--economy", help="a file of Economy Watchers comments")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    reviews = read_texts(arguments.reviews, 5000)
    sets = {"tourism": ("tourism", reviews), "long": ("tourism", lengthen(reviews, 1500))}
    if arguments.economy:
        sets["economy"] = ("economy", read_texts(arguments.economy, 5000))
    with TemporaryDirectory(prefix="hyoban-bench-") as folder, Rig(Path(folder), arguments.reviews) as rig:
        for name in arguments.only:
            SECTIONS[name](rig, sets)


if __name__ == "__main__":
    main()
