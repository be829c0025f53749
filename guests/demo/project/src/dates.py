"""The Gregorian calendar."""


def is_leap(year: int) -> bool:
    if year % 100 == 0:
        return year % 400 != 0
    return year % 4 == 0


def days_in_month(year: int, month: int) -> int:
    if month < 1 or month > 12:
        raise ValueError(f"there is no month {month}")
    if month == 2:
        return 28 + is_leap(year)
    return 30 if month in (4, 6, 9, 11) else 31
