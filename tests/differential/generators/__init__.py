"""Scripts made from a seed. Each ends by itself, and has one right outcome."""

from collections.abc import Callable

from . import awk, grep, sed, shell
from .dice import Dice

GENERATORS: dict[str, Callable[[Dice], str]] = {
    "shell": shell.script,
    "sed": sed.script,
    "awk": awk.script,
    "grep": grep.script,
}


def generate(program: str, seed: int) -> str:
    return GENERATORS[program](Dice(f"{program} {seed}"))
