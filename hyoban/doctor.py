"""Checks of everything that hyoban depends on, as seen from this machine. None of them changes stored messages."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from db import control, dead_letters
from db.connection import Database
from migrations.upgrade import is_current
from pipeline.chain import HARMLESS, Chain
from pipeline.encoder.rater import choose_device
from pipeline.errors import HyobanError
from pipeline.settings import Settings
from worker.inbox import open_inbox

_INBOX_LOOKS = 30  # a tenth of a second apart; a working intake takes a batch well within that


class Finding(NamedTuple):
    subject: str
    well: bool
    remark: str  # of a fault, its cause and its fix


def examine(settings: Settings) -> Iterator[Finding]:
    """A check is left out when one that it depends on has failed, so that each fault is told once."""
    if (yield from _check("broker", _broker, settings)):
        with closing(open_inbox(settings)) as inbox:
            yield from (Finding("broker", False, risk) for risk in inbox.risks())
        yield from _check("inbox", _inbox, settings)
    migrated = False
    if (yield from _check("database", _database, settings)):
        migrated = yield from _check("migrations", _migrations, settings)
    has_device = yield from _check("device", _device, settings)
    if (yield from _check("kinds", lambda: ", ".join(settings.kinds))):
        chain = Chain(settings)
        for name in settings.kinds if has_device else ():
            yield from _check(f"kind {name}", _models, chain, name)
        yield from _check("LLM", _llm, settings)
    if migrated:
        for stage in _ask(settings, control.stage_states):
            yield from _check(f"stage {stage.stage}", _stage, stage, settings)
        yield Finding("dead letters", True, f"{_ask(settings, dead_letters.count):,}")


def _check(subject: str, look: Callable[..., str], *arguments: Any) -> Generator[Finding, None, bool]:
    """`look` describes what it found, or raises the fault."""
    try:
        finding = Finding(subject, True, look(*arguments))
    except HyobanError as error:
        finding = Finding(subject, False, str(error))
    yield finding
    return finding.well


def _ask(settings: Settings, action: Callable[[Connection], Any]) -> Any:
    database = Database(settings)
    try:
        return database.run(action)
    finally:
        database.engine.dispose()


def _broker(settings: Settings) -> str:
    with closing(open_inbox(settings)) as inbox:
        inbox.waiting()
    return f"answers by {settings.url('broker').partition(':')[0]}"


def _inbox(settings: Settings) -> str:
    with closing(open_inbox(settings)) as inbox:
        most = 0
        for _ in range(_INBOX_LOOKS):
            unread = inbox.waiting()
            if not unread or unread < most:
                return f"{unread:,} unread"
            most = unread
            time.sleep(0.1)
    raise HyobanError(f"{unread:,} unread and not going down; run `hyoban intake`, or read its log")


def _database(settings: Settings) -> str:
    query = "SELECT name, setting FROM pg_settings WHERE name IN ('server_version', 'fsync', 'synchronous_commit')"
    facts = dict(_ask(settings, lambda connection: connection.exec_driver_sql(query).all()))
    for name in ("fsync", "synchronous_commit"):
        if facts[name] == "off":
            raise HyobanError(f"a crash of Postgres can lose messages that intake has acknowledged; set `{name} = on`")
    return f"Postgres {facts['server_version'].split()[0]}"


def _migrations(settings: Settings) -> str:
    if not _ask(settings, is_current):
        raise HyobanError("the database is behind this release; run `hyoban migrate`")
    return "up to date"


def _device(settings: Settings) -> str:
    return f"{choose_device(settings)}, {settings.cores} thread(s)"


def _models(chain: Chain, name: str) -> str:
    """Load and run each of the kind's models."""
    chain.check(name)
    kind = chain.settings.kind(name)
    found = [
        f"{model} {rater.version} ({rater.runtime.description})" for model, rater in chain.try_raters(kind).items()
    ]
    profiler = chain.profiler(kind.profiler)
    profiler.profile([HARMLESS])
    return ", ".join([*found, f"{kind.profiler} {profiler.version}"])


def _llm(settings: Settings) -> str:
    """One request, of the shortest form that a worker would send."""
    kinds = [kind for kind in settings.kinds.values() if settings.uses_llm(kind)]
    if not kinds:
        return "not in use, so no text is sent to one"

    from pipeline.llm.answers import Unusable, count_tokens, read_answer
    from pipeline.llm.client import CallFailed, Client
    from pipeline.llm.prompt import Prompt

    prompt = Prompt.of(min(kinds, key=lambda kind: len(kind.aspects)), settings)
    try:
        response = Client(settings).ask(prompt, HARMLESS)
        if not read_answer(response, prompt, HARMLESS).judgements:
            raise HyobanError("it refused a harmless text; check its content filter and its context size")
    except Unusable as error:
        raise HyobanError(f"{error}; check HYOBAN_LLM_FORMAT and HYOBAN_LLM_PARAMETERS") from None
    except CallFailed as error:
        fix = "" if "; check" in str(error) else "; check the server, its rate limits and HYOBAN_LLM_TIMEOUT_SECONDS"
        raise HyobanError(f"{error}{fix}") from None
    return f"{prompt.model} answered, for {sum(count_tokens(response)):,} tokens"


def _stage(stage: Row[Any], settings: Settings) -> str:
    if trouble := control.trouble(stage):
        raise HyobanError(trouble)
    if not stage.workers and (stage.stage != "llm" or settings.llm_model):
        raise HyobanError(f"no worker; run `hyoban worker --queues {stage.stage}`")
    oldest = f", the oldest for {timedelta(seconds=round(stage.oldest_seconds))}" if stage.waiting else ""
    return f"{stage.workers} worker(s), {stage.waiting:,} waiting{oldest}"
