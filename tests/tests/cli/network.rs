//! Hints on a denial, and secrets, against a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::project::{Project, Running};

/// Answers `pong`. Returns its address, and the head of each request before it is answered.
pub fn server() -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (seen, heads) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = seen.send(head.join("\n"));
            let _ = stream.write_all(
                b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\npong",
            );
        }
    });
    (address, heads)
}

/// What follows `marker` on its line, which must be there exactly once.
#[track_caller]
fn only_hint(stderr: &str, marker: &str) -> String {
    let hints: Vec<_> = stderr
        .lines()
        .filter_map(|line| line.split_once(marker))
        .collect();
    assert_eq!(hints.len(), 1, "{stderr}");
    hints[0].1.to_owned()
}

#[test]
fn a_denial_is_explained_once_with_a_flag_that_works() {
    let (project, (address, heads)) = (Project::new(), server());
    let twice = format!("curl -s http://{address}/a; curl -s http://{address}/b");
    let denied = project
        .run(&["exec", "sh", "-c", &twice])
        .says(&["curl#", &address]);
    assert_eq!(heads.try_iter().count(), 0);
    let rule = only_hint(&denied.stderr(), "add: --allow ");
    let allowed = project
        .run(&["exec", "--allow", &rule, "sh", "-c", &twice])
        .exits(0);
    assert_eq!(
        (allowed.stdout(), allowed.stderr()),
        ("pongpong".into(), String::new())
    );
}

#[test]
fn a_teams_denial_comes_with_a_line_that_works_and_keeps_its_other_settings() {
    let (address, _heads) = server();
    let team = |network: &str| {
        format!(
            "[sandbox]\n{network}\n[agents.fetcher]\nprogram = 'curl'\nargs = ['-s', 'http://{address}/']"
        )
    };
    let project = Project::with_team(&team(
        "network = { allow = ['a.test'], gate = 'per-agent' }",
    ));
    let denied = project
        .run(&["run", "team.toml", "--json"])
        .exits(1)
        .says(&["fetcher"]);
    let line = only_hint(&denied.stderr(), "under [sandbox]: ");
    assert!(
        line.contains("a.test") && line.contains("per-agent"),
        "{line}"
    );
    project.write("team.toml", team(&line));
    assert_eq!(project.run_team(0)["agents"]["fetcher"]["stdout"], "pong");
}

#[test]
fn a_secret_reaches_its_server_but_not_the_guest_or_the_log() {
    let (project, (address, heads)) = (Project::new(), server());
    let script =
        format!(r#"echo "$KEY"; curl -s -H "Authorization: Bearer $KEY" http://{address}/"#);
    let secret = format!("KEY@{address}");
    let flags = [
        "--allow",
        &address,
        "--secret",
        &secret,
        "--events",
        "log.jsonl",
    ];
    let mut command = project.command(&[&["exec"], &flags[..], &["sh", "-c", &script]].concat());
    let ran = Running::start(command.env("KEY", "swordfish"))
        .finish()
        .exits(0);
    assert!(heads.recv().unwrap().contains("Bearer swordfish"));
    assert!(!(ran.stdout() + &project.read("log.jsonl")).contains("swordfish"));
}

#[test]
fn only_the_entries_that_name_a_secret_get_it() {
    let (address, heads) = server();
    let project = Project::with_team(&format!(
        r#"
        sandbox.network.allow = ["{address}"]
        sandbox.secrets = {{ KEY = ["{address}"] }}
        [agents.trusted]
        program = "sh"
        args = ["-c", 'curl -s -H "X-Key: $KEY" http://{address}/']
        secrets = ["KEY"]
        [agents.other]
        program = "sh"
        args = ["-c", 'echo "${{KEY-unset}}"']
        "#
    ));
    let mut command = project.command(&["run", "team.toml", "--json"]);
    let ran = Running::start(command.env("KEY", "swordfish"))
        .finish()
        .exits(0);
    assert!(heads.recv().unwrap().contains("swordfish"));
    assert_eq!(ran.json()["agents"]["other"]["stdout"], "unset\n");
    Running::start(command.env_remove("KEY"))
        .finish()
        .refuses(&["line 3", "KEY", "not set"]);
}

#[test]
fn a_secret_that_cannot_work_refuses_without_showing_it() {
    let project = Project::new();
    for (secret, parts) in [
        ("UNSET@a.test", &["UNSET", "not set"][..]),
        ("KEY@b.test", &["KEY", "b.test"]),
        ("KEY", &["NAME@RULE"]),
        ("KEY=swordfish@a.test", &["NAME@RULE"]),
    ] {
        let mut command = project.command(&["exec", "--allow", "a.test", "--secret", secret, "sh"]);
        let ran = Running::start(command.env("KEY", "swordfish").env_remove("UNSET")).finish();
        assert!(!ran.stderr().contains("swordfish"));
        ran.refuses(parts);
    }
}
