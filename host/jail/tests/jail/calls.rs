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
    let mut call = child.next_call().await.unwrap();
    assert_eq!(
        (&*call.name, call.directory.to_str()),
        ("grade", Some("/usr"))
    );
    assert_eq!(call.args, ["x", ""]);
    assert!(call.env.contains(&("A".into(), "b".into())));
    for expected in ["question\n", ""] {
        call.reply.ask_for_input(100).await.unwrap();
        assert_eq!(call.input.next().await.unwrap(), expected.as_bytes());
    }
    call.reply.write(1, b"QUESTION\n".into()).await.unwrap();
    call.reply.exit(42).await.unwrap();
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
    let mut call = child.next_call().await.unwrap();
    tokio::select! {
        _ = call.input.next() => panic!("the client is alive"),
        _ = shell(&jail, "true") => {}
    }
    child.start_kill();
    assert_eq!(call.input.next().await, None);
    jail.shutdown().await;
    assert!(child.next_call().await.is_none());
}

#[tokio::test]
async fn malformed_unknown_and_dropped_calls_fail_alone() {
    let jail = with_ask().await;
    let script = r"import socket
for message, handles in [(b'\0' * 4, []), (b'\xff' * 4, [0, 1, 2]), (b'\x08\0\0\0' + b'\xff' * 8, [0, 1, 2])]:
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
    assert_eq!(child.next_call().await.unwrap().name, "ask");
    assert_eq!(child.wait().await, Exit::Code(126));
}
