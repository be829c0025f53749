//! A host that runs short ends the guest, which must not take that for the network's answer.

use cohab_tests::servers::HttpServer;
use tokio::process::Command;

/// Leaves the command few descriptors, though its limit promises many.
const CRAMPED: &str =
    r#"ulimit -n 400; for _ in {1..330}; do exec {spare}</dev/null; done; exec "$@""#;

#[tokio::test]
async fn a_host_with_no_descriptors_left_is_an_infrastructure_error() {
    let server = HttpServer::start().await;
    for command in [
        format!("hold-tcp {}", server.address()),
        format!("hold-response {}", server.url("/stall")),
        "hold-udp 127.0.0.1:0".to_owned(),
    ] {
        let mut cohab = Command::new("bash");
        cohab.args(["-c", CRAMPED, "bash"]);
        cohab.arg(cohab_tests::cohab_binary());
        cohab.args(["ask", "--allow", "localhost"]);
        cohab.arg(cohab_tests::guest("net"));
        cohab.arg(format!("until-failure {command}"));
        let stderr = String::from_utf8(cohab.output().await.unwrap().stderr).unwrap();
        let expected =
            "infrastructure error: cannot open a socket: the host has no file descriptors";
        assert!(stderr.contains(expected), "{command}: {stderr}");
    }
}
