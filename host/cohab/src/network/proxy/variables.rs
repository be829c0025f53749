//! How common clients are told of the proxy and of its certificate authority.

use std::path::{Path, PathBuf};

/// curl and apt read only the lowercase names, and some other clients only the capitals.
const PROXY: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// The first serves OpenSSL, Go, uv and httpx. Node's also serves npm.
const CA_BUNDLE: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
];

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

/// The variables for the proxy at `url`, which clients skip for the hosts in `no_proxy`.
pub(super) fn variables(url: &str, no_proxy: &str, files: &TrustFiles) -> Vec<(String, String)> {
    let bundle = files.bundle.to_string_lossy();
    let apt_config = files.apt_config.to_string_lossy();
    (PROXY.map(|name| (name, url)).into_iter())
        .chain(NO_PROXY.map(|name| (name, no_proxy)))
        .chain(CA_BUNDLE.map(|name| (name, &*bundle)))
        .chain([("APT_CONFIG", &*apt_config)])
        .chain(SWITCHES)
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
