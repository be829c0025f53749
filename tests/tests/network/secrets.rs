use cohab::Agent;
use cohab_tests::servers::{Authority, HttpServer};

use crate::{Scene, allowing, refusal, text};

const VALUE: &str = "sk-not-for-guests";

async fn keeping_for(server: &HttpServer) -> (Scene, Agent) {
    let sandbox = allowing(["localhost"]).secret("KEY", VALUE, [server.url("")]);
    let scene = Scene::new(sandbox).await;
    let holder = holder(&scene).await;
    (scene, holder)
}

async fn holder(scene: &Scene) -> Agent {
    scene
        .sandbox
        .view()
        .launch("net")
        .secret("KEY")
        .agent()
        .await
        .unwrap()
}

fn present(key: &str, server: &HttpServer) -> String {
    format!("http GET {} header=x-key:{key}", server.url("/"))
}

/// The key that `server` sees when `agent` carries out `message`.
async fn arrives(agent: &Agent, message: String, server: &HttpServer) -> String {
    assert_eq!(agent.ask(message).await.unwrap(), "200 ok");
    server.seen().pop().unwrap().headers["x-key"]
        .to_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn the_server_gets_the_value_over_tls_and_nothing_else_shows_it() {
    let authority = Authority::generate();
    let server = HttpServer::start_tls(authority.certify("localhost")).await;
    let sandbox = allowing([server.url("")]).ca_file(authority.file());
    let sandbox = sandbox.secret("KEY", format!("{VALUE}\r\n"), [server.url("")]);
    let mut shown = format!("{sandbox:?}");
    let mut scene = Scene::new(sandbox).await;
    let holder = holder(&scene).await;

    let key = arrives(&holder, present("a=$KEY,b=$KEY;", &server), &server).await;
    assert_eq!(key, format!("a={VALUE},b={VALUE};"));
    let decisions = scene.decisions();
    assert_eq!(text(decisions.last().unwrap(), "secret"), "KEY");
    shown += &format!("{decisions:?} {:?} {holder:?}", scene.sandbox);
    shown += &holder.ask("echo $KEY").await.unwrap();
    assert!(!shown.contains(VALUE), "{shown}");
}

#[tokio::test]
async fn a_placeholder_sent_anywhere_else_is_not_replaced() {
    let (server, other) = (HttpServer::start().await, HttpServer::start().await);
    let (mut scene, holder) = keeping_for(&server).await;
    let placeholder = holder.ask("echo $KEY").await.unwrap();

    assert_eq!(
        arrives(&holder, present("$KEY", &other), &other).await,
        placeholder
    );
    assert!(text(&scene.only_denial(), "reason").contains("KEY was left out"));
    let trace = present("$KEY", &server).replace("GET", "TRACE");
    assert_eq!(arrives(&holder, trace, &server).await, placeholder);

    let in_url_and_body = format!("http POST {} body=$KEY", server.url("/mirror?$KEY"));
    assert_eq!(
        holder.ask(in_url_and_body).await.unwrap(),
        format!("200 {placeholder}")
    );
    assert_eq!(
        server.seen().pop().unwrap().target,
        format!("/mirror?{placeholder}")
    );
}

#[tokio::test]
async fn a_placeholder_works_only_for_its_guest_and_those_it_passes_the_secret_to() {
    let server = HttpServer::start().await;
    let (scene, owner) = keeping_for(&server).await;
    let placeholder = owner.ask("echo $KEY").await.unwrap();
    let copied = present(&placeholder, &server);

    assert_eq!(scene.ok("echo $KEY").await, "$KEY");
    for other in [&scene.agent, &holder(&scene).await] {
        assert_eq!(arrives(other, copied.clone(), &server).await, placeholder);
    }
    assert_eq!(
        arrives(&owner, format!("delegate - {copied}"), &server).await,
        placeholder
    );
    let passed = format!("delegate KEY {}", present("$KEY", &server));
    assert_eq!(arrives(&owner, passed.clone(), &server).await, VALUE);
    scene.fails(passed, "KEY").await;
}

#[tokio::test]
async fn guests_that_share_a_connection_share_none_of_their_secrets() {
    let server = HttpServer::start().await;
    let sandbox = allowing(["localhost"]).secret("KEY", VALUE, [server.url("")]);
    let scene = Scene::new(sandbox.secret("OTHER", "another", [server.url("")])).await;
    let first = holder(&scene).await;
    let second = scene.sandbox.view().launch("net").secret("OTHER");
    let second = second.agent().await.unwrap();
    let key = first.ask("echo $KEY").await.unwrap();
    let other = second.ask("echo $OTHER").await.unwrap();

    let both = || present(&format!("{key},{other}"), &server);
    for _ in 0..2 {
        for (agent, expected) in [
            (&first, format!("{VALUE},{other}")),
            (&second, format!("{key},another")),
            (&scene.agent, format!("{key},{other}")),
        ] {
            assert_eq!(arrives(agent, both(), &server).await, expected);
        }
    }
    assert_eq!(server.accepted(), 1);
}

#[tokio::test]
async fn a_placeholder_cannot_inflate_a_request() {
    let server = HttpServer::start().await;
    let (_scene, holder) = keeping_for(&server).await;
    let error = holder
        .ask(present(&"$KEY".repeat(17), &server))
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("HttpRequestHeaderSectionSize"),
        "{error}"
    );
}

#[tokio::test]
async fn a_secret_is_refused_at_the_start_unless_the_policy_can_reach_it() {
    for (allow, block, rule, reachable) in [
        ("", "", "api.example.com", false),
        ("other.example.com", "", "api.example.com", false),
        ("example.com", "", "*.example.com", false),
        ("example.com:443", "", "example.com:8443", false),
        ("http://example.com", "", "example.com", false),
        ("*", "", "http://example.com", false),
        ("*", "", "10.0.0.0/8", false),
        ("*", "*.example.com", "*.api.example.com", false),
        ("*", "example.com:443", "https://example.com", false),
        ("*", "example.com:443 example.com:1", "example.com", true),
        ("*", "", "https://api.example.com", true),
        ("api.example.com:8443", "", "*.example.com", true),
        ("*.example.com", "a.example.com", "*", true),
        (
            "10.0.0.0/8",
            "10.0.0.0/24 10.255.0.0/16",
            "10.0.0.0/8",
            true,
        ),
        ("127.0.0.1:8000", "", "http://localhost:8000", true),
    ] {
        let sandbox = allowing(allow.split_whitespace()).secret("KEY", VALUE, [rule]);
        let sandbox = block
            .split_whitespace()
            .fold(sandbox, |sandbox, rule| sandbox.block(rule));
        match sandbox.create().await.map_err(|error| error.to_string()) {
            Ok(_) => assert!(reachable, "{rule} under {allow} less {block}"),
            Err(error) => assert!(!reachable && error.contains("\"KEY\" can never"), "{error}"),
        }
    }
}

#[tokio::test]
async fn an_unusable_secret_is_refused_without_showing_its_value() {
    let sandbox = || allowing(["localhost"]);
    for (sandbox, cause) in [
        (sandbox().secret("KEY", " ", ["localhost"]), "is empty"),
        (
            sandbox().secret("KEY", format!("{VALUE}\nx: y"), ["localhost"]),
            "line break",
        ),
        (sandbox().secret("KEY", VALUE, [""; 0]), "no rule"),
        (sandbox().secret("KEY", VALUE, ["localhost/v1"]), "path"),
        (sandbox().secret("A=B", VALUE, ["localhost"]), "name"),
    ] {
        let error = refusal(sandbox).await;
        assert!(error.contains(cause) && !error.contains(VALUE), "{error}");
    }
}

#[tokio::test]
async fn a_native_shell_passes_a_secret_on_with_its_variable() {
    let server = HttpServer::start().await;
    let sandbox = allowing(["localhost"]).secret("KEY", VALUE, [server.url("")]);
    let sandbox = sandbox.image("host").program("fetch", "curl");
    let sandbox = sandbox.create().await.unwrap();
    for (prefix, is_passed_on) in [("", true), ("env -u KEY", false)] {
        let script = format!("{prefix} fetch -H x-key:$KEY {}", server.url("/"));
        let launch = sandbox.view().launch("sh").args(["-c", &script]);
        assert_eq!(launch.secret("KEY").output().await.unwrap().stdout, b"ok");
        let seen = server.seen().pop().unwrap();
        assert_eq!(seen.headers["x-key"] == VALUE, is_passed_on);
    }
}
