"""A first run: the whole system on a synthetic sample."""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from db.connection import Database
from hyoban.commands.reading import Reading
from hyoban.commands.report import REPORT
from hyoban.publishing import await_results, send
from hyoban.report.facts import Scope
from hyoban.report.pages import write_report
from hyoban.stack.supervisor import run_stack
from hyoban.terminal import print_table
from pipeline.settings import Settings

SAMPLE = Path(__file__).with_name("sample.jsonl")

_QUERIES = [
    """SELECT star, round(score::numeric, 2) AS score, writer_star::int, left(text, 28) AS text
FROM ratings WHERE aspect = '総合' AND writer_star IS NOT NULL ORDER BY md5(id) LIMIT 8""",
    """SELECT subject, count(*) AS reviews, round(avg(score)::numeric, 2) AS average,
    count(*) FILTER (WHERE star <= 2) AS low
FROM ratings WHERE aspect = '総合' GROUP BY subject ORDER BY average""",
    "SELECT kind, label, count(*) FROM profiles GROUP BY kind, label ORDER BY kind, label",
    """SELECT month, round(avg(score - 1) * 25)::int AS diffusion_index,
    round(avg(writer_star - 1) * 25)::int AS reported
FROM ratings WHERE aspect = '景気' GROUP BY month ORDER BY month""",
]


def run_demo(settings: Settings) -> None:
    print("Starting a private Postgres and Redis, intake and workers.")
    print(
        "The first run downloads a base model of about 480 MB and compiles it, which takes a few minutes.", flush=True
    )
    with TemporaryDirectory(prefix="hyoban-demo-") as folder, run_stack(Path(folder), settings, quiet=True) as stack:
        sent = send(Reading(settings).messages(str(SAMPLE)), stack.settings)
        print(f"Published {sent.count} synthetic messages.", flush=True)
        await_results(stack.settings, sent)
        database = Database(stack.settings)
        for query in _QUERIES:
            print(f"\n{query};\n")
            rows = database.run(lambda connection, sql: connection.execute(text(sql)).all(), query)
            print_table(rows[0]._fields, rows)
        write_report(REPORT, database, Scope(), "ja", datetime.now(settings.timezone))
        database.engine.dispose()
    print("Stopped. `hyoban up` runs the same stack and keeps its data.")
    print(f"Open the report in a browser: {REPORT.resolve().as_uri()}")
