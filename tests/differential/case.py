"""A script to compare, and the fixed ones in cases/*.toml."""

import fnmatch
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

DIRECTORY = Path(__file__).parent / "cases"


@dataclass(frozen=True)
class Case:
    file: str
    name: str
    script: str
    # What is known to differ, with the reason: `stdout`, `stderr`, `code`, or `./GLOB` for files.
    differs: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.file}/{self.name}"

    def matches(self, pattern: str) -> bool:
        if pattern.endswith(".toml"):
            pattern = Path(pattern).stem
        return any(fnmatch.fnmatchcase(s, pattern) for s in (self.file, self.name, self.title))


def load_cases() -> list[Case]:
    cases: dict[str, Case] = {}
    for path in sorted(DIRECTORY.glob("*.toml")):
        try:
            file = tomllib.loads(path.read_text(encoding="utf-8"))
            for entry in file["case"]:
                script = file.get("setup", "") + entry["script"]
                case = Case(path.stem, entry["name"], script, entry.get("differs", {}))
                if cases.setdefault(case.title, case) is not case:
                    sys.exit(f"{path}: two cases are named {case.name}")
                if not all(isinstance(reason, str) and reason for reason in case.differs.values()):
                    sys.exit(f"{path}: each difference of {case.name} needs a reason")
        except (tomllib.TOMLDecodeError, AttributeError, KeyError, TypeError) as error:
            sys.exit(f"{path}: expected [[case]] tables with a name and a script: {error}")
    return list(cases.values())
