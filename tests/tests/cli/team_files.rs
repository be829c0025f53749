//! Reading team files: as people save them, and with their mistakes.

use crate::project::Project;

#[test]
fn a_mistake_is_reported_with_its_line_before_anything_runs() {
    // Lines 1 to 3 are an entry that would print.
    let runs = "[agents.first]\nprogram = 'sh'\nargs = ['-c', 'echo ran']\n";
    for (rest, line, parts) in [
        ("[agents.b\n", 4, &[][..]),
        ("[agents.first]\nprogram = 'sh'", 4, &["duplicate"]),
        ("mesage = 'hi'", 4, &["mesage", "message"]),
        ("[sandbx]", 4, &["sandbx"]),
        ("[agents.b]\nargs = []", 4, &["program"]),
        ("env = { N = 1 }", 4, &["string"]),
        ("env = { 'A=B' = '1' }", 4, &["A=B"]),
        ("score = 'first'", 4, &["before the first table"]),
        ("after = 'b'", 4, &["after"]),
        ("after = [\n'nobody']", 5, &["nobody", "first"]),
        ("after = ['first']", 4, &["first waits for first"]),
        (
            "[agents.b]\nprogram = 'sh'\nafter = ['c']\n[agents.c]\nprogram = 'sh'\nafter = ['b']",
            9,
            &["b waits for c waits for b"],
        ),
        ("requires = { allow = ['a.test'] }", 4, &["first", "a.test"]),
        (
            "requires = {}\n[sandbox]\nnetwork.allow = ['b.test']",
            4,
            &["b.test"],
        ),
        ("secrets = ['KEY']", 4, &["KEY"]),
        ("files = 'start'", 4, &["fork = true"]),
        ("message = '{{question}}'", 4, &["{{question}}", "--tasks"]),
        ("message = '{{agents.b.reply}}'", 4, &["`b`", "after"]),
        (
            "message = '{{agents.b.stderr}}'",
            4,
            &["agents.NAME.stdout"],
        ),
        (
            "[sandbox]\nfiles = 'start'\ndir = 'start'",
            6,
            &["files", "dir"],
        ),
        ("[sandbox]\nfiles = 'absent'", 5, &["absent"]),
        ("[sandbox]\ndir = 'team.toml'", 5, &["not a directory"]),
        (
            "[sandbox]\nmounts = [{ host = 'absent', guest = '/m' }]",
            5,
            &["absent"],
        ),
        ("[sandbox.limits]\nmemory = 'lots'", 5, &["memory", "lots"]),
        ("[sandbox.limits]\ntimeout = 30", 5, &["timeout", "30s"]),
        ("[sandbox.limits]\nspeed = 1", 5, &["speed"]),
        (
            "[sandbox.network]\nallow = ['a.test',\n'b.test/path']",
            6,
            &["b.test/path"],
        ),
        ("[sandbox.network]\ngate = 'open'", 5, &["open"]),
    ] {
        let project = Project::with_team(&format!("{runs}{rest}"));
        project.write("start/file", "");
        let place = format!("team.toml, line {line}:");
        project
            .run(&["run", "team.toml"])
            .refuses(&[&[&*place], parts].concat());
    }
}

#[test]
fn a_file_that_is_no_team_refuses() {
    let project = Project::new();
    project.write("empty.toml", "# nothing yet\n");
    project.write("latin.toml", b"# ok\n# caf\xe9\n");
    project.write("judge.toml", "score = 'judge'\nagents.a.program = 'sh'");
    project
        .run(&["run", "absent.toml"])
        .refuses(&["absent.toml"]);
    project
        .run(&["run", "empty.toml"])
        .refuses(&["empty.toml", "no agents"]);
    project
        .run(&["run", "latin.toml"])
        .refuses(&["latin.toml, line 2", "UTF-8"]);
    project
        .run(&["run", "judge.toml"])
        .refuses(&["judge.toml, line 1", "no agent `judge`"]);
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let team = "[agents.a]\nprogram = 'sh'\nargs = ['-c', '''\nx=é\necho $x\n''']\n";
    let project = Project::with_team(&format!("\u{feff}{}", team.replace('\n', "\r\n")));
    assert_eq!(project.run_team(0)["agents"]["a"]["stdout"], "é\n");
}

#[test]
fn paths_start_at_the_team_file() {
    let project = Project::new();
    project.write("équipe un/mes données/f", "copied ");
    project.write("équipe un/src/g", "mounted");
    project.write_wat(
        "équipe un/seven.wasm",
        &crate::exec::module("(call $exit (i32.const 7))"),
    );
    project.write(
        "équipe un/team.toml",
        r#"
        [sandbox]
        files = "mes données"
        mounts = [{ host = "src", guest = "/src", read_only = true }]
        programs = { helper = "seven.wasm" }
        [agents]
        reader = { program = "sh", args = ["-c", "cat f /src/g; helper"] }
        direct = { program = "seven.wasm" }
        named = { program = "helper" }
        "#,
    );
    let agents = &project
        .run(&["run", "équipe un/team.toml", "--json"])
        .exits(1)
        .json()["agents"];
    assert_eq!(agents["reader"]["stdout"], "copied mounted");
    assert_eq!(
        ["reader", "direct", "named"].map(|name| &agents[name]["exit_code"]),
        [7, 7, 7]
    );
}

#[test]
fn a_requirement_is_compared_after_normalising() {
    let project = Project::with_team(
        "sandbox.network = { allow = ['b.test', 'A.Test.'], gate = 'per-agent' }
         agents.a = { program = 'sh', args = ['-c', ':'], requires.allow = ['a.test', 'b.test'] }",
    );
    assert_eq!(project.run_team(0)["ok"], true);
}

#[test]
fn the_manuals_first_team_prints_what_the_manual_shows() {
    let manual = include_str!("../../../docs/team-files.md");
    let block = |kind| {
        manual
            .split(kind)
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    let ran = Project::with_team(block("```toml\n")).run(&["run", "team.toml"]);
    assert_eq!(ran.exits(0).stdout(), block("```text\n"));
}
