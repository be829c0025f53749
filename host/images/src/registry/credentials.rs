//! Docker's credential file, and the helpers that it names.

use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::secrets::RegistryAuth;

use crate::error::quote;
use crate::reference::DOCKER_HUB;

/// The name under which `docker login` keeps Docker Hub's credentials.
const DOCKER_HUB_LOGIN: &str = "https://index.docker.io/v1/";

pub(crate) struct Credentials {
    pub auth: RegistryAuth,
    /// What to tell the user if the registry refuses them.
    pub advice: String,
}

/// Never fails, so that unreadable credentials cannot stop the pull of a public image. The reason
/// goes into the advice for a refusal.
pub(crate) fn find(registry: &str) -> Credentials {
    let anonymous = |why: &str| Credentials {
        auth: RegistryAuth::Anonymous,
        advice: format!("{why}; if the image is private, run `docker login {registry}`"),
    };
    let directory = std::env::var_os("DOCKER_CONFIG").filter(|dir| !dir.is_empty());
    let directory = directory.map(PathBuf::from);
    let directory = directory.or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let path = directory.map(|directory| directory.join("config.json"));
    let Some((Ok(config), path)) = path.map(|path| (std::fs::read(&path), quote(path))) else {
        return anonymous("there is no Docker credential file to read");
    };
    let look_up = |server| docker_credential::get_credential_from_reader(&config[..], server);
    let found = match registry {
        DOCKER_HUB => look_up(DOCKER_HUB_LOGIN).or_else(|_| look_up(registry)),
        _ => look_up(registry),
    };
    match found {
        Ok(DockerCredential::UsernamePassword(user, password)) => Credentials {
            advice: format!("cohab logged in as {} from {path}", quote(&user)),
            auth: RegistryAuth::Basic(user, password),
        },
        Ok(DockerCredential::IdentityToken(_)) => anonymous(&format!(
            "{path} gives an identity token, and cohab needs a user name and password"
        )),
        Err(Failure::NoCredentialConfigured) => anonymous(&format!("{path} has no login for it")),
        // A helper's output is left out, since it could hold a secret.
        Err(Failure::HelperFailure { helper, .. }) => anonymous(&format!("{helper} gave no login")),
        Err(other) => anonymous(&format!("the login in {path} cannot be used ({other})")),
    }
}
