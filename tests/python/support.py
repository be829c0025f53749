"""Small helpers that several test modules share."""

import asyncio
import re
from pathlib import Path

DOCS = Path(__file__).absolute().parents[2] / "docs"
# A registry's name for the test image, by an alias that conftest.py sets.
BASE_IMAGE = "registry.invalid/base:1"


def sh(script):
    return ["sh", "-c", script]


def probe(script):
    return ["probe-process", script]


async def first(events, kind, **fields):
    """Waits for the first such event."""
    async with asyncio.timeout(120):
        async for event in events:
            if event["kind"] == kind and fields.items() <= event.items():
                return event
    raise AssertionError(f"the sandbox closed with no {kind} event with {fields}")


def examples(page, language="python"):
    """Each code block of a page of the manual, with the heading that it is under."""
    found, heading = [], None
    pattern = r"^#+ ([^\n]+)$|^```(\w*)\n(.*?)^```$"
    for match in re.finditer(pattern, (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
        heading = match[1] or heading
        if match[2] == language:
            found.append((heading, match[3]))
    return found
