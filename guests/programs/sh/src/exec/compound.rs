//! Groups, loops, branches and functions.

use std::rc::Rc;

use brush_parser::ast::{self, CaseItemPostAction, CompoundCommand};

use super::redirect::Saved;
use super::then::Then;
use crate::runtime::Boxed;
use crate::state::options::Switch;
use crate::state::variables::ScopeKind;
use crate::state::{Exec, Function, Shell, Unwind};
use crate::syntax::word::Context;

/// What decides whether a loop goes round again.
enum Driver<'a> {
    Items(&'a str, std::vec::IntoIter<String>),
    Arithmetic {
        clause: &'a ast::ArithmeticForClauseCommand,
        has_started: bool,
    },
    Condition {
        list: &'a ast::CompoundList,
        goes_on_if: bool,
    },
}

impl Shell {
    pub(super) async fn run_redirected(
        &mut self,
        command: &CompoundCommand,
        redirects: &Option<ast::RedirectList>,
        saved: &mut Saved,
    ) -> Exec {
        if redirects.is_some() {
            let redirected = self.redirect_all(redirects, saved).await.map(|()| 0);
            if self.report(redirected).await? != 0 {
                self.status = 1;
                if !self.is_tested {
                    Box::pin(self.handle_failure()).await?;
                }
                return Ok(1);
            }
        }
        self.run_compound(command, saved.then).await
    }

    fn run_compound<'a>(&'a mut self, command: &'a CompoundCommand, then: Then) -> Boxed<'a, Exec> {
        match command {
            CompoundCommand::BraceGroup(group) => self.run_list(&group.list, then),
            // A shell that ends after this subshell runs it without a copy. That also lets `kill`
            // trigger the traps that a job sets inside it.
            CompoundCommand::Subshell(group) if then == Then::End => {
                self.run_list(&group.list, then)
            }
            CompoundCommand::Subshell(group) => Box::pin(async move {
                let mut subshell = self.subshell();
                let result = subshell.run_list(&group.list, Then::End).await;
                Ok(subshell.finish(result).await)
            }),
            CompoundCommand::Arithmetic(command) => Box::pin(async move {
                self.line = self.line_at(&command.loc);
                match self.expand_arithmetic(&command.expr.value).await {
                    Err(Unwind::Error(message)) => Err(Unwind::failed(message)),
                    value => Ok((value? == 0).into()),
                }
            }),
            CompoundCommand::IfClause(clause) => Box::pin(async move {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .map(|other| (other.condition.as_ref(), &other.body));
                for (condition, body) in [(Some(&clause.condition), &clause.then)]
                    .into_iter()
                    .chain(others)
                {
                    match condition {
                        Some(condition) if !self.succeeds(condition).await? => {}
                        _ => return self.run_list(body, then).await,
                    }
                }
                Ok(0)
            }),
            CompoundCommand::CaseClause(clause) => Box::pin(self.run_case(clause)),
            CompoundCommand::ForClause(clause) => Box::pin(async move {
                self.line = self.line_at(&clause.loc);
                let mut items = if clause.values.is_none() {
                    self.arguments.to_vec()
                } else {
                    Vec::new()
                };
                for word in clause.values.iter().flatten() {
                    self.expand_fields(&word.value, &mut items).await?;
                }
                self.run_loop(
                    Driver::Items(&clause.variable_name, items.into_iter()),
                    &clause.body,
                )
                .await
            }),
            CompoundCommand::ArithmeticForClause(clause) => self.run_loop(
                Driver::Arithmetic {
                    clause,
                    has_started: false,
                },
                &clause.body,
            ),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let goes_on_if = matches!(command, CompoundCommand::WhileClause(_));
                self.run_loop(
                    Driver::Condition {
                        list: &clause.0,
                        goes_on_if,
                    },
                    &clause.1,
                )
            }
            CompoundCommand::Coprocess(_) => {
                Box::pin(async { Err(Unwind::usage("coproc: not supported")) })
            }
        }
    }

    async fn succeeds(&mut self, condition: &ast::CompoundList) -> Exec<bool> {
        let was_tested = std::mem::replace(&mut self.is_tested, true);
        let result = self.run_list(condition, Then::GoOn).await;
        self.is_tested = was_tested;
        Ok(result? == 0)
    }

    fn run_loop<'a>(
        &'a mut self,
        mut driver: Driver<'a>,
        body: &'a ast::DoGroupCommand,
    ) -> Boxed<'a, Exec> {
        Box::pin(async move {
            self.loops += 1;
            let mut status = 0;
            let result = loop {
                let round = match self.goes_on(&mut driver).await {
                    Ok(true) => self.run_list(&body.list, Then::GoOn).await,
                    Ok(false) => break Ok(status),
                    Err(unwind) => Err(unwind),
                };
                status = match round {
                    Ok(status) => status,
                    Err(Unwind::Continue(1)) => 0,
                    Err(Unwind::Continue(levels)) => break Err(Unwind::Continue(levels - 1)),
                    Err(Unwind::Break(1)) => break Ok(0),
                    Err(Unwind::Break(levels)) => break Err(Unwind::Break(levels - 1)),
                    Err(unwind) => break Err(unwind),
                };
            };
            self.loops -= 1;
            result
        })
    }

    async fn goes_on(&mut self, driver: &mut Driver<'_>) -> Exec<bool> {
        match driver {
            Driver::Items(name, items) => items
                .next()
                .map_or(Ok(false), |item| self.store(name, &item).map(|()| true)),
            Driver::Condition { list, goes_on_if } => Ok(self.succeeds(list).await? == *goes_on_if),
            Driver::Arithmetic {
                clause,
                has_started,
            } => {
                let step = if std::mem::replace(has_started, true) {
                    &clause.updater
                } else {
                    &clause.initializer
                };
                if let Some(step) = step {
                    self.expand_arithmetic(&step.value).await?;
                }
                match clause
                    .condition
                    .as_ref()
                    .filter(|condition| !condition.value.trim().is_empty())
                {
                    Some(condition) => Ok(self.expand_arithmetic(&condition.value).await? != 0),
                    None => Ok(true),
                }
            }
        }
    }

    async fn run_case(&mut self, clause: &ast::CaseClauseCommand) -> Exec {
        self.line = self.line_at(&clause.loc);
        let subject = self
            .expand_text(&clause.value.value, Context::Plain)
            .await?;
        let (mut status, mut is_chosen) = (0, false);
        for item in &clause.cases {
            for pattern in &item.patterns {
                is_chosen = is_chosen || self.matches(&subject, &pattern.value).await?;
            }
            if is_chosen {
                status = match &item.cmd {
                    Some(list) => self.run_list(list, Then::GoOn).await?,
                    None => 0,
                };
                match item.post_action {
                    CaseItemPostAction::ExitCase => break,
                    CaseItemPostAction::ContinueEvaluatingCases => is_chosen = false,
                    CaseItemPostAction::UnconditionallyExecuteNextCaseItem => {}
                }
            }
        }
        Ok(status)
    }

    pub(super) fn define(&mut self, definition: &ast::FunctionDefinition) -> u8 {
        let function = Function {
            definition: definition.clone(),
            script: self.script.clone(),
        };
        Rc::make_mut(&mut self.functions).insert(definition.fname.value.clone(), Rc::new(function));
        0
    }

    pub(super) async fn call(&mut self, function: Rc<Function>, arguments: &[String]) -> Exec {
        let arguments = std::mem::replace(&mut self.arguments, arguments.into());
        let loops = std::mem::take(&mut self.loops);
        let mut hidden_traps = vec![("RETURN", self.traps.remove("RETURN"))];
        if !self.has(Switch::ErrTrace) {
            hidden_traps.push(("ERR", self.traps.remove("ERR")));
        }
        self.variables.push(ScopeKind::Function);
        let (name, script) = (
            function.definition.fname.value.clone(),
            function.script.clone(),
        );
        let result = self
            .in_frame(
                name,
                script,
                Box::new(move |shell| {
                    Box::pin(async move {
                        let ast::FunctionBody(body, redirects) = &function.definition.body;
                        let mut saved = Saved::new(Then::GoOn);
                        let result = shell.run_redirected(body, redirects, &mut saved).await;
                        saved.restore(&mut shell.fds);
                        result
                    })
                }),
            )
            .await;
        // An EXIT trap still sees the locals of the function that called `exit`.
        if !matches!(result, Err(Unwind::Exit(_))) {
            self.variables.pop();
        }
        for (signal, action) in hidden_traps {
            if let Some(action) = action {
                self.traps.entry(signal).or_insert(action);
            }
        }
        (self.arguments, self.loops) = (arguments, loops);
        result
    }
}
