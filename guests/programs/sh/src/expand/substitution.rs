//! `$(…)`, `<(…)` and `>(…)`.

use std::rc::Rc;

use crate::io::{self, Output};
use crate::runtime::{Boxed, join_all};
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Temporary, Unwind};
use crate::text::decode;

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

    /// A program cannot inherit more than its stdio, so the output goes through a file.
    pub(super) async fn file_with_output(&mut self, source: &str) -> Exec<String> {
        let mut subshell = self.subshell();
        let (path, output) = self.temporary_file(None)?;
        subshell.fds.set(1, output);
        subshell.run_to_end(source.into()).await;
        Ok(path)
    }

    pub(super) fn temporary_file(&mut self, reader: Option<&str>) -> Exec<(String, Output)> {
        let path = format!("/tmp/.sh-{:016x}", wasip2::random::random::get_random_u64());
        let output = Output::create(&path, false).map_err(|error| Unwind::file(&path, &error))?;
        self.temporaries.push(Rc::new(Temporary {
            path: path.clone(),
            reader: reader.map(String::from),
        }));
        Ok((path, output))
    }

    /// Ends the process substitutions made since there were `count`.
    pub async fn finish_substitutions(&mut self, count: usize) {
        for temporary in self.temporaries.split_off(count) {
            if let Some(source) = &temporary.reader {
                let mut subshell = self.subshell();
                match io::Input::open(&temporary.path) {
                    Ok(input) => subshell.fds.set(0, input),
                    Err(_) => continue,
                }
                subshell.run_to_end(source.clone()).await;
            }
        }
    }
}
