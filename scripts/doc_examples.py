"""Checks in rustdoc's pages that each public type has an example that is compiled."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

TYPE_KINDS = {"struct", "enum", "union", "trait", "type"}
# An `ignore` example has another class on its wrapper.
COMPILED_EXAMPLE = '<div class="example-wrap"><pre class="rust rust-example-rendered">'


def types(docs: Path) -> Iterator[tuple[str, bool]]:
    """Each of the crate's own types, and whether its description has an example."""
    for page in sorted(docs.rglob("*.html")):
        kind, _, name = page.stem.partition(".")
        modules = page.relative_to(docs.parent).parent.parts
        heading, declared, rest = page.read_text().partition('<pre class="rust item-decl">')
        is_own = declared and f"src/{docs.name}/" in heading and "bindings" not in modules
        if kind in TYPE_KINDS and is_own:
            description = rest.partition('class="toggle top-doc"')[2].partition("</details>")[0]
            yield "::".join([*modules, name]), COMPILED_EXAMPLE in description


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="each crate's pages")
    complaints = []
    for docs in parser.parse_args().directories:
        found = dict(types(docs))
        if not found:
            sys.exit(f"{docs} describes no types")
        complaints += [f"{name} has no doc example" for name, has in found.items() if not has]
    print(*complaints or ["Each public type has a doc example."], sep="\n")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
