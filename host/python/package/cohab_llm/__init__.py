"""The verifiers harness `cohab-llm`. verifiers finds a harness only as a top-level package."""

from cohab.verifiers._harness import LlmHarness, LlmHarnessConfig

__all__ = ["LlmHarness", "LlmHarnessConfig"]
