use cohab::{Error, Gate, Policy};

use crate::{allowing, refusal};

#[test]
fn rules_as_people_type_them_mean_what_they_look_like() {
    for (typed, normal) in [
        ("  API.Example.COM. \r\n", "api.example.com"),
        ("example.com/", "example.com"),
        ("HTTPS://example.com/", "https://example.com:443"),
        ("http://example.com", "http://example.com:80"),
        ("https://*.Example.com.:8443", "https://*.example.com:8443"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("*.bücher。example", "*.xn--bcher-kva.example"),
        ("my_service:8000", "my_service:8000"),
        ("[2001:DB8:0::1]:443", "[2001:db8::1]:443"),
        ("::1", "[::1]"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
        ("10.1.2.3/8", "10.0.0.0/8"),
        ("10.0.0.1/32", "10.0.0.1"),
        ("[fd00::]/8", "fd00::/8"),
        ("*:443", "*:443"),
    ] {
        assert_eq!(
            Policy::new([typed], []).unwrap().allow(),
            [normal],
            "{typed:?}"
        );
    }
}

#[tokio::test]
async fn a_malformed_rule_is_refused_with_its_text_and_the_cause() {
    for (rule, cause) in [
        ("", "no host"),
        ("https://", "no host"),
        ("https://example.com/v1", "path"),
        ("example.com/8", "path"),
        ("example.com?q", "path"),
        ("http://10.0.0.0/8", "path"),
        ("ftp://example.com", "scheme"),
        ("example.com:", "port"),
        ("example.com:0", "port"),
        ("example.com:+80", "port"),
        ("example.com:65536", "port"),
        ("10.0.0.0/33", "prefix"),
        ("api.*.com", "first label"),
        ("*example.com", "first label"),
        ("*.10.0.0.1", "needs a name"),
        ("a.example,b.example", "neither"),
        ("a b", "neither"),
        (".example.com", "neither"),
        ("example..com", "neither"),
        ("user@example.com", "neither"),
        ("10.0.0.256", "neither"),
        ("127.1", "neither"),
        ("[::1", "neither"),
        ("0.0.0.0:8000", "localhost"),
    ] {
        let error = refusal(allowing([rule])).await;
        assert!(
            error.contains(&format!("{rule:?}")) && error.contains(cause),
            "{error}"
        );
    }
    let error = refusal(allowing(["*"]).block("https://example.com")).await;
    assert!(error.contains("takes no scheme"), "{error}");
}

#[test]
fn only_the_bare_wildcard_is_unrestricted() {
    assert!(!Policy::new([" * ", "*"], []).unwrap().is_restricted());
    assert!(Policy::default().is_restricted());
    assert!(Policy::new(["*", "localhost"], []).unwrap().is_restricted());
    assert!(Policy::new(["*"], ["example.com"]).unwrap().is_restricted());
}

#[tokio::test]
async fn placement_compares_normalised_rules_and_never_merges_them() {
    let sandbox = allowing(["*.example.com", "https://b.test"])
        .create()
        .await
        .unwrap();
    let require = |rules: &[&str]| sandbox.view().require(&Policy::new(rules, []).unwrap());
    assert!(require(&["HTTPS://B.test:443/", "*.example.com."]).is_ok());
    let same_reach = require(&["https://b.test", "*.example.com", "a.example.com"]);
    assert!(matches!(same_reach, Err(Error::Placement { .. })));
}

#[test]
fn gates_are_written_as_they_are_read() {
    for gate in [Gate::PerConnection, Gate::PerAgent] {
        assert_eq!(gate.to_string().parse::<Gate>().unwrap(), gate);
    }
    assert!(
        "per-guest"
            .parse::<Gate>()
            .unwrap_err()
            .to_string()
            .contains("per-agent")
    );
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_setting() {
    let long = "\u{5}".repeat(100_000);
    let rule = cohab::Policy::new([long.as_str()], []).unwrap_err();
    let gate = long.parse::<cohab::Gate>().unwrap_err();
    for message in [rule.to_string(), gate.to_string()] {
        assert!(message.len() < 1000, "{} bytes", message.len());
    }
}
