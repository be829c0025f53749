//! An agent that uses the network as each message tells it to, with `std::net` and wstd.
//!
//! A message is a command and its arguments. `$NAME` in it stands for that variable's value.

mod http;
mod raw_http;
mod sockets;

use std::any::Any;
use std::env;
use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Result, bail};
use cohab_guest::{Answer, Command, Handler, Request};
use wstd::runtime::block_on;

struct Net {
    /// What the `hold-` commands opened, until `release`.
    held: Vec<Box<dyn Any>>,
}

impl Handler for Net {
    fn handle(&mut self, Request { text, .. }: Request) -> Answer {
        let words: Vec<_> = text.split_whitespace().collect();
        self.run(&words)
            .map_err(|error| match error.downcast_ref::<std::io::Error>() {
                Some(error) => format!("{:?}: {error}", error.kind()).into(),
                None => format!("{error:#}").into(),
            })
    }
}

impl Net {
    fn run(&mut self, words: &[&str]) -> Result<String> {
        match *words {
            ["echo", text] => Ok(expand(text)),
            ["await-file", path] => {
                while !std::fs::exists(path)? {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Ok("found".to_owned())
            }
            ["delegate", secret, ref message @ ..] => delegate(secret, &message.join(" ")),
            ["http", method, url, ref options @ ..] => block_on(http::fetch(method, url, options)),
            ["download", url] => block_on(http::download(url)).map(|bytes| bytes.to_string()),
            ["repeat", times, url] => block_on(http::repeat(times.parse()?, url)),
            ["repeat-sdk", times, url] => repeat_with_sdk(times.parse()?, url),
            ["follow", url, acknowledge] => block_on(http::follow(url, acknowledge)),
            ["converse", authority, ref parts @ ..] => raw_http::converse(authority, parts),
            ["body-error", authority] => raw_http::body_error(authority),
            ["make-fields", count, keep] => raw_http::make_fields(count.parse()?, keep == "keep"),
            ["lookup", name] => sockets::lookup(name),
            ["tcp", address, text] => sockets::tcp(address, text),
            ["tcp-send", address, bytes] => sockets::tcp(address, &"x".repeat(bytes.parse()?)),
            ["udp", address, text] => sockets::udp(address, text),
            ["udp-connected", address, text] => sockets::udp_connected(address, text),
            ["hold-listener", address] => self.hold(TcpListener::bind(address)?),
            ["hold-udp", address] => self.hold(UdpSocket::bind(address)?),
            ["hold-tcp", address] => self.hold(TcpStream::connect(address)?),
            ["hold-response", url] => self.hold(block_on(http::get(url))?),
            ["hold-upload", authority, text] => self.hold(raw_http::upload(authority, text)?),
            ["hold-request", authority, path, length] => {
                self.hold(raw_http::neglect(authority, path, length)?)
            }
            ["hold-secure-request", authority] => self.hold(raw_http::neglect_secure(authority)?),
            ["flood-tcp", address] => self.hold_flooded(sockets::flood(address)?),
            ["flood-upload", authority] => self.hold_flooded(raw_http::flood(authority)?),
            ["until-failure", ref command @ ..] => loop {
                self.run(command)?;
            },
            ["release"] => Ok(self.held.drain(..).count().to_string()),
            _ => bail!("no such command: {words:?}"),
        }
    }

    fn hold(&mut self, thing: impl Any) -> Result<String> {
        self.held.push(Box::new(thing));
        Ok("held".to_owned())
    }

    fn hold_flooded(&mut self, (thing, written): (impl Any, usize)) -> Result<String> {
        self.hold(thing).map(|_| written.to_string())
    }
}

/// Has a new agent carry out `message`, with the right to `secret` unless that is `-`.
fn delegate(secret: &str, message: &str) -> Result<String> {
    let launch = match secret {
        "-" => Command::new("net"),
        name => Command::new("net").secret(name),
    };
    Ok(launch.agent()?.ask(message)?)
}

/// As `repeat`, with the client that the bundled programs use.
fn repeat_with_sdk(times: u32, url: &str) -> Result<String> {
    use cohab_guest::http::{Client, Request};
    let mut bytes = Vec::new();
    for _ in 0..times {
        let response = Client::new().send(Request::get(url).body(std::io::empty())?)?;
        response.into_body().read_to_end(&mut bytes)?;
    }
    Ok(bytes.len().to_string())
}

/// Calls `write` until it has taken nothing for a while, and counts what it took.
fn fill(mut write: impl FnMut(&[u8]) -> Result<usize>) -> Result<usize> {
    let (block, mut total, mut refusals) = (vec![b'x'; 64 << 10], 0, 0);
    while refusals < 3 {
        match write(&block)? {
            0 => {
                refusals += 1;
                std::thread::sleep(Duration::from_millis(100));
            }
            written => (total, refusals) = (total + written, 0),
        }
    }
    Ok(total)
}

fn expand(text: &str) -> String {
    env::vars().fold(text.to_owned(), |text, (name, value)| {
        text.replace(&format!("${name}"), &value)
    })
}

cohab_guest::agent!(Net { held: Vec::new() });
