"""Input files, and regular expressions that have a fair chance of matching them."""

import re

from .dice import Dice, Grammar

WORDS = ("a", "b", "c", "ab", "abc", "aab", "ba", "Ab", "B", "cc", "1", "12", "3.5", "-7", "a_b")
SEPARATORS = (" ", " ", " ", "", "  ", ",", ":", r"\t", ".")

# In extended syntax. No group is repeated that can match nothing: glibc and POSIX disagree there.
REGEX: Grammar = {
    "regex": ("«branch»", "«branch»", "«branch»", "^«branch»", "«branch»$", "«branch»|«branch»"),
    "branch": ("«piece»", "«piece»", "«piece»«piece»", "«piece»«piece»«piece»", "«edge»"),
    "edge": (r"\<«atom»", r"«atom»\>", r"\<«atom»+\>", "(^| )«atom»", "«atom»( |$)"),
    "piece": ("«atom»", "«atom»", "«atom»«repeat»", "«atom»«repeat»", "«group»", "«group»«repeat»"),
    "group": ("(«atom»)", "(«atom»«piece»)", "(«atom»|«atom»«atom»)", "(«atom»+)"),
    "repeat": ("*", "*", "+", "+", "?", "{2}", "{1,2}", "{0,1}", "{2,}"),
    "atom": (
        *"aaabbbc1 ,..",
        *("[ab]", "[^a]", "[a-c]", "[^ ]", "[0-9]", "[]a]", "[a-]", r"\.", r"\w", r"\W", r"\s"),
        *("[[:alpha:]]", "[[:digit:]]", "[[:upper:]]", "[[:space:]]", "[^[:alnum:]]"),
    ),
}


def regex(dice: Dice, is_extended: bool) -> str:
    extended = dice.expand(REGEX, "«regex»", 5)
    return extended if is_extended else re.sub(r"[(){}|+?]", r"\\\g<0>", extended)


def write_file(dice: Dice, name: str) -> str:
    """A command that writes a few short lines, of which the last may lack its end."""
    lines = [
        "".join(word + dice.pick(SEPARATORS) for word in dice.some(WORDS, 3)) + dice.pick(WORDS)
        if dice.chance(0.9)
        else ""
        for _ in range(dice.between(0, 8) if dice.chance(0.2) else dice.between(4, 8))
    ]
    text = r"\n".join(lines) + (r"\n" if lines and dice.chance(0.85) else "")
    return f"printf -- '{text}' >{name}"
