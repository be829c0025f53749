//! Preview 1 modules that were not built with wasi-libc.

use cohab::{Output, Result};
use tempfile::TempDir;

use crate::support::*;

/// Each call with its parameters. `i` is 32 bits, and `I` is 64.
const CALLS: &str = "args_get:ii args_sizes_get:ii environ_get:ii environ_sizes_get:ii
    clock_res_get:ii clock_time_get:iIi fd_fdstat_get:ii fd_filestat_get:ii fd_pread:iiiIi
    fd_pwrite:iiiIi fd_prestat_get:ii fd_prestat_dir_name:iii fd_read:iiii fd_readdir:iiiIi
    fd_seek:iIii fd_tell:ii fd_write:iiii path_create_directory:iii path_filestat_get:iiiii
    path_filestat_set_times:iiiiIIi path_link:iiiiiii path_open:iiiiiIIii path_readlink:iiiiii
    path_remove_directory:iii path_rename:iiiiii path_symlink:iiiii path_unlink_file:iii
    poll_oneoff:iiii random_get:ii sock_shutdown:ii";

/// Runs a module made of `items` and a `_start` of `steps`. In a step, `@name(a b)` calls WASI with
/// constants, and `x == y` exits with the step's number unless both are equal.
async fn run_module(items: &str, steps: &[&str]) -> Result<Output> {
    let calls = CALLS.split_whitespace();
    let calls: Vec<_> = calls.map(|call| call.split_once(':').unwrap()).collect();
    let width = |letter| if letter == 'I' { "i64" } else { "i32" };
    let mut text = String::from("(module");
    for (name, types) in &calls {
        let types = types.chars().map(width).collect::<Vec<_>>().join(" ");
        text += &format!(
            r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {types}) (result i32)))"#
        );
    }
    let expand = |code: &str| match code.strip_prefix('@') {
        None => code.to_owned(),
        Some(call) => {
            let (name, arguments) = call.trim_end_matches(')').split_once('(').unwrap();
            let (_, types) = calls.iter().find(|(known, _)| *known == name).unwrap();
            let constant = |(letter, value)| format!("({}.const {value})", width(letter));
            let arguments = types.chars().zip(arguments.split(' ')).map(constant);
            format!("(call ${name} {})", arguments.collect::<String>())
        }
    };
    text += r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))"#;
    text += &format!(r#"{items} (func (export "_start")"#);
    for (step, number) in steps.iter().zip(1..) {
        text += &match step.split_once(" == ") {
            Some((code, value)) => format!(
                "(if (i32.ne {} (i32.const {value})) (then (call $exit (i32.const {number}))))",
                expand(code)
            ),
            None => expand(step),
        };
    }
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("module.wasm");
    std::fs::write(&path, wat::parse_str(text + "))").unwrap()).unwrap();
    let sandbox = sandbox().await;
    let view = sandbox.view().with_env([("KEY", "value")]);
    view.exec(&path, ["one", "two"]).await
}

async fn passes(items: &str, steps: &[&str]) -> String {
    let output = run_module(items, steps).await.unwrap();
    let failed = output.exit_code.checked_sub(1);
    assert_eq!(failed.map(|step| steps[usize::from(step)]), None);
    text(output.stdout)
}

const MEMORY: &str = r#"(memory (export "memory") 1)"#;
/// As an allocator does that takes all of the memory for its heap.
const OVERWRITE_ALL: &str =
    "(memory.fill (i32.const 0) (i32.const 255) (i32.shl (memory.size) (i32.const 16)))";

#[tokio::test]
async fn a_module_may_use_all_of_its_memory() {
    let steps = [
        "@args_sizes_get(0 4) == 0",
        "(i32.load (i32.const 0)) == 3",
        OVERWRITE_ALL,
        "@args_get(16 100) == 0",
        "(i32.load (i32.const 16)) == 100",
        "(i32.load (i32.load (i32.const 24))) == 0x006f7774",
        "(i32.load (i32.const 28)) == -1",
        "(memory.grow (i32.const 2)) == 1",
        OVERWRITE_ALL,
        "@environ_sizes_get(8 12) == 0",
        "(i32.load (i32.const 12)) == 10",
        "@environ_get(16 0) == 0",
        "(i32.load (i32.const 16)) == 0",
        // An empty buffer, and then the variable.
        "(i64.store (i32.const 32) (i64.const 0))",
        "(i64.store (i32.const 40) (i64.const 0x900000000))",
        "@fd_write(1 32 2 48) == 0",
        "(i32.load (i32.const 48)) == 9",
        "@fd_write(-31337 32 2 48) == 8",
        "@sock_shutdown(1 0) == 57",
    ];
    assert_eq!(passes(MEMORY, &steps).await, "KEY=value");
}

#[tokio::test]
async fn a_module_sees_the_memory_that_it_declared() {
    let items = r#"(memory $other 1) (memory $main (export "memory") 1 2)
        (global $base i32 (i32.const 8))
        (data (memory $main) (i32.const 0) "\01")
        (data (memory $main) (i32.add (global.get $base) (i32.const 4)) "\02")
        (data (memory $other) (i32.const 0) "\03")
        (data $passive "\04\05")
        (table funcref (elem $random_get))
        (func $first (drop (call $args_sizes_get (i32.const 40) (i32.const 44))))
        (start $first)"#;
    let steps = [
        "(i32.load $main (i32.const 0)) == 1",
        "(i32.load $main offset=4 (i32.const 8)) == 2",
        "(i32.load $main (i32.const 40)) == 3",
        "(memory.init $main $passive (i32.const 16) (i32.const 1) (i32.const 1))",
        "(memory.copy $main $main (i32.const 17) (i32.const 12) (i32.const 1))",
        "(memory.copy $main $other (i32.const 18) (i32.const 0) (i32.const 1))",
        "(memory.copy $other $main (i32.const 4) (i32.const 16) (i32.const 4))",
        "(i32.load $other (i32.const 4)) == 0x030205",
        "(call_indirect (param i32 i32) (result i32) (i32.const 64) (i32.const 8) (i32.const 0)) == 0",
        "(i64.eqz (i64.load $main (i32.const 64))) == 0",
        "(memory.size $main) == 1",
        "(memory.grow $main (i32.const 1)) == 1",
        "(memory.grow $main (i32.const 1)) == -1",
        "(memory.size $other) == 1",
    ];
    passes(items, &steps).await;
    let past_the_end = run_module(MEMORY, &["(i32.load8_u (i32.const 65536)) == 0"]).await;
    let error = past_the_end.unwrap_err().to_string();
    assert!(error.contains("out of bounds"), "{error}");
}

#[tokio::test]
async fn every_pointer_of_every_call_reaches_the_modules_memory() {
    let items = format!(
        r#"{MEMORY} (data (i32.const 0) "dfghs") (data (i32.const 8) "\00\00\00\00\05\00\00\00")
        (data (i32.const 16) "\20\00\00\00\02\00\00\00")"#
    );
    // Each result goes to an address of its own, which was zero.
    let steps = [
        "@fd_prestat_get(3 100) == 0",
        "(i32.load (i32.const 104)) == 1",
        "@fd_prestat_dir_name(3 108 1) == 0",
        "(i32.load (i32.const 108)) == 47",
        "@path_open(3 0 1 1 1 -1 -1 0 112) == 0",
        "(i32.ge_u (i32.load (i32.const 112)) (i32.const 4)) == 1",
        "(call $fd_write (i32.load (i32.const 112)) (i32.const 8) (i32.const 1) (i32.const 116)) == 0",
        "(i32.load (i32.const 116)) == 5",
        "(call $fd_pwrite (i32.load (i32.const 112)) (i32.const 8) (i32.const 1) (i64.const 5) (i32.const 120)) == 0",
        "(i32.load (i32.const 120)) == 5",
        "(call $fd_seek (i32.load (i32.const 112)) (i64.const 1) (i32.const 0) (i32.const 128)) == 0",
        "(i32.load (i32.const 128)) == 1",
        "(call $fd_read (i32.load (i32.const 112)) (i32.const 16) (i32.const 1) (i32.const 136)) == 0",
        "(i32.add (i32.load (i32.const 32)) (i32.load (i32.const 136))) == 0x6768",
        "(call $fd_pread (i32.load (i32.const 112)) (i32.const 16) (i32.const 1) (i64.const 4) (i32.const 140)) == 0",
        "(i32.add (i32.load (i32.const 32)) (i32.load (i32.const 140))) == 0x6475",
        "(call $fd_tell (i32.load (i32.const 112)) (i32.const 144)) == 0",
        "(i32.load (i32.const 144)) == 3",
        "(call $fd_filestat_get (i32.load (i32.const 112)) (i32.const 200)) == 0",
        "(i32.load (i32.const 232)) == 10",
        "@fd_fdstat_get(3 280) == 0",
        "(i32.load8_u (i32.const 280)) == 3",
        "@path_link(3 0 1 1 3 2 1) == 0",
        "@path_rename(3 2 1 3 3 1) == 0",
        "@path_filestat_set_times(3 0 3 1 0 7000 4) == 0",
        "@path_filestat_get(3 0 1 1 320) == 0",
        "(i32.load (i32.const 368)) == 7000",
        "@path_symlink(3 1 3 4 1) == 0",
        "@path_readlink(3 4 1 400 4 404) == 0",
        "(i32.add (i32.load (i32.const 400)) (i32.load (i32.const 404))) == 0x69",
        "@path_unlink_file(3 3 1) == 0",
        "@path_create_directory(3 0 1) == 0",
        "@path_remove_directory(3 0 1) == 0",
        "@fd_readdir(3 416 25 0 448) == 0",
        "(i32.add (i32.load (i32.const 440)) (i32.load (i32.const 448))) == 71",
        "@clock_res_get(1 456) == 0",
        "@clock_time_get(0 0 464) == 0",
        "(i32.or (i64.eqz (i64.load (i32.const 456))) (i64.eqz (i64.load (i32.const 464)))) == 0",
        // A wait of no time on the monotonic clock, tagged 77.
        "(i32.store (i32.const 512) (i32.const 77))",
        "(i32.store (i32.const 528) (i32.const 1))",
        "@poll_oneoff(512 576 1 608) == 0",
        "(i32.add (i32.load (i32.const 576)) (i32.load (i32.const 608))) == 78",
    ];
    passes(&items, &steps).await;
}
