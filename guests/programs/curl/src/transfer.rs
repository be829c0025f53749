//! Fetching one URL: retries, redirects and output.

use std::io::{BufRead, Read};
use std::time::{Duration, Instant};

use cohab_guest::http::{Body, Client, HeaderMap, Response, header};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use url::Url;

use crate::failure::{self, Failure};
use crate::files::{self, Output};
use crate::options::{Destination, OnHttpError, Options};
use crate::payload::Payload;
use crate::progress::Bar;
use crate::request::{Hop, bad_url};
use crate::write_out::Report;

const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

/// Fetches the URL at `index`.
pub fn run(options: &Options, index: usize) -> Report {
    let failed = |failure| Report {
        failure: Some(failure),
        ..Report::new(&options.urls[index])
    };
    let upload = match options
        .uploads
        .get(index)
        .map(|path| Payload::upload(path))
        .transpose()
    {
        Ok(upload) => upload,
        Err(failure) => return failed(failure),
    };
    let hop = match Hop::first(options, index, upload.as_ref()) {
        Ok(hop) => hop,
        Err(failure) => return failed(failure),
    };
    let (mut retries, mut backoff) = (options.retries, Duration::from_secs(1));
    loop {
        let report = attempt(options, index, hop.clone());
        if retries == 0 || !is_transient(options, &report) {
            return report;
        }
        let asked = report
            .header("retry-after")
            .and_then(|text| text.parse().ok());
        let delay = asked
            .map(Duration::from_secs)
            .or(options.retry_delay)
            .unwrap_or(backoff);
        if !options.silent {
            let seconds = delay.as_secs_f64();
            eprintln!("Warning: Will retry in {seconds} seconds. {retries} retries left.");
        }
        std::thread::sleep(delay);
        (retries, backoff) = (retries - 1, LONGEST_BACKOFF.min(backoff * 2));
    }
}

fn is_transient(options: &Options, report: &Report) -> bool {
    match report.exit_code() {
        failure::TIMED_OUT | failure::CANNOT_RESOLVE => true,
        0 | failure::HTTP_ERROR if matches!(report.status, 408 | 429 | 500 | 502..=504) => true,
        failure::CANNOT_CONNECT if options.retry_refused => true,
        code => code != 0 && options.retry_all_errors,
    }
}

fn attempt(options: &Options, index: usize, hop: Hop) -> Report {
    let mut report = Report::new(&options.urls[index]);
    let started = Instant::now();
    let outcome = output_path(options, index, &hop.url).and_then(|path| {
        let dump = |path| Output::new(path, options.create_dirs).appending(index > 0);
        let mut transfer = Transfer {
            options,
            started,
            output: Output::new(path.as_deref().unwrap_or("-"), options.create_dirs),
            header_dump: options.dump_header.as_deref().map(dump),
            report: &mut report,
        };
        transfer.report.filename = path.unwrap_or_default();
        transfer.fetch(hop)
    });
    Report {
        failure: outcome.err(),
        total_time: started.elapsed(),
        ..report
    }
}

fn output_path(options: &Options, index: usize, url: &Url) -> Result<Option<String>, Failure> {
    let name = match options.outputs.get(index) {
        None => return Ok(None),
        Some(Destination::Path(path)) if path == "-" => return Ok(None),
        Some(Destination::Path(path)) => path.clone(),
        Some(Destination::RemoteName) => match files::base_name(url.path()) {
            "" => {
                return Err(Failure::new(
                    failure::CANNOT_WRITE,
                    "Remote file name has no length",
                ));
            }
            "-" => "./-".into(),
            name => name.into(),
        },
    };
    Ok(Some(match &options.output_dir {
        Some(directory) => format!("{directory}/{name}"),
        None => name,
    }))
}

struct Transfer<'a> {
    options: &'a Options,
    started: Instant,
    output: Output,
    header_dump: Option<Output>,
    report: &'a mut Report,
}

impl Transfer<'_> {
    fn fetch(&mut self, mut hop: Hop) -> Result<(), Failure> {
        let options = self.options;
        let response = loop {
            let response = self.exchange(&hop)?;
            let location = self.report.header("location");
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                break response;
            };
            let target = hop.url.join(&location);
            self.report.redirect_url = target.as_ref().map_or(location, Url::to_string);
            if !options.location {
                break response;
            }
            if self.report.redirects == options.max_redirects {
                let message = format!("Maximum ({}) redirects followed", options.max_redirects);
                return Err(Failure::new(failure::TOO_MANY_REDIRECTS, message));
            }
            hop.redirect(response.status(), target.map_err(bad_url)?)?;
            self.report.redirects += 1;
            self.report.redirect_url.clear();
        };

        let status = self.report.status;
        let refused = status >= 400 && options.on_http_error != OnHttpError::Succeed;
        if !refused || options.on_http_error == OnHttpError::FailWithBody {
            self.save(response.into_body())?;
        }
        if refused {
            let message = format!("The requested URL returned error: {status}");
            return Err(Failure::new(failure::HTTP_ERROR, message));
        }
        Ok(())
    }

    /// Sends one request and shows the response's head.
    fn exchange<'h>(&mut self, hop: &Hop<'h>) -> Result<Response<Body<'h>>, Failure> {
        let options = self.options;
        let mut client = Client::new();
        if let Some(deadline) = options
            .max_time
            .and_then(|limit| self.started.checked_add(limit))
        {
            client = client.deadline(deadline);
        }
        if let Some(timeout) = options.connect_timeout {
            client = client.connect_timeout(timeout);
        }
        let request = hop.request()?;
        self.report.effective_url = hop.url.to_string();
        self.report.method = request.method().to_string();
        if options.verbose {
            let line = format!("{} {} HTTP/1.1", request.method(), request.uri());
            trace('>', &head_bytes(&line, request.headers()));
        }
        let response = client
            .send(request)
            .map_err(|error| Failure::of_request(&error, &hop.url))?;

        let status = response.status();
        self.report.status = status.as_u16();
        self.report.headers = response.headers().clone();
        self.report.first_byte_time = self.started.elapsed();
        let reason = status.canonical_reason().unwrap_or_default();
        let head = head_bytes(
            &format!("HTTP/1.1 {} {reason}", status.as_u16()),
            response.headers(),
        );
        if options.verbose {
            trace('<', &head);
        }
        if let Some(dump) = &mut self.header_dump {
            dump.write(&head)?;
        }
        if options.include {
            self.output.write(&head)?;
        }
        Ok(response)
    }

    fn save(&mut self, mut body: Body) -> Result<(), Failure> {
        let start = body.fill_buf();
        let has_body = !start
            .map_err(|error| Failure::of_body(error, 0))?
            .is_empty();
        let encoding = self.report.header(header::CONTENT_ENCODING.as_str());
        let encoding = encoding.filter(|_| self.options.compressed && has_body);
        let length = self
            .report
            .header(header::CONTENT_LENGTH.as_str())
            .filter(|_| encoding.is_none());
        let Options {
            progress_bar,
            silent,
            hides_progress,
            ..
        } = *self.options;
        let mut bar = (progress_bar && !silent && !hides_progress)
            .then(|| Bar::new(length.and_then(|text| text.parse().ok())));
        let mut source: Box<dyn Read> = match encoding.map(|name| name.to_lowercase()).as_deref() {
            None | Some("identity") => Box::new(body),
            Some("gzip" | "x-gzip") => Box::new(MultiGzDecoder::new(body)),
            Some("deflate") => Box::new(ZlibDecoder::new(body)),
            Some(other) => {
                let message = format!("Unrecognized content encoding type {other:?}");
                return Err(Failure::new(failure::BAD_ENCODING, message));
            }
        };
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let received = self.report.downloaded;
            let length = source
                .read(&mut buffer)
                .map_err(|error| Failure::of_body(error, received))?;
            // Writing nothing still creates the file.
            self.output.write(&buffer[..length])?;
            self.report.downloaded += length as u64;
            if let Some(bar) = &mut bar {
                bar.show(self.report.downloaded, length == 0);
            }
            if length == 0 {
                return Ok(());
            }
        }
    }
}

fn head_bytes(first_line: &str, headers: &HeaderMap) -> Vec<u8> {
    let mut head = format!("{first_line}\r\n").into_bytes();
    for (name, value) in headers {
        head.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

fn trace(direction: char, head: &[u8]) {
    for line in String::from_utf8_lossy(head).lines() {
        eprintln!("{direction} {line}");
    }
}
