"""Runs a batch on a Ray cluster, with the inputs, results and resume of `cohab run --tasks`."""

from ._driver import Summary, run

__all__ = ["Summary", "run"]
