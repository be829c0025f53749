//! `$(…)`, `<(…)` and `>(…)`.

use std::rc::Rc;

use cohab_guest::context;

use crate::io;
use crate::runtime::{self, Boxed, join_all};
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Substitution, Temporary, Unwind};
use crate::text::decode;

/// As in bash, `<(…)` takes the first free descriptor from here down.
const FIRST_DESCRIPTOR: i32 = 63;

impl Shell {
    pub(super) async fn capture(&mut self, source: &str) -> Exec<String> {
        let (reader, writer) = io::pipe()?;
        let mut subshell = self.subshell();
        subshell.fds.set(1, writer);
        if !self.has(Switch::InheritErrExit) {
            subshell.options.set(Switch::ErrExit, false);
        }
        let source = match source.trim().strip_prefix('<') {
            Some(file) if !file.contains(['|', ';', '\n', '<']) && !file.starts_with('(') => {
                format!("command cat <{file}")
            }
            _ => source.into(),
        };
        let mut bytes = Ok(Vec::new());
        let reading: Boxed<u8> = Box::pin(async {
            bytes = reader.read_to_end().await;
            0
        });
        self.status = join_all(vec![subshell.run_to_end(source), reading]).await[0];
        self.substitution_status = Some(self.status);
        let mut bytes = bytes?;
        if bytes.contains(&0) {
            self.complain("warning: command substitution: ignored null byte in input")
                .await;
            bytes.retain(|&byte| byte != 0);
        }
        while bytes.pop_if(|byte| *byte == b'\n').is_some() {}
        Ok(decode(&bytes))
    }

    /// Starts the commands of `<(…)`, and gives the path at which their output can be read.
    pub(super) async fn path_to_output(&mut self, source: &str) -> Exec<String> {
        let mut subshell = self.subshell();
        // A native program gets no descriptor above 2, so for it the output goes through a file.
        if context::has_native_programs() {
            let (file, output) = Temporary::create()?;
            subshell.fds.set(1, output);
            subshell.run_to_end(source.into()).await;
            let path = file.path.clone();
            self.substitutions.push(Substitution::Output(Rc::new(file)));
            return Ok(path);
        }
        let mut numbers = (10..=FIRST_DESCRIPTOR)
            .rev()
            .chain(FIRST_DESCRIPTOR..i32::MAX);
        let number = numbers.find(|&number| self.fds.get(number).is_none());
        let number = number.ok_or_else(|| Unwind::failed("too many open files"))?;
        let (reader, writer) = io::pipe()?;
        subshell.fds.set(1, writer);
        let running = subshell.run_to_end(source.into());
        runtime::detach(async { _ = running.await });
        self.fds.set(number, reader);
        self.substitutions.push(Substitution::Descriptor(number));
        Ok(format!("/dev/fd/{number}"))
    }

    /// The path of a file for `>(…)`, whose commands read it once the current command has ended.
    pub(super) fn path_to_input(&mut self, source: &str) -> Exec<String> {
        let file = Rc::new(Temporary::create()?.0);
        let path = file.path.clone();
        (self.substitutions).push(Substitution::Input(file, source.into()));
        Ok(path)
    }

    /// Ends the process substitutions made since there were `count`.
    pub async fn finish_substitutions(&mut self, count: usize) {
        for substitution in self.substitutions.split_off(count) {
            match substitution {
                Substitution::Descriptor(number) => _ = self.fds.replace(number, None),
                Substitution::Output(_file) => {}
                Substitution::Input(file, source) => {
                    if let Ok(input) = io::Input::open(&file.path) {
                        let mut subshell = self.subshell();
                        subshell.fds.set(0, input);
                        subshell.run_to_end(source).await;
                    }
                }
            }
        }
    }
}
