"""The state of stages and workers: pauses, heartbeats, and what `hyoban status` shows."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, text

_PAUSE = text("""
    UPDATE stages SET paused_until = clock_timestamp() + :seconds * interval '1 s', pause_reason = :reason
    WHERE name = :stage AND paused_until < clock_timestamp() + :seconds * interval '1 s'
""")

_REPORT = text("""
    INSERT INTO workers (name, stage, uses, problem) VALUES (:name, :stage, :uses, :problem)
    ON CONFLICT (name, stage) DO UPDATE SET uses = excluded.uses, problem = excluded.problem, seen_at = now()
""")

_STAGES = text("SELECT * FROM public.stage_status ORDER BY array_position('{llm,encoder,profile}', stage)")


def pause(connection: Connection, stage: str, seconds: float, reason: str) -> None:
    """Stop every worker of the stage from claiming for a while. A longer pause is never shortened."""
    connection.execute(_PAUSE, {"stage": stage, "seconds": seconds, "reason": reason})


def is_paused(connection: Connection, stage: str) -> bool:
    query = text("SELECT held OR paused_until > clock_timestamp() FROM stages WHERE name = :stage")
    return connection.execute(query, {"stage": stage}).scalar_one()


def set_held(connection: Connection, stage: str, held: bool) -> None:
    """An operator's pause. Lifting it also ends an automatic one."""
    query = text("""
        UPDATE stages SET held = :held, paused_until = CASE WHEN :held THEN paused_until ELSE now() END,
            pause_reason = CASE WHEN :held THEN pause_reason END
        WHERE name = :stage
    """)
    connection.execute(query, {"stage": stage, "held": held})


def report(connection: Connection, name: str, stage: str, uses: str | None, problem: str | None) -> None:
    connection.execute(_REPORT, {"name": name, "stage": stage, "uses": uses, "problem": problem})


def sign_off(connection: Connection, name: str) -> None:
    """Also clears away workers that died without signing off."""
    query = text("DELETE FROM workers WHERE name = :name OR seen_at < now() - interval '1 hour'")
    connection.execute(query, {"name": name})


def forget_workers(connection: Connection) -> None:
    """Those that are alive report again within seconds."""
    connection.execute(text("DELETE FROM workers"))


def llm_is_in_use(connection: Connection) -> bool:
    query = text("SELECT cardinality(uses) > 0 FROM public.stage_status WHERE stage = 'llm'")
    return connection.execute(query).scalar_one()


def stage_states(connection: Connection) -> Sequence[Row[Any]]:
    return connection.execute(_STAGES).all()


def trouble(stage: Row[Any]) -> str | None:
    """Why one of `stage_states` is not working, if it is not."""
    if stage.waiting and not stage.workers:
        return stage.paused or f"no worker; run `hyoban worker --queues {stage.stage}`"
    # A worker with no LLM is nothing to report until a message needs one.
    problems = stage.problems if stage.waiting or stage.stage != "llm" else []
    return "; ".join(filter(None, [stage.paused, *problems])) or None
