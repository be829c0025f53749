"""sed with random scripts. Jumps only lead forward, so that every script ends."""

from shlex import quote

from .dice import Dice
from .text import regex, write_file

PLAIN = (
    *"pppdnNNgGhHxxPlz=",
    *("$!N", "q", "q3", "Q", "l 5", "y/abc/xyz/", r"y/ /\n/", "b end", "t end", "T end"),
    *("a one", r"a\  two", "i one", "i\\\none\\\ntwo", "c new", "r g", "R g", "w out", "W out"),
)
REPLACEMENTS = ("", "x", "&", "[&]", "&&", r"\n", r"\t", r"\&", r"\U&", r"\u&", r"\L&\E-", r"\/")
FLAGS = ("", "", "g", "g", "g", "2", "2g", "p", "gp", "I", "gI", "w out")
USES = ("{} f", "{} f", "{} f g", "{} <f", "{} -s f g", "{} -i f", "{} -i.old f", "{} f none g")


def address(dice: Dice, is_extended: bool) -> str:
    def one(*others: str) -> str:
        if dice.chance(0.4):
            return f"/{regex(dice, is_extended)}/" + ("I" if dice.chance(0.1) else "")
        return dice.pick(("1", "2", "3", "5", "$", *others))

    if dice.chance(0.4):
        return ""
    if dice.chance(0.6):
        chosen = one("1~2", "0~3", "2~0")
    elif dice.chance(0.15):
        chosen = f"0,/{regex(dice, is_extended)}/"
    else:
        chosen = f"{one()},{one('+1', '+2', '~2', '~4')}"
    return chosen + ("!" if dice.chance(0.2) else "")


def substitution(dice: Dice, is_extended: bool) -> str:
    pattern = regex(dice, is_extended)
    replacement = "".join(dice.some(REPLACEMENTS, 2))
    # With two ways to match the same text, glibc's choice of groups is not POSIX's.
    if "(" in pattern and "|" not in pattern and dice.chance(0.6):
        replacement += r"<\1>"
    return f"s/{pattern}/{replacement}/{dice.pick(FLAGS)}"


def commands(dice: Dice, is_extended: bool, depth: int) -> list[str]:
    lines = []
    for _ in range(dice.between(1, 3)):
        where = address(dice, is_extended)
        if depth > 0 and dice.chance(0.15):
            lines += [where + "{", *commands(dice, is_extended, depth - 1), "}"]
        elif dice.chance(0.4):
            lines.append(where + substitution(dice, is_extended))
        else:
            action = dice.pick(PLAIN)
            takes_no_address = action[0] == "$" or (action[0] in "qQ" and "," in where)
            lines.append(action if takes_no_address else where + action)
    return lines


def command(dice: Dice) -> str:
    is_extended = dice.chance(0.5)
    lines = commands(dice, is_extended, 2)
    if any(line.endswith(" end") for line in lines):
        lines.append(":end")
    if dice.chance(0.05):
        lines = ["$!N", *(line for line in lines if line[-1] not in "gGxn" and "s/" not in line)]
        lines += ["P", "D"]
    words = ["sed", *(["-E"] if is_extended else []), *(["-n"] if dice.chance(0.25) else [])]
    words += [f"-e {quote(line)}" for line in lines]
    return dice.pick(USES).format(" ".join(words)) + '; echo "=$?"'


def script(dice: Dice) -> str:
    files = [write_file(dice, name) for name in "fg"]
    return "\n".join(files + [command(dice) for _ in range(3)])
