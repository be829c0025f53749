//! Commands, teams and batches whose sandbox has an image.

use serde_json::json;

use crate::batches::{batch, column, run};
use crate::project::Project;

/// Its images have no programs, so `cat` is the bundled one.
const VERSIONS: &str = r#"
sandbox.image = "{{image}}"
agents.a = { program = "cat", args = ["/version"] }
"#;

#[test]
fn exec_runs_the_images_programs_by_name_and_by_path() {
    let project = Project::new();
    let exec = |args: &[&str]| project.run(&[&["exec", "--image", "host"], args].concat());
    let kernel = exec(&["sh", "-c", "cat /proc/sys/kernel/ostype; exit 3"]);
    assert_eq!(kernel.exits(3).stdout(), "Linux\n");
    assert_eq!(exec(&["/bin/echo", "hi"]).exits(0).stdout(), "hi\n");
    exec(&["no-such-program"]).exits(127);

    project.write_wat(
        "seven.wasm",
        &crate::exec::module("(call $exit (i32.const 7))"),
    );
    exec(&["seven.wasm"]).exits(7);
}

#[test]
fn exec_treats_inherited_stdio_as_a_plain_command_does() {
    let project = Project::new();
    let script = r#"run() { "$0" exec --image host "$@"; }
        seq 2 | while read n; do run echo $n; done
        seq 2 >f; { run head -c2; echo -; cat; } <f
        run sh -c 'echo a; echo b >&2; echo c' 2>&1
        run cat <. 2>/dev/null; echo $?
        run sleep 0.1 0>/dev/null; echo $?"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).arg(cohab_tests::cohab_binary());
    let shown = shell.current_dir(project.path("")).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(shown).unwrap(),
        "1\n2\n1\n-\n2\na\nb\nc\n1\n0\n"
    );
}

#[test]
fn a_user_needs_an_image() {
    let project = Project::with_team("agents.a = { program = 'sh', user = 'nobody' }");
    project
        .run(&["exec", "--user", "nobody", "sh"])
        .refuses(&["--image"]);
    project
        .run(&["run", "team.toml"])
        .refuses(&["line 1", "`user` needs an `image`"]);
}

#[test]
fn a_job_outlives_its_entry_for_the_grader() {
    let project = Project::with_team(
        r#"
        score = "judge"
        sandbox = { image = "host", limits.timeout = "2m" }
        [agents.solver]
        program = "sh"
        args = ["-c", "(until [ -e /tmp/asked ]; do sleep 0.05; done; echo 1 > /tmp/answer) &"]
        [agents.judge]
        program = "sh"
        args = ["-c", "touch /tmp/asked; until [ -s /tmp/answer ]; do sleep 0.05; done; cat /tmp/answer"]
        after = ["solver"]
        "#,
    );
    assert_eq!(project.run_team(0)["score"], 1.0);
    // The job still holds the solver's stdout, which is now being shown.
    let shown = project.run(&["run", "team.toml"]).exits(0).stdout();
    assert!(shown.ends_with("score: 1\n"), "{shown}");
}

#[test]
fn a_task_cannot_choose_the_host_or_a_path_outside() {
    for image in ["host", "/", "../outside", "."] {
        let project = batch(VERSIONS, &json!({ "image": image }).to_string());
        project.write("../outside/version", "private");
        run(&project, &[]).refuses(&["tasks.jsonl, line 1", "team.toml, line 2: image", "a task"]);
    }
}

#[test]
fn a_task_cannot_choose_an_image_that_was_made_from_the_host() {
    let project = batch(VERSIONS, r#"{"image": "mine"}"#);
    project.write("mine.d/Dockerfile", "FROM host");
    project
        .run(&["image", "build", "-t", "mine", "mine.d"])
        .exits(0);
    run(&project, &[]).refuses(&["a task cannot choose"]);
}

#[test]
fn a_batch_records_each_digest_and_resumes_with_it() {
    let project = batch(VERSIONS, "{\"image\": \"./x\"}\n{\"image\": \"./y\"}\n");
    project.write("x/version", "x1");
    project.write("y/version", "y1");
    run(&project, &[]).exits(0);
    let first = column(&project, "/image");
    assert!(first[0].as_str().unwrap().starts_with("sha256:"));
    assert_ne!(first[0], first[1]);

    project.write("x/version", "x2, longer");
    run(&project, &["--repeat", "2"]).exits(0);
    let twice = json!([first[0], first[0], first[1], first[1]]);
    assert_eq!(column(&project, "/image"), twice);
    let printed = column(&project, "/agents/a/stdout");
    assert_eq!(printed, json!(["x1", "x1", "y1", "y1"]));

    std::fs::rename(project.store(), project.path("old-store")).unwrap();
    run(&project, &["--repeat", "3"]).refuses(&["the batch began with", "./x is now"]);
}

#[test]
fn no_sandbox_may_write_to_the_store() {
    let project = Project::new();
    project.write("x/version", "1");
    project.run(&["image", "pull", "./x"]).exits(0);
    let mount = format!("{}::/store", project.store().display());
    for image in [&[][..], &["--image", "./x"]] {
        let command = [&["exec", "--dir", &mount], image, &["true"]].concat();
        project
            .run(&command)
            .refuses(&["image store", "COHAB_STORE"]);
    }
}
