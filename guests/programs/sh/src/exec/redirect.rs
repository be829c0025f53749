//! Redirections.

use std::rc::Rc;

use brush_parser::ast::{
    self, IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect,
};
use cohab_guest::modes;

use super::then::Then;
use crate::expand::parse_word;
use crate::io::{self, Fd, Fds, Input, Output, descriptor_at};
use crate::runtime;
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::NAMED_DESCRIPTOR;
use crate::syntax::word::{Context, Part};
use crate::text::encode;

/// The descriptors to put back after a command.
pub struct Saved {
    pub then: Then,
    old: Vec<(i32, Option<Fd>)>,
}

impl Saved {
    pub fn new(then: Then) -> Self {
        Self {
            then,
            old: Vec::new(),
        }
    }

    pub fn keep_changes(&mut self) {
        self.old.clear();
    }

    pub fn restore(self, fds: &mut Fds) {
        for (number, fd) in self.old.into_iter().rev() {
            fds.replace(number, fd);
        }
    }

    fn change(&mut self, fds: &mut Fds, number: i32, fd: Option<Fd>) {
        let old = fds.replace(number, fd);
        if self.then == Then::GoOn {
            self.old.push((number, old));
        }
    }
}

impl Shell {
    pub fn open_input(&self, path: &str) -> Exec<Rc<Input>> {
        let input = match self.descriptor_behind(path) {
            Some(number) => self.fds.input(number),
            None => self
                .openable(path)
                .and_then(|path| Input::open(&path))
                .map(Rc::new),
        };
        input.map_err(|error| Unwind::file(path, &error))
    }

    fn open_output(&self, path: &str, kind: &Kind) -> Exec<Rc<Output>> {
        let protects = self.has(Switch::NoClobber) && matches!(kind, Kind::Write);
        let output = match self.descriptor_behind(path) {
            Some(number) => self.fds.output(number),
            None => self.openable(path).and_then(|path| {
                modes::set_umask(self.umask);
                match kind {
                    _ if protects && !path.starts_with("/dev/") => Output::create_new(&path),
                    _ => Output::create(&path, matches!(kind, Kind::Append)),
                }
                .map(Rc::new)
            }),
        };
        output.map_err(|error| Unwind::file(path, &error))
    }

    /// The descriptor that `path` leads to, even through a link such as `log -> /dev/stdout`.
    /// Opening the path through the host would give the shell's original descriptor, without
    /// redirections.
    fn descriptor_behind(&self, path: &str) -> Option<i32> {
        let is_device = || {
            self.metadata(path)
                .is_ok_and(|it| !it.is_file() && !it.is_dir())
        };
        descriptor_at(path).or_else(|| {
            let may_be_one = path != "/dev/null" && is_device();
            let device = may_be_one.then(|| io::identity(&self.path(path)))??;
            let mut numbers = self.fds.numbers().chain(0..3);
            numbers.find(|number| io::identity(&format!("/dev/fd/{number}")) == Some(device))
        })
    }

    fn openable(&self, path: &str) -> std::io::Result<String> {
        if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
            return Err(std::io::Error::other("not supported: use curl or python3"));
        }
        if path.is_empty() {
            return Err(std::io::Error::from_raw_os_error(libc::ENOENT));
        }
        Ok(self.path(path))
    }

    pub(super) async fn redirect_all(
        &mut self,
        redirects: &Option<ast::RedirectList>,
        saved: &mut Saved,
    ) -> Exec<()> {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            Box::pin(self.redirect(redirect, saved)).await?;
        }
        Ok(())
    }

    pub(super) async fn redirect(&mut self, redirect: &IoRedirect, saved: &mut Saved) -> Exec<()> {
        let document = |text: &str| Fd::from(Input::bytes(encode(text).into_owned()));
        let (number, fd) = match redirect {
            IoRedirect::HereDocument(number, here) if here.requires_expansion => (
                number.unwrap_or(0),
                document(
                    &self
                        .expand_text(&here.doc.value, Context::HereDocument)
                        .await?,
                ),
            ),
            IoRedirect::HereDocument(number, here) => {
                (number.unwrap_or(0), document(&here.doc.value))
            }
            IoRedirect::HereString(number, word) => (
                number.unwrap_or(0),
                document(&(self.expand_text(&word.value, Context::Plain).await? + "\n")),
            ),
            IoRedirect::OutputAndError(word, appends) => {
                let fd = self
                    .open(
                        &word.value,
                        if *appends {
                            &Kind::Append
                        } else {
                            &Kind::Write
                        },
                    )
                    .await?;
                saved.change(&mut self.fds, 2, Some(fd.clone()));
                (1, fd)
            }
            IoRedirect::File(
                Some(NAMED_DESCRIPTOR),
                kind,
                Target::Filename(word) | Target::Duplicate(word),
            ) => {
                return Box::pin(self.redirect_named(kind, &word.value)).await;
            }
            IoRedirect::File(number, kind, target) => {
                let reads = matches!(kind, Kind::Read | Kind::DuplicateInput);
                let number = number.unwrap_or((!reads).into());
                match target {
                    Target::Filename(word) => (number, self.open(&word.value, kind).await?),
                    Target::Fd(source) => {
                        return self.duplicate(number, &source.to_string(), saved);
                    }
                    Target::Duplicate(word) => {
                        let source = self.expand_one(&word.value).await?;
                        return self.duplicate(number, &source, saved);
                    }
                    Target::ProcessSubstitution(..) => {
                        return Err(Unwind::usage("syntax error near `('"));
                    }
                }
            }
        };
        saved.change(&mut self.fds, number, Some(fd));
        Ok(())
    }

    /// `{name}>file` picks a free descriptor, which outlasts the command.
    async fn redirect_named(&mut self, kind: &Kind, target: &str) -> Exec<()> {
        let (name, source) = target.split_once(' ').unwrap_or_default();
        let (duplicates, mut unsaved) = (
            matches!(kind, Kind::DuplicateInput | Kind::DuplicateOutput),
            Saved::new(Then::End),
        );
        if duplicates && source == "-" {
            let number = self.variables.text(name).and_then(|text| text.parse().ok());
            let number =
                number.ok_or_else(|| Unwind::failed(format!("{name}: ambiguous redirect")))?;
            return self.duplicate(number, source, &mut unsaved);
        }
        let number = (10..NAMED_DESCRIPTOR).find(|&number| self.fds.get(number).is_none());
        let number = number.ok_or_else(|| Unwind::failed("too many open files"))?;
        if duplicates {
            let source = self.expand_one(source).await?;
            self.duplicate(number, &source, &mut unsaved)?;
        } else {
            let fd = self.open(source, kind).await?;
            self.fds.set(number, fd);
        }
        self.store(name, &number.to_string())
    }

    fn duplicate(&mut self, number: i32, source: &str, saved: &mut Saved) -> Exec<()> {
        let fd = match source.trim_end_matches('-').parse() {
            _ if source == "-" => None,
            Ok(old) => {
                let fd = self.fds.get(old).cloned();
                if source.ends_with('-') {
                    saved.change(&mut self.fds, old, None);
                }
                Some(fd.ok_or_else(|| Unwind::failed(format!("{old}: Bad file descriptor")))?)
            }
            Err(_) if number == 1 => {
                let fd = Fd::Out(self.open_output(source, &Kind::Write)?);
                saved.change(&mut self.fds, 2, Some(fd.clone()));
                Some(fd)
            }
            Err(_) => return Err(Unwind::failed(format!("{source}: ambiguous redirect"))),
        };
        saved.change(&mut self.fds, number, fd);
        Ok(())
    }

    async fn open(&mut self, source: &str, kind: &Kind) -> Exec<Fd> {
        if source.ends_with(')')
            && let [Part::OutputOf(commands) | Part::InputTo(commands)] =
                &parse_word(source, Context::Plain)?[..]
        {
            let (reader, writer) = io::pipe()?;
            let mut subshell = self.subshell();
            return Ok(if source.starts_with('<') {
                subshell.fds.set(1, writer);
                let running = subshell.run_to_end(commands.clone());
                runtime::detach(async { _ = running.await });
                reader.into()
            } else {
                subshell.fds.set(0, reader);
                subshell.start_reader(commands.clone());
                writer.into()
            });
        }
        let path = self.expand_one(source).await?;
        match kind {
            Kind::Read => self.open_input(&path).map(Fd::In),
            Kind::ReadAndWrite => Err(Unwind::failed(format!("{path}: <> is not supported"))),
            _ => self.open_output(&path, kind).map(Fd::Out),
        }
    }

    async fn expand_one(&mut self, source: &str) -> Exec<String> {
        let mut fields = Vec::new();
        self.expand_fields(source, &mut fields).await?;
        fields
            .pop()
            .filter(|_| fields.is_empty())
            .ok_or_else(|| Unwind::failed(format!("{source}: ambiguous redirect")))
    }
}
