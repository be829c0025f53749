"""What the ported programs do that cannot be compared with the reference tools."""

import sqlite3
from contextlib import closing

import pytest


def shell(cohab, script, **options):
    done = cohab.exec("sh", "-c", script, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def make_database(path, journal_mode="delete"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"pragma journal_mode={journal_mode}; create table t(a); insert into t values (7);"
        )


def test_sqlite3_shares_a_database_with_the_host_and_python(cohab):
    make_database(cohab.workspace / "t.db")
    python = "import sqlite3; print(*sqlite3.connect('t.db').execute('select sum(a) from t'))"
    script = f"""sqlite3 t.db 'insert into t select a + 1 from t'; python3 -c "{python}" """
    assert shell(cohab, script) == "(15,)\n"
    with closing(sqlite3.connect(cohab.workspace / "t.db")) as database:
        assert database.execute("select a from t").fetchall() == [(7,), (8,)]


def test_sqlite3_reads_from_a_read_only_mount(cohab, tmp_path):
    (tmp_path / "data").mkdir()
    make_database(tmp_path / "data/t.db")
    flags = ["--dir-ro", f"{tmp_path / 'data'}::/data"]
    assert shell(cohab, "sqlite3 /data/t.db 'select a from t'", flags=flags) == "7\n"
    done = cohab.exec("sqlite3", "/data/t.db", "delete from t", flags=flags)
    assert (done.returncode, "readonly" in done.stderr) == (8, True)


def test_sqlite3_opens_a_wal_database_only_when_told_that_it_is_alone(cohab):
    make_database(cohab.workspace / "t.db", "wal")
    assert cohab.exec("sqlite3", "t.db", "select a from t").returncode == 14
    script = "sqlite3 t.db 'pragma locking_mode=exclusive' 'select a from t'; ls t.*"
    assert shell(cohab, script) == "exclusive\n7\nt.db\n"


def test_sqlite3_leaves_the_lock_of_another_alone(cohab):
    make_database(cohab.workspace / "t.db")
    (cohab.workspace / "t.db.lock").mkdir()
    done = cohab.exec("sqlite3", "t.db", ".timeout 10", "delete from t")
    assert (done.returncode, "locked" in done.stderr) == (5, True)
    assert (cohab.workspace / "t.db.lock").is_dir()


@pytest.mark.parametrize(
    ("command", "line"),
    [("jq .", "1"), ("sqlite3", "select 1;"), ("xz --flush-timeout=10", "1")],
)
def test_an_answer_does_not_wait_for_more_input(cohab, command, line):
    producer = f"echo '{line}'; until [ -s out ]; do sleep 0.01; done"
    script = f"{{ {producer}; }} | {command} >out; xz -dcf out"
    assert shell(cohab, script, flags=["--timeout", "5m"]) == "1\n"


@pytest.mark.parametrize(
    ("filter", "result"),
    [
        ("[12345678901234567891, -9007199254740993]", "[12345678901234567891,-9007199254740993]"),
        ("{a: 1, b: 2} | pick(.a)", '{"a":1}'),
        ('[(-1 | abs), (1 | toarray), (" a " | trim), add(1, 2)]', '[1,[1],"a",3]'),
        ("1 | if . > 1 then 0 end", "1"),
        ('"abc" | reverse', '"cba"'),
        ('[{k: "a", v: 1}, {key: 2}] | from_entries', '{"a":1,"2":null}'),
        ("reduce range(4000) as $_ (0; [.]) | tojson | fromjson | tojson | length", "8001"),
    ],
)
def test_jq_goes_beyond_version_1_6(cohab, filter, result):
    assert cohab.exec("jq", "-nc", filter).stdout == f"{result}\n"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("rg -P x f", "PCRE2"),
        ("rg --one-file-system x .", "same_file_system"),
        ("mv f f.zst; rg -z x f.zst", "zstd"),
        ("""jq -rn '"[" * 4001' | jq .""", "depth limit"),
        ("sqlite3 '' '.load x'", "load"),
        ("sqlite3 '' '.once |cat'", "pipes"),
    ],
)
def test_what_is_not_supported_fails_with_its_name(cohab, script, named):
    done = cohab.exec("sh", "-c", f"echo x >f; {script}")
    assert done.returncode != 0
    assert named in done.stderr
