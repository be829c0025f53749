//! A Dockerfile's `COPY` and `ADD`.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::dockerfiles::{build, built, with_dockerfile};
use crate::project::Project;

/// A context with these files, each of which holds its own name.
fn context(steps: &str, files: &[&str]) -> Project {
    let project = with_dockerfile(&format!("FROM host\nWORKDIR /w\n{steps}"));
    for name in files {
        project.write(&format!("app/{name}"), name);
    }
    project
}

/// The files in the working directory, on one line.
#[track_caller]
fn copied(project: &Project) -> String {
    let paths = built(project, "find . ! -type d -printf '%P\\n' | LC_ALL=C sort");
    Vec::from_iter(paths.lines()).join(" ")
}

fn prepare(project: &Project, script: &str) {
    let mut command = Command::new("sh");
    let command = command
        .args(["-ec", script])
        .current_dir(project.path("app"));
    assert!(command.status().unwrap().success());
}

#[test]
fn sources_and_destinations_follow_dockers_rules() {
    let files = [
        "a.txt",
        "b.txt",
        ".hidden",
        "d/e/f",
        "x[0]",
        "{y}",
        "with space",
    ];
    let cases = [
        ("COPY a.txt new", "new"),
        ("COPY a.txt new/", "new/a.txt"),
        ("COPY a.txt b.txt .", "a.txt b.txt"),
        ("RUN mkdir old\nCOPY a.txt /w/old", "old/a.txt"),
        ("COPY d new", "new/e/f"),
        ("COPY d/ d/e ../w/", "e/f f"),
        ("COPY ?.t[a-z]t absent* t/", "t/a.txt t/b.txt"),
        ("COPY *n */*/f ./", ".hidden f"),
        ("COPY x[[]0] {y}* ./", "x[0] {y}"),
        (r#"COPY ["with space", "to here/"]"#, "to here/with space"),
        ("ARG F=a\nCOPY ${F}.txt $F", "a"),
        ("COPY /a.txt ../../b.txt ./", "a.txt b.txt"),
    ];
    for (steps, expected) in cases {
        assert_eq!(copied(&context(steps, &files)), expected, "{steps}");
    }
    for (steps, why) in [
        ("COPY absent .", "\"absent\" is not in the context"),
        ("COPY *.txt one", "must be a directory"),
        (
            "COPY a.txt e\nCOPY d .",
            "\"/w/e\", which is not a directory",
        ),
        (
            "RUN mkdir -p e/f\nCOPY d .",
            "\"/w/e/f\", which is a directory",
        ),
        ("COPY a.txt /usr/bin/", "/usr is read-only"),
        ("COPY a.txt /bin", "/bin is read-only"),
        ("RUN ln -s /usr/local e\nCOPY d e/", "/usr is read-only"),
        ("WORKDIR /usr/src/app", "/usr is read-only"),
        ("COPY a.txt .wh.w", "marks a deletion"),
        ("COPY --chown=ada a.txt .", "no user \"ada\""),
        ("COPY --chmod=999 a.txt .", "not a mode"),
    ] {
        build(&context(steps, &files), &[]).refuses(&["Dockerfile, line", why]);
    }
}

#[test]
fn a_copy_goes_where_the_images_links_lead_and_keeps_its_directories_modes() {
    let project = context(
        "RUN mkdir -m 1770 real && ln -s /w/real bin && echo old > real/old
        COPY tree .
        COPY tree/bin/tool bin/again
        COPY other/tool tree/bin/tool bin/",
        &["tree/bin/tool", "other/tool"],
    );
    let shown = built(
        &project,
        "readlink bin; stat -c %a real; ls real; cat bin/tool",
    );
    assert_eq!(shown, "/w/real\n1770\nagain\nold\ntool\ntree/bin/tool");
}

#[test]
fn no_link_leads_out_of_the_context() {
    let project = context("COPY . .\nCOPY inside followed", &["file"]);
    project.write("outside/key", "secret");
    symlink("../outside", project.path("app/up")).unwrap();
    symlink(project.path("outside/key"), project.path("app/absolute")).unwrap();
    symlink("/file", project.path("app/inside")).unwrap();
    symlink("loop", project.path("app/loop")).unwrap();
    let shown = built(&project, "readlink up; cat followed; ! grep -r secret .");
    assert_eq!(shown, "../outside\nfile");

    for ignore in ["", "up\n!up/key"] {
        project.write("app/.dockerignore", ignore);
        for source in ["up/key", "absolute", "../outside/key"] {
            project.write("app/Dockerfile", format!("FROM scratch\nCOPY {source} /"));
            build(&project, &[]).refuses(&["is not in the context"]);
        }
    }
    project.write("app/Dockerfile", "FROM host\nWORKDIR /w\nCOPY u*/* file .");
    assert_eq!(copied(&project), "file");
    project.write("app/Dockerfile", "FROM scratch\nCOPY loop /");
    build(&project, &[]).refuses(&["too many links"]);
}

#[test]
fn dockerignore_leaves_files_out_and_its_last_match_decides() {
    let files = [
        "a.md",
        "keep.md",
        "x.log",
        "src/b.md",
        "src/y.log",
        "out/big",
        "out/sub/keep",
    ];
    let project = context("COPY . .", &files);
    for (ignore, expected) in [
        ("*.md\n!keep.md\n/out/", "keep.md src/b.md src/y.log x.log"),
        ("!keep.md\n**/*.md\n**.log", "out/big out/sub/keep"),
        ("*\n!src\nsrc/*.log\n!**/keep", "out/sub/keep src/b.md"),
        (
            "\u{feff}?.md\r\n#x.log\r\n\r\n  ./src \r\n*/*\r\n",
            "keep.md x.log",
        ),
    ] {
        project.write(
            "app/.dockerignore",
            format!("{ignore}\nDockerfile\n.docker*"),
        );
        assert_eq!(copied(&project), expected, "{ignore}");
    }
    project.write("app/Dockerfile.dockerignore", "*\n!x.log");
    assert_eq!(copied(&project), "x.log");
    project.write("app/Dockerfile", "FROM scratch\nCOPY a.md /");
    build(&project, &[]).refuses(&[".dockerignore leaves it out"]);
    project.write("app/Dockerfile.dockerignore", "\n[");
    build(&project, &[]).refuses(&[".dockerignore, line 2", "not a pattern"]);
}

#[test]
fn owners_and_modes_come_from_the_options_or_the_source() {
    let project = context(
        "RUN echo ada:x:1000:5::/: >> /etc/passwd && echo staff:x:50: >> /etc/group
        COPY tool plain
        COPY --chown=ada --chmod=4750 tool new/owned
        COPY --chown=7:staff --chmod=u=rwX,go=,g+r d symbolic
        FROM host
        COPY --from=0 /w /w",
        &["tool", "d/e/f"],
    );
    prepare(
        &project,
        "chmod 751 tool; chmod 644 d/e/f; touch -d @1000000000 tool",
    );
    let files = "plain new new/owned symbolic/e symbolic/e/f";
    let shown = built(
        &project,
        &format!("cd /w; stat -c %a {files}; stat -c %Y plain"),
    );
    assert_eq!(shown, "751\n755\n4750\n740\n640\n1000000000\n");
    if rustix::process::geteuid().is_root() {
        let owners = built(&project, &format!("cd /w; stat -c %u:%g {files}"));
        assert_eq!(owners, "0:0\n1000:1000\n1000:1000\n7:50\n7:50\n");
    }
}

#[test]
fn a_here_document_is_a_file() {
    let steps =
        "ARG A=b\nCOPY <<one <<-'two' d/\n'$A' \\$A \\n\none\n\t$A\n\ttwo\nCOPY <<E three\nE\n";
    let shown = built(
        &context(steps, &[]),
        "cat d/one d/two three; stat -c %a three",
    );
    assert_eq!(shown, "'b' $A \\n\n$A\n644\n");
}

#[test]
fn add_unpacks_archives_by_their_content() {
    let project = context(
        "ADD packed.bin a\nADD plain.tar not.tar.gz b/\nCOPY plain.tar c/",
        &["src/d/file"],
    );
    prepare(
        &project,
        "cd src; ln d/file hard; ln -s d/file soft; chmod 700 d
        tar -czf ../packed.bin .; tar -cf ../plain.tar d; echo text | gzip > ../not.tar.gz",
    );
    let files = "a/d/file a/hard a/soft b/d/file b/not.tar.gz c/plain.tar";
    assert_eq!(copied(&project), files);
    let shown = built(&project, "stat -c %a a/d; stat -c %h a/hard; cat a/soft");
    assert_eq!(shown, "700\n2\nsrc/d/file");

    prepare(&project, "cd src; tar -cPf ../packed.bin ../Dockerfile");
    build(&project, &[]).refuses(&["line 3", "packed.bin", "holds `..`"]);
    prepare(
        &project,
        "seq 100000 > big; tar -c big | head -c 9000 > packed.bin",
    );
    build(&project, &[]).refuses(&["line 3", "is damaged"]);
}
