use std::fs::File;
use std::io::{Read, Write};

use cohab_jail::Exit;

use crate::support::*;

async fn with_ask() -> Fixture {
    host_with(|spec, _| spec.programs = vec!["ask".into(), "grade".into()]).await
}

#[tokio::test]
async fn a_call_carries_everything_and_returns_the_hosts_code() {
    let jail = with_ask().await;
    let (child, lines) = spawn(
        &jail,
        sh("cd /usr; echo question | A=b grade x '' 2>&-; echo $?"),
    )
    .await;
    let call = jail.next_call().await.unwrap();
    assert_eq!(
        (call.command, &*call.name, call.directory.to_str()),
        (child.id(), "grade", Some("/usr"))
    );
    assert_eq!(call.args, ["x", ""]);
    assert!(call.env.contains(&("A".into(), "b".into())));
    let [mut input, mut output, _] = call.stdio.map(File::from);
    let mut question = String::new();
    input.read_to_string(&mut question).unwrap();
    output
        .write_all(question.to_uppercase().as_bytes())
        .unwrap();
    drop(output);
    call.reply.exit(42);
    assert_eq!(lines.rest().await, "QUESTION\n42");
}

#[tokio::test]
async fn a_daemons_call_is_its_commands_and_the_host_sees_it_die() {
    let jail = with_ask().await;
    let _other = jail.spawn(sh("sleep 1000")).await.unwrap();
    let child = jail
        .spawn(sh("(setsid env -i /.cohab/bin/ask &)"))
        .await
        .unwrap();
    let call = jail.next_call().await.unwrap();
    assert_eq!(call.command, child.id());
    tokio::select! {
        () = call.reply.closed() => panic!("the client is alive"),
        _ = shell(&jail, "true") => {}
    }
    child.start_kill();
    call.reply.closed().await;
    jail.shutdown().await;
    assert!(jail.next_call().await.is_none());
}

#[tokio::test]
async fn malformed_unknown_and_dropped_calls_fail_alone() {
    let jail = with_ask().await;
    let script = r"import socket
for message, handles in [(b'x', []), (b'\xff' * 4, [0, 1, 2]), (b'\x08\0\0\0' + b'\xff' * 8, [0, 1, 2])]:
    s = socket.socket(socket.AF_UNIX); s.connect('\0cohab-calls'); socket.send_fds(s, [message], handles); print(s.recv(1))";
    assert_eq!(output(&jail, python(script)).await, "b''\nb''\nb''");
    let refused = (
        Exit::Code(126),
        "/tmp/judge: cohab did not run this program".into(),
    );
    assert_eq!(
        run(&jail, sh("ln -s /.cohab/client /tmp/judge; /tmp/judge")).await,
        refused
    );

    let child = jail.spawn(sh("ask")).await.unwrap();
    assert_eq!(jail.next_call().await.unwrap().name, "ask");
    assert_eq!(child.wait().await, Exit::Code(126));
}
