"""grep with random patterns and options."""

from shlex import quote

from .dice import Dice
from .text import WORDS, regex, write_file

OPTIONS = (
    *("-i", "-v", "-w", "-x", "-c", "-l", "-L", "-q", "-o", "-o", "-n", "-n", "-b", "-H", "-h"),
    *("-s", "-Z", "-z", "-m1", "-m2", "-m0", "-A1", "-B1", "-C1", "-A0", "-2", "--color=always"),
    *("--label=in", "--group-separator=+", "--no-group-separator"),
)
USES = ("{} f", "{} f", "{} f g", "{} <f", "cat f | {} - g", "{} f none", "{} g f >out")


def command(dice: Dice) -> str:
    syntax = dice.pick(("-G", "-E", "-E", "-F"))
    patterns = [
        dice.pick(WORDS) if syntax == "-F" else regex(dice, syntax == "-E")
        for _ in range(2 if dice.chance(0.2) else 1)
    ]
    words = ["grep", syntax, *dice.some(OPTIONS, 3), *(f"-e {quote(p)}" for p in patterns)]
    return dice.pick(USES).format(" ".join(words)) + '; echo "=$?"'


def script(dice: Dice) -> str:
    files = [write_file(dice, name) for name in "fg"]
    return "\n".join(files + [command(dice) for _ in range(4)])
