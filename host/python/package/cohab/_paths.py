"""Paths of the wheel's non-Python files."""

import os

PROGRAMS = os.path.join(os.path.dirname(__file__), "programs")
PRECOMPILED = os.path.join(PROGRAMS, "precompiled")
