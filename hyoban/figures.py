"""An evaluation's result as tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hyoban.terminal import print_table

_STARS = [f"★{star}" for star in range(1, 6)]


class Figure(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[Any]]


def _interval(figure: dict[str, Any]) -> str | None:
    return None if figure["value"] is None else "{value:.3f} ({low:.3f}-{high:.3f})".format(**figure)


def tables(result: dict[str, Any]) -> Iterator[Figure]:
    raters = result["raters"]

    def by_rater(title: str, rows: dict[str, list[Any]]) -> Figure:
        return Figure(title, ["", *raters], [[name, *values] for name, values in rows.items()])

    def by_star(name: str) -> dict[str, list[Any]]:
        return {star: [rater["by_star"][name][at] for rater in raters.values()] for at, star in enumerate(_STARS)}

    def overall(name: str) -> list[Any]:
        return [_interval(rater[name]) for rater in raters.values()]

    for measure in ("score", "star"):
        averages = {average: overall(f"{measure}_{average}") for average in ("micro", "macro")}
        yield by_rater(f"RMSE of {measure}", by_star(f"{measure}_rmse") | averages)
    yield by_rater("Precision", by_star("precision"))
    minority = "★" + ",".join(map(str, result["minority"]))
    yield by_rater("Recall", by_star("recall") | {f"{minority} as any of them": overall("minority_recall")})
    yield by_rater("F1", by_star("f1") | {"macro": overall("macro_f1")})
    errors = [rater["diffusion_error"] for rater in raters.values() if "diffusion_error" in rater]
    if errors:
        rows = {name.replace("_", " "): [error[name] for error in errors] for name in errors[0]}
        yield by_rater("Diffusion index, mean error in points", rows)
    for name, rater in raters.items():
        counts = [[star, *map(round, row)] for star, row in zip(_STARS, rater["confusion"], strict=True)]
        yield Figure(f"Confusion: {name}", ["true \\ predicted", *_STARS], counts)


def summary(result: dict[str, Any]) -> str:
    aspects = "、".join(result["aspects"])
    line = f"{result['texts']:,} texts ({result['split']}); mean over {aspects}; 95% bootstrap intervals in brackets."
    return line + (
        f" The gate skips {result['llm_calls_skipped']:.1%} of LLM calls." if "llm_calls_skipped" in result else ""
    )


def print_figures(result: dict[str, Any]) -> None:
    print(summary(result), end="\n\n")
    for title, headers, rows in tables(result):
        print_table(headers, rows, title)
