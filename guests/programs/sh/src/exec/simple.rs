//! Simple commands: assignments, words and redirections.

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item};

use super::assign::{Assigned, Assignment};
use super::redirect::Saved;
use super::then::Then;
use crate::builtins::{self, declare};
use crate::runtime::Boxed;
use crate::state::options::Switch;
use crate::state::variables::{ScopeKind, Value};
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::braces;
use crate::syntax::word::Context;
use crate::text::quote;

impl Shell {
    pub(super) async fn run_simple(
        &mut self,
        command: &ast::SimpleCommand,
        saved: &mut Saved,
    ) -> Exec {
        let prefix = command.prefix.as_ref().map_or(&[][..], |prefix| &prefix.0);
        let suffix = command.suffix.as_ref().map_or(&[][..], |suffix| &suffix.0);
        let assignments = || {
            prefix.iter().filter_map(|item| match item {
                Item::AssignmentWord(assignment, _) => Some(assignment),
                _ => None,
            })
        };
        let name = command.word_or_name.as_ref();
        if let Some(span) = assignments()
            .map(|first| &first.loc)
            .next()
            .or(name.and_then(|name| name.loc.as_ref()))
        {
            self.line = self.line_at(span);
        }
        if !self.traps.is_empty() && !self.is_in_trap {
            self.command = command.to_string();
        }
        self.substitution_status = None;

        let (mut words, mut declared) = (Vec::new(), Vec::new());
        let declares = name.is_some_and(|name| declare::NAMES.contains(&&*name.value));
        if let Some(name) = name {
            self.expand_fields(&name.value, &mut words).await?;
        }
        for item in suffix {
            match item {
                // A declaration's assignments are not split, and keep their place among the words.
                Item::AssignmentWord(assignment, _) if declares && !self.has_braces(assignment) => {
                    let assignment = Box::pin(self.expand_assignment(assignment)).await?;
                    words.push(trace_of(&assignment));
                    declared.push((words.len() - 2, assignment));
                }
                Item::AssignmentWord(_, word) if word.value.contains("=~/") => {
                    words.push(self.expand_text(&word.value, Context::Assignment).await?);
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    self.expand_fields(&word.value, &mut words).await?
                }
                Item::ProcessSubstitution(..) => {
                    return Err(Unwind::usage("syntax error near `('"));
                }
                Item::IoRedirect(_) => {}
            }
        }

        let has_scope = !words.is_empty() && assignments().next().is_some();
        if has_scope {
            self.variables.push(ScopeKind::Command);
        }
        let result = async {
            for assignment in assignments() {
                let assignment = self.expand_assignment(assignment).await?;
                if self.has(Switch::XTrace) {
                    self.trace(trace_of(&assignment)).await?;
                }
                if has_scope {
                    self.shadow(&assignment.name)?;
                }
                self.apply(assignment)?;
            }
            if self.has(Switch::XTrace) && !words.is_empty() {
                let quote = |word: &String| if declares { word.clone() } else { quote(word) };
                self.trace(words.iter().map(quote).collect::<Vec<_>>().join(" "))
                    .await?;
            }
            for item in prefix.iter().chain(suffix) {
                if let Item::IoRedirect(redirect) = item {
                    // In `IFS=, read <<<"$*"`, the word is expanded with the shell's own `IFS`.
                    let own = has_scope.then(|| self.variables.lift());
                    let redirected = Box::pin(self.redirect(redirect, saved)).await;
                    if let Some(own) = own {
                        self.variables.push_all(own);
                    }
                    redirected?;
                }
            }
            match &words[..] {
                [] => Ok(self.substitution_status.unwrap_or(0)),
                [name] if name == "exec" => {
                    saved.keep_changes();
                    Ok(0)
                }
                [name, arguments @ ..] if declares => builtins::named(
                    name,
                    Box::pin(declare::run(self, name, arguments, declared)).await,
                ),
                [name, arguments @ ..] => match self.functions.get(name).cloned() {
                    Some(function) => Box::pin(self.call(function, arguments)).await,
                    None => {
                        self.run_builtin_or_program(name, arguments, saved.then)
                            .await
                    }
                },
            }
        }
        .await;
        if has_scope && !matches!(result, Err(Unwind::Exit(_))) {
            self.variables.pop();
        }
        self.last_argument = words.pop().unwrap_or_default();
        result
    }

    /// Brace expansion makes ordinary words of an argument such as `x={a,b}`.
    fn has_braces(&self, assignment: &ast::Assignment) -> bool {
        let ast::AssignmentValue::Scalar(ast::Word { value, .. }) = &assignment.value else {
            return false;
        };
        value.contains('{')
            && self.has(Switch::BraceExpand)
            && braces::expand(value).is_ok_and(|words| words != [value.as_str()])
    }

    /// Makes an exported copy of a variable, for one command.
    fn shadow(&mut self, name: &str) -> Exec<()> {
        let old = self.variables.get(name).cloned().unwrap_or_default();
        if old.has('r') {
            return Err(Unwind::failed(format!("{name}: readonly variable")));
        }
        let copy = self.variables.entry_in(ScopeKind::Command, name);
        copy.value = old
            .value
            .first()
            .map_or(Value::Unset, |text| Value::Scalar(text.into()));
        copy.set_attribute('x', true);
        Ok(())
    }

    pub fn run_builtin_or_program<'a>(
        &'a mut self,
        name: &'a str,
        arguments: &'a [String],
        then: Then,
    ) -> Boxed<'a, Exec> {
        match builtins::find(name) {
            Some(builtin) => {
                Box::pin(async move { builtins::named(name, builtin(self, name, arguments).await) })
            }
            None => Box::pin(self.run_process(name, arguments, then)),
        }
    }

    fn trace(&mut self, command: String) -> Boxed<'_, Exec<()>> {
        Box::pin(async move {
            let source = self.variables.text("PS4").unwrap_or_default().to_owned();
            self.options.set(Switch::XTrace, false);
            let prompt = self.expand_text(&source, Context::DoubleQuotes).await;
            self.options.set(Switch::XTrace, true);
            self.print_error(&format!("{}{command}\n", prompt?)).await;
            Ok(())
        })
    }
}

fn trace_of(assignment: &Assignment) -> String {
    let subscript = assignment
        .subscript
        .as_ref()
        .map(|subscript| format!("[{subscript}]"));
    let value = match &assignment.value {
        Assigned::Text(text) if text.is_empty() => String::new(),
        Assigned::Text(text) => quote(text),
        Assigned::Elements(items) => format!(
            "({})",
            items
                .iter()
                .map(|(_, item)| quote(item))
                .collect::<Vec<_>>()
                .join(" ")
        ),
    };
    let operator = if assignment.appends { "+=" } else { "=" };
    [
        &assignment.name,
        &subscript.unwrap_or_default(),
        operator,
        &value,
    ]
    .concat()
}
