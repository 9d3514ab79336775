import tomllib

from db.labels import labelled_messages
from tests.support.llm import answer
from tests.training import tiny

ASPECTS = ["風呂", "食事"]


def test_a_user_with_new_aspects_and_no_labels_trains_heads_and_turns_the_gate_on(
    hyoban, base, model, system, stepper, llm, monkeypatch
):
    def work(rows, prefix=""):
        hyoban.score(["宿"], "--kind", "hotel", env=llm.environment)  # so that the workers find the model compiled
        cache_dir = hyoban.settings.cache_dir
        workers = stepper(llm_model="stand-in", llm_base_url=llm.url, cache_dir=cache_dir)
        workers.accept(*({"id": prefix + row["id"], "text": row["text"], "kind": "hotel"} for row in rows))
        workers.drain(rounds=60)
        return workers

    monkeypatch.setattr("pipeline.kinds._BUILT_IN", hyoban.folder / "empty.toml")  # workers would load the starters
    llm.respond = lambda request: answer(request, tiny.star_in(request.text) if len(request.text) > 1 else 3)
    train = ["train", "rating", "--from-db", "--base", base(), "--out", "heads", "--learning-rate", 0.01]
    hyoban.configure("hotel", aspects=ASPECTS, model=model)
    hyoban.refuses("needs --kind", *train, env=system.env)
    hyoban.refuses("no stored message of kind hotel", *train, "--kind", "hotel", env=system.env)

    workers = work(tiny.reviews(200))
    workers.accept({"id": "own", "text": "湯は最高だ。", "kind": "hotel", "ratings": {"風呂": 4}})
    workers.accept({"id": "0", "deleted": True})
    workers.drain()
    stored = {message.id: message.ratings for message in workers.database.run(labelled_messages, "hotel")}
    assert len(stored) == 200 and stored["own"] == {"風呂": 4, "食事": 5}

    hyoban(*train, "--kind", "hotel", env=system.env)
    gate = ["train", "gate", "--from-db", "--kind", "hotel", "--model", "heads", "--recall", 1]
    output = hyoban(*gate, env=system.env).stdout
    hyoban.configure("hotel", aspects=ASPECTS, model="heads", **tomllib.loads(output)["kinds"]["hotel"])

    work(tiny.reviews(60, seed=3), prefix="new-")
    decided = system.sql("SELECT text, star, decided_by FROM ratings WHERE id LIKE 'new-%'")
    assert len(decided) == 120 and all(row.star == tiny.star_in(row.text) for row in decided)
    assert {row.decided_by for row in decided if row.star > 2} == {"local"}
    assert sum(row.decided_by == "llm" for row in decided) >= 10  # of 20 low ratings
