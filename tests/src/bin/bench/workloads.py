"""Computations of a few tenths of a second. The argument names one, whose result is printed."""

import json
import re
import sys
from dataclasses import dataclass


def calls(n: int = 32) -> int:
    return n if n < 2 else calls(n - 1) + calls(n - 2)


def floats() -> int:
    position, speed = 1.0, 0.0
    for _ in range(4_000_000):
        speed -= position * 0.001
        position += speed * 0.001
    return round(position * 1e6)


@dataclass
class Point:
    x: int
    y: int

    def step(self) -> "Point":
        return Point(self.y, (self.x + self.y) % 1009)


def objects() -> int:
    point = Point(0, 1)
    for _ in range(1_500_000):
        point = point.step()
    return point.x


def dicts() -> int:
    counts: dict[str, int] = {}
    for n in range(1_500_000):
        word = f"word{n % 5003}"
        counts[word] = counts.get(word, 0) + 1
    return len(counts)


def regex() -> int:
    text = "".join(f"user{n}@example.com took {n % 977} ms\n" for n in range(100_000))
    return sum(len(re.findall(r"(\w+)@(\w+)\.com took (\d+7) ms", text)) for _ in range(3))


def round_trips() -> int:
    rows = [{"id": n, "name": f"row {n}", "tags": ["a", "b"], "ok": True} for n in range(10_000)]
    return sum(len(json.loads(json.dumps(rows))) for _ in range(15))


def sorting() -> int:
    pairs = [(n * 1009 % 100_003, str(n)) for n in range(400_000)]
    return sorted(pairs)[200_000][0]


work = round_trips if sys.argv[1] == "json" else globals()[sys.argv[1]]
print(work())
