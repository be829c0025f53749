//! Wrong programs and flags each get one clear message and the documented exit code.

use crate::exec::{component, module};
use crate::project::{Project, Running};

#[test]
fn a_missing_program_is_127_and_leaves_an_earlier_log_alone() {
    let project = Project::with_team("[agents.a]\nprogram = 'absent.wasm'");
    project.write("log.jsonl", "earlier");
    for args in [
        &["exec", "--events", "log.jsonl", "absent.wasm"][..],
        &["exec", "--program", "helper=absent.wasm", "sh"],
        &["ask", "absent.wasm", "hello"],
        &["inspect", "absent.wasm"],
        &["compile", "absent.wasm"],
        &["run", "team.toml", "--events", "log.jsonl"],
    ] {
        project.run(args).exits(127).says(&["absent.wasm"]);
    }
    assert_eq!(project.read("log.jsonl"), "earlier");
}

#[test]
fn a_missing_bundled_program_says_how_to_add_it() {
    let project = Project::with_team("[agents.a]\nprogram = 'sh'");
    for args in [["exec", "sh"], ["run", "team.toml"]] {
        let mut command = project.command(&args);
        command.env("COHAB_PROGRAMS_DIR", project.path("none"));
        Running::start(&mut command)
            .finish()
            .exits(127)
            .says(&["sh", "install"]);
    }
}

#[test]
fn a_file_that_is_no_program_is_named() {
    let project = Project::new();
    let whole = wat::parse_str(module("")).unwrap();
    project.write("cut.wasm", &whole[..whole.len() / 2]);
    project.write("text.wasm", "#!/bin/sh\n");
    project.write("empty.wasm", "");
    project.write("folder.wasm/file", "");
    for name in ["cut.wasm", "text.wasm", "empty.wasm", "folder.wasm"] {
        project.run(&["exec", name]).refuses(&[name]);
        project.run(&["inspect", name]).refuses(&[name]);
    }
}

#[test]
fn an_import_that_the_host_lacks_is_named() {
    let project = Project::new();
    let import = r#"(import "acme:tools/search" (instance (export "find" (func))))"#;
    project.write_wat("needy.wasm", &component(import, "i32.const 0"));
    project
        .run(&["exec", "needy.wasm"])
        .refuses(&["needy.wasm", "acme:tools/search"]);
}

#[test]
fn a_wrong_flag_is_named_with_its_value() {
    let project = Project::new();
    project.write_wat("p.wasm", &module("unreachable"));
    project.write("a/file", "");
    for (flags, parts) in [
        ("--dir absent", &["absent"][..]),
        ("--dir absent::/", &["absent"]),
        ("--dir a/file::/f", &["a/file"]),
        ("--dir a::", &["HOST::GUEST"]),
        ("--dir . --dir a::/", &["both be the workspace"]),
        ("--dir-ro .", &["read-only"]),
        ("--files absent", &["absent"]),
        ("--memory lots", &["memory", "lots"]),
        ("--disk -1GiB", &["disk", "-1GiB"]),
        ("--timeout 30", &["timeout", "30s"]),
        ("--limit guests=many", &["guests", "many"]),
        ("--limit speed=1", &["speed", "handles"]),
        ("--limit guests", &["NAME=VALUE"]),
        ("--allow example.com/path", &["example.com/path"]),
        ("--block https://example.com", &["https://example.com"]),
        ("--gate open", &["open", "per-agent"]),
        ("--ca absent.pem", &["absent.pem"]),
        ("--ca a/file", &["a/file"]),
        ("--env =1", &["--env"]),
        ("--program helper", &["NAME=PATH"]),
        ("--events absent/log.jsonl", &["absent/log.jsonl"]),
        (
            "--dir . --events log.jsonl",
            &["log.jsonl", "guests can write"],
        ),
        ("--colour", &["--colour"]),
    ] {
        let args: Vec<_> = ["exec"]
            .into_iter()
            .chain(flags.split(' '))
            .chain(["p.wasm"])
            .collect();
        project.run(&args).refuses(parts);
    }
    assert!(!project.path("log.jsonl").exists());
}

#[test]
fn a_wrong_command_line_is_125() {
    let project = Project::new();
    for args in [
        &[][..],
        &["exec"],
        &["fly"],
        &["ask", "agent.wasm"],
        &["ask", "agent.wasm", "two", "words"],
        &["run", "team.toml", "--tasks", "tasks.jsonl"],
        &["run", "team.toml", "--out", "out", "-j", "0"],
        &["run", "team.toml", "--out", "out", "--repeat", "0"],
    ] {
        project.run(args).refuses(&[]);
    }
    assert!(
        project
            .run(&["--help"])
            .exits(0)
            .stdout()
            .contains("inspect")
    );
}
