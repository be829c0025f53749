//! The command line.

use std::str::FromStr;
use std::time::Duration;

use lexopt::{Arg, Parser, ValueExt};

use crate::failure::Failure;
use crate::files;
use crate::payload::{Form, Payload};
use crate::write_out::Template;

const VERSION: &str = concat!(
    "curl ",
    env!("CARGO_PKG_VERSION"),
    " (cohab, wasi:http)\nProtocols: http https\n"
);

pub enum Invocation {
    Fetch(Box<Options>),
    Print(&'static str),
}

#[derive(Default)]
pub struct Options {
    pub urls: Vec<String>,
    /// Paired with the URLs in order, and may be fewer. The same goes for `uploads`.
    pub outputs: Vec<Destination>,
    pub uploads: Vec<String>,

    pub method: Option<String>,
    pub head: bool,
    /// Lines given with `-H`. They override `implied_headers`, which other options add.
    pub headers: Vec<String>,
    pub implied_headers: Vec<(&'static str, String)>,
    pub user: Option<String>,
    pub data: Option<Payload>,
    pub data_type: Option<String>,
    pub data_in_query: bool,
    pub globoff: bool,
    pub compressed: bool,

    pub output_dir: Option<String>,
    pub create_dirs: bool,
    pub include: bool,
    pub dump_header: Option<String>,
    pub write_out: Template,
    pub silent: bool,
    pub show_error: bool,
    pub verbose: bool,
    pub progress_bar: bool,
    pub hides_progress: bool,

    pub on_http_error: OnHttpError,
    pub location: bool,
    pub location_trusted: bool,
    /// Negative for no limit.
    pub max_redirects: i64,
    pub max_time: Option<Duration>,
    pub connect_timeout: Option<Duration>,
    pub retries: u32,
    pub retry_delay: Option<Duration>,
    pub retry_all_errors: bool,
    pub retry_refused: bool,
}

pub enum Destination {
    Path(String),
    RemoteName,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum OnHttpError {
    #[default]
    Succeed,
    Fail,
    FailWithBody,
}

pub fn parse() -> Result<Invocation, Failure> {
    let mut options = Options {
        max_redirects: 50,
        ..Options::default()
    };
    let mut form = None;
    let mut parser = Parser::from_env();
    parser.set_short_equals(false);
    while let Some(arg) = parser.next()? {
        let name = match arg {
            Arg::Short(letter) => format!("-{letter}"),
            Arg::Long(word) => format!("--{word}"),
            Arg::Value(url) => {
                options.urls.push(url.string()?);
                continue;
            }
        };
        let mut flag = Flag {
            name: &name,
            parser: &mut parser,
        };
        match flag.name {
            "-h" | "--help" => return Ok(Invocation::Print(include_str!("help.txt"))),
            "-V" | "--version" => return Ok(Invocation::Print(VERSION)),
            "-F" | "--form" | "--form-string" => {
                form.get_or_insert_with(Form::default)
                    .add(&flag.text()?, name == "--form-string")?;
            }
            _ => options.set(flag)?,
        }
    }

    let methods = [
        options.data.is_some() && !options.data_in_query,
        form.is_some(),
        !options.uploads.is_empty(),
        options.head,
    ];
    if methods.into_iter().filter(|&chosen| chosen).count() > 1
        || methods[1] && options.data.is_some()
    {
        return Err(Failure::usage(
            "only one of -d, -F, -T and -I can be used at a time",
        ));
    }
    if let Some((payload, media_type)) = form.map(Form::finish) {
        (options.data, options.data_type) = (Some(payload), Some(media_type));
        options.data_in_query = false;
    }
    if options.urls.is_empty() {
        return Err(Failure::usage("no URL specified; try 'curl --help'"));
    }
    Ok(Invocation::Fetch(Box::new(options)))
}

impl Options {
    fn set(&mut self, mut flag: Flag) -> Result<(), Failure> {
        match flag.name {
            "--url" => self.urls.push(flag.text()?),
            "-X" | "--request" => self.method = Some(flag.text()?),
            "-I" | "--head" => (self.head, self.include) = (true, true),
            "-H" | "--header" => self.add_headers(flag.text()?)?,
            "-A" | "--user-agent" => self.imply("user-agent", flag.text()?),
            "-e" | "--referer" => match flag.text()? {
                url if url.ends_with(";auto") => return Err(flag.error("`;auto` is not supported")),
                url => self.imply("referer", url),
            },
            "-r" | "--range" => self.imply("range", format!("bytes={}", flag.text()?)),
            "-u" | "--user" => self.user = Some(flag.text()?),
            "--oauth2-bearer" => self.imply("authorization", format!("Bearer {}", flag.text()?)),
            "-b" | "--cookie" => match flag.text()? {
                cookie if cookie.contains('=') => self.add_cookie(cookie),
                _ => return Err(flag.error("cookie files are not supported; give NAME=VALUE")),
            },
            "-g" | "--globoff" => self.globoff = true,
            "--compressed" => {
                self.compressed = true;
                self.imply("accept-encoding", "deflate, gzip".into());
            }

            "-d" | "--data" | "--data-ascii" => self.next_field().push_text(&flag.text()?)?,
            "--data-binary" => self.next_field().push_binary(&flag.text()?)?,
            "--data-raw" => self.next_field().push(flag.text()?),
            "--data-urlencode" => self.next_field().push_urlencoded(&flag.text()?)?,
            "--json" => {
                self.data
                    .get_or_insert_default()
                    .push_binary(&flag.text()?)?;
                self.imply("content-type", "application/json".into());
                self.imply("accept", "application/json".into());
            }
            "-G" | "--get" => self.data_in_query = true,
            "-T" | "--upload-file" => self.uploads.push(flag.text()?),

            "-o" | "--output" => self.outputs.push(Destination::Path(flag.text()?)),
            "-O" | "--remote-name" => self.outputs.push(Destination::RemoteName),
            "--output-dir" => self.output_dir = Some(flag.text()?),
            "--create-dirs" => self.create_dirs = true,
            "-i" | "--include" | "--show-headers" => self.include = true,
            "-D" | "--dump-header" => self.dump_header = Some(flag.text()?),
            "-w" | "--write-out" => self.write_out = Template::from_argument(flag.text()?)?,
            "-s" | "--silent" => self.silent = true,
            "-S" | "--show-error" => self.show_error = true,
            "-v" | "--verbose" => self.verbose = true,

            "-f" | "--fail" => self.on_http_error = OnHttpError::Fail,
            "--fail-with-body" => self.on_http_error = OnHttpError::FailWithBody,
            "-L" | "--location" => self.location = true,
            "--location-trusted" => (self.location, self.location_trusted) = (true, true),
            "--max-redirs" => self.max_redirects = flag.number()?,
            "-m" | "--max-time" => self.max_time = flag.seconds()?,
            "--connect-timeout" => self.connect_timeout = flag.seconds()?,
            "--retry" => self.retries = flag.number()?,
            "--retry-delay" => self.retry_delay = flag.seconds()?,
            "--retry-all-errors" => self.retry_all_errors = true,
            "--retry-connrefused" => self.retry_refused = true,

            "-#" | "--progress-bar" => self.progress_bar = true,
            "--no-progress-meter" => self.hides_progress = true,

            // These ask for what this curl always does.
            "-N" | "--no-buffer" | "-q" | "--disable" | "--basic" | "--http1.1" | "--tlsv1.2" => {}
            "-k" | "--insecure" | "--cacert" | "--capath" => {
                return Err(
                    flag.error("is not supported: the host checks certificates (cohab --ca FILE)")
                );
            }
            _ => return Err(flag.error("is not supported; try 'curl --help'")),
        }
        Ok(())
    }

    fn add_headers(&mut self, value: String) -> Result<(), Failure> {
        if value.starts_with('@') {
            let text = files::text_or_file(value)?;
            self.headers.extend(
                text.trim_start_matches('\u{feff}')
                    .lines()
                    .map(String::from),
            );
        } else {
            self.headers.push(value);
        }
        Ok(())
    }

    fn imply(&mut self, name: &'static str, value: String) {
        self.implied_headers.retain(|(other, _)| *other != name);
        self.implied_headers.push((name, value));
    }

    fn add_cookie(&mut self, cookie: String) {
        match self
            .implied_headers
            .iter_mut()
            .find(|(name, _)| *name == "cookie")
        {
            Some((_, cookies)) => *cookies += &format!(";{cookie}"),
            None => self.imply("cookie", cookie),
        }
    }

    fn next_field(&mut self) -> &mut Payload {
        self.data_type = Some("application/x-www-form-urlencoded".into());
        let data = self.data.get_or_insert_default();
        if data.length() != Some(0) {
            data.push("&");
        }
        data
    }
}

/// An option as it was spelt, and the means to take its value.
struct Flag<'a> {
    name: &'a str,
    parser: &'a mut Parser,
}

impl Flag<'_> {
    fn error(&self, problem: &str) -> Failure {
        Failure::usage(format!("option {}: {problem}", self.name))
    }

    fn text(&mut self) -> Result<String, Failure> {
        Ok(self.parser.value()?.string()?)
    }

    fn number<T: FromStr>(&mut self) -> Result<T, Failure> {
        self.text()?
            .parse()
            .map_err(|_| self.error("expected a proper numerical parameter"))
    }

    /// Zero means no limit.
    fn seconds(&mut self) -> Result<Option<Duration>, Failure> {
        let duration = Duration::try_from_secs_f64(self.number()?)
            .map_err(|_| self.error("expected a positive numerical parameter"))?;
        Ok(Some(duration).filter(|duration| !duration.is_zero()))
    }
}
