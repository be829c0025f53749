//! What a failed request to a registry means.

use oci_client::errors::{OciDistributionError as Failure, OciErrorCode as Code};

use crate::error::{Error, ErrorKind};

/// `Unavailable` is the one kind that is worth another try.
pub(crate) fn explain(failure: Failure, host: &str, advice: &str) -> Error {
    let (kind, detail) = match &failure {
        Failure::UnauthorizedError { .. } => (ErrorKind::Denied, "status 401".to_owned()),
        Failure::AuthenticationFailure(_) => (ErrorKind::Denied, "no token was granted".to_owned()),
        Failure::RegistryError { envelope, .. } => match envelope.errors.first() {
            Some(first) => (kind_of_code(&first.code), first.message.clone()),
            None => (ErrorKind::Invalid, "no reason was given".to_owned()),
        },
        Failure::ServerError { code, .. } => (kind_of_status(*code), format!("status {code}")),
        Failure::DigestError(_) => (ErrorKind::Damaged, failure.to_string()),
        Failure::RequestError(cause) => (ErrorKind::Unavailable, root_cause(cause)),
        Failure::IoError(cause) => (ErrorKind::Unavailable, root_cause(cause)),
        _ => (ErrorKind::Invalid, failure.to_string()),
    };
    let message = match kind {
        ErrorKind::Denied => format!("{host} refused access ({detail}): {advice}"),
        ErrorKind::NotFound => format!("{host} does not have it ({detail})"),
        ErrorKind::Unavailable => format!("{host} is unavailable ({detail})"),
        _ => format!("{host} gave a bad answer ({detail})"),
    };
    Error::new(kind, message)
}

fn kind_of_code(code: &Code) -> ErrorKind {
    match code {
        Code::Unauthorized | Code::Denied => ErrorKind::Denied,
        Code::Toomanyrequests => ErrorKind::Unavailable,
        Code::BlobUnknown | Code::ManifestUnknown | Code::NameUnknown | Code::NotFound => {
            ErrorKind::NotFound
        }
        _ => ErrorKind::Invalid,
    }
}

fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        401 | 403 => ErrorKind::Denied,
        404 => ErrorKind::NotFound,
        408 | 429 | 500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Invalid,
    }
}

/// The innermost cause, which says the most and never contains a signed URL.
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
