import json
import os
import re
import shutil
import subprocess
from itertools import count
from urllib.parse import quote

import psycopg
import pytest

from db import results
from db.connection import Database
from pipeline.chain import Rating
from tests.support.system import System, encode
from worker.inbox.interface import Delivery
from worker.intake import sort_out, store

_numbers = count()


class Shelf:
    """Stores messages as intake does, with results that the test chooses."""

    def __init__(self, system):
        self.system = system
        self.settings = system.settings()
        self.database = Database(self.settings)
        self.connection = psycopg.connect(system.env["HYOBAN_DATABASE_URL"], autocommit=True)

    def accept(self, *messages):
        deliveries = [Delivery(encode(message)) for message in messages]
        self.database.run(store, sort_out(deliveries, self.settings), self.settings)

    def add(self, stars, day="2026-09-30", times=1, profile=None, evidence=None, mentioned=None, **fields):
        """`stars` is one star for 総合, or a star by aspect. The score is the star."""
        stars = stars if isinstance(stars, dict) else {"総合": stars}
        ids = [str(next(_numbers)) for _ in range(times)]
        message = {"text": "本文", "subject": "駅前ホテル", "created_at": f"{day}T12:00:00+09:00"} | fields
        self.accept(*(message | {"id": id} for id in ids))
        pks = [pk for (pk,) in self.connection.execute("SELECT pk FROM hyoban_data.messages WHERE id = ANY(%s)", [ids])]
        ratings = [
            Rating(
                aspect=aspect,
                star=star,
                score=star,
                decided_by="local",
                llm_star=None,
                mentioned=mentioned,
                evidence=evidence,
                model_version="r1",
            )
            for aspect, star in stars.items()
        ]
        self.database.run(results.store_ratings, dict.fromkeys(pks, ratings))
        if profile:
            first, second = sorted(profile, key=profile.get, reverse=True)[:2]
            mixed = "+".join(sorted([first, second])) if profile[first] * profile[second] >= 0.23 else None
            notes = {"description": "about", "stance": None, "logic": None, "style": None, "words": ["語"]}
            self.database.run(results.describe_corpora, "p1", dict.fromkeys(profile, notes))
            self.connection.execute(
                "INSERT INTO hyoban_data.profile_results"
                " (message_pk, label, likelihoods, mixed, cluster, model_version)"
                " SELECT unnest(%s::bigint[]), %s, %s, %s, %s, 'p1'",
                [pks, first, json.dumps(profile), mixed, list(profile).index(first)],
            )
        return ids[0]

    def close(self):
        self.connection.close()
        self.database.engine.dispose()


@pytest.fixture
def shelf(system):
    shelf = Shelf(system)
    yield shelf
    shelf.close()


@pytest.fixture
def stocked(shelf):
    """Something in every view."""
    hotel = {"profile": {"L": 0.1, "F": 0.8, "C": 0.1}}
    shelf.add(5, "2026-09-07", times=12, ratings={"総合": 4}, **hotel)
    shelf.add(1, times=4, ratings={"総合": 1}, evidence="本", profile={"L": 0.45, "F": 0.55, "C": 0})
    shelf.add({"総合": 4, "交通": 2}, "2026-08-03", subject="渓谷", kind="tourism", **hotel)
    economy = {"kind": "economy", "meta": {"question": "present"}}
    shelf.add({"景気": 5}, subject="北", ratings={"景気": 4}, **economy)
    shelf.add({"景気": 2}, subject="南", times=3, **economy)
    shelf.accept(b"not JSON")
    shelf.system.sql("""
        INSERT INTO hyoban_data.llm_calls (day, model, outcome, input_tokens, output_tokens, cost) VALUES
        (current_date, 'm', 'answered', 100, 20, 0.25), (current_date, 'm', 'answered', 50, 10, 0.5),
        (current_date, 'm', 'failed', 0, 0, NULL), (current_date, 'm', 'lost', 0, 0, NULL),
        (current_date, 'm', NULL, 0, 0, NULL)
    """)
    return shelf


@pytest.fixture
def role():
    """A new name, since roles belong to the whole server."""
    return f"reader_{next(_numbers)}"


@pytest.fixture
def log_in(system):
    def log_in(name, password):
        url = f"postgresql://{quote(name)}:{quote(password)}@{system.env['HYOBAN_DATABASE_URL'].partition('@')[2]}"
        return System(url, system.env["HYOBAN_BROKER_URL"], system.folder)

    return log_in


@pytest.fixture
def reader(system, role, log_in):
    system.run("grant", role, env={"HYOBAN_READER_PASSWORD": "secret"})
    return log_in(role, "secret")


@pytest.fixture
def browse(needs, tmp_path):
    """A page's body once its scripts have run, without them, and what it wrote to the console.

    The pages' policy forbids every request, so an attempt at one shows in the console.
    """
    names = ("chromium", "chromium-browser", "google-chrome")
    program = needs(next(filter(None, map(shutil.which, names)), None), "Chromium")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--enable-logging=stderr", "--virtual-time-budget=3000", f"--user-data-dir={tmp_path / 'browser'}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]

    def browse(page):
        command = [program, *flags, "--dump-dom", page.resolve().as_uri()]
        run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
        body = re.sub(r"(?s)<script nonce=.*?</script>", "", run.stdout).partition("<body")[2]
        return body, [line for line in run.stderr.splitlines() if ":CONSOLE" in line]

    return browse
