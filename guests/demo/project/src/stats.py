"""Summaries of a sample."""


def median(values: list[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2 == 1:
        return ordered[middle]
    before = ordered[middle + 1]
    return (before + ordered[middle]) / 2


def spread(values: list[float]) -> float:
    return max(values) - min(values)
