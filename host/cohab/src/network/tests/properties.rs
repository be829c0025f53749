use std::net::SocketAddr;

use fastrand::Rng;

use super::origin;
use crate::network::Policy;

const NAMES: [&str; 5] = [
    "example.com",
    "a.example.com",
    "b.a.example.com",
    "x.test",
    "localhost",
];
const ADDRESSES: [&str; 6] = [
    "1.2.3.4",
    "1.2.9.9",
    "10.0.0.1",
    "127.0.0.1",
    "[::1]",
    "[2600::1]",
];
const WILDCARDS: [&str; 3] = ["*", "*.example.com", "*.a.example.com"];
const RANGES: [&str; 5] = [
    "1.2.0.0/16",
    "10.0.0.9/8",
    "::ffff:127.0.0.0/104",
    "::/0",
    "1.2.3.4/32",
];
const PORTS: [u16; 3] = [80, 443, 8080];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// A rule, as carelessly as a person might type it.
fn rule(rng: &mut Rng, may_have_scheme: bool) -> String {
    let mut rule = match rng.u8(..7) {
        0 => return pick(rng, &RANGES).to_owned(),
        1 | 2 => pick(rng, &WILDCARDS).to_owned(),
        3 | 4 => pick(rng, &ADDRESSES).to_owned(),
        _ => pick(rng, &NAMES).to_owned() + pick(rng, &["", "."]),
    };
    if rng.bool() {
        rule += &format!(":{}", pick(rng, &PORTS));
    }
    if may_have_scheme {
        rule.insert_str(0, pick(rng, &["", "", "http://", "https://"]));
    }
    if rng.bool() {
        rule = rule.to_uppercase();
    }
    format!(
        "{}{rule}{}",
        pick(rng, &["", " "]),
        pick(rng, &["", "/", " \r\n"])
    )
}

fn cases() -> impl Iterator<Item = (Vec<String>, Vec<String>)> {
    let mut rng = Rng::with_seed(3);
    (0..300).map(move |_| {
        let allow = (0..rng.u8(..6)).map(|_| rule(&mut rng, true)).collect();
        (
            allow,
            (0..rng.u8(..3)).map(|_| rule(&mut rng, false)).collect(),
        )
    })
}

/// Every kind of attempt on every host and port, with the policy's answer.
fn decisions(policy: &Policy) -> Vec<Result<(), Option<String>>> {
    let mut verdicts: Vec<_> = NAMES.iter().map(|name| policy.check_lookup(name)).collect();
    for port in PORTS {
        for host in NAMES.iter().chain(&ADDRESSES) {
            for scheme in ["http", "https"] {
                verdicts.push(policy.check_request(&origin(&format!("{scheme}://{host}:{port}"))));
            }
        }
        for address in ADDRESSES {
            let peer: SocketAddr = format!("{address}:{port}").parse().unwrap();
            verdicts.push(policy.check_socket(peer, &[]));
            verdicts.push(policy.check_socket(peer, &["a.example.com"]));
            verdicts.push(policy.check_answer("x.test", peer.ip(), None, Some(port)));
        }
    }
    verdicts
        .into_iter()
        .map(|verdict| verdict.map_err(|denial| denial.rule))
        .collect()
}

#[test]
fn normalising_is_idempotent_and_ignores_order_and_repeats() {
    for (allow, block) in cases() {
        let policy = Policy::new(&allow, &block).unwrap();
        assert_eq!(Policy::new(policy.allow(), policy.block()).unwrap(), policy);
        let shuffled = Policy::new(allow.iter().rev().chain(&allow), block.iter().rev());
        assert_eq!(shuffled.unwrap(), policy);
    }
}

#[test]
fn normalising_keeps_what_each_rule_allows() {
    for (allow, block) in cases() {
        let policy = Policy::new(&allow, &block).unwrap();
        let normal = Policy::new(policy.allow(), policy.block()).unwrap();
        let alone = |rules: &[String]| decisions(&Policy::new(rules, &block).unwrap());
        let parts: Vec<_> = allow.chunks(1).map(alone).chain([alone(&[])]).collect();
        for (at, decision) in decisions(&normal).iter().enumerate() {
            let by_any_rule = parts.iter().any(|part| part[at].is_ok());
            assert_eq!(
                decision.is_ok(),
                by_any_rule,
                "{allow:?} less {block:?}, attempt {at}"
            );
        }
    }
}

#[test]
fn block_always_wins() {
    let mut rng = Rng::with_seed(5);
    for (mut allow, mut block) in cases() {
        let blocked = rule(&mut rng, false);
        let covered = decisions(&Policy::new([&blocked], []).unwrap());
        let unconditional = decisions(&Policy::default());
        allow.push(blocked.clone());
        block.push(blocked);
        let decided = decisions(&Policy::new(&allow, &block).unwrap());
        // A name may still be looked up while some of its ports are open.
        for at in NAMES.len()..decided.len() {
            let matches = covered[at].is_ok() && unconditional[at].is_err();
            assert!(
                !matches || decided[at] == Err(None),
                "{allow:?} less {block:?}, attempt {at}"
            );
        }
    }
}

#[test]
fn the_rule_that_a_denial_gives_mends_it() {
    for (allow, block) in cases().take(20) {
        let decided = decisions(&Policy::new(&allow, &block).unwrap());
        for (at, decision) in decided.iter().enumerate() {
            let Err(Some(rule)) = decision else { continue };
            let mended = Policy::new(allow.iter().chain([rule]), &block).unwrap();
            assert_eq!(
                decisions(&mended)[at],
                Ok(()),
                "{allow:?} less {block:?}, with {rule}"
            );
        }
    }
}
