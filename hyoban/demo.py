"""A first run: the whole system on a synthetic sample."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from db.connection import Database
from hyoban.commands.reading import Reading
from hyoban.publishing import await_results, send
from hyoban.stack.supervisor import run_stack
from hyoban.terminal import print_table
from pipeline.settings import Settings

SAMPLE = Path(__file__).with_name("sample.jsonl")

_QUERIES = [
    """SELECT star, round(score::numeric, 2) AS score, label, left(text, 30) AS text
FROM ratings JOIN profiles USING (source, id)
WHERE aspect = '総合' ORDER BY md5(id) LIMIT 10""",
    """SELECT subject, count(*) AS reviews, round(avg(score)::numeric, 2) AS average
FROM ratings WHERE aspect = '総合' GROUP BY subject ORDER BY average""",
]


def run_demo(settings: Settings) -> None:
    print("Starting a private Postgres and Redis, intake and workers.")
    print(
        "The first run downloads a base model of about 480 MB and compiles it, which takes a few minutes.", flush=True
    )
    with TemporaryDirectory(prefix="hyoban-demo-") as folder, run_stack(Path(folder), settings, quiet=True) as stack:
        count, last = send(Reading(settings).messages(str(SAMPLE)), stack.settings)
        assert last
        print(f"Published {count} synthetic messages.", flush=True)
        await_results(stack.settings, last)
        database = Database(stack.settings)
        for query in _QUERIES:
            print(f"\n{query};\n")
            rows = database.run(lambda connection, sql: connection.execute(text(sql)).all(), query)
            print_table(rows[0]._fields, rows)
        database.engine.dispose()
    print("Stopped. `hyoban up` runs the same stack and keeps its data.")
