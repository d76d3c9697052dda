import unittest

from prices import discounted, total


class Prices(unittest.TestCase):
    def test_a_total_counts_every_item(self):
        self.assertEqual(total([450, 320, 2400]), 3170)

    def test_a_discount_is_taken_off(self):
        self.assertEqual(discounted(2400, 25), 1800)


if __name__ == "__main__":
    unittest.main()
