"""What the tests of the `llm` agent read from a run."""

WRITE = ("write_file", {"path": "f", "content": "x"})


def reply(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


def error(done):
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def emitted(cohab, kind):
    return [entry["data"] for entry in cohab.events(f"guest.{kind}")]
