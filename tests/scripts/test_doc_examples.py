"""scripts/doc_examples.py, on what rustdoc makes of a small crate."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/doc_examples.py"
CRATE = """
/// ```
/// subject::Shown;
/// ```
pub struct Shown;

/// ```ignore
/// subject::Ignored;
/// ```
pub struct Ignored;

/// Only its method has one.
pub enum Bare {}

impl Bare {
    /// ```
    /// subject::Bare::method();
    /// ```
    pub fn method() {}
}
"""


def test_types_without_a_compiled_example_are_named(tmp_path):
    (tmp_path / "subject.rs").write_text(CRATE)
    subprocess.run(["rustdoc", tmp_path / "subject.rs", "-o", tmp_path], check=True)
    command = [sys.executable, SCRIPT, tmp_path / "subject"]
    done = subprocess.run(command, capture_output=True, text=True)
    names = [line.split()[0] for line in done.stdout.splitlines()]
    assert (done.returncode, names) == (1, ["subject::Bare", "subject::Ignored"])
