"""Filling the templates. Each page is one file, whose policy lets it load nothing and run no script but its own."""

import secrets
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from db.connection import Database
from hyoban import figures
from hyoban.report.charts import COLOURS, draw
from hyoban.report.facts import Scope, gather
from hyoban.terminal import spell

_TEMPLATES = Environment(
    loader=PackageLoader("hyoban.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"cell": spell, "percent": "{:.1%}".format}


def write_report(path: Path, database: Database, scope: Scope, language: str, now: datetime) -> None:
    facts = database.run(gather, scope)
    words = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))[language]
    charts = draw(facts, words)
    values = {"facts": facts, "scope": scope, "words": words, "now": now, "charts": charts, "colours": COLOURS}
    _write(path, "report.html", language, plotly=get_plotlyjs() if charts else "", **values)


def write_evaluation(path: Path, result: dict[str, Any]) -> None:
    _write(path, "evaluation.html", "en", summary=figures.summary(result), figures=figures.tables(result))


def _write(path: Path, template: str, language: str, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(language=language, nonce=secrets.token_hex(16), **values)
    path.write_text(page, encoding="utf-8")
