"""Logs are JSON lines on standard error. They hold no message text and no secret."""

import logging
import sys
import traceback
from typing import Any

import structlog


def configure_logs() -> None:
    stamped: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    render = structlog.processors.JSONRenderer(ensure_ascii=False)
    structlog.configure([*stamped, render], logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    handler = logging.StreamHandler()
    handler.addFilter(_without_bodies)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=stamped))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def describe(error: BaseException) -> str:
    """An unexpected error's type and place. Its message is left out, as it may quote a user's text."""
    frames = traceback.extract_tb(error.__traceback__)
    return type(error).__name__ + (f" in {frames[-1].name}, line {frames[-1].lineno}" if frames else "")


def _without_bodies(record: logging.LogRecord) -> bool:
    """Celery dumps the bodies of messages that it cannot route, after the first line, and tasks' arguments."""
    if record.name.startswith(("celery", "kombu")):
        record.msg = record.getMessage().strip().partition("\n")[0].partition(" [type:")[0][:200]
        record.args, record.exc_info = None, None
    return True
