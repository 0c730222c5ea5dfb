"""Text formatting that several packages share."""


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, such as "1 job" or "1,500 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
