"""scripts/circles.py, on small crates and packages."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/circles.py"
TWO = "mod a; mod b;"
A_USES_B = "use crate::b::B; pub struct A;"

CIRCLES = {
    "crate paths": {"lib.rs": TWO, "a.rs": A_USES_B, "b.rs": "use crate::a::A; pub struct B;"},
    "super and groups": {
        "lib.rs": TWO,
        "a.rs": A_USES_B,
        "b.rs": "use super::{a::{self, A as Other}}; pub struct B;",
    },
    "a path in an expression": {
        "lib.rs": TWO,
        "a.rs": A_USES_B,
        "b.rs": "use crate::a; pub struct B; fn f<'x>(_: &'x u8) { ('\"', a::A); }",
    },
    "a re-export": {
        "lib.rs": f"{TWO} pub use a::A;",
        "a.rs": A_USES_B,
        "b.rs": "use crate::A; pub struct B;",
    },
    "globs": {
        "lib.rs": f"{TWO} pub(crate) use a::*;",
        "a.rs": A_USES_B,
        "b.rs": "use super::*; pub struct B(A);",
    },
    "files of two modules": {
        "lib.rs": TWO,
        "a/mod.rs": "pub mod x; pub mod y;",
        "a/x.rs": "use crate::b::B;",
        "a/y.rs": "pub struct Y;",
        "b.rs": "pub struct B(crate::a::y::Y);",
    },
    "three files of one module": {
        "lib.rs": "mod m;",
        "m.rs": "mod a; mod b; mod c;",
        "m/a.rs": "pub fn f() { super::b::f() }",
        "m/b.rs": "pub fn f() { super::c::f() }",
        "m/c.rs": "pub fn f() { super::a::f() }",
    },
    "a parent that uses its child": {
        "lib.rs": "mod a; pub use a::A; pub struct Root(A);",
        "a.rs": "pub struct A(Box<super::Root>);",
    },
    "an inline module": {
        "lib.rs": TWO,
        "a.rs": A_USES_B,
        "b.rs": "pub struct B; mod inner { use super::super::a::A; }",
    },
    "a module at a path of its own": {
        "lib.rs": '#[path = "other/root.rs"] mod m;',
        "other/root.rs": TWO,
        "other/a.rs": "pub struct A(super::b::B);",
        "other/b.rs": "pub struct B(super::a::A);",
    },
    "python": {"__init__.py": "", "a.py": "from .b import B", "b.py": "import subject.a"},
    "python through the package": {
        "__init__.py": "from .a import A",
        "a.py": "from . import b",
        "b.py": "def f():\n    from subject import A",
    },
}

NO_CIRCLES = {
    "a parent that only re-exports": {
        "lib.rs": f"{TWO} pub use a::A; pub(crate) use b::B; pub type Result = ();",
        "a.rs": "use crate::{B, Result}; pub struct A;",
        "b.rs": "use super::Result; pub struct B;",
    },
    "comments, strings and tests": {
        "lib.rs": TWO,
        "a.rs": A_USES_B,
        "b.rs": """/// [`crate::a::A`]
            pub struct B; /* crate::a::A */
            const TEXT: [&str; 2] = ["\\" crate::a::A", r#"" crate::a::A"#];
            #[cfg(test)] mod tests { use crate::a::A; }""",
    },
    "an exported macro": {
        "main.rs": f"{TWO} fn main() {{ a::f() }}",
        "a.rs": "pub fn f() { crate::say!() }",
        "b.rs": "#[macro_export] macro_rules! say { () => {} }",
    },
    "another crate's name": {
        "lib.rs": f"{TWO} pub use a::A;",
        "a.rs": A_USES_B,
        "b.rs": "use super::*; use other::A; pub struct B(A);",
    },
    "python": {
        "__init__.py": "from .a import A\nfrom .b import B\nVERSION = 1",
        "a.py": "from . import B, VERSION",
        "b.py": "import a",
    },
}


def check(directory, files, *options):
    subject = directory / "subject"
    for name, text in files.items():
        path = subject / ("src" if name.endswith(".rs") else "") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    command = [sys.executable, SCRIPT, "subject", *options]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return result.returncode, result.stdout.splitlines()


@pytest.mark.parametrize("name", CIRCLES)
def test_a_circle_fails(tmp_path, name):
    code, lines = check(tmp_path, CIRCLES[name])
    assert (code, lines[-1]) == (1, "Import circles: 1")


@pytest.mark.parametrize("name", NO_CIRCLES)
def test_imports_that_point_one_way_pass(tmp_path, name):
    assert check(tmp_path, NO_CIRCLES[name]) == (0, ["Import circles: 0"])


def test_each_step_is_shown(tmp_path):
    assert check(tmp_path, CIRCLES["a re-export"])[1][:3] == [
        "subject/src: b -> a -> b",
        "    subject/src/b.rs:1 uses A",
        "    subject/src/a.rs:1 uses B",
    ]


def test_only_the_named_module_is_allowed(tmp_path):
    files = CIRCLES["three files of one module"]
    assert check(tmp_path, files, "--allow", "subject/src/m")[0] == 0
    assert check(tmp_path, files, "--allow", "subject/src")[0] == 1
