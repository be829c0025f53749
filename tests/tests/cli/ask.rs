//! `cohab ask`

use crate::project::Project;

fn project() -> Project {
    let project = Project::new();
    project.add_probe();
    project
}

#[test]
fn only_the_reply_goes_to_stdout() {
    let script = "print thinking; eprint aloud; env ROLE";
    let ran = project()
        .run(&["ask", "--env", "ROLE=critic", "probe.wasm", script])
        .exits(0);
    assert_eq!(
        (ran.stdout(), ran.stderr()),
        ("critic\n".into(), "thinking\naloud\n".into())
    );
}

#[test]
fn the_message_can_come_from_stdin_or_look_like_a_flag() {
    let project = project();
    let piped = project.run_with_input(&["ask", "probe.wasm", "-"], "echo é".as_bytes());
    assert_eq!(piped.exits(0).stdout(), "é\n");
    let args = ["ask", "--limit", "message=1KiB", "probe.wasm", "-"];
    project
        .run_with_input(&args, &[b'x'; 1025])
        .refuses(&["`message` limit"]);
    project
        .run(&["ask", "probe.wasm", "--help"])
        .exits(1)
        .says(&["no command", "--help"]);
}

#[test]
fn each_way_to_fail_has_its_exit_code() {
    let project = project();
    for (flag, script, code, part) in [
        ("--timeout=1m", "fail no idea", 1, "no idea"),
        ("--timeout=1s", "spin", 124, "timed out"),
        ("--timeout=1m", "trap", 134, "trapped"),
        ("--memory=16MiB", "alloc 64", 134, "--memory"),
    ] {
        let ran = project.run(&["ask", flag, "probe.wasm", script]);
        assert_eq!(ran.exits(code).says(&[part]).stdout(), "");
    }
}

#[test]
fn the_wrong_kind_of_program_points_to_the_other_command() {
    let project = project();
    project
        .run(&["ask", "sh", "hello"])
        .refuses(&["sh is a process", "cohab exec"]);
    project
        .run(&["exec", "probe.wasm"])
        .refuses(&["probe.wasm is an agent", "cohab ask"]);
}
