"""The interpreter's own options."""

from collections.abc import Mapping

USAGE = """\
usage: python3 [option] ... [-c cmd | -m mod | file | -] [arg] ...
-B     : don't write .pyc files on import; also PYTHONDONTWRITEBYTECODE=x
-c cmd : program passed in as string (terminates option list)
-E     : ignore PYTHON* environment variables (such as PYTHONPATH)
-h     : print this help message and exit (also --help)
-I     : isolate Python from the user's environment (implies -E, -P and -s)
-m mod : run library module as a script (terminates option list)
-P     : don't prepend a potentially unsafe path to sys.path; also PYTHONSAFEPATH=x
-q     : don't print the version at the prompt
-s     : don't add the user's site-packages to sys.path, which has none here
-S     : don't add site-packages to sys.path, or import sitecustomize
-u     : force the stdout and stderr streams to be unbuffered; also PYTHONUNBUFFERED=x
-V     : print the Python version number and exit (also --version)
-W arg : warning control; also PYTHONWARNINGS=arg
-X opt : utf8, which is always on; pycache_prefix=PATH, also PYTHONPYCACHEPREFIX=PATH;
         int_max_str_digits=N, also PYTHONINTMAXSTRDIGITS=N
"""

_LONG_OPTIONS = {"--help": "-h", "-?": "-h", "--version": "-V"}
_SWITCHES = "BEhIPqsSuV"
_SWITCH_VARIABLES = {
    "PYTHONDONTWRITEBYTECODE": "B",
    "PYTHONSAFEPATH": "P",
    "PYTHONUNBUFFERED": "u",
}
_SETTING_VARIABLES = {
    "PYTHONINTMAXSTRDIGITS": "int_max_str_digits",
    "PYTHONPYCACHEPREFIX": "pycache_prefix",
}
# Each would need a setting that was fixed when the snapshot was taken.
_UNSUPPORTED_VARIABLES = ("PYTHONOPTIMIZE", "PYTHONINSPECT")


class UsageError(Exception):
    pass


class Options:
    """`kind` is "-c", "-m", "file" or "stdin", and `target` the code, module or path."""

    def __init__(self, words: list[str], environment: Mapping[str, str]) -> None:
        self.switches = ""
        self.warnings: list[str] = []
        self.settings: dict[str, str] = {}
        self.kind = "stdin"
        self.target = ""
        self.argv = [""]
        # A virtual environment's `python` is a script whose `#!` line has this option.
        self.launcher = None
        if len(words) > 1 and words[0] == "--launcher":
            _, self.launcher, *words = words
        self._parse(words)
        if "I" in self.switches:
            self.switches += "EPs"
        self.variables = {} if "E" in self.switches else environment
        if self.variables:
            self._read_variables()

    def _parse(self, words: list[str]) -> None:
        while words and words[0].startswith("-") and words[0] != "-":
            word = words.pop(0)
            if word == "--":
                break
            word = _LONG_OPTIONS.get(word, word)
            if word.startswith("--"):
                raise UsageError(f"option {word} is not supported")
            rest = word[1:].lstrip(_SWITCHES)
            self.switches += word[1:].removesuffix(rest)
            if not rest:
                continue
            option = f"-{rest[0]}"
            if option not in ("-c", "-m", "-W", "-X"):
                raise UsageError(f"option {option} is not supported")
            if not (rest[1:] or words):
                raise UsageError(f"argument expected for the {option} option")
            value = rest[1:] or words.pop(0)
            if option == "-W":
                self.warnings.append(value)
            elif option != "-X":
                self.kind, self.target, self.argv = option, value, [option, *words]
                return
            else:
                self._set(value)
        if words:
            self.argv = words
            if words[0] != "-":
                self.kind, self.target = "file", words[0]

    def _set(self, setting: str) -> None:
        name, _, value = setting.partition("=")
        if name in _SETTING_VARIABLES.values():
            self.settings[name] = value
        elif setting not in ("utf8", "utf8=1"):
            raise UsageError(f"option -X {setting} is not supported")

    def _read_variables(self) -> None:
        for name, setting in _SETTING_VARIABLES.items():
            if value := self.variables.get(name):
                self.settings.setdefault(setting, value)
        for name, switch in _SWITCH_VARIABLES.items():
            if self.variables.get(name, "") not in ("", "0"):
                self.switches += switch
        for name in _UNSUPPORTED_VARIABLES:
            if self.variables.get(name, "") not in ("", "0"):
                raise UsageError(f"{name} is not supported")
        if filters := self.variables.get("PYTHONWARNINGS"):
            self.warnings[:0] = filters.split(",")
