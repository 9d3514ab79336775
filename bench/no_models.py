"""`hyoban` with models that do nothing, to time the queue and the database alone."""

from hyoban.cli import main
from pipeline.chain import Chain, Rating
from pipeline.profiler import Profile, Profiler

if __name__ == "__main__":
    Chain.rate = lambda self, kind, texts, *_: [
        [Rating(aspect, 4, 4.25, "local", None, None, None, "nothing") for aspect in kind.aspects] for _ in texts
    ]
    Profiler.profile = lambda self, texts: [Profile("F", {"L": 0.25, "F": 0.5, "C": 0.25}, None, 0) for _ in texts]
    Chain.raters = lambda self, kind: {}
    main()
