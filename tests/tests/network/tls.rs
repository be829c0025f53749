use cohab_tests::servers::{Authority, HttpServer};

use crate::{Scene, allowing, refusal};

#[tokio::test]
async fn https_trusts_a_ca_file_and_names_the_checked_host() {
    let authority = Authority::generate();
    let server = HttpServer::start_tls(authority.certify("localhost")).await;
    let scene = Scene::new(allowing([server.url("")]).ca_file(authority.file())).await;
    let follow = format!(
        "follow {} {}",
        server.url("/events"),
        server.url("/acknowledge")
    );
    assert_eq!(scene.ok(follow).await, "data: 1\n\ndata: 2\n\ndata: 3\n\n");
    assert_eq!(server.seen()[0].server_name.as_deref(), Some("localhost"));
}

#[tokio::test]
async fn a_certificate_from_a_stranger_or_for_another_name_is_refused() {
    let (trusted, stranger) = (Authority::generate(), Authority::generate());
    let scene = Scene::new(allowing(["localhost"]).ca_file(trusted.file())).await;
    for tls in [
        stranger.certify("localhost"),
        trusted.certify("other.example"),
    ] {
        let server = HttpServer::start_tls(tls).await;
        scene
            .fails(
                format!("http GET {}", server.url("/")),
                "TlsCertificateError",
            )
            .await;
        assert!(server.seen().is_empty());
    }

    let server = HttpServer::start_tls(trusted.certify("localhost")).await;
    let get = format!("http GET {}", server.url("/"));
    assert_eq!(scene.ok(&get).await, "200 ok");
    Scene::new(allowing(["localhost"]))
        .await
        .fails(get, "TlsCertificateError")
        .await;
}

#[tokio::test]
async fn a_ca_file_may_have_a_byte_order_mark_crlf_and_several_certificates() {
    let (first, last) = (Authority::generate(), Authority::generate());
    let pem = [&first, &last].map(|ca| std::fs::read_to_string(ca.file()).unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        format!("\u{feff}{}", pem.join("# next\n").replace('\n', "\r\n")),
    )
    .unwrap();
    let scene = Scene::new(allowing(["127.0.0.1"]).ca_file(file.path())).await;
    for authority in [first, last] {
        let server = HttpServer::start_tls(authority.certify("127.0.0.1")).await;
        assert_eq!(
            scene
                .ok(format!("http GET https://{}/", server.address()))
                .await,
            "200 ok"
        );
    }
}

#[tokio::test]
async fn a_malformed_ca_file_is_refused_with_its_path() {
    let good = std::fs::read_to_string(Authority::generate().file()).unwrap();
    let not_x509 = "-----BEGIN CERTIFICATE-----\naGVsbG8=\n-----END CERTIFICATE-----\n";
    let directory = tempfile::tempdir().unwrap();
    for (name, content, cause) in [
        ("missing", None, "cannot read"),
        ("empty", Some(String::new()), "no PEM certificate"),
        (
            "cut",
            Some(good[..good.len() / 2].to_owned()),
            "certificate 1",
        ),
        ("mixed", Some(good.clone() + not_x509), "certificate 2"),
    ] {
        let path = directory.path().join(name);
        if let Some(content) = content {
            std::fs::write(&path, content).unwrap();
        }
        let error = refusal(allowing(["localhost"]).ca_file(&path)).await;
        assert!(
            error.contains(path.to_str().unwrap()) && error.contains(cause),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_only_if_given_in_date_and_for_that_name() {
    for (name, expires, given, trusted) in [
        ("localhost", 4000, true, true),
        ("localhost", 4000, false, false),
        ("localhost", 2001, true, false),
        ("other.example", 4000, true, false),
    ] {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(expires, 1, 1);
        let (own, other) = (Authority::with(params), Authority::generate());
        let server = HttpServer::start_tls(own.serve_own()).await;
        let file = if given { own.file() } else { other.file() };
        let scene = Scene::new(allowing(["localhost"]).ca_file(file)).await;
        let get = format!("http GET {}", server.url("/"));
        if trusted {
            assert_eq!(scene.ok(get).await, "200 ok");
        } else {
            scene.fails(get, "TlsCertificateError").await;
        }
    }
}
