import calendar
import unittest

from dates import days_in_month


class Dates(unittest.TestCase):
    def test_months_match_the_standard_library(self) -> None:
        for year in (1900, 2000, 2023, 2024):
            for month in range(1, 13):
                self.assertEqual(days_in_month(year, month), calendar.monthrange(year, month)[1])

    def test_other_months_are_refused(self) -> None:
        for month in (0, 13):
            self.assertRaises(ValueError, days_in_month, 2024, month)
