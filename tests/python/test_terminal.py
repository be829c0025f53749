"""A native process at a terminal, from Python and from the command."""

import os
import pty
import select
import signal
import sys
import termios

import cohab
import pytest


def test_a_process_gets_the_terminal_that_was_asked_for():
    with cohab.blocking.Sandbox(image="host") as box:
        assert box.exec(["tty"]).exit_code == 1
        assert box.exec(["stty", "size"], terminal=True).stdout == "24 80\r\n"
        script = "trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.01; done"
        process = box.spawn(["sh", "-c", script], terminal=(5, 6), stdout=cohab.PIPE)
        assert process.stdout.readline() == "5 6\r\n"
        process.resize(7, 8)
        assert process.stdout.readline() == "7 8\r\n"
        with pytest.raises(cohab.InvalidError, match="not 0 by 8"):
            process.resize(0, 8)


class Session:
    """`cohab exec` at a terminal of 30 by 100."""

    def __init__(self, *args):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.execv("/bin/sh", ["sh", "-c", 'stty rows 30 cols 100; exec "$@"', "sh", *cli(args)])
        self.shown = b""

    def type(self, keys, expected):
        os.write(self.fd, keys)
        while expected not in self.shown:
            assert select.select([self.fd], [], [], 120)[0], self.shown
            self.shown += os.read(self.fd, 4096)
        self.shown = self.shown.partition(expected)[2]

    def exit_code(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def is_cooked(self):
        return bool(termios.tcgetattr(self.fd)[3] & termios.ICANON)


def cli(args):
    return [sys.executable, "-m", "cohab", "exec", "--image", "host", *args]


def test_the_commands_bash_is_interactive():
    session = Session("--env", "PS1=ready> ", "bash", "--norc")
    session.type(b"", b"ready> ")
    session.type(b"stty size\r", b"30 100\r\n")
    # Ctrl-C ends the job, and neither the shell nor cohab.
    session.type(b"sh -c 'echo be''gan; exec sleep 9000'\r", b"began\r\n")
    session.type(b"\x03", b"ready> ")
    session.type(b"echo $?\r", b"130\r\n")
    session.type(b"exit 3\r", b"exit")
    assert session.exit_code() == 3
    assert session.is_cooked()


def test_the_terminal_is_restored_when_cohab_is_stopped():
    session = Session("sh", "-c", "echo began; sleep 9000")
    session.type(b"", b"began")
    assert not session.is_cooked()
    os.kill(session.pid, signal.SIGTERM)
    assert session.exit_code() == 143
    assert session.is_cooked()


@pytest.mark.parametrize(
    "args, shown",
    [(["--terminal", "never", "tty"], b"not a tty"), (["bundled:echo", "wasm"], b"wasm")],
)
def test_no_terminal_is_made_if_it_is_refused_or_the_program_is_a_component(args, shown):
    session = Session(*args)
    session.type(b"", shown)
    assert session.exit_code() < 2
