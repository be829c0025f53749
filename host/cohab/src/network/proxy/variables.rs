//! How common clients are told of the proxy and of its certificate authority.

use std::path::{Path, PathBuf};

/// curl and apt read only the lowercase names, and some other clients only the capitals.
const PROXY: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// `SSL_CERT_FILE` serves OpenSSL, Go, uv and httpx. `npm_config_cafile` overrides a `cafile` in an
/// npmrc.
const CA_BUNDLE: [&str; 8] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
];

const APT_CONFIG: &str = "APT_CONFIG";

const SWITCHES: [(&str, &str); 2] = [
    ("NODE_USE_ENV_PROXY", "1"),
    // Otherwise git first tries each request without credentials.
    ("GIT_HTTP_PROXY_AUTHMETHOD", "basic"),
];

/// The files, as guests see them, that make clients trust the sandbox's authority.
pub(super) struct TrustFiles {
    bundle: PathBuf,
    /// apt has no variable for a bundle, but it has one for a configuration file.
    apt_config: PathBuf,
}

impl TrustFiles {
    pub fn in_dir(dir: &Path) -> Self {
        Self {
            bundle: dir.join("ca.pem"),
            apt_config: dir.join("apt.conf"),
        }
    }

    pub fn contents(&self, bundle: String) -> Vec<(PathBuf, Vec<u8>)> {
        let apt_config = format!("Acquire::https::CAInfo \"{}\";\n", self.bundle.display());
        vec![
            (self.bundle.clone(), bundle.into()),
            (self.apt_config.clone(), apt_config.into()),
        ]
    }
}

/// Whether [`variables`] sets this one.
pub(crate) fn is_proxy_variable(name: &str) -> bool {
    let switches = SWITCHES.map(|(name, _)| name);
    let groups: [&[&str]; 5] = [&PROXY, &NO_PROXY, &CA_BUNDLE, &[APT_CONFIG], &switches];
    groups.iter().any(|names| names.contains(&name))
}

/// The variables for the proxy at `url`, which clients skip for the hosts in `no_proxy`.
pub(super) fn variables(url: &str, no_proxy: &str, files: &TrustFiles) -> Vec<(String, String)> {
    let bundle = files.bundle.to_string_lossy();
    let apt_config = files.apt_config.to_string_lossy();
    (PROXY.map(|name| (name, url)).into_iter())
        .chain(NO_PROXY.map(|name| (name, no_proxy)))
        .chain(CA_BUNDLE.map(|name| (name, &*bundle)))
        .chain([(APT_CONFIG, &*apt_config)])
        .chain(SWITCHES)
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
