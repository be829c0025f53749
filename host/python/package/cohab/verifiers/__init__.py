"""A runtime for verifiers: `type = "custom"`, `import_path = "cohab.verifiers.CohabBackend"`.

The harness `cohab-llm` needs no image. verifiers' own harnesses do.
"""

from ._backend import CohabBackend
from ._config import CohabConfig

__all__ = ["CohabBackend", "CohabConfig"]
