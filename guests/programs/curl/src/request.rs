//! What is sent for a URL, and how a redirect changes it.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cohab_guest::http::header::{self, HeaderName, HeaderValue};
use cohab_guest::http::{HeaderMap, Method, Request, StatusCode};
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

use crate::failure::{BAD_URL, Failure, UNSUPPORTED_PROTOCOL};
use crate::files;
use crate::options::Options;
use crate::payload::{Payload, RESERVED};

/// One request of a chain of redirects.
#[derive(Clone)]
pub struct Hop<'a> {
    options: &'a Options,
    /// Credentials are for this URL's origin.
    first: Url,
    pub url: Url,
    method: Method,
    body: Option<&'a Payload>,
}

impl<'a> Hop<'a> {
    pub fn first(
        options: &'a Options,
        index: usize,
        upload: Option<&'a Payload>,
    ) -> Result<Self, Failure> {
        let mut url = parse_url(&options.urls[index], options.globoff)?;
        let mut body = options.data.as_ref();
        if let Some(data) = body.take_if(|_| options.data_in_query) {
            let fields = io::read_to_string(data.open()?).map_err(bad_url)?;
            let query = url
                .query()
                .map_or(String::new(), |query| format!("{query}&"));
            url.set_query(Some(&(query + &fields)));
        }
        if let Some(path) = options.uploads.get(index)
            && url.path().ends_with('/')
            && !files::is_stdin(path)
        {
            let name = utf8_percent_encode(files::base_name(path), RESERVED);
            url.set_path(&format!("{}{name}", url.path()));
        }
        let method = match (upload, body) {
            (Some(_), _) => Method::PUT,
            (None, Some(_)) => Method::POST,
            (None, None) if options.head => Method::HEAD,
            (None, None) => Method::GET,
        };
        Ok(Self {
            options,
            first: url.clone(),
            url,
            method,
            body: upload.or(body),
        })
    }

    pub fn redirect(&mut self, status: StatusCode, target: Url) -> Result<(), Failure> {
        self.url = check_scheme(target)?;
        let becomes_get = match status {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
        }
        Ok(())
    }

    pub fn request(&self) -> Result<Request<Box<dyn Read + 'a>>, Failure> {
        let body = self
            .body
            .map_or(Ok(Box::new(io::empty()) as _), Payload::open)?;
        let mut request = Request::new(body);
        // As in curl, `-X` changes only the method's name, and does so on every hop.
        *request.method_mut() = match &self.options.method {
            Some(word) => word
                .parse()
                .map_err(|_| Failure::usage(format!("option -X: {word:?} is not a method")))?,
            None => self.method.clone(),
        };
        let place = &self.url[Position::BeforeHost..Position::AfterQuery];
        *request.uri_mut() = format!("{}://{place}", self.url.scheme())
            .parse()
            .map_err(bad_url)?;
        *request.headers_mut() = self.headers()?;
        Ok(request)
    }

    fn headers(&self) -> Result<HeaderMap, Failure> {
        let options = self.options;
        let trusted = options.location_trusted || self.url.origin() == self.first.origin();
        let mut headers = HeaderMap::new();
        let agent = concat!("curl/", env!("CARGO_PKG_VERSION"), " (cohab)");
        headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
        headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
        if let Some(body) = self.body {
            headers.extend(
                body.length()
                    .map(|length| (header::CONTENT_LENGTH, length.into())),
            );
            if let Some(media_type) = options
                .data_type
                .as_ref()
                .filter(|_| !options.data_in_query)
            {
                headers.insert(
                    header::CONTENT_TYPE,
                    header_value("content-type", media_type)?,
                );
            }
        }
        if let Some(login) = options
            .user
            .clone()
            .map(String::into_bytes)
            .or(login_in(&self.first))
        {
            headers.insert(header::AUTHORIZATION, basic(login)?);
        }
        for (name, value) in &options.implied_headers {
            match value.as_str() {
                "" => headers.remove(*name),
                value => headers.insert(*name, header_value(name, value)?),
            };
        }
        self.apply_header_lines(&mut headers)?;
        if !trusted {
            headers.remove(header::AUTHORIZATION);
            headers.remove(header::COOKIE);
            if let Some(login) = login_in(&self.url) {
                headers.insert(header::AUTHORIZATION, basic(login)?);
            }
        }
        Ok(headers)
    }

    /// `Name: value` replaces a default, `Name:` removes it, and `Name;` sends an empty value.
    fn apply_header_lines(&self, headers: &mut HeaderMap) -> Result<(), Failure> {
        let form_type = self
            .options
            .data_type
            .as_deref()
            .and_then(|media| media.split_once(';'));
        let mut given = HeaderMap::new();
        for line in self
            .options
            .headers
            .iter()
            .filter(|line| !line.trim().is_empty())
        {
            let malformed = || Failure::usage(format!("option -H: {line:?} is not `Name: value`"));
            let (name, value) = match line.split_once(':') {
                Some((name, value)) => (name, Some(value.trim()).filter(|value| !value.is_empty())),
                None => (
                    line.trim_end().strip_suffix(';').ok_or_else(malformed)?,
                    Some(""),
                ),
            };
            let name: HeaderName = name.parse().map_err(|_| malformed())?;
            headers.remove(&name);
            match (name.as_str(), value, form_type) {
                // The host manages connections, and chunks a body of unknown length.
                (_, None, _) | ("connection" | "keep-alive", ..) => {}
                ("transfer-encoding", Some("chunked"), _) => {
                    headers.remove(header::CONTENT_LENGTH);
                }
                ("content-type", Some(value), Some((_, boundary))) => {
                    given.append(
                        name,
                        header_value("content-type", &format!("{value};{boundary}"))?,
                    );
                }
                (_, Some(value), _) => {
                    given.append(&name, header_value(name.as_str(), value)?);
                }
            }
        }
        headers.extend(given);
        Ok(())
    }
}

fn parse_url(text: &str, globoff: bool) -> Result<Url, Failure> {
    // `Url` would drop or encode these, and so fetch something else than was asked for.
    if text.contains(|c: char| c == ' ' || c.is_ascii_control()) {
        return Err(bad_url("it has a space or a control character"));
    }
    let is_scheme = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = text
        .split_once("://")
        .filter(|(word, _)| is_scheme(word))
        .unwrap_or(("http", text));
    let after_host = rest.find(['/', '?']).map_or("", |at| &rest[at..]);
    if !globoff && (rest.contains(['{', '}']) || after_host.replace("[]", "").contains(['[', ']']))
    {
        return Err(bad_url(
            "globbing with {} and [] is not supported; use -g to send them as they are",
        ));
    }
    if scheme != "file" && rest.starts_with('/') {
        return Err(bad_url("it has no host"));
    }
    check_scheme(Url::parse(&format!("{scheme}://{rest}")).map_err(bad_url)?)
}

fn check_scheme(url: Url) -> Result<Url, Failure> {
    match url.scheme() {
        "http" | "https" => Ok(url),
        other => Err(Failure::new(
            UNSUPPORTED_PROTOCOL,
            format!("Protocol \"{other}\" not supported"),
        )),
    }
}

pub fn bad_url(cause: impl std::fmt::Display) -> Failure {
    Failure::new(BAD_URL, format!("URL rejected: {cause}"))
}

fn login_in(url: &Url) -> Option<Vec<u8>> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (login != ":").then(|| percent_decode_str(&login).collect())
}

fn basic(mut login: Vec<u8>) -> Result<HeaderValue, Failure> {
    if !login.contains(&b':') {
        login.push(b':');
    }
    header_value("authorization", &format!("Basic {}", BASE64.encode(login)))
}

fn header_value(name: &str, value: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        Failure::usage(format!(
            "the value of header `{name}` has a control character"
        ))
    })
}
