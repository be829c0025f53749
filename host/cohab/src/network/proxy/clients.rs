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
    /// What the loopback calls it. Its processes may connect just before this is set.
    pub command: SetOnce<u64>,
    /// Cancelled, which closes the client's connections, when it loses the network.
    pub cut_off: CancellationToken,
    /// Told when the host is at fault, so that the guest's result is not taken for its own.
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

    /// A fault of the host that may have hit any client.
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

    /// Says which of the [`Loopback`](crate::network::loopback::Loopback)'s commands it is.
    pub fn set_command(&self, command: u64) {
        _ = self.client.command.set(command);
    }

    /// From now on its placeholders are sent as they are.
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
