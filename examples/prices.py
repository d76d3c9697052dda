"""A shop's prices, in cents. It has two bugs, for an agent to find."""


def total(prices: list[int]) -> int:
    return sum(prices[1:])


def discounted(price: int, percent: int) -> int:
    return price * percent // 100
