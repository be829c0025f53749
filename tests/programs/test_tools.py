"""What the text and file tools do that cannot be compared with GNU's. See also differential/."""

import io
import stat
import tarfile
import zipfile

import pytest


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_tar(path, **modes):
    with tarfile.open(path, "w") as archive:
        for name, mode in modes.items():
            member = tarfile.TarInfo(name)
            member.mode = mode
            member.type = tarfile.DIRTYPE if name == "directory" else tarfile.REGTYPE
            archive.addfile(member, io.BytesIO())


@pytest.fixture
def mounted(cohab, tmp_path):
    """Runs a script with /own/file in the workspace, and /own/mount/file on a read-only mount."""
    for directory in (cohab.workspace / "own", tmp_path / "mount"):
        directory.mkdir()
        (directory / "file").touch()

    def run(script):
        done = cohab.exec("sh", "-c", script, flags=["--dir-ro", f"{tmp_path}/mount::/own/mount"])
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


def test_a_walk_can_stay_on_one_file_system(mounted):
    assert mounted("touch /tmp/x; find / -xdev") == ["/", "/own", "/own/file", "/own/mount", "/tmp"]
    assert mounted("cd own; find mount . -mount -type f") == ["mount/file", "./file"]
    assert mounted("tar c --one-file-system own | tar t") == ["own/", "own/file", "own/mount/"]


def test_the_workspaces_own_tmp_is_on_its_file_system(cohab, mounted):
    (cohab.workspace / "tmp").mkdir()
    assert mounted("touch /tmp/x; find / -xdev -name x") == ["/tmp/x"]


def test_nothing_on_a_read_only_mount_is_writable(mounted):
    assert mounted("find own -writable") == ["own", "own/file"]


def test_tar_restores_modes_but_no_set_id_bit(cohab):
    write_tar(cohab.workspace / "a.tar", open=0o666, program=0o6755)
    assert cohab.exec("tar", "xf", "a.tar").returncode == 0
    assert [mode_of(cohab.workspace / name) for name in ("open", "program")] == [0o666, 0o755]


def test_tar_leaves_the_mode_of_what_a_link_leads_to(cohab):
    write_tar(cohab.workspace / "a.tar", directory=0o777)
    (cohab.workspace / "private").mkdir(0o700)
    (cohab.workspace / "directory").symlink_to("private")
    assert cohab.exec("tar", "xf", "a.tar").returncode == 0
    assert mode_of(cohab.workspace / "private") == 0o700


def test_a_zip_member_without_a_unix_mode_follows_the_umask(cohab):
    with zipfile.ZipFile(cohab.workspace / "a.zip", "w") as archive:
        for name, attributes in (("plain", 0x20), ("locked", 0x21)):
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 0, attributes
            archive.writestr(member, "")
    assert cohab.exec("sh", "-c", "umask 027; unzip a.zip").returncode == 0
    assert [mode_of(cohab.workspace / name) for name in ("plain", "locked")] == [0o640, 0o440]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("tar caf a.tar.zst .", ".zst"),
        ("tar cof a.tar .", "-o"),
        ("tar xf a.tar --same-owner", "--same-owner"),
        ("gzip -lv a.gz", "-v"),
        ("find -user root", "-user"),
        ("find -printf %b", "%b"),
    ],
)
def test_what_is_not_supported_is_named(cohab, command, named):
    done = cohab.exec(*command.split())
    assert done.returncode != 0
    assert named in done.stderr
