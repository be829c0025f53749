//! One instruction, as the builder wants it. Variables are not yet replaced.

use std::time::Duration;

use parse_dockerfile::{
    self as syntax, Flag, HealthcheckArguments, JsonOrStringArray, UnescapedString,
};

use super::shell_form::{Script, join_lines, with_documents};
use crate::error::{Error, Result, excerpt};

pub(super) enum Instruction {
    From(Base),
    Run(Run),
    Copy(Transfer),
    Workdir(String),
    Arg(String),
    Setting(Setting),
}

pub(super) struct Base {
    pub image: String,
    /// In lower case.
    pub name: Option<String>,
    pub platform: Option<String>,
}

pub(super) struct Run {
    pub command: Command,
    pub is_offline: bool,
}

pub(super) enum Command {
    Exec(Vec<String>),
    Script(Script),
}

/// `COPY`, or `ADD` if it `unpacks`.
pub(super) struct Transfer {
    pub sources: Vec<String>,
    pub documents: Vec<Document>,
    pub destination: String,
    pub from: Option<String>,
    pub chown: Option<String>,
    pub chmod: Option<String>,
    pub unpacks: bool,
}

pub(super) struct Document {
    pub name: String,
    pub text: String,
    pub expands: bool,
}

/// An instruction that changes no file.
pub(super) enum Setting {
    Env(String),
    Label(String),
    Maintainer(String),
    User(String),
    StopSignal(String),
    Expose(Vec<String>),
    Volume(Vec<String>),
    Shell(Vec<String>),
    Cmd(Command),
    Entrypoint(Command),
    /// As the image's configuration stores it.
    Healthcheck(serde_json::Value),
}

/// The text that the parser was given.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub whole: &'a str,
    pub escape: char,
}

/// Where the instruction's keyword starts.
pub(super) fn start(instruction: &syntax::Instruction) -> Option<usize> {
    use syntax::Instruction as I;
    let keyword = match instruction {
        I::Add(it) => &it.add,
        I::Arg(it) => &it.arg,
        I::Cmd(it) => &it.cmd,
        I::Copy(it) => &it.copy,
        I::Entrypoint(it) => &it.entrypoint,
        I::Env(it) => &it.env,
        I::Expose(it) => &it.expose,
        I::From(it) => &it.from,
        I::Healthcheck(it) => &it.healthcheck,
        I::Label(it) => &it.label,
        I::Maintainer(it) => &it.maintainer,
        I::Onbuild(it) => &it.onbuild,
        I::Run(it) => &it.run,
        I::Shell(it) => &it.shell,
        I::Stopsignal(it) => &it.stopsignal,
        I::User(it) => &it.user,
        I::Volume(it) => &it.volume,
        I::Workdir(it) => &it.workdir,
        _ => return None,
    };
    Some(keyword.span.start)
}

impl<'a> Text<'a> {
    /// Also returns the text after the instruction, if the parser does not know where that is.
    pub fn convert(self, parsed: &syntax::Instruction) -> Result<(Instruction, Option<&'a str>)> {
        use syntax::Instruction as I;
        let instruction = match parsed {
            I::Run(it) => return self.run(it),
            I::From(it) => {
                let [platform] = options(&it.options, ["platform"])?;
                Instruction::From(Base {
                    image: owned(&it.image),
                    name: it.as_.as_ref().map(|(_, name)| name.value.to_lowercase()),
                    platform,
                })
            }
            I::Copy(it) => {
                let [from, chown, chmod] = options(&it.options, ["from", "chown", "chmod"])?;
                let copy = self.copy(&it.src, &it.dest, chown, chmod)?;
                Instruction::Copy(Transfer { from, ..copy })
            }
            I::Add(it) => {
                let [chown, chmod] = options(&it.options, ["chown", "chmod"])?;
                let (copy, unpacks) = (self.copy(&it.src, &it.dest, chown, chmod)?, true);
                Instruction::Copy(Transfer { unpacks, ..copy })
            }
            I::Workdir(it) => Instruction::Workdir(owned(&it.arguments)),
            I::Arg(it) => Instruction::Arg(owned(&it.arguments)),
            other => Instruction::Setting(self.setting(other)?),
        };
        Ok((instruction, None))
    }

    fn setting(self, parsed: &syntax::Instruction) -> Result<Setting> {
        use syntax::Instruction as I;
        Ok(match parsed {
            I::Env(it) => Setting::Env(owned(&it.arguments)),
            I::Label(it) => Setting::Label(owned(&it.arguments)),
            I::Maintainer(it) => Setting::Maintainer(owned(&it.name)),
            I::User(it) => Setting::User(owned(&it.arguments)),
            I::Stopsignal(it) => Setting::StopSignal(owned(&it.arguments)),
            I::Expose(it) => Setting::Expose(all_owned(&it.arguments)),
            I::Volume(it) => Setting::Volume(match &it.arguments {
                JsonOrStringArray::Json(paths) => all_owned(&paths.value),
                JsonOrStringArray::String(paths) => all_owned(paths),
            }),
            I::Shell(it) => Setting::Shell(all_owned(&it.arguments)),
            I::Cmd(it) => Setting::Cmd(self.command(&it.arguments)?),
            I::Entrypoint(it) => Setting::Entrypoint(self.command(&it.arguments)?),
            I::Healthcheck(it) => Setting::Healthcheck(self.healthcheck(it)?),
            I::Onbuild(_) => return Err(unsupported("ONBUILD")),
            _ => return Err(unsupported("this instruction")),
        })
    }

    fn run(self, run: &syntax::RunInstruction) -> Result<(Instruction, Option<&'a str>)> {
        let [network] = options(&run.options, ["network"])?;
        let is_offline = match network.as_deref() {
            None | Some("default") => false,
            Some("none") => true,
            Some(other) => return Err(unsupported(&format!("--network={}", excerpt(other)))),
        };
        let syntax::Command::Shell(arguments) = &run.arguments else {
            let command = self.command(&run.arguments)?;
            return Ok((
                Instruction::Run(Run {
                    command,
                    is_offline,
                }),
                None,
            ));
        };
        let last_option = run.options.last().and_then(|flag| flag.value.as_ref());
        let start = last_option.map_or(run.run.span.end, |value| value.span.end);
        let end = arguments.span.end.max(start);
        let line = join_lines(&self.whole[start..end], self.escape);
        let below = self.whole[end..].split_once('\n').map_or("", |it| it.1);
        let mut rest = below;
        let command = Command::Script(with_documents(&line, &mut rest, self.escape)?);
        let rest = (rest.len() < below.len()).then_some(rest);
        Ok((
            Instruction::Run(Run {
                command,
                is_offline,
            }),
            rest,
        ))
    }

    fn command(self, command: &syntax::Command) -> Result<Command> {
        match command {
            syntax::Command::Exec(words) => Ok(Command::Exec(all_owned(&words.value))),
            syntax::Command::Shell(text) => {
                let line = join_lines(text.value, self.escape);
                Ok(Command::Script(Script::Shell(line)))
            }
            _ => Err(unsupported("this form of command")),
        }
    }

    fn copy(
        self,
        sources: &[syntax::Source],
        destination: &UnescapedString,
        chown: Option<String>,
        chmod: Option<String>,
    ) -> Result<Transfer> {
        let (mut paths, mut documents) = (Vec::new(), Vec::new());
        for source in sources {
            match source {
                syntax::Source::Path(path) => paths.push(owned(path)),
                syntax::Source::HereDoc(document) => {
                    let last_line = self.whole[document.span.end..].lines().next();
                    documents.push(Document {
                        name: last_line.unwrap_or_default().to_owned(),
                        text: document.value.to_string(),
                        expands: document.expand,
                    });
                }
                _ => return Err(unsupported("this kind of source")),
            }
        }
        paths.iter().try_for_each(|path| check_source(path))?;
        Ok(Transfer {
            sources: paths,
            documents,
            destination: owned(destination),
            from: None,
            chown,
            chmod,
            unpacks: false,
        })
    }

    fn healthcheck(self, check: &syntax::HealthcheckInstruction) -> Result<serde_json::Value> {
        let names = [
            "retries",
            "interval",
            "timeout",
            "start-period",
            "start-interval",
        ];
        let [retries, times @ ..] = options(&check.options, names)?;
        let test = match &check.arguments {
            HealthcheckArguments::Cmd { arguments, .. } => match self.command(arguments)? {
                Command::Exec(words) => [vec!["CMD".to_owned()], words].concat(),
                Command::Script(Script::Shell(text) | Script::Executable(text)) => {
                    vec!["CMD-SHELL".to_owned(), text]
                }
            },
            _ => vec!["NONE".to_owned()],
        };
        let refuse =
            |text: &str, what| Error::Invalid(format!("{:?} is not {what}", excerpt(text)));
        let mut stored = serde_json::json!({ "Test": test });
        if let Some(text) = retries {
            let count: u32 = text.parse().map_err(|_| refuse(&text, "a count"))?;
            stored["Retries"] = count.into();
        }
        let fields = ["Interval", "Timeout", "StartPeriod", "StartInterval"];
        for (field, text) in fields.into_iter().zip(times) {
            let Some(text) = text else { continue };
            let nanoseconds = |time: Duration| i64::try_from(time.as_nanos()).ok();
            let time = humantime::parse_duration(&text).ok().and_then(nanoseconds);
            stored[field] = time
                .ok_or_else(|| refuse(&text, "a duration such as 30s"))?
                .into();
        }
        Ok(stored)
    }
}

/// The value of each option in `known`. Any other is refused.
fn options<const N: usize>(flags: &[Flag], known: [&str; N]) -> Result<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for flag in flags {
        let name = excerpt(&flag.name.value);
        let index = known.iter().position(|known| *known == name);
        let index = index.ok_or_else(|| unsupported(&format!("the option --{name}")))?;
        match (&flag.value, &mut values[index]) {
            (Some(value), slot @ None) => *slot = Some(owned(value)),
            _ => return Err(Error::Invalid(format!("write --{name}=VALUE, once"))),
        }
    }
    Ok(values)
}

/// Refuses the URLs that Docker's `ADD` would download.
pub(super) fn check_source(source: &str) -> Result<()> {
    if source.contains("://") || source.starts_with("git@") {
        let why = "a source outside the context is not supported; download it with RUN";
        return Err(Error::Invalid(why.into()));
    }
    Ok(())
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::Invalid(format!("{what} is not supported"))
}

fn owned(text: &UnescapedString) -> String {
    text.value.to_string()
}

fn all_owned(texts: &[UnescapedString]) -> Vec<String> {
    texts.iter().map(owned).collect()
}
