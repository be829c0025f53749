use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use cohab_jail::{Command, Exit, SpawnError, Stdio, WindowSize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn a_command_gets_exactly_its_arguments_variables_and_directory() {
    let jail = host().await;
    let mut env = Command::new("env");
    env.env = vec![("A".into(), "b=c d".into()), ("EMPTY".into(), "".into())];
    assert_eq!(output(&jail, env).await, "A=b=c d\nEMPTY=");

    let large = "x".repeat(100_000);
    let mut command = sh(r#"echo "$PWD $# ${#1} [$2]"; umask"#).args(["name", &large, ""]);
    command.directory = "/usr".into();
    assert_eq!(output(&jail, command).await, "/usr 2 100000 []\n0022");
}

#[tokio::test]
async fn exit_codes_and_signals_are_the_commands_own() {
    let jail = host().await;
    assert_eq!(run(&jail, sh("exit 137")).await.0, Exit::Code(137));
    assert_eq!(run(&jail, sh("kill -9 $$")).await.0, Exit::Signal(9));
    // Rust ignores this signal in the host, and an ignored signal would be inherited.
    assert_eq!(run(&jail, sh("kill -PIPE $$")).await.0, Exit::Signal(13));
    let child = jail
        .spawn(Command::new("sleep").args(["1000"]))
        .await
        .unwrap();
    child.signal(15);
    assert_eq!(child.wait().await, Exit::Signal(15));
}

#[tokio::test]
async fn each_failure_to_start_has_its_own_error() {
    let jail = host().await;
    shell(
        &jail,
        "echo x > /plain; echo '#!/missing' > /script; chmod +x /script",
    )
    .await;
    let error = async |command| jail.spawn(command).await.unwrap_err();
    for missing in ["no-such-program", "/no/such", "", "/plain/x"] {
        assert!(
            matches!(error(Command::new(missing)).await, SpawnError::NotFound(_)),
            "{missing}"
        );
    }
    for path in ["/plain", "/script", "/usr"] {
        assert!(
            matches!(
                error(Command::new(path)).await,
                SpawnError::NotExecutable(..)
            ),
            "{path}"
        );
    }
    let mut lost = sh("true");
    lost.directory = "/nowhere".into();
    assert!(matches!(error(lost).await, SpawnError::NoDirectory(..)));
    for argument in ["a\0b".into(), "x".repeat(200_000), "x".repeat(7 << 20)] {
        assert!(matches!(
            error(sh("true").args([argument])).await,
            SpawnError::Invalid(_)
        ));
    }
    assert_eq!(shell(&jail, "echo fine").await, "fine");
    jail.shutdown().await;
    assert!(matches!(error(sh("true")).await, SpawnError::JailEnded));
}

#[tokio::test]
async fn programs_are_found_on_the_commands_own_path() {
    let jail = host().await;
    shell(
        &jail,
        "mkdir /a /b; touch /a/tool; printf '#!/bin/sh\\necho b' > /b/tool; chmod +x /b/tool",
    )
    .await;
    let mut command = Command::new("tool");
    command.env.push(("PATH".into(), "/a:b".into()));
    assert_eq!(output(&jail, command).await, "b");
    assert!(jail.find_program("tool", "/a:b", "/").await.unwrap());
    assert!(jail.find_program("./tool", "", "/b").await.unwrap());
    assert!(!jail.find_program("tool", "/a:b", "/usr").await.unwrap());
}

#[tokio::test]
async fn input_and_extra_descriptors_arrive_and_nothing_else_does() {
    let jail = host().await;
    let (input, mut feed) = std::io::pipe().unwrap();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let (_drain, unused) = std::io::pipe().unwrap();
    let mut command = sh("cat /dev/stdin >&3; exec ls /proc/self/fd >&3");
    command.stdio = Stdio::Descriptors([
        input.into(),
        unused.try_clone().unwrap().into(),
        unused.into(),
    ]);
    command.extra.push(theirs.into());
    feed.write_all(b"fed\n").unwrap();
    drop(feed);
    assert_eq!(
        jail.spawn(command).await.unwrap().wait().await,
        Exit::Code(0)
    );
    let mut text = String::new();
    ours.read_to_string(&mut text).unwrap();
    // The last descriptor is the directory that `ls` itself has open.
    assert_eq!(text, "fed\n0\n1\n2\n3\n4\n");
}

#[tokio::test]
async fn a_terminal_controls_its_command_and_can_be_resized() {
    let jail = host().await;
    let mut command = sh("stty -echo; stty size < /dev/tty; read x; stty size; exec cat");
    command.stdio = Stdio::Terminal(WindowSize {
        rows: 24,
        columns: 80,
    });
    let mut child = jail.spawn(command).await.unwrap();
    let mut terminal = child.take_terminal().unwrap();
    let mut reader = BufReader::new(terminal.clone());
    let mut shown = String::new();
    reader.read_line(&mut shown).await.unwrap();
    terminal
        .resize(WindowSize {
            rows: 50,
            columns: 132,
        })
        .unwrap();
    terminal.write_all(b"\n").await.unwrap();
    reader.read_line(&mut shown).await.unwrap();
    terminal.write_all(b"cat\n").await.unwrap();
    reader.read_line(&mut shown).await.unwrap();
    terminal.write_all(b"\x03").await.unwrap();
    reader.read_to_string(&mut shown).await.unwrap();
    assert_eq!(shown, "24 80\r\n50 132\r\ncat\r\n");
    assert_eq!(child.wait().await, Exit::Signal(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_commands_at_once_each_get_their_own_result() {
    let jail = std::sync::Arc::new(host().await);
    let mut tasks = tokio::task::JoinSet::new();
    for number in 0..100u8 {
        let jail = jail.clone();
        tasks.spawn(async move {
            let result = run(&jail, sh(&format!("echo {number}; exit {number}"))).await;
            assert_eq!(result, (Exit::Code(number), number.to_string()));
        });
    }
    tasks.join_all().await;
}
