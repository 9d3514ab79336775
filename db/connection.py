"""Transactions, and telling an outage from a fault."""

import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import psycopg
import structlog
from sqlalchemy import Connection, create_engine, exc, make_url
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from db.tables import SCHEMA
from pipeline.errors import HyobanError
from pipeline.settings import Settings

_P = ParamSpec("_P")
_R = TypeVar("_R")
# SQLSTATE prefixes that pass with time: connection, read-only standby, idle time-out, log-in, no database yet,
# deadlock, resources, lock time-out, shutdown, I/O.
_PASSING = ("08", "25006", "25P03", "28", "3D", "40", "53", "55P03", "57", "58")
_NOT_MIGRATED = ("3F000", "42P01", "42703")
# Without these, a frozen process would keep its rows locked, and a cut cable would go unnoticed for hours.
_MOST_IDLE_IN_TRANSACTION = "10s"
_CONNECTION = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}

log = structlog.get_logger()


class DatabaseDown(HyobanError):
    """The same transaction may succeed later."""


class DatabaseRefused(HyobanError):
    """The database is up and will not take this transaction."""


class Database:
    def __init__(self, settings: Settings) -> None:
        try:
            url = make_url(settings.url("database")).set(drivername="postgresql+psycopg")
        except (exc.ArgumentError, ValueError):
            raise HyobanError("HYOBAN_DATABASE_URL must look like postgresql://user:password@host/name") from None
        self.engine = create_engine(
            url,
            # No prepared statements, and no settings that outlive a transaction: PgBouncer may be in between.
            connect_args={key: value for key, value in _CONNECTION.items() if key not in url.query}
            | {"prepare_threshold": None, "client_encoding": "utf8"},
            pool_size=4,
            max_overflow=4,
            hide_parameters=True,
        )

    def run(self, action: Callable[Concatenate[Connection, _P], _R], *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Do `action` in one transaction."""
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(
                    f"SET LOCAL search_path = {SCHEMA}, public; SET LOCAL jit = off;"
                    f"SET LOCAL idle_in_transaction_session_timeout = '{_MOST_IDLE_IN_TRANSACTION}'"
                )
                return action(connection, *args, **kwargs)
        except exc.TimeoutError:
            raise DatabaseDown("every database connection is busy") from None
        except exc.DBAPIError as error:
            raise _translate(error) from None

    def insist(self, action: Callable[[Connection], _R], pause: Callable[[float], Any] = time.sleep) -> _R:
        """Repeat `action` until it commits. A commit that raised may have succeeded, so it must be safe to repeat."""
        retrying = Retrying(
            retry=retry_if_exception_type(DatabaseDown),
            wait=wait_random_exponential(0.1, max=2),
            before_sleep=_log_wait,
            sleep=pause,
        )
        return retrying(self.run, action)


def _log_wait(state: RetryCallState) -> None:
    if state.attempt_number % 30 == 1 and state.outcome:
        log.warning("waiting for the database", reason=str(state.outcome.exception()))


def _translate(error: exc.DBAPIError) -> HyobanError:
    """Data errors are named by class alone, since their messages quote the values."""
    cause = error.orig
    state = getattr(cause, "sqlstate", None) or ""
    summary = (str(cause).splitlines() or [""])[0]
    if state.startswith(_NOT_MIGRATED):
        return DatabaseDown("the database lacks hyoban's tables; run `hyoban migrate`")
    lost = not state and isinstance(cause, psycopg.OperationalError | psycopg.InterfaceError)
    if lost or error.connection_invalidated or state.startswith(_PASSING):
        return DatabaseDown(f"the database is unavailable; check Postgres and HYOBAN_DATABASE_URL ({summary})")
    if state == "42501":
        return DatabaseDown(f"the user in HYOBAN_DATABASE_URL lacks a privilege ({summary})")
    return DatabaseRefused(f"the database refused it: {type(cause).__name__} {state}".strip())
