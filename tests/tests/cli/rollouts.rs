//! pass@k over a task's rollouts, and each rollout's diff.

use std::process::Command;

use serde_json::json;

use crate::batches::{batch, column, results, run};

/// With one job, a task's rollouts print the words of `scores` in turn.
const SCORES: &str = r#"
score = "a"
sandbox.mounts = [{ host = "counts", guest = "/counts" }]
[agents.a]
program = "sh"
args = ["-c", 'echo >> /counts/{{id}}; set -- {{scores}}; eval "echo \$$(wc -l < /counts/{{id}})"']
"#;

fn scored(scores: &[&str]) -> crate::project::Project {
    let tasks = scores
        .iter()
        .map(|scores| format!("{}\n", json!({ "scores": scores })));
    let project = batch(SCORES, &String::from_iter(tasks));
    project.write("counts/.keep", "");
    project
}

#[test]
fn pass_at_k_is_the_mean_over_tasks_and_survives_a_resume() {
    let project = scored(&["0 1 0 0", "0 0 0 0", "1 1 0 1", "1 0 0 1"]);
    run(&project, &["-j", "1", "--repeat", "2"]).exits(0);
    let flags = ["-j", "1", "--repeat", "4"];
    let shown = run(&project, &flags).exits(0).stdout();
    // For k = 2 the tasks have 3, 0, 6 and 5 of the 6 pairs.
    let lines = "pass@1      0.3750\npass@2      0.5833\npass@4      0.7500\n";
    assert!(shown.contains(lines), "{shown}");
    let summary = run(&project, &[&flags[..], &["--json"]].concat()).json();
    assert_eq!(summary["pass_at_k"]["4"], 0.75);
}

#[test]
fn pass_at_k_leaves_out_missing_scores_and_needs_zeros_and_ones() {
    let flags = ["-j", "1", "--repeat", "3", "--json"];
    let summary = run(&scored(&["1 none 0", "1 1 1"]), &flags).json();
    assert_eq!(summary["pass_at_k"], json!({"1": 0.75, "2": 1.0}));
    assert_eq!(
        run(&scored(&["1 0.5 0"]), &flags).json()["pass_at_k"],
        json!({})
    );
    let shown = run(&scored(&["1 1 1", "none none none"]), &flags[..4]).stdout();
    let line = "pass@3      1.0000 (leaving out 1 of the tasks, with no score)";
    assert!(shown.contains(line), "{shown}");
}

#[test]
fn a_diff_shows_a_link_and_a_file_that_replace_each_other() {
    let team = r#"
        setup.run = "echo x > real; echo f > file; ln -s real link"
        agents.a = { program = "sh", args = ["-c", "cp real t; mv t link; ln -sf real file"] }
    "#;
    let project = batch(team, "{}");
    run(&project, &["--diff"]).exits(0);
    assert_eq!(
        project.read("out/diffs/1-0.diff"),
        "Link b/file was added\n--- a/file\n+++ /dev/null\n@@ -1 +0,0 @@\n-f\n\
         Link b/link was deleted\n--- /dev/null\n+++ b/link\n@@ -0,0 +1 @@\n+x\n"
    );
}

#[test]
fn a_diff_turns_the_set_ups_files_into_the_rollouts() {
    let team = r#"
        sandbox.files = "start"
        setup.run = "touch from-setup"
        [agents.a]
        program = "sh"
        args = ["-c", '''
            printf 'one\n2\nthree\n' > src/edited; rm gone; cat same > copy; mv copy same
            printf 'a\rb\nno newline\r' > 'new file'; echo x > "$(printf 'odd\n+++ name')"
            printf '\0' > binary; ln -s same link; head -c 2000000 /dev/zero > large; touch empty''']
    "#;
    for team in [team, &team.replace("setup.run", "# ")] {
        let project = batch(team, "{}");
        project.write("start/src/edited", "one\ntwo\nthree\n");
        project.write("start/gone", "old\n");
        project.write("start/same", "same\n");
        run(&project, &["--diff"]).exits(0);
        assert_eq!(column(&project, "/diff"), json!(["diffs/1-0.diff"]));
        let diff = project.read("out/diffs/1-0.diff");
        for part in [
            "--- a/src/edited\n+++ b/src/edited\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n",
            "Binary files /dev/null and b/binary differ\n",
            "Empty files /dev/null and b/empty differ\n",
            "Files /dev/null and b/large are too large to compare\n",
            "Link b/link was added\n",
        ] {
            assert!(diff.contains(part), "{part} is not in {diff}");
        }
        assert!(!diff.contains("same") && !diff.contains("setup"), "{diff}");

        let mut git = Command::new("git");
        git.args(["apply", "--whitespace=nowarn", "../out/diffs/1-0.diff"]);
        assert!(
            git.current_dir(project.path("start"))
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(project.read("start/src/edited"), "one\n2\nthree\n");
        assert_eq!(project.read("start/new file"), "a\rb\nno newline\r");
        assert_eq!(project.read("start/odd\n+++ name"), "x\n");
        assert!(!project.path("start/gone").exists());

        run(&project, &["--repeat", "2"]).exits(0);
        assert_eq!(results(&project)[1].get("diff"), None);
    }
}
