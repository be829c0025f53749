"""What the bundled shell does that cannot be compared with bash. The rest is in differential/."""

import os
import stat

import pytest
from servers import serving

SECRET = "the-real-value"


def test_sh_python_sh_runs_under_the_per_agent_gate(cohab):
    (cohab.workspace / "middle.py").write_text(
        "import subprocess, sys\n"
        "inner = 'tr a-z A-Z; curl -s \"$URL\"; exit 7'\n"
        "done = subprocess.run(['sh', '-c', inner], input=sys.stdin.buffer.read())\n"
        "sys.exit(done.returncode)"
    )
    script = 'curl -s "$URL"; echo hi | python3 middle.py | cat -n; echo ${PIPESTATUS[1]}'
    with serving(lambda http: http.reply(200, b"served\n")) as address:
        flags = ["--gate", "per-agent", "--allow", address]
        done = cohab.exec("sh", "-c", script, flags=[*flags, f"--env=URL=http://{address}"])
    assert done.stdout == "served\n     1\tHI\n     2\tserved\n7\n", done.stderr


def test_a_secret_follows_its_placeholder_to_what_the_shell_launches(cohab):
    seen = []

    def record(http):
        seen.append(http.headers["x-key"])
        http.reply(200, b"")

    script = """
        echo 'curl -s -H "x-key: ${KEY-none}" $URL' > call
        sh call; timeout 600 env ./call; (unset KEY; sh call); KEY=other sh call; echo "$KEY"
    """
    with serving(record) as address:
        flags = ["--allow", address, "--secret", f"KEY@{address}"]
        flags.append(f"--env=URL=http://{address}")
        done = cohab.exec("sh", "-c", script, flags=flags, env={"KEY": SECRET})
    assert seen == [SECRET, SECRET, "none", "other"], done.stderr
    assert done.stdout.strip() not in ("", SECRET)


def test_the_shell_leaves_its_stdin_to_its_commands(cohab):
    data = bytes(range(256)) * 1024
    done = cohab.exec("sh", "-c", 'read -r a; cat; printf "$a"', input=b"one\n" + data, text=False)
    assert done.stdout == data + b"one"


def test_a_job_that_would_outlive_the_shell_is_stopped_with_a_notice(cohab):
    done = cohab.exec("sh", "-c", "sleep 100000 > log 2>&1 & echo started")
    assert (done.returncode, done.stdout) == (0, "started\n")
    assert "stopped `sleep 100000" in done.stderr


def test_a_script_saved_with_a_bom_and_crlf_runs_like_a_clean_one(cohab):
    script = b"\xef\xbb\xbf#!/bin/bash\r\nif true; then\r\n  echo ok\r\nfi\r\n"
    (cohab.workspace / "s.sh").write_bytes(script)
    assert cohab.exec("sh", "-c", "./s.sh; . ./s.sh", text=False).stdout == b"ok\nok\n"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("set -o vi", "vi"),
        ("shopt -s cdspell", "cdspell"),
        ("read -i x", "-i"),
        ("select x in a; do :; done", "select"),
        ("exec 3<> f", "<>"),
        ("trap : DEBUG", "DEBUG"),
        ("export -i x", "-i"),
        ("f() { local -; }; f", "-: not supported"),
        ("builtin -v echo", "-v"),
        ("env -S 'echo \"a b\"'", "-S"),
        ("timeout -s STOP 1 true", "STOP"),
        ("ps --forest", "--forest"),
        ("ps -o wchan", "wchan"),
        ("pgrep -u root sh", "-u"),
        ("sort --debug", "--debug"),
        ("ls -l --author", "--author"),
        ("wget x", "wget: command not found; try `curl -LO`"),
        ("zip -e a.zip f", "-e"),
        ("unzip -P word a.zip", "-P"),
        ("file -z f", "-z"),
        ("mkdir d; cd d; : > ../f; zip -q a ../f; unzip a", "'..'"),
        ("cp --preserve=xattr a b", "xattr"),
        ("install -o nobody a b", "--owner"),
        ("date -s now", "--set"),
        ("date --resolution", "--resolution"),
        ("rm --one-file-system f", "--one-file-system"),
        ("split --filter=cat", "--filter"),
        ("tee -p", "-p"),
        ("truncate -os 1 f", "--io-blocks"),
        ("ls -l --color=always", "--color"),
        ("dd conv=fsync", "fsync"),
        ("stat -c %t /", "%t"),
        ("dd conv=swab", "swab"),
        ("echo 'define f(x) { x }' | bc", "define"),
        ("iconv -f EUC-JP", "EUC-JP"),
        ("ls $'\\xff'", "not UTF-8"),
        ("printf '\\177ELF\\0' > a.out; ./a.out", "binary file"),
    ],
)
def test_what_is_not_supported_fails_with_its_name(cohab, script, named):
    done = cohab.exec("sh", "-c", script)
    assert done.returncode != 0
    assert named in done.stderr


@pytest.mark.parametrize(
    "script",
    [
        "f() { f; }; f",
        "x=x; echo $((x))",
        "echo {1..99999999999}",
        "echo " + "$(" * 5000 + ")" * 5000,
        "echo " + '"${a:-' * 5000 + '}"' * 5000,
        "{ " * 5000 + ":" + "; }" * 5000,
        "echo $((" + "(" * 5000 + "1" + ")" * 5000 + "))",
    ],
    ids=lambda script: script[:16],
)
def test_runaway_nesting_is_an_error_and_no_crash(cohab, script):
    done = cohab.exec("sh", "-c", script)
    assert done.returncode in (1, 2, 127)
    assert done.stderr.startswith("sh: line 1: ")


def test_every_name_of_the_shell_and_the_coreutils_is_a_command(cohab, repository):
    programs = repository / "guests" / "programs"
    for name in (programs / "coreutils" / "coreutils.aliases").read_text().split():
        if name != "ask":
            done = cohab.exec(name, "--help")
            assert (done.returncode, "--help" in done.stdout) == (0, True), name
    script = "xargs env printf %s <<< a; xargs timeout 600 echo <<< b; xargs which <<< sleep"
    assert cohab.exec("bash", "-c", script).stdout == "ab\n/usr/bin/sleep\n"


def test_ask_prints_the_answer_of_a_published_agent(cohab, wasm):
    team = cohab.workspace.parent / "team.toml"
    team.write_text(f"""
        [agents.peer]
        program = "{wasm}/test_probe.wasm"
        [agents.asker]
        program = "sh"
        args = ["-c", 'test $(ask peer "echo a")$(printf "echo b" | ask peer) = ab']
    """)
    done = cohab("run", team)
    assert done.returncode == 0, done.stdout + done.stderr


def test_ask_names_an_agent_that_is_not_there(cohab):
    done = cohab.exec("ask", "nobody", "hello")
    assert done.returncode == 1
    assert "nobody" in done.stderr


def test_tree_draws_a_directory(cohab):
    done = cohab.exec("sh", "-c", "mkdir -p p/a p/c/skip; touch p/a/x p/b p/.h; tree -I skip p")
    assert done.stdout == "p\n├── a\n│   └── x\n├── b\n└── c\n\n3 directories, 2 files\n"


@pytest.mark.parametrize("name", ["python3", "ls", "sed"])
def test_a_bundled_program_that_is_missing_comes_with_the_command_to_add_it(cohab, wasm, name):
    programs = cohab.workspace.parent / "programs"
    programs.mkdir()
    (programs / "sh.wasm").symlink_to(wasm / "sh.wasm")
    done = cohab.exec("sh", "-c", name, env={"COHAB_PROGRAMS_DIR": str(programs)})
    assert done.returncode == 127
    assert "make install-programs" in done.stderr


@pytest.mark.parametrize("command", ["gcc", "/usr/bin/gcc", "./script", "./a.out"])
def test_a_missing_native_tool_says_to_use_an_image(cohab, command):
    (cohab.workspace / "script").write_text("#!/usr/bin/ruby\n")
    (cohab.workspace / "a.out").write_bytes(b"\x7fELF\0")
    assert "use an image" in cohab.exec("sh", "-c", command).stderr


def test_the_host_finds_programs_in_bin_with_no_entry_in_the_workspace(cohab):
    script = "echo hi | xargs /usr/bin/env /bin/echo; ls /"
    assert cohab.exec("/bin/sh", "-c", script).stdout == "hi\ntmp\n"
    assert "use an image" in cohab.exec("gcc").stderr


def test_a_script_runs_without_an_execute_bit(cohab):
    script = "echo 'echo ran' >s; chmod 644 s; [ -x s ] || ./s"
    assert cohab.exec("sh", "-c", script).stdout == "ran\n"


def test_ps_shows_jobs_under_the_ids_that_kill_takes(cohab):
    script = """
        sleep 600 & first=$!
        (cd /tmp; sleep 601; echo "ended with $?") &
        ps -o ppid=,args= -p $first | sed "s/^$$ /shell /"
        kill $(ps aux | awk '$11 == "sleep" && $12 == 601 { print $2 }'); wait $!
        [ "$(pgrep -x sleep)" = $first ] && pkill -9 -f 'sleep 60.'; wait $first; echo $?
        ps -p $first >/dev/null || pgrep sleep || ps -e -o comm
    """
    done = cohab.exec("sh", "-c", script)
    assert done.stdout == "shell sleep 600\nended with 143\n137\nCOMMAND\nsh\nps\n", done.stderr


def test_dev_stdin_is_a_device_only_without_input(cohab):
    script = "stat -c %F /dev/stdin </dev/null; : | stat -c %F /dev/stdin"
    without, piped = cohab.exec("sh", "-c", script).stdout.splitlines()
    assert (without, piped) == ("character special file", "fifo")


def test_a_fifo_in_a_mount_is_told_from_a_socket(cohab):
    os.mkfifo(cohab.workspace / "f")
    os.mknod(cohab.workspace / "s", stat.S_IFSOCK)
    done = cohab.exec("sh", "-c", "stat -c %F f s; ls -l f s | cut -c1")
    assert done.stdout.split() == ["fifo", "socket", "p", "s"], done.stderr


def test_nothing_on_a_read_only_mount_is_writable(cohab, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/f").write_text("")
    script = "for p in /data /data/f /tmp /dev/null; do [ -w $p ]; echo $?; done"
    done = cohab.exec("sh", "-c", script, flags=["--dir-ro", f"{tmp_path}/data::/data"])
    assert done.stdout.split() == ["1", "1", "0", "0"], done.stderr


def test_a_launch_with_too_many_descriptors_is_refused(cohab):
    done = cohab.exec("sh", "-c", "for i in {1..300}; do exec {n}>&1; done; seq 1")
    assert (done.returncode, done.stdout) == (126, "")
    assert "256 further descriptors" in done.stderr


def test_a_set_id_bit_is_named_and_never_reaches_the_host(cohab):
    done = cohab.exec("sh", "-ec", "touch f; chmod 6750 f; install -m 4711 f g; mkdir -m 2770 d")
    assert (done.returncode, done.stderr.count("set-id")) == (0, 3), done.stderr
    modes = [(cohab.workspace / name).stat().st_mode & 0o7777 for name in "fgd"]
    assert modes == [0o750, 0o711, 0o770]
