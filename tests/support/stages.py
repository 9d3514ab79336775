"""The workers' code in the test's own process, one batch at a time, on a real database."""

from db.connection import Database
from pipeline.chain import Chain
from tests.support.system import encode
from worker.inbox.interface import Delivery
from worker.intake import sort_out, store
from worker.runner import Runner
from worker.stages.first_pass import FirstPassStage
from worker.stages.local import EncoderStage, ProfileStage

_loaded_models = {}


class Stepper:
    def __init__(self, system, **settings):
        self.system = system
        self.settings = system.settings(**settings)
        self.database = Database(self.settings)
        chain = Chain(self.settings)
        chain._models = _loaded_models  # loading takes a second each time
        stages = (stage(chain, self.database) for stage in (FirstPassStage, EncoderStage, ProfileStage))
        self.runners = {stage.name: Runner(stage, self.settings, self.database, lambda _: None) for stage in stages}

    def accept(self, *messages):
        deliveries = [each if isinstance(each, Delivery) else Delivery(encode(each)) for each in messages]
        self.database.run(store, sort_out(deliveries, self.settings), self.settings)

    def step(self, *stages):
        for stage in stages:
            self.runners[stage].run_once()

    def skip_waits(self):
        """As if every back-off, lease and pause had run out."""
        self.system.sql("UPDATE hyoban_data.work SET due_at = now()")
        self.system.sql("UPDATE hyoban_data.stages SET paused_until = now()")

    def drain(self, rounds=40):
        for _ in range(rounds):
            if not self.system.value("SELECT sum(waiting) FROM backlog"):
                return
            self.skip_waits()
            self.step(*self.runners)
        raise AssertionError("the backlog does not drain")

    def close(self):
        self.database.engine.dispose()
