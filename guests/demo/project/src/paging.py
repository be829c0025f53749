"""Splitting a list into pages, which are numbered from 1."""


def page_count(items: int, size: int) -> int:
    return (items + size - 1) // size


def page(items: list[str], number: int, size: int) -> list[str]:
    if number < 1:
        raise IndexError(number)
    if number >= page_count(len(items), size):
        raise IndexError(number)
    start = (number - 1) * size
    return items[start : start + size]
