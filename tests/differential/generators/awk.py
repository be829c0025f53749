"""awk with random programs. None depends on the order of an array, or of side effects."""

from shlex import quote

from .dice import Dice, Grammar
from .text import regex, write_file

# `$0` and the subject of `gensub` are made strings, and `gensub` counts no further than 1: gawk has
# quirks there that are not copied.
GRAMMAR: Grammar = {
    "rule": (
        *("{ «statement» }", "{ «statement»; «statement» }", "{ «statement»; «print» }"),
        *("«test»", "«test» { «statement»; «print» }", "«test», «test» { «print» }"),
        *("BEGIN { «setting» }", "BEGIN { «setting» }", "END { «print» }"),
    ),
    "setting": (
        *('FS = ","', 'FS = "[ ,:]+"', r'FS = "\t"', 'FS = ""', 'FS = "a"', 'FS = "."'),
        *('OFS = "-"', r'ORS = "|\n"', 'RS = ""', 'RS = ","', 'RS = "[:,]+"', 'SUBSEP = ":"'),
        *('CONVFMT = "%.2g"', 'OFMT = "%.2f"', "IGNORECASE = 1", "x = «value»"),
    ),
    "statement": (
        *("«print»", "«print»", "«print»", "«variable» = «value»", "«variable» = «value»"),
        *("«variable» «update» «number»", "«variable»++", "--«variable»", "NF = «small»"),
        *("$«small» = «value»", "$0 = «value»", "$1 = $1", "A[«key»] = «value»", "A[«key»]++"),
        *("delete A[«key»]", "delete A", "if («test») { «statement» }", "if («test») next"),
        "if («test») { «statement» } else { «statement» }",
        'for (i = 1; i <= NF && i < 4; i++) { printf "%s;", $i; if («test») break }',
        "n = 0; for (k in A) n += length(k); print n",
        "j = 0; do { if (++j == 2) continue; «print» } while (j < 3)",
        "n = split(«string», B«separator»); print n, B[1], B[n]",
        "n = «sub»(«regex», «replacement»); print n, $0, NF",
        "y = «string»; n = «sub»(«regex», «replacement», y); print n, y",
        "n = match(«string», «regex»); print n, RSTART, RLENGTH",
        *("n = getline; print n, $0, NR", "n = (getline y); print n, y, NF"),
        *('n = (getline y < "g"); print n, y', 'close("g")', "if (NR == «small») exit «small»"),
    ),
    "print": (
        *("print «value»", "print «value»", "print «value», «value»", "print", "print NF, $0"),
        *(r'printf "«format»\n", «value»', r'printf "«format» «format»\n", «value», «value»'),
        *('print «value» > "out"', 'print «value» >> "log"'),
    ),
    "format": (
        *("%s", "%d", "%5s", "%-5s|", "%.2s", "%3d", "%-3d|", "%03d", "%+d", "% d", "%.3d", "%i"),
        *("%f", "%.1f", "%8.2f", "%e", "%.0f", "%g", "%.3g", "%#g", "%G", "%s%%"),
    ),
    "value": ("«leaf»", "«leaf»", "«number»", "«number»", "«string»", "«string»", "(«test»)"),
    "leaf": (
        *(
            "$1",
            "$1",
            "$2",
            "$3",
            '($0 "")',
            "$NF",
            "NR",
            "NF",
            "FNR",
            "x",
            "y",
            "unset",
            "0",
            "1",
            "2",
        ),
        *("10", "0.5", "1e3", "3.14159265", "100000000", '""', '"a"', '"ab"', '"10"', '"1x"'),
        *('" 2 "', '"+.5"', '"1e2"', '"0x1A"'),
    ),
    "number": (
        *("«small»", "«leaf»", "(«value» + «value»)", "(«value» - «value»)", "(«leaf» * «leaf»)"),
        *("(«value» / «divisor»)", "(«value» % «divisor»)", "(«small» ^ «small»)", "(- «leaf»)"),
        *("int(«value»)", "length(«string»)", "length()", "index(«string», «string»)"),
        *("(+ «leaf»)", "(«small» + «small» * «small» - «small»)", "twice(«value»)"),
    ),
    "string": (
        *("«leaf»", "«leaf»", "(«value» «value»)", "toupper(«string»)", "tolower(«string»)"),
        *("substr(«string», «position»)", "substr(«string», «position», «position»)"),
        *('sprintf("«format»", «value»)', "(«test» ? «value» : «value»)", "FILENAME"),
        *('gensub(«regex», «replacement», "g", «string» "")', "gensub(«regex», «replacement», 1)"),
    ),
    "test": (
        *("NR % 2", "«regex»", "«regex»", "«leaf»", "«value» «comparison» «value»", "!«leaf»"),
        *("«leaf» «comparison» «leaf»", "«string» ~ «regex»", "«string» !~ «regex»"),
        *("(«test») && («test»)", "(«test») || («test»)", "((«key») in A)", "NR == «small»"),
    ),
    "key": ("$1", "NR", "1", '"1"', "0.5", "$1, $2"),
    "variable": ("x", "y"),
    "update": ("+=", "-=", "*="),
    "comparison": ("<", "<=", "==", "==", "!=", ">=", ">"),
    "small": ("1", "2", "3", "4", "0"),
    "divisor": ("2", "3", "7", "0.5", "-4"),
    "position": ("1", "2", "3", "0", "-1", "1.5", "10"),
    "separator": ("", ', ","', ', " "', ', ""', ", «regex»"),
    "sub": ("sub", "gsub", "gsub"),
    "replacement": ('"x"', '""', '"[&]"', '"&&"', r'"\\&"'),
}
USES = ("{} f", "{} f", "{} f g", "{} <f", "{} f x=5 g", "{} y=a f")
OPTIONS = ("", "", "", " -F,", " -F'[:,]'", " -v x=3", r" -v 'y=a\tb'")


def command(dice: Dice) -> str:
    grammar = {**GRAMMAR, "regex": [f"/{regex(dice, True)}/" for _ in range(3)]}
    program = "; ".join(dice.expand(grammar, "«rule»", 6) for _ in range(dice.between(1, 3)))
    if "twice" in program:
        program += "; function twice(v) { return v * 2 }"
    return dice.pick(USES).format(f"awk{dice.pick(OPTIONS)} {quote(program)}") + '; echo "=$?"'


def script(dice: Dice) -> str:
    files = [write_file(dice, name) for name in "fg"]
    return "\n".join(files + [command(dice) for _ in range(3)])
