//! A real registry on loopback, and a relay in front of it that misbehaves.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fixtures::TestImage;
use crate::home::{Home, Running, until};

pub const USER: &str = "ali";
pub const PASSWORD: &str = "open sesame";
pub const BASE64_LOGIN: &str = "YWxpOm9wZW4gc2VzYW1l";
const BCRYPT_PASSWORD: &str = "$2b$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy";

pub struct Registry {
    _process: Running,
    pub home: Home,
    pub host: String,
}

impl Registry {
    pub fn start() -> Self {
        Self::start_with(|_, _| {})
    }

    pub fn with_password() -> Self {
        Self::start_with(|home, config| {
            home.write("users", format!("{USER}:{BCRYPT_PASSWORD}\n"));
            config["auth"] = json!({ "htpasswd": { "realm": "test", "path": home.path("users") } });
        })
    }

    pub fn start_with(configure: impl FnOnce(&Home, &mut Value)) -> Self {
        let home = Home::new();
        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": home.path("data") } },
            "http": { "addr": "127.0.0.1:0" },
        });
        configure(&home, &mut config);
        home.write("config.yml", config.to_string());
        let log = File::create(home.path("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(home.path("config.yml"));
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let mut process = Running(process.expect("`make store-test-tools` installs the registry"));
        let log = || fs::read_to_string(home.path("log")).unwrap();
        let address = || {
            let log = log();
            let rest = log.split_once("listening on ")?.1;
            Some(rest.split_once(['"', ','])?.0.to_owned())
        };
        until(|| {
            assert_eq!(process.0.try_wait().unwrap(), None, "{}", log());
            address().is_some()
        });
        Self {
            host: address().unwrap(),
            _process: process,
            home,
        }
    }

    /// Pushes an image, with gzip, and returns its reference.
    pub fn push(&self, image: &TestImage, name: &str) -> String {
        image.write_layout(&self.home, "layout");
        self.push_layout(name, "")
    }

    /// Pushes the OCI layout in the directory `layout`.
    pub fn push_layout(&self, name: &str, flags: &str) -> String {
        let reference = format!("{}/{name}", self.host);
        self.home.sh(&format!(
            "skopeo --insecure-policy copy -q --all --dest-tls-verify=false {flags} \
             --dest-creds '{USER}:{PASSWORD}' oci:layout docker://{reference}"
        ));
        reference
    }

    /// Changes a byte in each stored blob of this many bytes or more.
    pub fn corrupt_blobs(&self, bytes: usize) {
        for path in self.home.sh("find data -name data -type f").lines() {
            let mut content = fs::read(self.home.path(path)).unwrap();
            if content.len() >= bytes {
                content[bytes / 2] ^= 1;
                self.home.write(path, content);
            }
        }
    }
}

/// What a [`Relay`] does with a request.
pub enum Action {
    Pass,
    /// Passes it on without its `Range` header.
    IgnoreRange,
    /// Closes the connection after this many bytes of the answer.
    Cut(u64),
    /// Sends this many bytes of the answer, and then nothing until the client leaves.
    Stall(u64),
    Answer(u16, &'static str),
}

pub struct Relay {
    pub host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// `decide` gets each request's head, and how often its first line has been seen before.
    pub fn start(upstream: &str, decide: impl Fn(&str, usize) -> Action + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let requests = Arc::new(Mutex::new(Vec::<String>::new()));
        let (log, upstream) = (requests.clone(), upstream.to_owned());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(first) = head.first() else { continue };
                let mut log = log.lock().unwrap();
                let seen = log.iter().filter(|it| it.starts_with(first)).count();
                log.push(head.join("\n"));
                let (action, upstream) = (decide(&head.join("\n"), seen), upstream.clone());
                std::thread::spawn(move || serve(client, head, &upstream, action));
            }
        });
        Self { host, requests }
    }

    /// The number of requests so far whose heads hold `part`.
    pub fn count(&self, part: &str) -> usize {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|head| head.contains(part)).count()
    }
}

fn serve(mut client: TcpStream, mut head: Vec<String>, to: &str, action: Action) -> io::Result<()> {
    let mut limit = u64::MAX;
    match action {
        Action::Pass => {}
        Action::IgnoreRange => head.retain(|line| !line.starts_with("range:")),
        Action::Cut(bytes) | Action::Stall(bytes) => limit = bytes,
        Action::Answer(status, body) => {
            let head = format!("connection: close\r\ncontent-length: {}", body.len());
            return write!(client, "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}");
        }
    }
    let mut server = TcpStream::connect(to)?;
    write!(server, "{}\r\nconnection: close\r\n\r\n", head.join("\r\n"))?;
    let sent = io::copy(&mut server.take(limit), &mut client)?;
    if matches!(action, Action::Stall(_)) && sent == limit {
        io::copy(&mut client, &mut io::sink())?;
    }
    Ok(())
}
