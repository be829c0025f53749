"""The bundled git with real git's repositories and servers. tests/differential compares output."""

import base64

import pytest
from git_server import IDENTITY, backend, git_server, native

HISTORY = """
git init -q -b main; mkdir src; printf '#!/bin/sh\\n' >run; chmod +x run; ln -s run link
for n in $(seq 12); do seq $n 2000 >src/numbers; git add -A; git commit -qm "change $n"; done
git tag -am note v1 HEAD~3; git branch side HEAD~5
"""
FSCK = "git fsck --strict --full --no-dangling 2>&1"


@pytest.fixture
def sh(cohab):
    """Runs a script in the sandbox, and returns its stdout if it ends with `code`."""

    def sh(script, *flags, code=0):
        identity = [f"--env={name}={value}" for name, value in IDENTITY.items()]
        done = cohab.exec("sh", "-ec", script, flags=[*identity, *flags])
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    return sh


@pytest.fixture
def origin(tmp_path):
    directory = tmp_path / "served/project"
    directory.mkdir(parents=True)
    native(directory, HISTORY)
    return directory


@pytest.fixture
def url(origin):
    with git_server(backend(origin.parent)) as url:
        yield url


def test_real_git_accepts_what_it_writes(sh, cohab):
    sh(f"""{HISTORY}
        git checkout -q side; git mv run start; echo a >'odd é'; git add -A; git commit -qm side
        git merge -q main; echo b >>src/numbers; touch new; git stash -qu
        touch later; git add -N later; git clone -q . /tmp/copy; git -C /tmp/copy fetch -q""")
    assert native(cohab.workspace, FSCK) == ""
    questions = "git status -s; git log --all --format=%H; git stash list; git ls-files -s"
    assert sh(questions) == native(cohab.workspace, questions)
    assert "new" in native(cohab.workspace, "git rm -q --cached later; git stash pop")


@pytest.mark.parametrize(
    "packing",
    [
        "git gc -q --aggressive",
        "git -c repack.useDeltaBaseOffset=false repack -qad; git pack-refs --all",
        "git repack -qd; git commit -q --allow-empty -m last; git repack -qd --write-midx",
        "git gc -q; git update-index --index-version 4",
    ],
)
def test_it_reads_what_real_git_packed(sh, cohab, packing):
    native(cohab.workspace, HISTORY + packing)
    questions = "git log -p --decorate --all; git status; git blame src/numbers; git show v1"
    assert sh(questions) == native(cohab.workspace, questions)


def test_it_clones_and_fetches_over_http(sh, cohab, origin, url):
    sh(f"git clone {url}/project", "--allow", url)
    copy = cohab.workspace / "project"
    state = "git status -s; git ls-files -s; git log --format=%H main v1; test -x run -a -L link"
    assert native(copy, state) == native(origin, state)

    native(origin, "echo more >>run; git commit -qam more; git tag v2")
    assert "behind 1" in sh("cd project; git fetch; git status -sb", "--allow", url)
    sh("git -C project pull", "--allow", url)
    assert native(copy, f"{state}; git tag") == native(origin, f"{state}; git tag")
    assert native(copy, FSCK) == ""


def test_a_shallow_clone_can_be_completed(sh, cohab, url):
    count = "git -C project rev-list --count HEAD"
    assert sh(f"git clone --depth 2 {url}/project; {count}", "--allow", url) == "2\n"
    assert native(cohab.workspace / "project", FSCK) == ""
    assert sh(f"git -C project fetch --unshallow; {count}", "--allow", url) == "12\n"


def test_a_clone_that_fails_says_why_and_leaves_nothing(sh, cohab, url):
    assert "network policy" in sh(f"git clone {url}/project", code=128)
    assert "not found" in sh(f"git clone {url}/missing", "--allow", url, code=128)
    assert "no-such" in sh(f"git clone -b no-such {url}/project", "--allow", url, code=128)
    assert list(cohab.workspace.iterdir()) == []


def test_a_secret_is_a_password_that_no_redirect_passes_on(cohab, origin):
    expected, seen = "Basic " + base64.b64encode(b"me:hunter2").decode(), []

    def mirror(http):
        seen.append(http.headers["authorization"])
        backend(origin.parent)(http)

    def private(http):
        if http.headers["authorization"] != expected:
            return http.reply(401)
        http.reply(302, headers={"location": mirror_url + http.path})

    with git_server(mirror) as mirror_url, git_server(private) as url:
        flags = ["--allow", url, "--allow", mirror_url, "--secret", f"TOKEN@{url}"]

        def clone(password):
            script = f"git clone {url.replace('//', f'//me:{password}@')}/project"
            return cohab.exec("sh", "-c", script, flags=flags, env={"TOKEN": "hunter2"})

        assert "Authentication failed" in clone("wrong").stderr
        done = clone("$TOKEN")
    assert done.returncode == 0, done.stderr
    assert set(seen) == {None}
    assert "hunter2" not in (cohab.workspace / "project/.git/config").read_text()


def test_a_repository_at_the_root_leaves_tmp_alone(sh, url):
    script = f"""echo kept >/tmp/scratch; git clone -q {url}/project .; touch new
        git status -s --ignored; git add -A; git stash -qa; git clean -fdx; cat /tmp/scratch"""
    assert sh(script, "--allow", url) == "?? new\nkept\n"


@pytest.mark.parametrize("place", ["data", "mnt/[x] y"])
def test_a_repository_at_the_root_leaves_mounts_alone(sh, cohab, tmp_path, place):
    mounted, top = tmp_path / "mounted", place.split("/")[0]
    mounted.mkdir()
    (mounted / "f").write_text("mine")
    native(
        cohab.workspace,
        f"""git init -q -b main; git commit -q --allow-empty -m first
        git checkout -qb inside; mkdir -p '{place}'; touch '{place}/f'; git add .; git commit -qm in
        git checkout -qb over main; touch {top}; git add .; git commit -qm over
        git checkout -q main""",
    )
    mount = "--dir", f"{mounted}::/{place}"
    script = "touch new; git status -s --ignored; git add -fA; git stash -qa; git clean -ffdx"
    assert sh(script, *mount) == "?? new\n"
    assert "would be overwritten" in sh("git checkout inside", *mount, code=1)
    assert "belongs to the sandbox" in sh("git checkout -f over", *mount, code=128)
    named = f"':(literal){place}/f'"
    assert "belongs to the sandbox" in sh(f"git add {named}", *mount, code=1)
    assert sh(f"git add -f {named}; git ls-files", *mount) == f"{place}/f\n"
    assert (mounted / "f").read_text() == "mine"


@pytest.mark.parametrize(
    ("script", "message", "code"),
    [
        ("rm -r src; echo mine >src; git stash", "Give -u", 1),
        ("echo mine >src/numbers; git mv src .git/src", "invalid destination", 128),
    ],
)
def test_it_refuses_before_it_loses_a_file(sh, cohab, script, message, code):
    native(cohab.workspace, HISTORY)
    assert message in sh(script, code=code)
    assert sh("find src -type f -exec cat {} +") == "mine\n"


def test_a_name_that_is_not_utf8_is_not_dropped_in_silence(sh, origin):
    native(origin, "touch \"$(printf 'caf\\351')\"; git add -A; git commit -qm odd")
    mount = "--dir", f"{origin}::/project"
    assert sh("cd /project; git status -s --ignored", *mount) == ""
    assert "not UTF-8" in sh("git clone -q /project copy", *mount, code=129)


def test_it_reads_a_repository_on_a_read_only_mount(sh, origin):
    native(origin, "touch run; echo 0 >>src/numbers")
    questions = "git status; git diff; git log -1"
    mount = "--dir-ro", f"{origin}::/project"
    assert sh(f"cd /project; {questions}", *mount) == native(origin, questions)
    assert "Read-only" in sh("git -C /project add -A", *mount, code=128)


@pytest.mark.parametrize(
    ("command", "named", "code"),
    [
        ("rebase main", "rebase", 1),
        ("add -p", "-p", 129),
        ("diff --word-diff", "--word-diff", 129),
        ("diff --color=always", "--color=always", 129),
        ("log --format=%GK", "%GK", 129),
        ("status --porcelain=v2", "v2", 129),
        ("clone git@127.0.0.1:project", "git@127.0.0.1:project", 128),
    ],
)
def test_what_it_lacks_is_refused_by_name(sh, command, named, code):
    script = f"git init -q; git commit -q --allow-empty -m first; git {command}"
    assert named in sh(script, code=code)


def test_a_clone_takes_no_directory_that_holds_files(sh, cohab, url):
    script = f"mkdir work; touch work/kept; git clone {url}/missing new/../work"
    assert "not an empty directory" in sh(script, "--allow", url, code=128)
    assert (cohab.workspace / "work/kept").exists()
