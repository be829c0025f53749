//! One repository on one server, as blocking calls that retry.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::HeaderValue;
use oci_client::client::{BlobResponse, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError as Failure;
use oci_client::manifest as media;
use oci_client::{Client, RegistryOperation};
use tokio::io::AsyncReadExt;

use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::import::Reader;
use crate::job::Job;
use crate::manifest::{Descriptor, Manifest, Platform, read_json};
use crate::reference::{Reference, Version, is_loopback};
use crate::registry::credentials::{self, Credentials};
use crate::registry::failure::explain;
use crate::registry::mirrors::{self, Endpoint};

const RETRIES: usize = 4;
const FIRST_DELAY: Duration = Duration::from_millis(200);
/// How often one download may break off before it fails.
const MAX_INTERRUPTIONS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest wait for a manifest, or for the next bytes of a blob.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The size of an upload's chunks. Each is a separate request, with its own `ANSWER_TIMEOUT`.
const UPLOAD_CHUNK: u64 = 4 << 20;

const MANIFEST_TYPES: [&str; 4] = [
    media::OCI_IMAGE_INDEX_MEDIA_TYPE,
    media::OCI_IMAGE_MEDIA_TYPE,
    media::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    media::IMAGE_MANIFEST_MEDIA_TYPE,
];

/// Runs `pull` against each mirror in turn and then the registry, until one succeeds.
pub(crate) fn pull_from_any<T>(
    reference: &Reference,
    job: &Job,
    pull: impl Fn(&Repository) -> Result<T>,
) -> Result<T> {
    let (version, operation) = (&reference.version, RegistryOperation::Pull);
    let attempt = |endpoint| pull(&Repository::connect(endpoint, version, operation, job)?);
    let mut notes = String::new();
    for mirror in mirrors::configured(reference)? {
        match attempt(mirror) {
            Err(error) if error.kind() != ErrorKind::Store => {
                notes += &format!("; a mirror failed too: {error}");
            }
            settled => return settled,
        }
    }
    attempt(Endpoint::origin(reference))
        .map_err(|error| Error::new(error.kind(), format_args!("{error}{notes}")))
}

pub(crate) struct Repository<'a> {
    job: &'a Job,
    client: Client,
    reference: oci_client::Reference,
    credentials: Credentials,
}

impl<'a> Repository<'a> {
    /// Logs in to push to the registry itself, since mirrors are only for pulling.
    pub fn for_pushing(reference: &Reference, job: &'a Job) -> Result<Self> {
        let (endpoint, operation) = (Endpoint::origin(reference), RegistryOperation::Push);
        Self::connect(endpoint, &reference.version, operation, job)
    }

    fn connect(
        endpoint: Endpoint,
        version: &Version,
        operation: RegistryOperation,
        job: &'a Job,
    ) -> Result<Self> {
        // The HTTP client takes the process's provider. If the embedder has set one, that stays.
        #[expect(
            deprecated,
            reason = "the post-quantum provider is a large C library to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut config = ClientConfig {
            protocol: if endpoint.tls {
                ClientProtocol::Https
            } else {
                ClientProtocol::Http
            },
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(ANSWER_TIMEOUT),
            user_agent: concat!("cohab/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if is_loopback(&endpoint.host) {
            // A proxy from the environment would get the password in the clear, and could not reach
            // this machine. Naming a proxy that nothing uses is the only way to turn those off.
            config.http_proxy = Some("http://localhost".to_owned());
            config.no_proxy = Some("*,0.0.0.0/0,::/0".to_owned());
        }
        let credentials = credentials::find(&endpoint.host);
        let client = Client::try_from(config).map_err(|it| explain(it, &endpoint.host, ""))?;
        let (host, name) = (endpoint.host, endpoint.repository);
        let reference = match version {
            Version::Tag(tag) => oci_client::Reference::with_tag(host, name, tag.clone()),
            Version::Digest(it) => oci_client::Reference::with_digest(host, name, it.to_string()),
        };
        let this = Self {
            job,
            client,
            reference,
            credentials,
        };
        // Log in now. Later calls would do so themselves, but they hide the reason for a failure.
        let auth = &this.credentials.auth;
        this.request(|| this.client.auth(&this.reference, auth, operation))?;
        Ok(this)
    }

    /// The reference's manifest for a `wanted` platform. The client verifies its digest.
    pub fn manifest(&self, wanted: fn(&Platform) -> bool) -> Result<Manifest> {
        let fetch = |reference: &oci_client::Reference| {
            let auth = &self.credentials.auth;
            let pull = || {
                self.client
                    .pull_manifest_raw(reference, auth, &MANIFEST_TYPES)
            };
            read_json(&self.request(pull)?.0[..], "the manifest")
        };
        let by_digest = |it: Digest| fetch(&self.reference.clone_with_digest(it.to_string()));
        Manifest::select(fetch(&self.reference)?, wanted, by_digest)
    }

    /// Streams a blob, up to its stated size. The caller verifies its digest.
    pub fn blob(&self, blob: &Descriptor) -> Reader<'_> {
        let download = Download {
            repository: self,
            digest: blob.digest.to_string(),
            size: blob.size,
            stream: None,
            chunk: Bytes::new(),
            delivered: 0,
            repeated: 0,
            interruptions: 0,
        };
        Box::new(download.take(blob.size))
    }

    /// Sends the file at `path`, which has this digest, unless the repository has it.
    pub fn upload(&self, path: &Path, digest: Digest) -> Result<()> {
        let (client, reference, digest) = (&self.client, &self.reference, digest.to_string());
        self.retrying(|| async {
            // Ignore an error from this check, since the upload will report the cause better.
            if client
                .blob_exists(reference, &digest)
                .await
                .unwrap_or(false)
            {
                return Ok(());
            }
            let file = tokio::fs::File::open(path).await?;
            let chunks = futures::stream::try_unfold(file, async |mut file| {
                let mut chunk = Vec::new();
                (&mut file)
                    .take(UPLOAD_CHUNK)
                    .read_to_end(&mut chunk)
                    .await?;
                Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), file)))
            });
            let pushed = client.push_blob_stream(reference, chunks, &digest, None);
            pushed.await.map(drop)
        })
    }

    /// Points the reference's tag at an OCI manifest.
    pub fn upload_manifest(&self, manifest: &str) -> Result<()> {
        let media_type = HeaderValue::from_static(media::OCI_IMAGE_MEDIA_TYPE);
        let push = || {
            let (body, media_type) = (manifest.to_owned(), media_type.clone());
            (self.client).push_manifest_raw(&self.reference, body, media_type)
        };
        self.request(push).map(drop)
    }

    fn request<T, F>(&self, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.retrying(|| async {
            let timed_out = |_| Err(io::Error::from(io::ErrorKind::TimedOut).into());
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, send()).await;
            answer.unwrap_or_else(timed_out)
        })
    }

    fn retrying<T, F>(&self, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let attempt = || async { send().await.map_err(|it| self.explain(it)) };
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_DELAY);
        let attempts = attempt.retry(backoff.with_max_times(RETRIES).with_jitter());
        let attempts = attempts.when(|error| error.kind() == ErrorKind::Unavailable);
        self.job.wait(attempts)?
    }

    fn explain(&self, failure: Failure) -> Error {
        explain(failure, self.reference.registry(), &self.credentials.advice)
    }
}

/// A blob's bytes. When the connection breaks, it asks for the rest.
struct Download<'a> {
    repository: &'a Repository<'a>,
    digest: String,
    size: u64,
    stream: Option<BoxStream<'static, io::Result<Bytes>>>,
    chunk: Bytes,
    delivered: u64,
    /// The bytes to drop, because the server answered a range with the whole blob.
    repeated: u64,
    interruptions: usize,
}

impl Download<'_> {
    fn open(&mut self) -> Result<BoxStream<'static, io::Result<Bytes>>> {
        let Repository {
            client, reference, ..
        } = self.repository;
        // Only the digest is passed on, so a manifest cannot send us to other URLs.
        let (digest, offset) = (self.digest.as_str(), self.delivered);
        let response = self.repository.request(|| async move {
            match offset {
                0 => client
                    .pull_blob_stream(reference, digest)
                    .await
                    .map(BlobResponse::Full),
                _ => {
                    client
                        .pull_blob_stream_partial(reference, digest, offset, None)
                        .await
                }
            }
        })?;
        let (repeated, sized) = match response {
            BlobResponse::Full(sized) => (offset, sized),
            BlobResponse::Partial(sized) => (0, sized),
        };
        self.repeated = repeated;
        Ok(sized.stream)
    }

    fn receive(&mut self) -> Result<()> {
        let mut stream = self.stream.take().map_or_else(|| self.open(), Ok)?;
        let failure = match self.repository.job.wait(stream.next())? {
            Some(Ok(mut chunk)) => {
                let repeated = self.repeated.min(chunk.len() as u64);
                chunk.advance(repeated as usize);
                self.repeated -= repeated;
                (self.chunk, self.stream) = (chunk, Some(stream));
                return Ok(());
            }
            Some(Err(failure)) => failure,
            None => io::ErrorKind::UnexpectedEof.into(),
        };
        // A digest error means that the server ended the blob on purpose, so do not retry.
        if failure
            .get_ref()
            .is_some_and(|it| it.is::<oci_client::errors::DigestError>())
        {
            let (digest, size) = (&self.digest, self.size);
            let message = format_args!("the blob {digest} is shorter than its {size} bytes");
            return Err(Error::damaged(message));
        }
        self.interruptions += 1;
        if self.interruptions > MAX_INTERRUPTIONS {
            return Err(self.repository.explain(failure.into()));
        }
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            self.receive()?;
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        self.delivered += count as u64;
        Ok(count)
    }
}
