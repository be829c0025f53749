use super::{origin, policy};
use crate::network::Policy;
use crate::network::target::Origin;

const NOT_PUBLIC: [&str; 20] = [
    "127.0.0.1",
    "127.8.9.1",
    "10.1.2.3",
    "172.16.0.1",
    "172.31.255.255",
    "192.168.1.1",
    "169.254.169.254",
    "100.100.100.200",
    "168.63.129.16",
    "0.1.2.3",
    "224.0.0.1",
    "255.255.255.255",
    "[::1]",
    "[fe80::1]",
    "[fd00:ec2::254]",
    "[ff02::1]",
    "[::ffff:169.254.169.254]",
    "[::127.0.0.1]",
    "[64:ff9b::10.0.0.1]",
    "[2002:a9fe:a9fe::1]",
];

fn requests(policy: &Policy, url: &str) -> bool {
    policy.check_request(&origin(url)).is_ok()
}

fn connects(policy: &Policy, peer: &str, names: &[&str]) -> bool {
    policy.check_socket(peer.parse().unwrap(), names).is_ok()
}

#[test]
fn addresses_that_are_not_public_need_a_rule_that_gives_them() {
    let wide = policy("* example.com", "");
    for host in NOT_PUBLIC {
        let (url, peer) = (format!("http://{host}"), format!("{host}:80"));
        assert!(!requests(&wide, &url), "{host}");
        assert!(!connects(&wide, &peer, &["example.com"]), "{host}");
        let address = host.trim_matches(['[', ']']).parse().unwrap();
        assert!(
            wide.check_answer("example.com", address, None, None)
                .is_err(),
            "{host}"
        );

        let exact = policy(host, "");
        assert!(
            requests(&exact, &url) && connects(&exact, &peer, &[]),
            "{host}"
        );
    }
    for host in [
        "1.2.3.4",
        "172.32.0.1",
        "[2600::1]",
        "[::ffff:1.2.3.4]",
        "[64:ff9b::1.2.3.4]",
    ] {
        assert!(connects(&wide, &format!("{host}:80"), &[]), "{host}");
    }
}

#[test]
fn a_wildcard_covers_what_is_below_a_name_but_not_the_name() {
    let below = policy("*.example.com", "");
    assert!(requests(&below, "https://a.b.example.com"));
    for other in ["example.com", "badexample.com", "a.example.com.test"] {
        assert!(!requests(&below, &format!("https://{other}")), "{other}");
    }
    assert!(!requests(
        &policy("example.com", ""),
        "https://a.example.com"
    ));
}

#[test]
fn a_scheme_limits_a_rule_to_http_and_its_port() {
    let secure = policy("https://example.com", "");
    assert!(requests(&secure, "https://EXAMPLE.com.:443"));
    assert!(!requests(&secure, "https://example.com:8443"));
    assert!(!requests(&secure, "http://example.com:443"));
    assert!(secure.check_lookup("example.com").is_err());
    assert!(!connects(&secure, "1.2.3.4:443", &["example.com"]));
}

#[test]
fn blocking_a_name_takes_sockets_away_from_the_wildcard() {
    let by_name = policy("*", "bad.example");
    assert!(requests(&by_name, "https://good.example"));
    assert!(!requests(&by_name, "https://bad.example"));
    assert!(!connects(&by_name, "1.2.3.4:443", &[]));
    assert!(by_name.check_lookup("good.example").is_err());

    let by_address = policy("*", "1.2.3.0/24");
    assert!(connects(&by_address, "1.2.4.4:443", &[]));
}

#[test]
fn a_blocked_address_stays_blocked_in_every_disguise() {
    let policy = policy("0.0.0.0/0 ::/0", "1.2.3.4 localhost");
    for host in [
        "1.2.3.4",
        "[::ffff:1.2.3.4]",
        "[64:ff9b::1.2.3.4]",
        "[2002:102:304::]",
        "127.0.0.2",
        "[::1]",
        "0.0.0.0",
        "[::]",
        "[::ffff:0.0.0.0]",
    ] {
        assert!(!requests(&policy, &format!("http://{host}")), "{host}");
        assert!(!connects(&policy, &format!("{host}:80"), &[]), "{host}");
    }
}

#[test]
fn a_port_that_is_blocked_for_a_name_is_blocked_at_its_address() {
    let policy = policy("example.com", "example.com:22");
    assert!(policy.check_lookup("example.com").is_ok());
    assert!(connects(&policy, "1.2.3.4:443", &["example.com"]));
    assert!(!connects(&policy, "1.2.3.4:22", &["example.com"]));
}

#[test]
fn an_authority_that_could_be_read_two_ways_is_no_destination() {
    for url in [
        "http://example.com@other.example",
        "http://2130706433",
        "http://0x7f.1",
        "http://127.1",
        "http://0177.0.0.1",
        "http://example.com:0",
        "http://example.com:99999",
    ] {
        let parsed = url.parse().ok().and_then(|uri| Origin::of(&uri));
        assert_eq!(parsed, None, "{url}");
    }
}
