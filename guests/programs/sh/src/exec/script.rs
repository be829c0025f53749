//! Runs source text: a script, `source`, `eval`, a substitution or a trap.

use std::cell::Cell;
use std::rc::Rc;

use brush_parser::ast;

use super::then::Then;
use crate::io::Input;
use crate::runtime::{Boxed, Task};
use crate::state::options::Switch;
use crate::state::{Exec, Frame, Script, Shell, Unwind};
use crate::syntax::{Parser, SyntaxError, Wants};
use crate::text::decode;

const MAX_DEPTH: usize = 4000;
/// Each poll passes through every enclosing future, so deeply nested calls move to a new task.
const DEPTH_PER_TASK: usize = 8;

type Body = Box<dyn for<'a> FnOnce(&'a mut Shell) -> Boxed<'a, Exec>>;

/// Lends a shell to a task and gets it back, even if the task is cancelled.
type Lent = Rc<Cell<Option<Box<Shell>>>>;
struct Lender<'a>(&'a mut Shell, Lent);
struct Borrower(Option<Box<Shell>>, Lent);

impl Borrower {
    fn shell(&mut self) -> &mut Shell {
        self.0.get_or_insert_default()
    }
}

impl Drop for Borrower {
    fn drop(&mut self) {
        self.1.set(self.0.take());
    }
}

impl Drop for Lender<'_> {
    fn drop(&mut self) {
        if let Some(shell) = self.1.take() {
            *self.0 = *shell;
        }
    }
}

impl Shell {
    pub(super) async fn deeper(&mut self, body: Body) -> Exec {
        if self.depth == MAX_DEPTH {
            return Err(Unwind::Fatal(format!(
                "calls are nested more than {MAX_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let result = if self.depth.is_multiple_of(DEPTH_PER_TASK) {
            let lent = Rc::new(Cell::new(Some(Box::new(std::mem::take(self)))));
            let _lender = Lender(self, lent.clone());
            let mut borrower = Borrower(lent.take(), lent);
            Task::spawn(async move { body(borrower.shell()).await })
                .join()
                .await
        } else {
            body(self).await
        };
        self.depth -= 1;
        result
    }

    /// Runs something that `return` can leave.
    pub(super) async fn in_frame(&mut self, name: String, script: Rc<Script>, body: Body) -> Exec {
        let (caller, line) = (std::mem::replace(&mut self.script, script), self.line);
        self.frames.push(Rc::new(Frame {
            name,
            caller: caller.clone(),
            line,
        }));
        let mut result = match self.deeper(body).await {
            Err(Unwind::Return(status)) => Ok(status),
            other => other,
        };
        if let (Ok(status), Some(action)) = (&result, self.traps.get("RETURN").cloned()) {
            self.status = *status;
            result = self.run_trap(action).await.and(result);
        }
        self.frames.pop();
        (self.script, self.line) = (caller, line);
        result
    }

    pub async fn read_script(&self, path: &str) -> Exec<Rc<Script>> {
        let bytes = self
            .open_input(path)?
            .read_to_end()
            .await
            .map_err(|error| Unwind::file(path, &error))?;
        let mut text = decode(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        if text
            .split('\n')
            .next()
            .is_some_and(|line| line.contains('\0'))
        {
            return Err(Unwind::Failed(
                126,
                format!("{path}: cannot execute binary file"),
            ));
        }
        if text.matches('\n').count() == text.matches("\r\n").count() {
            text = text.replace("\r\n", "\n");
        }
        Ok(Rc::new(Script {
            path: Some(path.into()),
            text,
        }))
    }

    /// Defines the functions that the parent marked with `export -f`. Nothing in them is run.
    pub fn import_functions(&mut self) {
        let variables = self.variables.clone();
        for (key, variable) in variables.visible() {
            let Some(name) = key
                .strip_prefix("BASH_FUNC_")
                .and_then(|name| name.strip_suffix("%%"))
            else {
                continue;
            };
            let text = format!("{name} {}", variable.value.first().unwrap_or_default());
            if let Ok(Some(program)) = Parser::new(&text, 1, true).next_command()
                && let Some(item) = program
                    .complete_commands
                    .first()
                    .and_then(|list| list.0.first())
                && let [ast::Command::Function(definition)] = &item.0.first.seq[..]
            {
                self.script = Rc::new(Script { path: None, text });
                self.define(definition);
                self.variables.remove(key);
                self.exported_functions.push(name.into());
            }
        }
    }

    pub async fn source(&mut self, script: Rc<Script>) -> Exec {
        self.in_frame(
            "source".into(),
            script,
            Box::new(|shell| shell.run_script(1, Then::GoOn)),
        )
        .await
    }

    pub async fn eval(&mut self, text: String, then: Then) -> Exec {
        let script = Rc::new(Script {
            path: self.script.path.clone(),
            text,
        });
        let (outer, line) = (std::mem::replace(&mut self.script, script), self.line);
        let result = self
            .deeper(Box::new(move |shell| shell.run_script(line, then)))
            .await;
        (self.script, self.line) = (outer, line);
        result
    }

    /// Runs a subshell from start to finish.
    pub fn run_to_end(mut self, text: String) -> Boxed<'static, u8> {
        Box::pin(async move {
            let result = self.eval(text, Then::End).await;
            self.finish(result).await
        })
    }

    /// Runs `self.script`. `then` applies if it is one line.
    pub fn run_script(&mut self, first_line: usize, then: Then) -> Boxed<'_, Exec> {
        Box::pin(async move {
            let script = self.script.clone();
            let then = then.when(!script.text.trim().contains('\n'));
            let mut parser = Parser::new(&script.text, first_line, true);
            let mut status = 0;
            loop {
                parser.use_aliases(self.active_aliases().cloned());
                let program = match parser.next_command() {
                    Ok(Some(program)) => program,
                    Ok(None) => return Ok(status),
                    Err(error) => return self.reject(error, parser.line()).await,
                };
                for list in &program.complete_commands {
                    status = match self.run_list(list, then).await {
                        Err(Unwind::Abort) if self.has(Switch::ErrExit) || self.subshells > 0 => {
                            return Err(Unwind::Exit(1));
                        }
                        Err(Unwind::Abort) => 1,
                        result => result?,
                    };
                    self.status = status;
                }
            }
        })
    }

    async fn reject(&mut self, error: SyntaxError, line: usize) -> Exec {
        self.line = line;
        self.complain(&error.message).await;
        // A syntax error in the script ends the shell. In `eval` or `source` it only sets the
        // status.
        if self.depth == 0 && self.mode != "i" {
            Err(Unwind::Exit(2))
        } else {
            Ok(2)
        }
    }

    /// Reads each command just before it runs, since commands may read the same input.
    pub async fn run_from(&mut self, input: &Input) -> Exec {
        let (mut line, mut has_ended) = (1, false);
        while !has_ended {
            let (mut text, mut wanted) = (String::new(), Some(Wants::AnyLine));
            while let Some(wants) = &wanted {
                if self.mode == "i" {
                    self.print_error(if text.is_empty() { "$ " } else { "> " })
                        .await;
                }
                let next = decode(&input.read_line(b'\n').await?);
                text += &next;
                has_ended = !next.ends_with('\n');
                if has_ended {
                    break;
                }
                if !matches!(wants, Wants::Line(last) if !next.contains(last)) {
                    wanted = Parser::new(&text, line, false)
                        .next_command()
                        .err()
                        .and_then(|error| error.wants);
                }
            }
            let lines = text.lines().count();
            self.script = Rc::new(Script { path: None, text });
            self.run_script(line, Then::GoOn).await?;
            line += lines;
        }
        Ok(self.status)
    }
}
