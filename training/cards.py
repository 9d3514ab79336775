"""What the cards of rating models and of base models share."""

from typing import Any


def training_section(settings: dict[str, Any], history: list[tuple[float, float]], credit: str) -> list[str]:
    return [
        *(["", "## Data", "", credit.strip()] if credit else []),
        "",
        "## Training",
        "",
        "| Setting | Value |",
        "|---|---|",
        *(f"| {name.replace('_', ' ')} | {value} |" for name, value in settings.items()),
        "",
        "Dev loss by epoch (the lowest was kept): "
        + ", ".join(f"{loss:.4f} at {epoch:.2f}" for epoch, loss in history),
    ]
