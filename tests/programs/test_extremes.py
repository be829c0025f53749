"""The bundled programs give a result or a short error, however long or deep their input is."""

import pytest

LONG = 100_000
DEEP = 60

# The program, its script, and a part of its error.
REFUSED = {
    "open arithmetic": ("sh", "echo " + "$((" * DEEP, "script: line 1: "),
    "open subscripts": ("sh", "a[$(" * DEEP, "script: line 1: "),
    "cases": ("sh", "case a in a) " * DEEP, "nested too deeply"),
    "braces": ("sh", "echo " + "{a," * LONG + "}" * LONG, "nested too deeply"),
    "open braces": ("sh", "echo " + "{" * LONG + ",}", "nested too deeply"),
    "padded range": ("sh", "echo {" + "0" * LONG + "..1}", "too long"),
    "negated test": ("sh", "[[ " + "! " * LONG + "a ]]", "too many operators"),
    "chained test": ("sh", "[[ " + "a &&\n" * LONG + "a ]]", "too many operators"),
    **{
        f"arithmetic {part}": ("sh", f"echo $(({part * LONG}1))", "too many operators")
        for part in ["1+", "1,", "!", "- ", "a=", "1**", "1?1:", "(1)*"]
    },
    **{
        f"awk {part}": ("awk", f"BEGIN {{ x = a{part * LONG} }}", "more than 5000 operators")
        for part in ["+1", "*1", "||1", "&&1", "<1", "[1]", " in a", "|getline"]
    },
}

# The program, its script, and its output.
ANSWERED = {
    "subshells that look like arithmetic": (
        "sh",
        "false && echo " + "$((" * 30 + "a" + ") )" * 30 + "; echo ok",
        "ok",
    ),
    "cases": ("sh", "case a in a) " * 16 + "echo ok" + ";; esac " * 16, "ok"),
    "negated test": ("sh", "[[ " + "! " * 1000 + "a ]] && echo ok", "ok"),
    "chained test": ("sh", "[[ " + "a &&\n" * 4000 + "a ]] && echo ok", "ok"),
    "sum": ("sh", f"echo $(({'1+' * 15_000}1))", "15001"),
    "assignments": ("sh", f"echo $(({'(' * 64}{'a=' * 3000}7{')' * 64}))", "7"),
    "conditionals": ("sh", f"echo $(({'1?' * 3000}7{':1' * 3000}))", "7"),
    "comparisons": ("sh", f"echo $(({'1==2||' * 5000}0))", "0"),
    "negations": ("sh", f"echo $(({'!' * 3000}7))", "1"),
    "patterns": ("sh", f"[[ {'ab' * 15} == {'*(' * 30}?{')' * 30}x ]] || echo no", "no"),
    "negated patterns": ("sh", f"[[ {'a' * 30} == {'!(' * 30}a{')' * 30} ]] || echo no", "no"),
    "awk sum": ("awk", f"BEGIN {{ print 1{'+1' * 5000} }}", "5001"),
    "awk alternatives": ("awk", f"BEGIN {{ print 0{'||0' * 5000} }}", "0"),
    "awk memberships": ("awk", f"BEGIN {{ print (1{' in a' * 5000}) }}", "0"),
    "awk subscripts": ("awk", f"BEGIN {{ a{'[1]' * 5000} = 1; print length(a) }}", "1"),
    "awk variables": (
        "awk",
        "BEGIN {" + "".join(f"v{n} = {n};" for n in range(LONG)) + "print v99999 }",
        "99999",
    ),
}


def run(cohab, program, script):
    (cohab.workspace / "script").write_text(script)
    return cohab.exec(program, *{"sh": ["script"], "awk": ["-f", "script"]}[program])


@pytest.mark.parametrize("name", REFUSED)
def test_what_would_hang_or_overflow_the_stack_is_refused(cohab, name):
    program, script, cause = REFUSED[name]
    done = run(cohab, program, script)
    assert done.returncode in (1, 2), done.stderr[:500]
    assert cause in done.stderr
    assert len(done.stderr) < 500


@pytest.mark.parametrize("name", ANSWERED)
def test_input_at_a_limit_is_answered(cohab, name):
    program, script, output = ANSWERED[name]
    done = run(cohab, program, script)
    assert done.stdout == f"{output}\n", done.stderr[:500]


def test_patch_reads_a_header_of_many_words(cohab):
    (cohab.workspace / "file").write_text("old\n")
    patch = f"--- {'1: ' * LONG}x\n+++ file\n@@ -1 +1 @@\n-old\n+new\n"
    assert cohab.exec("patch", "file", input=patch).returncode == 0
    assert (cohab.workspace / "file").read_text() == "new\n"


def test_file_aligns_very_long_names(cohab):
    (cohab.workspace / "a").write_text("text\n")
    done = cohab.exec("file", "a", "b" * 70_000)
    assert done.stdout.startswith("a:" + " " * 70_000 + "ASCII text\n")


# Each takes the number `$n` from its user.
COMMANDS = r"""
echo $((n + n)) $((n * n)) $((-n - n)) $((n / -1)) $((n % -1)) $((1 << n)) $((n ** 3)) $((n++))
a=(x y); echo ${a[n]} ${a[@]:n:n} ${a:n:n} ${a:1:n}; a[n]=1; a+=(z); echo ${a[-1]}
declare -i i=$n; i+=$n; RANDOM=$n SECONDS=$n; echo $RANDOM $SECONDS
eval "echo {$n..$n} {1..3..$n} {$n..0..$n}"
printf '%d %u %x %.1f %c %(%Y)T\n' $n $n $n $n $n $n
OPTIND=$n; getopts a: x -a; set -- a; shift $n
for x in 1; do break $n; done; f() { return $n; }; f; exit $n
read -n $n x < f; read -t $n x < f; mapfile -n $n -s $n x < f; mapfile -O $n x < f
kill -l $n; wait $n; timeout $n true; test $n -lt $n; head -n $n f
sort -k$n.$n,$n.$n f; sort -k1.$n f; xxd -s$n -l$n f; xxd -g$n f; hexdump -C -s$n -n$n f
dd if=f bs=$n count=$n skip=$n; du -d$n .; stat -c "%${n}s" f; echo "scale=$n; 2^$n" | bc
grep -A$n -B$n -m$n b f; grep -$n b f; grep -E "a{$n}" f
sed -n "${n}p;1,+${n}p;1,~${n}p;$n~${n}p;s/a/b/$n;l $n;q$n" f
awk -v n=$n 'BEGIN { print substr("abc", n, n), substr("abc", -n, n), lshift(n, n), rshift(n, n) }'
awk -v n=$n 'BEGIN { printf "%d %c %x\n", n, n, n; print mktime(n" "n" "n" "n" "n" "n); exit n }'
awk -v n=$n '{ print $n, gensub(/a/, "b", n), strftime("%Y", n); a[n]; for (k in a) print k }' f
awk -v n=$n 'BEGIN { FIELDWIDTHS = n ":" n " " n } { NR = n; print $1 }' f
diff -U$n f g; diff -y -W$n f g; cmp -l -i$n f g; cmp -n$n f g
printf -- "--- f\n+++ f\n@@ -$n,1 +$n,1 @@\n-a\n+b\n" | patch --dry-run -F$n f
find . -maxdepth $n -size +${n}G; find . -mtime $n -o -mmin -$n; find f -printf "%${n}.${n}p"
xargs -n$n -s$n echo < f; tar c --mtime=@$n f | tar tv --strip-components=$n
jq -n "[1,2] | .[$n], .[$n:], .[:$n], limit($n; 1), ($n % -1), ($n | todate?), flatten($n)"
""".strip().splitlines()
BOUNDARIES = [2**30 - 1, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1, -(2**31), -(2**63), 0]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_number_overflows(cohab, command):
    (cohab.workspace / "f").write_text("a\nb\nc\n")
    (cohab.workspace / "g").write_text("a\nB\nc\n")
    numbers = " ".join(map(str, BOUNDARIES))
    done = cohab.exec("sh", "-c", f"for n in {numbers}; do ({command}); done >/dev/null; echo end")
    assert (done.stdout, "panicked" in done.stderr) == ("end\n", False), done.stderr
