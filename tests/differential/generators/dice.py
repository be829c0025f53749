"""Random choices, and grammars to make them from."""

import random
import re
from collections.abc import Mapping, Sequence

# Each rule's alternatives, in which `«rule»` stands for a rule. The first must lead to an end.
Grammar = Mapping[str, Sequence[str]]

RULE = re.compile("«(.*?)»")


class Dice:
    """Uses only `random()`, whose sequence Python keeps the same from one version to the next."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed).random

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def between(self, low: int, high: int) -> int:
        return low + int(self.random() * (high - low + 1))

    def pick(self, choices: Sequence[str]) -> str:
        return choices[self.between(0, len(choices) - 1)]

    def some(self, choices: Sequence[str], most: int) -> list[str]:
        return [self.pick(choices) for _ in range(self.between(0, most))]

    def expand(self, grammar: Grammar, text: str, depth: int) -> str:
        """Below `depth` levels, a rule that can nest takes its first alternative."""

        def replace(found: re.Match[str]) -> str:
            choices = grammar[found[1]]
            chosen = self.pick(choices)
            if depth <= 0 and RULE.search(chosen):
                chosen = choices[0]
            return self.expand(grammar, chosen, depth - 1)

        return RULE.sub(replace, text)
