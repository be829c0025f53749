"""Where the wheel keeps what is not Python."""

import os

PROGRAMS = os.path.join(os.path.dirname(__file__), "programs")
PRECOMPILED = os.path.join(PROGRAMS, "precompiled")
