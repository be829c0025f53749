//! Tasks as JSON arrays and as tables, and placeholders that name any column.

use serde_json::json;

use crate::batches::column;
use crate::project::{Project, Ran};

const TEAM: &str = r#"
[agents.a]
program = "sh"
args = ["-c", 'printf "%s|%s" "$0" "$1"', "{{Question text}}", "{{answer}}"]
"#;

fn run(project: &Project, name: &str, content: impl AsRef<[u8]>) -> Ran {
    project.write(name, content);
    project.run(&["run", "team.toml", "--tasks", name, "--out", "out"])
}

fn utf16(text: &str) -> Vec<u8> {
    let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    units.flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_format_gives_the_same_tasks() {
    let csv = "Question text,answer\n\"Say \"\"é\"\", twice;\nthen stop\",007\nHalf?,\"0,5\"\n";
    let tsv = "Question text\tanswer\r\n\"Say \"\"é\"\", twice;\r\nthen stop\"\t007\r\nHalf?\t0,5";
    let semicolons = "Question text;answer\n\"Say \"\"é\"\", twice;\nthen stop\";007\nHalf?;0,5\n";
    let array = json!([
        {"Question text": "Say \"é\", twice;\nthen stop", "answer": "007", "tags": ["a", {"b": 1}]},
        {"Question text": "Half?", "answer": "0,5"},
    ]);
    let padded = "\u{feff},,,\n, Question  text ,answer,\n\n\
                  0,\"Say \"\"é\"\", twice;\nthen stop\",007,\n,,,\n1,Half?,\"0,5\",\n";
    for (name, content) in [
        ("t.csv", csv.into()),
        ("t.CSV", csv.replace('\n', "\r").into()),
        ("t.csv", padded.into()),
        ("t.csv", semicolons.into()),
        ("t.csv", format!("sep=;\n{semicolons}").into()),
        ("t.tsv", tsv.into()),
        ("t.txt", utf16(tsv)),
        ("t.json", array.to_string().into()),
        ("t.json", format!("\u{feff}{array:#}\n").into()),
    ] {
        let project = Project::with_team(TEAM);
        assert_eq!(run(&project, name, &content).exits(0).stderr(), "");
        let printed = json!(["Say \"é\", twice;\nthen stop|007", "Half?|0,5"]);
        assert_eq!(column(&project, "/agents/a/stdout"), printed, "{name}");
        assert_eq!(column(&project, "/id"), json!([1, 2]));
        run(&project, name, &content).exits(0).says(&["2 of 2"]);
    }
}

#[test]
fn spaces_after_delimiters_are_layout_only_if_the_first_row_has_them() {
    for (header, printed) in [
        ("answer, Question text", "a|1"),
        ("answer,Question text", " a|1"),
    ] {
        let project = Project::with_team(TEAM);
        run(&project, "t.csv", format!("{header}\n1, a\n")).exits(0);
        assert_eq!(column(&project, "/agents/a/stdout"), json!([printed]));
    }
}

#[test]
fn a_dash_reads_any_format_from_stdin() {
    let args = ["run", "team.toml", "--tasks", "-", "--out", "out"];
    for input in [
        "id\tQuestion text\tanswer\nx\tWhy, then?\t1\n",
        r#"{"id": "x", "Question text": "Why, then?", "answer": 1}"#,
        r#"[{"id": "x", "Question text": "Why, then?", "answer": 1}]"#,
    ] {
        let project = Project::with_team(TEAM);
        project.run_with_input(&args, input.as_bytes()).exits(0);
        assert_eq!(column(&project, "/id"), json!(["x"]));
        assert_eq!(
            column(&project, "/agents/a/stdout"),
            json!(["Why, then?|1"])
        );
    }
    let project = Project::with_team(TEAM);
    project.run(&args).refuses(&["stdin holds no tasks"]);
}

#[test]
fn a_wrong_table_or_array_is_refused_with_its_line() {
    for (name, content, parts) in [
        (
            "t.csv",
            &b"answer,b\n\n1,2\n\n3,4,5\n"[..],
            &["line 5", "column 3", "no name"][..],
        ),
        ("t.csv", b"Tasks,\nanswer,b\n1,2\n", &["line 2", "title"]),
        (
            "t.csv",
            b"answer,b\n\"1\n2\",3\n4,\"open\n5,6\n",
            &["line 4", "column 2", "quote"],
        ),
        (
            "t.tsv",
            b"answer\tb\n\"Hi\" she said\t2\n",
            &["line 2", "column 1", "quote"],
        ),
        (
            "t.csv",
            b"answer,b,b\n1,2,3\n",
            &["line 1", "two columns", "`b`"],
        ),
        (
            "t.csv",
            b"b,answer\n1,2\n3\n",
            &["line 3", "no field `answer`"],
        ),
        ("t.csv", b"answer,b\n1,caf\xe9\n", &["line 2", "CSV UTF-8"]),
        ("t.xlsx", b"PK\x03\x04\x14\0", &["line 1", "CSV UTF-8"]),
        ("t.csv", b"id,answer\n7,1\n7,2\n", &["line 3", "repeated"]),
        ("t.csv", b"id,answer\n,1\n", &["line 2", "id is empty"]),
        ("t.csv", b"answer;a,b\n1;2,3\n", &["sep=;"]),
        ("t.csv", b"answer,b\n", &["no tasks"]),
        (
            "t.json",
            b"[\n{\"answer\": 1},\n\n7]",
            &["line 4, task 2", "object"],
        ),
        (
            "t.json",
            b"[\n{\"answer\": 1},\n]",
            &["JSON array", "line 3"],
        ),
        (
            "t.csv",
            b"answer, b\n1, \"2\"\n",
            &["line 2", "space before"],
        ),
        (
            "t.csv",
            b"answer,QUESTION TEXT\n1,2\n",
            &["no field `Question text`"],
        ),
        ("t.json", b"[]", &["no tasks"]),
    ] {
        let project = Project::with_team(TEAM);
        run(&project, name, content).refuses(&[&[name], parts].concat());
        assert!(!project.path("out").exists());
    }
}

#[test]
fn braces_are_a_placeholder_only_for_a_column_that_exists() {
    let text = r#"{{ Cost ($) }} {{2024}} {{"size {cm}"}} {{print $1}} {{Qestion text}}"#;
    let project = Project::with_team(&format!(
        "agents.a = {{ program = 'echo', args = ['{text}'] }}"
    ));
    let ran = run(&project, "t.csv", "Cost ($),2024,size {cm}\n1,2,3\n").exits(0);
    let warning = ran
        .says(&["line 1: no task has a field `Qestion text`"])
        .stderr();
    assert_eq!(warning.lines().count(), 1, "{warning}");
    let printed = json!(["1 2 3 {{print $1}} {{Qestion text}}\n"]);
    assert_eq!(column(&project, "/agents/a/stdout"), printed);
}

#[test]
fn a_column_that_only_some_tasks_have_is_an_error() {
    let tasks = "{\"answer\": 1}\n{\"answer\": 2, \"Question text\": \"\"}";
    run(&Project::with_team(TEAM), "t.jsonl", tasks)
        .refuses(&["t.jsonl, line 1", "no field `Question text`"]);
}

#[test]
fn any_column_is_confined_as_an_image() {
    let project = Project::with_team("sandbox.image = '{{The image}}'\nagents.a.program = 'true'");
    run(&project, "t.csv", "The image\nhost\n").refuses(&["a task cannot choose"]);
}
