"""The machine's own git, as a command and as a server on loopback."""

import os
import subprocess
from contextlib import contextmanager

from servers import serving

IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in [("NAME", "A"), ("EMAIL", "a@example.com")]
}
ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **IDENTITY}


def native(directory, script, input=None):
    """Runs a script under bash, and returns its stdout."""
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env=ENVIRONMENT,
        input=input,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def backend(root):
    """Answers requests with `git http-backend`, for the repositories in `root`."""

    def respond(http):
        path, _, query = http.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": http.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": http.headers.get("content-type", ""),
        }
        command, env = ["git", "http-backend"], ENVIRONMENT | variables
        output = subprocess.run(command, env=env, input=http.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        http.reply(int(headers.pop("Status", "200").split()[0]), body, headers)

    return respond


@contextmanager
def git_server(respond):
    """Yields the server's URL."""
    with serving(respond) as address:
        yield f"http://{address}"
