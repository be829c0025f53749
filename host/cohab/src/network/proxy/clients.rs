//! The launches that may use a proxy, and how a connection is traced to one of them.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::network::access::Access;
use crate::network::basic_auth;
use crate::network::failure::Failure;

/// The user name in every launch's credentials. The password tells launches apart.
pub(super) const USER: &str = "cohab";

/// A command and the jobs that it leaves behind, as the proxy knows them.
pub(super) struct Client {
    pub access: Access,
    /// The jail's id for the command. Its processes may connect just before this is set.
    pub command: SetOnce<u64>,
    /// Cancelled when the client loses the network, which closes its connections.
    pub cut_off: CancellationToken,
    /// Called on a host fault, so that the guest is not blamed for the result.
    pub on_fault: Box<dyn Fn(Error) + Send + Sync>,
}

impl Client {
    pub fn new(access: Access, on_fault: impl Fn(Error) + Send + Sync + 'static) -> Self {
        Self {
            access,
            command: SetOnce::new(),
            cut_off: CancellationToken::new(),
            on_fault: Box::new(on_fault),
        }
    }

    pub fn report(&self, failure: &Failure) {
        tracing::debug!("a native guest's connection failed: {failure}");
        if let Failure::Host(error) = failure {
            (self.on_fault)(error.clone());
        }
    }

    pub fn cut_off(&self) {
        self.access.activity.end();
        self.cut_off.cancel();
    }
}

/// The launches that may still have a process, by password.
#[derive(Default)]
pub(super) struct Clients(Mutex<HashMap<String, Arc<Client>>>);

impl Clients {
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.0.lock().values().cloned().collect()
    }

    /// Reports a host fault to every client, since it may have hit any of them.
    pub fn report(&self, failure: Failure) {
        self.all().iter().for_each(|client| client.report(&failure));
    }

    pub async fn with_command(&self, command: u64) -> Option<Arc<Client>> {
        let is_it = async |client: Arc<Client>| {
            let known = client.cut_off.run_until_cancelled(client.command.wait());
            known.await;
            (client.command.get() == Some(&command)).then_some(client)
        };
        let answers: FuturesUnordered<_> = self.all().into_iter().map(is_it).collect();
        answers.filter_map(std::future::ready).next().await
    }

    /// The client whose credentials are in this `Proxy-Authorization`.
    pub fn authenticate(&self, header: &HeaderValue) -> Option<Arc<Client>> {
        let credentials = String::from_utf8(basic_auth::decode(header)?).ok()?;
        let (_, password) = credentials.split_once(':')?;
        self.0.lock().get(password).cloned()
    }
}

/// One launch's use of the proxy. Keep it until the last of that launch's processes has ended.
pub(crate) struct ProxyClient {
    client: Arc<Client>,
    clients: Arc<Clients>,
    password: String,
    variables: Vec<(String, String)>,
}

impl ProxyClient {
    pub(super) fn new(
        client: Client,
        clients: Arc<Clients>,
        password: String,
        variables: Vec<(String, String)>,
    ) -> Self {
        let client = Arc::new(client);
        clients.0.lock().insert(password.clone(), client.clone());
        Self {
            client,
            clients,
            password,
            variables,
        }
    }

    /// What the launch's environment needs for its clients to find and trust the proxy.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// Records the id by which the [`Loopback`](crate::network::loopback::Loopback) knows this
    /// command.
    pub fn set_command(&self, command: u64) {
        _ = self.client.command.set(command);
    }

    /// From now on this launch's placeholders are sent as they are, not replaced with secrets.
    pub fn revoke_secrets(&self) {
        self.client.access.grants.lock().clear();
    }

    /// Closes its connections, and refuses new ones. Once this returns, it sends nothing more.
    pub fn cut_off(&self) {
        self.client.cut_off();
    }
}

impl Drop for ProxyClient {
    fn drop(&mut self) {
        self.client.cut_off();
        let _dropped_unlocked = self.clients.0.lock().remove(&self.password);
    }
}
