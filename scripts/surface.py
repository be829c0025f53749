"""Lists cohab's public surface, and compares it with the record in tests/released/surface."""

import argparse
import ast
import html
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
RECORD = ROOT / "tests/released/surface"
# Which of the others a type has depends on private fields, and callers cannot rely on them.
AUTO_TRAITS = re.compile(r"^impl(<.*?>)? (Send|Sync) for ")


def text_of(markup: str) -> str:
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    return text.replace("( ", "(").replace(", )", ")")


def rust(docs: Path) -> Iterator[str]:
    """Reads rustdoc's pages: the JSON form needs a nightly compiler."""
    for page in docs.rglob("*.html"):
        if "." not in page.stem:
            continue
        item = "::".join([*page.relative_to(docs.parent).parent.parts, page.stem.split(".")[1]])
        own, _, automatic = page.read_text().partition('id="synthetic-implementations"')
        if {"bindings", "header"} & {
            *page.relative_to(docs).parts
        } or 'http-equiv="refresh"' in own:
            continue
        if f"src/{docs.name}/" not in own.partition('<pre class="rust item-decl">')[0]:
            # Another crate's item, which that crate keeps stable.
            yield item
            continue
        for markup in re.findall(r'<pre class="rust item-decl">(.*?)</pre>', own, re.DOTALL):
            declaration = text_of(markup)
            # Only a list that cannot grow is part of its type's line.
            can_grow = "non_exhaustive] pub" in declaration.replace("]pub", "] pub")
            yield f"{item}: {declaration.split(' {')[0] if can_grow else declaration}"
        inherent, _, traits = own.partition('id="trait-implementations"')
        members = (
            r'class="(?:code-header">|structfield section-header">.*?<code>)(.*?)</(?:h\d|code)>'
        )
        headers = [text_of(markup) for markup in re.findall(members, inherent, re.DOTALL)]
        for part, is_kept in (traits, re.compile("^impl")), (automatic, AUTO_TRAITS):
            part = part.partition('id="blanket-implementations"')[0]
            found = map(text_of, re.findall(r'<h3 class="code-header">(.*?)</h3>', part, re.DOTALL))
            headers += filter(is_kept.match, found)
        yield from (f"{item}: {header}" for header in headers)


def reexported(source: Path, body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The definitions that the module's `__all__` takes from the files beside it."""
    names: list[str] = []
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            names = ast.literal_eval(node.value)
    for node in body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            wanted = [alias.name for alias in node.names if alias.name in names]
            if wanted:
                defined = ast.parse(source.with_name(f"{node.module}.py").read_text()).body
                yield from (item for item in defined if getattr(item, "name", "") in wanted)


def python(package: Path) -> Iterator[str]:
    def members(scope: str, body: list[ast.stmt]) -> Iterator[str]:
        for node in body:
            name = getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_")
            if name.startswith("_") and not name.endswith("__"):
                continue
            if isinstance(node, ast.ClassDef):
                yield f"{scope}class {name}({', '.join(map(ast.unparse, node.bases))})"
                yield from members(f"{scope}{name}.", node.body)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                head = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{scope}{name}"
                positional = ", ".join(arg.arg for arg in node.args.posonlyargs + node.args.args)
                yield f"{head}({positional})"
                yield from (f"{head}({arg.arg}=)" for arg in node.args.kwonlyargs)
            elif isinstance(node, ast.AnnAssign):
                yield f"{scope}{name}"

    for path in package.glob("[!_]*"):
        if path.is_dir() or path.suffix == ".py":
            source = path / "__init__.py" if path.is_dir() else path
            body = ast.parse(source.read_text()).body
            yield from members(f"cohab.{path.stem} ", [*body, *reexported(source, body)])
    for node in ast.walk(ast.parse((package / "__init__.py").read_text())):
        if isinstance(node, ast.ImportFrom) and node.level and node.module != "_cohab":
            names = {alias.name for alias in node.names}
            yield from (f"cohab {name}" for name in names)
            if node.module:
                body = ast.parse((package / f"{node.module}.py").read_text()).body
                yield from members("cohab ", [n for n in body if getattr(n, "name", "") in names])


def wit(path: Path) -> Iterator[str]:
    scopes: list[str] = []
    for words, mark in re.findall(
        r"((?:\.\{.*?\}|[^;{}])*)([;{}])", re.sub("//.*", "", path.read_text())
    ):
        statement = " ".join(words.split())
        if mark == "{":
            scopes.append(statement)
        elif mark == "}":
            scopes.pop()
        elif not statement.startswith("use "):
            yield " / ".join([*scopes, re.sub(r"@0\.1\.\d+", "@0.1", statement)])


def flags(cohab: Path, *command: str) -> Iterator[str]:
    name = " ".join(["cohab", *command])
    text = subprocess.run(
        [cohab, *command, "-h"], check=True, capture_output=True, text=True
    ).stdout
    if command:
        yield name
        for short, long in re.findall(r"^  (-\w)?,? *(--[\w-]+)?", text, re.MULTILINE):
            yield from (f"{name} {flag}" for flag in (short, long) if flag)
    commands = text.partition("Commands:")[2].partition("Options:")[0]
    for each in set(re.findall(r"^  (\w+)", commands, re.MULTILINE)) - {"help"}:
        yield from flags(cohab, *command, each)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target_dir", type=Path)
    parser.add_argument("--record", action="store_true", help="add what is new to the record")
    options = parser.parse_args()
    surfaces = {
        "rust": rust(options.target_dir / "doc/cohab"),
        "rust-guest": rust(options.target_dir / "guests/wasm32-wasip2/doc/cohab_guest"),
        "python": python(ROOT / "host/python/package/cohab"),
        "wit": wit(ROOT / "wit/sandbox.wit"),
        "flags": flags(options.target_dir / "release/cohab"),
    }
    complaints = []
    for name, lines in surfaces.items():
        record, present = RECORD / f"{name}.txt", set(lines)
        recorded = set(record.read_text().splitlines())
        complaints += [f"{name}: released, but gone: {line}" for line in sorted(recorded - present)]
        if options.record:
            record.write_text("".join(f"{line}\n" for line in sorted(recorded | present)))
        else:
            added = sorted(present - recorded)
            complaints += [f"{name}: new; run `make record-surface`: {line}" for line in added]
    print(*complaints or ["The public surface is as recorded."], sep="\n")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
