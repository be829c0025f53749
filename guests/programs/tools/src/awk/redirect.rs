//! The files and commands that a program has open, by name.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use cohab_guest::{Child, PipeReader};
use indexmap::IndexMap;

use super::ast::Redirection;
use crate::common::input::Input;
use crate::common::launch;
use crate::common::stdout::{self, Stdout};

struct Open<T> {
    stream: T,
    child: Option<Child>,
}

impl<T> Open<T> {
    fn close(self) -> Result<f64> {
        drop(self.stream);
        Ok(self.child.map_or(Ok(0), |child| child.wait())?.into())
    }
}

#[derive(Default)]
pub struct Redirections {
    outputs: IndexMap<String, Open<Box<dyn Write>>>,
    inputs: IndexMap<String, Open<Input>>,
}

impl Redirections {
    pub fn write(&mut self, how: Redirection, name: &str, bytes: &[u8]) -> Result<()> {
        if !self.outputs.contains_key(name) {
            let output = self
                .open_output(how, name)
                .with_context(|| format!("cannot redirect to `{name}'"))?;
            self.outputs.insert(name.to_owned(), output);
        }
        self.outputs[name]
            .stream
            .write_all(bytes)
            .with_context(|| format!("print to `{name}' failed"))
    }

    fn open_output(&mut self, how: Redirection, name: &str) -> Result<Open<Box<dyn Write>>> {
        let stream: Box<dyn Write> = match (how, name) {
            (Redirection::Pipe, _) => {
                self.flush()?;
                let (source, sink) = cohab_guest::pipe()?;
                let child = Some(launch::shell(name).stdin(source).spawn()?);
                return Ok(Open {
                    stream: Box::new(BufWriter::new(sink)),
                    child,
                });
            }
            (_, "/dev/stdout" | "-") => Box::new(Stdout),
            (_, "/dev/stderr") => Box::new(io::stderr()),
            (Redirection::Truncate, _) => Box::new(BufWriter::new(File::create(name)?)),
            (Redirection::Append, _) => Box::new(BufWriter::new(
                File::options().append(true).create(true).open(name)?,
            )),
        };
        Ok(Open {
            stream,
            child: None,
        })
    }

    pub fn file(&mut self, path: &str) -> io::Result<&mut Input> {
        if !self.inputs.contains_key(path) {
            self.inputs.insert(
                path.to_owned(),
                Open {
                    stream: Input::open(path)?,
                    child: None,
                },
            );
        }
        Ok(&mut self.inputs[path].stream)
    }

    pub fn command(&mut self, script: &str) -> Result<&mut Input> {
        if !self.inputs.contains_key(script) {
            self.flush()?;
            let (source, sink) = cohab_guest::pipe()?;
            let child = Some(
                launch::shell(script)
                    .stdin(PipeReader::stdin())
                    .stdout(sink)
                    .spawn()?,
            );
            self.inputs.insert(
                script.to_owned(),
                Open {
                    stream: Input::new(source),
                    child,
                },
            );
        }
        Ok(&mut self.inputs[script].stream)
    }

    pub fn flush(&mut self) -> Result<()> {
        stdout::flush();
        for (name, output) in &mut self.outputs {
            output
                .stream
                .flush()
                .with_context(|| format!("print to `{name}' failed"))?;
        }
        Ok(())
    }

    /// A command's exit code, 0 for a file, or -1 if nothing of that name is open.
    pub fn close(&mut self, name: &str) -> Result<f64> {
        let mut status = self
            .inputs
            .shift_remove(name)
            .map_or(Ok(-1.0), Open::close)?;
        if let Some(mut output) = self.outputs.shift_remove(name) {
            if output.child.is_some() {
                stdout::flush();
            }
            output
                .stream
                .flush()
                .with_context(|| format!("print to `{name}' failed"))?;
            status = output.close()?;
        }
        Ok(status)
    }

    /// Closes everything. As in gawk, what commands print now comes before stdout's buffered
    /// output.
    pub fn close_all(&mut self) -> Result<()> {
        while let Some((name, mut output)) = self.outputs.pop() {
            output
                .stream
                .flush()
                .with_context(|| format!("print to `{name}' failed"))?;
            output.close()?;
        }
        Ok(())
    }
}
