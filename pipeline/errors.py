"""Errors that users can fix, and so are shown as one line."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class HyobanError(Exception):
    """The message names the cause and, where there is one, the fix."""


def explain(error: "ValidationError") -> str:
    """Name each field at fault, without quoting its value: values may be users' text or secrets."""
    faults = []
    for fault in error.errors()[:5]:
        field = ".".join(str(part)[:64] for part in fault["loc"])
        problem = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{field}: {problem}" if field else problem)
    return "; ".join(faults)
