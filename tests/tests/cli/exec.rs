//! `exec`, `inspect`, `compile` and `completions`.

use serde_json::json;

use crate::project::{Project, Running};

/// A preview 1 module whose `_start` is `body`. `$print` writes a range of memory to stdout.
pub fn module(body: &str) -> String {
    format!(
        r#"(module
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "args_sizes_get" (func $args_sizes (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "environ_get" (func $environ (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "path_open"
            (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
          (memory (export "memory") 1)
          (data (i32.const 32) "in.txt")
          (func $print (param $length i32)
            (i32.store (i32.const 0) (i32.const 1024))
            (i32.store (i32.const 4) (local.get $length))
            (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
          (func $copy (param $fd i32)
            (loop $more
              (i32.store (i32.const 0) (i32.const 1024))
              (i32.store (i32.const 4) (i32.const 4096))
              (i32.store (i32.const 12) (i32.const 0))
              (drop (call $fd_read (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 12)))
              (call $print (i32.load (i32.const 12)))
              (br_if $more (i32.load (i32.const 12)))))
          (func (export "_start") {body}))"#
    )
}

/// A `wasi:cli` component whose `run` is `body`, after `imports`.
pub fn component(imports: &str, body: &str) -> String {
    format!(
        r#"(component {imports}
          (core module $m (func (export "run") (result i32) {body}))
          (core instance $i (instantiate $m))
          (func $run (result (result)) (canon lift (core func $i "run")))
          (instance $cli (export "run" (func $run)))
          (export "wasi:cli/run@0.2.0" (instance $cli)))"#
    )
}

fn print_strings(sizes: &str, get: &str) -> String {
    module(&format!(
        "(drop (call {sizes} (i32.const 16) (i32.const 20)))
         (drop (call {get} (i32.const 64) (i32.const 1024)))
         (call $print (i32.load (i32.const 20)))"
    ))
}

#[test]
fn exit_codes_pass_through() {
    let project = Project::new();
    for (program, code) in [
        (module(""), 0),
        (module("(call $exit (i32.const 0))"), 0),
        (module("(call $exit (i32.const 7))"), 7),
        (component("", "i32.const 0"), 0),
        (component("", "i32.const 1"), 1),
    ] {
        project.write_wat("p.wasm", &program);
        assert_eq!(project.run(&["exec", "p.wasm"]).exits(code).stderr(), "");
    }
    project.run(&["exec", "sh", "-c", "exit 42"]).exits(42);
}

#[test]
fn a_trap_is_134_and_a_timeout_124() {
    let project = Project::new();
    project.write_wat("trap.wasm", &module("unreachable"));
    project.write_wat("spin.wasm", &component("", "(loop (br 0)) i32.const 0"));
    project
        .run(&["exec", "trap.wasm"])
        .exits(134)
        .says(&["trap", "unreachable"]);
    let timed_out = project.run(&["exec", "--timeout", "50ms", "spin.wasm"]);
    timed_out.exits(124).says(&["spin", "50ms", "--timeout"]);
}

#[test]
fn stdin_reaches_stdout_byte_for_byte() {
    let project = Project::new();
    project.write_wat("cat.wasm", &module("(call $copy (i32.const 0))"));
    let input: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let ran = project
        .run_with_input(&["exec", "cat.wasm"], &input)
        .exits(0);
    assert!(ran.0.stdout == input);
}

#[test]
fn an_open_stdin_does_not_delay_the_exit() {
    let project = Project::new();
    project.write_wat("quiet.wasm", &module(""));
    let (reader, _writer) = std::io::pipe().unwrap();
    Running::start(project.command(&["exec", "quiet.wasm"]).stdin(reader))
        .finish()
        .exits(0);
}

#[test]
fn all_that_follows_the_program_is_the_guests() {
    let project = Project::new();
    project.write_wat("bin/args é.wasm", &print_strings("$args_sizes", "$args"));
    let ran = project.run(&[
        "exec",
        "bin/args é.wasm",
        "--help",
        "--",
        "--env",
        "",
        "a b",
    ]);
    assert_eq!(
        ran.exits(0).stdout(),
        "args é.wasm\0--help\0--\0--env\0\0a b\0"
    );
    let ran = project.run(&["exec", "--", "bin/args é.wasm", "--", "-x"]);
    assert_eq!(ran.exits(0).stdout(), "args é.wasm\0--\0-x\0");
}

#[test]
fn a_guest_sees_only_the_variables_that_are_named() {
    let project = Project::new();
    project.write_wat("env.wasm", &print_strings("$environ_sizes", "$environ"));
    let args = "exec --env A=1=2 --env EMPTY= --env PASSED --env UNSET env.wasm";
    let mut command = project.command(&args.split(' ').collect::<Vec<_>>());
    command
        .env("PASSED", "yes")
        .env("PRIVATE", "no")
        .env_remove("UNSET");
    let ran = Running::start(&mut command).finish().exits(0);
    assert_eq!(ran.stdout(), "A=1=2\0EMPTY=\0PASSED=yes\0");
}

#[test]
fn a_module_finds_the_workspace_as_its_first_preopen() {
    let project = Project::new();
    let body =
        "(drop (call $open (i32.const 3) (i32.const 0) (i32.const 32) (i32.const 6) (i32.const 0)
                  (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 16)))
                (call $copy (i32.load (i32.const 16)))";
    project.write_wat("read.wasm", &module(body));
    project.write("in.txt", "here");
    project.write("data/in.txt", "there");
    for (dir, text) in [
        (".", "here"),
        ("./", "here"),
        ("data::/", "there"),
        ("data::.", "there"),
    ] {
        assert_eq!(
            project
                .run(&["exec", "--dir", dir, "read.wasm"])
                .exits(0)
                .stdout(),
            text
        );
    }
}

#[test]
fn a_directory_appears_at_its_own_path_or_the_one_given() {
    let project = Project::new();
    project.write("data/set/in.txt", "hello");
    let absolute = project.path("data");
    let absolute = absolute.to_str().unwrap();
    for (dir, path) in [
        ("data", "data/set/in.txt"),
        ("./data/set/", "data/set/in.txt"),
        ("../mon projet é/data", "../mon projet é/data/set/in.txt"),
        ("data::/mnt/d", "/mnt/d/set/in.txt"),
        (absolute, &format!("{absolute}/set/in.txt")),
    ] {
        let ran = project.run(&["exec", "--dir", dir, "sh", "-c", r#"cat "$0""#, path]);
        assert_eq!(ran.exits(0).stdout(), "hello", "--dir {dir}");
    }
}

#[test]
fn only_a_directory_given_in_place_is_changed() {
    let project = Project::new();
    project.write("data/f", "old\n");
    project
        .run(&[
            "exec",
            "--dir-ro",
            "data::/d",
            "sh",
            "-c",
            "echo new > /d/f",
        ])
        .exits(1);
    let copied = project.run(&[
        "exec",
        "--files",
        "data",
        "sh",
        "-c",
        "echo new >> f; cat f",
    ]);
    assert_eq!(copied.exits(0).stdout(), "old\nnew\n");
    assert_eq!(project.read("data/f"), "old\n");
    assert!(!project.has_left("f"));
    project
        .run(&["exec", "--dir", "data::/", "sh", "-c", "echo new > f"])
        .exits(0);
    assert_eq!(project.read("data/f"), "new\n");
}

#[test]
fn guests_launch_registered_programs_by_name() {
    let project = Project::new();
    project.write_wat("args.wasm", &print_strings("$args_sizes", "$args"));
    for command in [&["sh", "-c", "show x"][..], &["show", "x"]] {
        let args = [&["exec", "--program", "show=args.wasm"], command].concat();
        assert_eq!(project.run(&args).exits(0).stdout(), "show\0x\0");
    }
}

#[test]
fn a_bundled_program_can_be_given_another_name() {
    let args = ["exec", "--program", "my=sh", "sh", "-c", "my -c 'echo 1'"];
    assert_eq!(Project::new().run(&args).exits(0).stdout(), "1\n");
}

#[test]
fn limit_flags_reach_the_sandbox() {
    let project = Project::new();
    let write = ["sh", "-c", "printf %02000d 0 > big"];
    project.run(&[&["exec"], &write[..]].concat()).exits(0);
    for limit in [
        ["--disk", "1KiB"],
        ["--limit", "disk=1KiB"],
        ["--limit", "files=0"],
    ] {
        project
            .run(&[&["exec"], &limit[..], &write].concat())
            .exits(1);
    }
}

#[test]
fn events_say_who_did_what() {
    let project = Project::new();
    project
        .run(&["exec", "--events", "log.jsonl", "sh", "-c", "echo > made"])
        .exits(0);
    let events = project.json_lines("log.jsonl");
    let (first, last) = (&events[0], &events[events.len() - 1]);
    assert_eq!(
        [&first["kind"], &last["kind"], &last["status"]],
        ["launch", "exit", "ok"]
    );
    let created = events
        .iter()
        .find(|event| event["kind"] == "file.create")
        .unwrap();
    assert_eq!(
        (&created["path"], &created["guest"]),
        (&json!("/made"), &first["guest"])
    );
}

#[test]
fn inspect_gives_the_kind_and_what_is_missing() {
    let project = Project::new();
    let import = r#"(import "acme:tools/search" (instance (export "find" (func))))"#;
    project.write_wat("needy.wasm", &component(import, "i32.const 0"));
    project.write_wat("old.wasm", &module(""));
    assert_eq!(
        project.run(&["inspect", "needy.wasm"]).exits(0).stdout(),
        "kind: process (component)\nimports:\n  acme:tools/search\nmissing from this host:\n  acme:tools/search\n"
    );
    let old = project
        .run(&["inspect", "--json", "old.wasm"])
        .exits(0)
        .json();
    assert_eq!(
        [&old["preview1"], &old["process"], &old["agent"]],
        [true, true, false]
    );
    assert_eq!(old["missing"], json!([]));
}

#[test]
fn compile_fails_if_it_cannot_write_the_cache() {
    let project = Project::new();
    project.write_wat("tiny.wasm", &component("", "i32.const 0"));
    project.write("file", "");
    for (subcommand, succeeds) in [("exec", true), ("compile", false)] {
        let mut command = project.command(&[subcommand, "tiny.wasm"]);
        command.env("COHAB_CACHE_DIR", project.path("file/cache"));
        let ran = Running::start(&mut command).finish();
        assert_eq!(ran.0.status.success(), succeeds);
        ran.says(&["cannot use the code cache", "file/cache"]);
    }
}

#[test]
fn compile_fills_the_cache_that_is_named() {
    let project = Project::new();
    project.write_wat("programs/tiny.wasm", &component("", "i32.const 0"));
    for (cache, args) in [
        ("all", &["compile"][..]),
        ("one", &["compile", "programs/tiny.wasm"]),
    ] {
        let mut command = project.command(args);
        command.env("COHAB_CACHE_DIR", project.path(cache));
        command.env("COHAB_PROGRAMS_DIR", project.path("programs"));
        assert!(
            Running::start(&mut command)
                .finish()
                .exits(0)
                .stdout()
                .contains("tiny")
        );
        assert_ne!(project.path(cache).read_dir().unwrap().count(), 0);
    }
}

#[test]
fn bash_completes_flags() {
    let project = Project::new();
    project.write(
        "cohab.bash",
        project.run(&["completions", "bash"]).exits(0).stdout(),
    );
    let script = "source cohab.bash; COMP_WORDS=(cohab run --tas); COMP_CWORD=2
                  _cohab cohab --tas run; echo ${COMPREPLY[@]}";
    let mut bash = std::process::Command::new("bash");
    let output = bash
        .args(["-c", script])
        .current_dir(project.path(""))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"--tasks --task-env\n");
}
