"""How long a failed message waits."""


def back_off(failures: int) -> float:
    """Seconds: half of one after the first failure, doubling up to 16."""
    return 0.25 * 2 ** min(failures, 6)
