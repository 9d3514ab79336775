"""`hyoban doctor`"""

import typer


def doctor() -> None:
    """Check the servers, models, device, LLM and workers, and name each fix. Exits with 1 if there is a fault."""
    from hyoban.doctor import examine
    from hyoban.terminal import printable
    from pipeline.settings import load_settings

    faults = 0
    for subject, well, remark in examine(load_settings()):
        print(printable(f"{'ok' if well else 'FAULT':5}  {subject}: {remark}"), flush=True)
        faults += not well
    if faults:
        raise typer.Exit(1)
