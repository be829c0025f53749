"""A runtime for verifiers: `type = "custom"`, `import_path = "cohab.verifiers.CohabBackend"`.

The harness that goes with it has the id `cohab-llm`.
"""

from ._backend import CohabBackend, CohabConfig

__all__ = ["CohabBackend", "CohabConfig"]
