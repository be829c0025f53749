import unittest

from paging import page, page_count


class Paging(unittest.TestCase):
    def test_a_part_of_a_page_counts(self) -> None:
        self.assertEqual([page_count(items, 2) for items in range(5)], [0, 1, 1, 2, 2])

    def test_every_item_is_on_a_page(self) -> None:
        pages = ["".join(page(list("abcde"), number, 2)) for number in (1, 2, 3)]
        self.assertEqual(pages, ["ab", "cd", "e"])

    def test_other_pages_are_refused(self) -> None:
        for number in (0, 4):
            self.assertRaises(IndexError, page, list("abcde"), number, 2)
