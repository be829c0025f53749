"""What `--help` says."""

import re
import shlex


def helps(cohab, *command):
    text = cohab(*command, "--help").stdout
    yield command, text
    listed = text.partition("Commands:")[2].partition("Options:")[0]
    for name in set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help"}:
        yield from helps(cohab, *command, name)


def test_each_command_has_an_example_with_flags_that_it_takes(cohab):
    pages = dict(helps(cohab))
    assert ("image", "build") in pages
    for command, text in pages.items():
        usage, _, examples = text.partition("Examples:\n")
        assert " ".join(["cohab", *command]) in examples
        for line in examples.split("\n\n")[0].splitlines():
            flags = [word for word in shlex.split(line) if word.startswith("--")]
            assert [flag for flag in flags if flag not in usage] == [], line
