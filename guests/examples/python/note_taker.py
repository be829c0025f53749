"""An agent that keeps notes in the shared workspace and counts its messages."""

import os

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.types import Request


class Handler(exports.Handler):
    count = 0

    def handle(self, request: Request) -> str:
        self.count += 1
        text = request.text()
        role = os.environ.get("ROLE")
        if role is None:
            raise Err("set ROLE")
        try:
            with open("/notes.txt", "a", encoding="utf-8") as notes:
                notes.write(f"{role}: {text}\n")
        except OSError as error:
            # Any exception but `Err` would end the agent.
            raise Err(str(error)) from error
        return f"python agent {role} answered message {self.count}: {text}"
