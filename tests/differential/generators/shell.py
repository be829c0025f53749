"""Shell scripts of random expansions, builtins, redirections and control flow."""

from .dice import Dice, Grammar

SETUP = """\
show() { printf '<%s>' "$@"; echo; }; : >a.c; : >b.c; : >ab; printf 'one two\\n 3:4 \\\\x\\n' >in
x='a b  c' y=/d/ab.tar.gz e= n=3 g='*.c'; a=(one 'two 2' '' four); declare -A m=([k]=v)
set -- p 'q r' ''
"""

GRAMMAR: Grammar = {
    "command": (
        *("show «word»", "show «word» «word»", "show «word» «word»", "«simple»", "«simple»"),
        *("«assignment»; show «parameter»", "«compound»", "«compound»", '«test»; echo "=$?"'),
    ),
    "simple": (
        *("echo «word»", "echo -n «word»", "printf '«format»\\n' «word» «word»", "false"),
        *("«assignment»", "shift", "set -- «word» «word»", "unset «name»", "unset 'a[1]'"),
        *("IFS=«separators»", "unset IFS", "declare -p a", "show «word» «redirection»"),
        *('read «reading» x y <in; show "$x" "$y"', 'read -ra a <<<«quoted»; show "${a[@]}"'),
        *('IFS=«separators» read -r x y <<<«quoted»; show "$x" "$y"', "echo $((«sum»))"),
        *('mapfile -t a <in; show "${a[@]}"', 'printf -v x %q «quoted»; show "$x"'),
        *("eval 'show «parameter»'", "set -f", "shopt -s nullglob", "set -o pipefail"),
    ),
    "compound": (
        "{ «command»; «command»; }",
        "{ «command»; } «redirection»",
        '( «command»; exit «small» ); echo "=$?"',
        '( set -e; «command»; «test»; echo on ); echo "=$?"',
        "( trap 'echo end $?' EXIT; «command» )",
        "if «test»; then «command»; else «command»; fi",
        "«test» && { «command»; } || { «command»; }",
        'for v in «word» «word»; do show "$v"; «test» && «leave»; «command»; done',
        "( for ((i = 0; i < 2; i++)); do show $i «word»; done )",
        'while read -r v; do show "$v" «word»; done <in',
        "case «word» in «pattern») echo 1 «ending» «pattern» | «pattern») echo 2;; *) echo 3; esac",
        'f() { local x=«word»; show "$x" «word»; return «small»; }; f «word»; echo "=$? $x"',
        '{ «command»; } | { cat; exit «small»; }; echo "${PIPESTATUS[*]}"',
        'y=$( «command» ); show "$?" "$y"',
        "{ cat <<END\n${«name»«trim»«pattern»} \\$x '$«name»' $(echo «literal»)\nEND\n}",
    ),
    "assignment": (
        *("«name»=«word»", "«name»+=«word»", "a=(«word» «word»)", "a+=(«word»)"),
        *("a[«small»]=«word»", "m[k]=«word»", ": $((n «update» «small»))"),
    ),
    "test": (
        *("[ -n «quoted» ]", "[ «quoted» = «quoted» ]", "[ $((«sum»)) -lt «small» ]", "((«sum»))"),
        *("[[ «quoted» == «pattern» ]]", "[[ «quoted» < «quoted» ]]", "[[ -v «name» ]]", "true"),
        *("[[ -z «parameter» || -f «quoted» ]]", "[[ «quoted» =~ ^(a|o).*([a-z])$ ]]", "! true"),
    ),
    "word": ("«part»", "«part»", "«part»", "«part»«part»", "«part»«part»«part»"),
    "part": (
        *("«literal»", "«literal»", "«parameter»", "«parameter»", "«quoted»", "«quoted»"),
        *("$((«sum»))", "$(echo «word»)", "`echo «literal»`"),
    ),
    "quoted": ('"$x"', '"«parameter»"', '"«parameter»"', '"a «parameter»:"', '"$(echo «word»)"'),
    "literal": (
        *("a", "b.c", "1", "''", '""', "'a b'", r"\ ", r"\*", r"$'a\tb'", "'$x'", ":", "a=b"),
        *("*.c", "?b", "[ab].c", "z*", "{a,b}", "{1..3}", "{,x}", "{c..a}", "{08..10}", "{a}"),
    ),
    "parameter": (
        *("${«name»}", "${«name»}", "${«list»}", "${«list»}", "${#«name»}", "${#a[@]}", "$#"),
        *("${«any»«default»«operand»}", "${«any»«trim»«pattern»}", "${«any»«case»}", "${!a[@]}"),
        *("${«any»«replace»«pattern»/«operand»}", "${«any»«replace»«pattern»}", "${a[«index»]}"),
        *("${«name»:«index»}", "${«name»:«index»:«small»}", "${a[@]:«small»:«small»}", "${@:2}"),
        *("${«name»:=«operand»}", "${«name»@Q}", "${m[k]}", "${1}", "${2}"),
    ),
    "any": ("«name»", "«name»", "«list»"),
    "name": ("x", "x", "y", "y", "e", "u", "g"),
    "list": ("@", "*", "a[@]", "a[*]"),
    "default": (":-", "-", ":+", "+"),
    "trim": ("#", "##", "%", "%%"),
    "replace": ("/", "//", "/#", "/%"),
    "case": ("^", "^^", ",,"),
    "operand": ("z", "", "z z", '"z z"', "$x", '"$y"', "$e"),
    "pattern": ("a", "*", "?", "a*", "*.", ".*", "*[bc]", "[!a]", "[a-o]*", '"*"', "$g", '"$g"'),
    "sum": (
        *("«term»", "«term» «operator» «term»", "«term» «operator» «term» «operator» «term»"),
        *("(«sum») «operator» «term»", "«term» ? «term» : «term»", "(«sum») / 3", "(«sum») % 5"),
        *("(«sum») << 2", "«term» ** 2"),
    ),
    "term": ("1", "0", "7", "n", "$n", "u", " -2", "!n", "~n", "010", "0x1f", "2#101", "n++"),
    "operator": ("+", "-", "*", "<", ">=", "==", "!=", "&", "|", "^", "&&", "||", ","),
    "update": ("+=", "-=", "*=", "|=", "="),
    "small": ("0", "1", "2", "3"),
    "index": ("0", "1", "2", "9", "n", "(1+1)"),
    "format": ("%s", "%s-%s", "%5s|", "%-4s|", "%.2s", "%q", "%b", "[%c]"),
    "separators": (":", "' :'", "''", "a", "' '", "/."),
    "reading": ("", "-r", "-n 5", "-d :", "-N 9"),
    "redirection": (">out", ">>out", ">/dev/null", "2>&1", ">out 2>&1", "3>log >&3", "&>log"),
    "leave": ("break", "continue"),
    "ending": (";;", ";;", ";&", ";;&"),
}


def script(dice: Dice) -> str:
    return SETUP + "\n".join(dice.expand(GRAMMAR, "«command»", 7) for _ in range(6))
