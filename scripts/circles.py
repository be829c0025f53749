"""Finds import circles in Rust crates and Python packages.

An import counts against the file that defines the thing, whichever re-exports lead there. The
members of each module are then checked together: its own file, and each child with all that lies
below it. Rust's `#[cfg(test)]` modules are left out.
"""

from __future__ import annotations

import argparse
import ast
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Names = tuple[str, ...]


@dataclass(eq=False)
class Module:
    """One scope of names. A Rust `mod x { }` is one too, and shares its parent's file."""

    path: Names
    file: Path
    parent: Module | None
    children: dict[str, Module] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    imported: dict[str, Names] = field(default_factory=dict)
    globs: list[Names] = field(default_factory=list)
    # The paths that this module depends on, each with its first line.
    needs: dict[Names, int] = field(default_factory=dict)

    def child(self, name: str, file: Path) -> Module:
        return self.children.setdefault(name, Module((*self.path, name), file, self))

    def walk(self) -> Iterator[Module]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def owner(self) -> Module:
        """The module whose file holds this one."""
        return self.parent.owner() if self.parent and self.parent.file == self.file else self

    def root(self) -> Module:
        return self.parent.root() if self.parent else self

    def resolve(self, path: Names, seen: frozenset[object] = frozenset()) -> Found | None:
        """Where `path` leads from here, or None if it leaves the crate."""
        found = self.look_up(path[0], seen)
        for name in path[1:]:
            if not found or not found.is_module:
                break
            module = found.module
            found = module.look_up(name, seen)
            if not found and name not in module.imported:
                # A macro defines it.
                return Found(module, is_module=False)
        return found

    def look_up(self, name: str, seen: frozenset[object]) -> Found | None:
        special = {"crate": self.root(), "self": self, "super": self.parent}
        if module := special.get(name) or self.children.get(name):
            return Found(module, is_module=True)
        if name in self.defined:
            return Found(self, is_module=False)
        if (self, name) in seen:
            return None
        seen |= {(self, name)}
        if name in self.imported:
            return self.resolve(self.imported[name], seen)
        for glob in self.globs:
            source = self.resolve(glob, seen)
            if source and source.is_module and (found := source.module.look_up(name, seen)):
                return found
        return None


@dataclass
class Found:
    module: Module
    # False for an item that `module` defines.
    is_module: bool


RUST_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?\*/|b?r(?P<fence>\#*)".*?"(?P=fence)
        |b?'(?:\\[^']+|\\'|[^'\\])'|'\w+|\s+)
        |(?:r\#)?(?P<token>"(?:\\.|[^"\\])*"|\w+|::|.)""",
    re.DOTALL | re.VERBOSE,
)
RUST_ITEMS = {"struct", "enum", "union", "trait", "type", "fn", "const", "static"}


class RustFile:
    """Reads the declarations, imports and paths of one file."""

    def __init__(self, file: Path) -> None:
        self.tokens: deque[str] = deque()
        self.lines: deque[int] = deque()
        line = 1
        for match in RUST_TOKEN.finditer(file.read_text()):
            if match["token"]:
                self.tokens.append(match["token"])
                self.lines.append(line)
            line += match[0].count("\n")
        self.line = 1

    def take(self) -> str:
        self.line = self.lines.popleft()
        return self.tokens.popleft()

    def accept(self, token: str) -> bool:
        return bool(self.tokens) and self.tokens[0] == token and bool(self.take())

    def use_tree(self, prefix: Names) -> Iterator[tuple[str, Names]]:
        """Each name that a `use` brings in, with its path."""
        if self.accept("{"):
            while not self.accept("}"):
                yield from self.use_tree(prefix)
                self.accept(",")
            return
        self.accept("$")
        name = self.take()
        if name == "::" or self.accept("::"):
            yield from self.use_tree((*prefix, name))
        else:
            path = prefix if name in ("self", "*") else (*prefix, name)
            yield self.take() if self.accept("as") else "*" if name == "*" else path[-1], path

    def read(self, module: Module, directory: Path) -> None:
        """Reads up to the brace that ends `module`, whose children's files are in `directory`."""
        depth = 0
        # The tokens of the current item so far.
        head: list[str] = []
        while self.tokens and depth >= 0:
            token = self.take()
            if token == "use" and self.tokens[0] != "<":
                for name, path in self.use_tree(()):
                    if name == "*":
                        module.globs.append(path)
                    else:
                        module.imported[name] = path
                    # A re-export is no need. Paths through it are, from here or elsewhere.
                    if "pub" not in head:
                        module.needs.setdefault(path, self.line)
            elif token == "mod":
                self.declare(module, self.take(), directory, attributes="".join(head))
                token = ";"
            elif token == "pub" and self.accept("("):
                while self.take() != ")":
                    pass
            elif token in RUST_ITEMS and depth == 0:
                self.accept("mut")
                module.defined.add(self.tokens[0])
            elif token == "macro_rules" and self.accept("!"):
                module.defined.add(self.tokens[0])
                if "macro_export" in head:
                    module.root().imported[self.tokens[0]] = ("crate", *module.path, self.tokens[0])
            elif token.isidentifier() and head[-1:] != ["."]:
                names = [token]
                while self.accept("::") and self.tokens[0].isidentifier():
                    names.append(self.take())
                # A lone name before a colon is a field or a parameter.
                if len(names) > 1 or self.tokens[0] != ":":
                    module.needs.setdefault(tuple(names), self.line)
            depth += {"{": 1, "}": -1}.get(token, 0)
            head = [] if token in (";", "{", "}") else [*head[-40:], token]

    def declare(self, parent: Module, name: str, directory: Path, attributes: str) -> None:
        is_skipped = "#[cfg(test)]" in attributes or "#[cfg(false)]" in attributes
        if is_skipped:
            parent = Module((), parent.file, None)
        if self.accept("{"):
            self.read(parent.child(name, parent.file), directory / name)
        elif self.accept(";") and not is_skipped:
            file, children = directory / f"{name}.rs", directory / name
            if explicit := re.search(r'#\[path="(.*?)"\]', attributes):
                file = parent.file.parent / explicit[1]
                children = file.parent
            elif not file.exists():
                file = children / "mod.rs"
            RustFile(file).read(parent.child(name, file), children)


def read_rust(file: Path) -> Module:
    root = Module((), file, None)
    RustFile(file).read(root, file.parent)
    return root


def read_python(module: Module, package: str) -> Module:
    """Reads `module` and those below it, and spells their paths as Rust does."""
    is_package = module.file.name == "__init__.py"
    for entry in sorted(module.file.parent.iterdir()) if is_package else []:
        file = entry / "__init__.py" if entry.is_dir() else entry
        if file != module.file and file.suffix in (".py", ".pyi") and file.exists():
            read_python(module.child(entry.stem, file), package)

    def absolute(name: str) -> Names:
        first, *rest = name.split(".")
        return ("crate" if first == package else "::", *rest)

    nodes = list(ast.walk(ast.parse(module.file.read_text())))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Import):
            module.needs.update({absolute(alias.name): node.lineno for alias in node.names})
        elif isinstance(node, ast.ImportFrom):
            if node.level:
                ups = ["super"] * (node.level - is_package)
                source = ("self", *ups, *(node.module.split(".") if node.module else []))
            else:
                source = absolute(node.module or "")
            for alias in node.names:
                name = alias.asname or alias.name
                module.imported[name] = (*source, alias.name)
                if name in used or not is_package:
                    module.needs.setdefault((*source, alias.name), node.lineno)
    return module


# For each member of one module, the members that it imports, each with one place where it does.
Graph = dict[Names, dict[Names, str]]


def graphs(root: Module) -> dict[Names, Graph]:
    by_parent: dict[Names, Graph] = defaultdict(lambda: defaultdict(dict))
    is_rust = root.file.suffix == ".rs"
    for module in root.walk():
        for path, line in module.needs.items():
            found = module.resolve(path)
            # Rust names a module only on the way to an item, and that path is listed too.
            if not found or (found.is_module and is_rust):
                continue
            source, target = module.owner().path, found.module.owner().path
            if source == target:
                continue
            shared = 0
            while source[shared : shared + 1] == target[shared : shared + 1]:
                shared += 1
            place = f"{module.file}:{line} uses {path[-1]}"
            graph = by_parent[source[:shared]]
            graph[source[: shared + 1]].setdefault(target[: shared + 1], place)
    return by_parent


def shortest_circle(graph: Graph, start: Names) -> list[Names]:
    routes = deque([[start]])
    reached = set()
    while routes:
        route = routes.popleft()
        for member in graph.get(route[-1], {}):
            if member == start:
                return route
            if member not in reached:
                reached.add(member)
                routes.append([*route, member])
    return []


def circles(root: Module, allowed: set[Path]) -> Iterator[str]:
    """Describes the shortest circle through each member that is on one."""
    directories = {
        module.path: module.file.parent
        if module.file.name in ("mod.rs", "lib.rs", "main.rs", "__init__.py")
        else module.file.with_suffix("")
        for module in root.walk()
    }
    for parent, graph in sorted(graphs(root).items()):
        if directories[parent] in allowed:
            continue
        found = {frozenset(route): route for m in graph if (route := shortest_circle(graph, m))}
        for route in sorted(found.values(), key=len):
            names = [member[-1] if member != parent else "(its own file)" for member in route]
            steps = zip(route, [*route[1:], route[0]], strict=True)
            yield "\n    ".join(
                [
                    f"{directories[parent]}: {' -> '.join([*names, names[0]])}",
                    *(graph[source][target] for source, target in steps),
                ]
            )


def roots(directory: Path) -> list[Module]:
    if (directory / "__init__.py").exists():
        return [read_python(Module((), directory / "__init__.py", None), directory.name)]
    patterns = "src/lib.rs", "*/main.rs", "src/bin/*.rs", "src/bin/*/main.rs"
    files = [file for pattern in patterns for file in sorted(directory.glob(pattern))]
    if not files:
        sys.exit(f"{directory} is neither a Rust crate nor a Python package")
    return [read_rust(file) for file in files]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="crates and packages")
    parser.add_argument(
        "--allow",
        type=Path,
        action="append",
        default=[],
        metavar="DIRECTORY",
        help="a module whose members may import each other",
    )
    options = parser.parse_args()
    found = [
        circle
        for directory in options.directories
        for root in roots(directory)
        for circle in circles(root, set(options.allow))
    ]
    print(*found, f"Import circles: {len(found)}", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
