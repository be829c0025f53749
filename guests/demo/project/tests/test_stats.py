import unittest

from stats import median, spread


class Stats(unittest.TestCase):
    def test_median_of_an_odd_sample(self) -> None:
        self.assertEqual(median([9, 1, 4]), 4)

    def test_median_of_an_even_sample(self) -> None:
        self.assertEqual(median([9, 1, 4, 2]), 3)

    def test_spread(self) -> None:
        self.assertEqual(spread([9, 1, 4]), 8)
