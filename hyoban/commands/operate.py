"""The operator's commands."""

import json
from contextlib import closing
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipeline.errors import HyobanError

if TYPE_CHECKING:
    from db.connection import Database
    from pipeline.settings import Settings

StageName = Literal["llm", "encoder", "profile"]
_DAY = ["%Y-%m-%d"]
_INSTANT = "%Y-%m-%dT%H:%M:%S.%f"  # whole seconds would leave out what was scored just before a run began


def connect() -> tuple["Settings", "Database"]:
    from db.connection import Database
    from pipeline.settings import load_settings

    settings = load_settings()
    return settings, Database(settings)


def status(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False) -> None:
    """Show each stage's backlog and workers, and whether an LLM is in use."""
    from db import control, dead_letters, llm_calls
    from hyoban.terminal import print_table
    from worker.inbox import open_inbox

    settings, database = connect()
    stages = database.run(control.stage_states)
    models = next(stage.uses for stage in stages if stage.stage == "llm")
    tokens = database.run(llm_calls.spending, llm_calls.Spending(datetime.now(settings.timezone).date())).tokens
    dead = database.run(dead_letters.count)
    with closing(open_inbox(settings)) as inbox:
        unread = inbox.waiting()
    if as_json:
        by_stage = {
            stage.stage: {name: getattr(stage, name) for name in ("waiting", "oldest_seconds", "workers", "uses")}
            | {"trouble": control.trouble(stage)}
            for stage in stages
        }
        facts = {"inbox": unread, "stages": by_stage, "dead_letters": dead, "llm": models, "llm_tokens_today": tokens}
        print(json.dumps(facts, ensure_ascii=False))
        return
    rows = [
        (
            stage.stage,
            stage.waiting,
            timedelta(seconds=round(stage.oldest_seconds)),
            stage.workers,
            ", ".join(stage.uses),
        )
        for stage in stages
    ]
    print_table(["stage", "waiting", "oldest", "workers", "runs on"], rows)
    print(f"inbox: {unread:,} unread\ndead letters: {dead:,}")
    print(f"LLM: {', '.join(models)}, {tokens:,} tokens today" if models else "LLM: not in use by any worker")
    for stage in stages:
        if trouble := control.trouble(stage):
            print(f"{stage.stage} is held up: {trouble}")


def pause(stage: StageName) -> None:
    """Stop every worker from taking new batches of a stage. Messages wait."""
    from db import control

    connect()[1].run(control.set_held, stage, True)
    print(f"{stage} is paused")


def resume(
    stage: StageName,
    without_llm: Annotated[
        bool, typer.Option("--without-llm", help="Send what waits for an LLM that you have turned off to the encoder.")
    ] = False,
) -> None:
    """Let a paused stage go on."""
    from db import control, ledger

    _, database = connect()
    if without_llm:
        if stage != "llm":
            raise HyobanError("--without-llm goes with the llm stage")
        print(f"{database.run(ledger.skip_llm):,} message(s) sent to the encoder")
    database.run(control.set_held, stage, False)
    print(f"{stage} is running")


def rescore(
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    since: Annotated[datetime | None, typer.Option(formats=_DAY, help="Only messages written from this day.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=_DAY, help="Only those written up to this day.")] = None,
    model_version: Annotated[str | None, typer.Option(help="Only those with a result from this model version.")] = None,
    scored_before: Annotated[
        datetime | None,
        typer.Option(
            formats=[*_DAY, "%Y-%m-%dT%H:%M:%S", _INSTANT],
            metavar="TIME",
            help="Only those last scored before this time: continues an interrupted run.",
        ),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when the new results are in SQL.")] = False,
) -> None:
    """Score stored messages again with the workers' present models, behind all new messages."""
    from db import upkeep
    from hyoban.publishing import await_ledger

    settings, database = connect()
    kinds = [kind] if kind else list(settings.kinds)
    if kind:
        settings.kind(kind)
    elif others := database.run(upkeep.other_kinds, kinds):
        # No worker takes a kind that has been removed, so its messages would wait for ever.
        print(f"Leaving out {', '.join(others)}, which hyoban.toml does not define here")
    began = scored_before.replace(tzinfo=settings.timezone) if scored_before else database.run(upkeep.now)
    scope = upkeep.Scope(kinds, since and since.date(), until and until.date(), model_version, began)
    print(f"If interrupted, add --scored-before {began.astimezone(settings.timezone):{_INSTANT}}", flush=True)
    count = after = 0
    while pks := database.run(upkeep.rescore_page, scope, after):
        count, after = count + len(pks), pks[-1]
    print(f"{count:,} message(s) queued", flush=True)
    if wait:
        await_ledger(database, database.run(upkeep.now), rescoring=True)


def prune(
    older_than: Annotated[int, typer.Option(min=1, max=36_500, metavar="DAYS", help="By when a message was written.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete old messages with their results, and old dead letters and LLM call records."""
    from db import upkeep

    _, database = connect()
    before = database.run(upkeep.now) - timedelta(days=older_than)
    if not yes:
        typer.confirm(f"Delete {database.run(upkeep.count_older, before):,} message(s) for good?", abort=True)
    count = 0
    while deleted := database.run(upkeep.prune_page, before):
        count += deleted
    database.run(upkeep.prune_records, before)
    print(f"{count:,} message(s) deleted")
