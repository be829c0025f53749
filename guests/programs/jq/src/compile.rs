//! Compiles a filter with jaq, after rewriting the forms that jaq evaluates otherwise than jq.

use std::mem::take;

use anyhow::{Result, anyhow};
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Def, Pattern, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};
use jaq_core::path::Part;
use jaq_core::{Compiler, Filter, compile, native};

use crate::natives::{self, Data};

const MAIN: &str = "_main";
/// jaq's definitions that would hide a native filter or need one that is left out.
const DROPPED: &[&str] = &[
    "type",
    "nan",
    "infinite",
    "isnan",
    "join",
    "delpaths",
    "capture_of_match",
    "test",
    "scan_",
    "scan",
    "match",
    "capture",
    "splits",
    "sub",
    "gsub",
];

type Node<'a> = Term<&'a str>;

pub fn compile(source: &str, variables: &[String]) -> Result<Filter<Data>> {
    let mut body = parse(if source.trim().is_empty() {
        "."
    } else {
        source
    })?;
    rewrite(&mut body);
    let is_dropped = |def: &Def<&str>| {
        DROPPED.contains(&def.name)
            || matches!((def.name, def.args.len()), ("add", 0) | ("split", 2))
    };
    let prelude = load::parse(include_str!("prelude.jq"), |parser| parser.defs())
        .ok_or(anyhow!("the prelude is faulty"))?;
    let mut defs: Vec<Def<&str>> = jaq_core::defs()
        .chain(jaq_std::defs())
        .filter(|def| !is_dropped(def))
        .chain(prelude)
        .collect();
    defs.push(Def {
        name: MAIN,
        args: Vec::new(),
        body,
    });

    let arena = Arena::default();
    let modules = Loader::new(defs)
        .load(
            &arena,
            File {
                code: MAIN,
                path: (),
            },
        )
        .map_err(|_| anyhow!("syntax error"))?;
    // Of two filters with one name, the first counts.
    let filters = natives::all()
        .into_iter()
        .map(native::run::<Data>)
        .chain(jaq_core::funs())
        .chain(jaq_std::funs());
    let compiler = Compiler::default()
        .with_funs(filters)
        .with_global_vars(variables.iter().map(String::as_str));
    compiler.compile(modules).map_err(|errors| {
        let undefined =
            errors
                .into_iter()
                .flat_map(|(_, errors)| errors)
                .map(|error| match error {
                    (name, compile::Undefined::Filter(arity)) => {
                        format!("{name}/{arity} is not defined")
                    }
                    (name, _) => format!("{name} is not defined"),
                });
        anyhow!(undefined.collect::<Vec<_>>().join(", "))
    })
}

fn parse(source: &str) -> Result<Node<'_>> {
    let expected = |wanted: &str, found: &str| match found.lines().next() {
        Some(found) => anyhow!("syntax error: expected {wanted} at `{found}`"),
        None => anyhow!("syntax error: expected {wanted} at the end"),
    };
    let tokens = Lexer::new(source)
        .lex()
        .map_err(|errors| expected(errors[0].0.as_str(), errors[0].1))?;
    let parsed = Parser::new(&tokens).parse(|parser| parser.term());
    parsed.map_err(|errors| {
        expected(
            errors[0].0.as_str(),
            errors[0].1.map_or("", |token| token.0),
        )
    })
}

fn bind<'a>(value: Node<'a>, name: &'a str, body: Node<'a>) -> Node<'a> {
    Term::BinOp(
        Box::new(value),
        BinaryOp::Pipe(Some(Pattern::Var(name))),
        Box::new(body),
    )
}

/// Whether it is plain that `term` gives one value at most.
fn is_single(term: &Node) -> bool {
    match term {
        Term::Id | Term::Num(_) | Term::Var(_) | Term::Arr(_) => true,
        Term::Str(_, parts) => !parts.iter().any(|part| matches!(part, StrPart::Term(_))),
        Term::Path(start, path) => {
            is_single(start)
                && path
                    .0
                    .iter()
                    .all(|(part, _)| matches!(part, Part::Index(index) if is_single(index)))
        }
        _ => false,
    }
}

fn rewrite(term: &mut Node) {
    children(term).into_iter().for_each(rewrite);
    *term = match take(term) {
        // In jq, the left operand varies fastest.
        Term::BinOp(left, operator @ (BinaryOp::Math(_) | BinaryOp::Cmp(_)), right)
            if !is_single(&left) && !is_single(&right) =>
        {
            bind(
                *right,
                "$!right",
                Term::BinOp(left, operator, Box::new(Term::Var("$!right"))),
            )
        }
        // So does the first interpolation.
        Term::Str(format, mut parts) => {
            let mut bindings = Vec::new();
            for part in &mut parts {
                if let StrPart::Term(inner) = part
                    && !is_single(inner)
                {
                    let name: &str = format!("$!{}", bindings.len()).leak();
                    bindings.push((std::mem::replace(inner, Term::Var(name)), name));
                }
            }
            bindings
                .into_iter()
                .fold(Term::Str(format, parts), |body, (value, name)| {
                    bind(value, name, body)
                })
        }
        // jq finds all paths before it changes any. For a plain path, jaq's faster way gives the same.
        Term::BinOp(place, operator, value) if !matches!(&*place, Term::Path(start, _) if matches!(**start, Term::Id)) => {
            match operator {
                BinaryOp::Assign => Term::Call("_assign", vec![*place, *value]),
                BinaryOp::Update => Term::Call("_modify", vec![*place, *value]),
                BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt => {
                    let operator = if let BinaryOp::UpdateMath(math) = operator {
                        BinaryOp::Math(math)
                    } else {
                        BinaryOp::Alt
                    };
                    let update = Term::BinOp(
                        Box::new(Term::Id),
                        operator,
                        Box::new(Term::Var("$!operand")),
                    );
                    bind(
                        *value,
                        "$!operand",
                        Term::Call("_modify", vec![*place, update]),
                    )
                }
                _ => Term::BinOp(place, operator, value),
            }
        }
        other => other,
    };
}

fn children<'t, 'a>(term: &'t mut Node<'a>) -> Vec<&'t mut Node<'a>> {
    match term {
        Term::Id
        | Term::Recurse
        | Term::Num(_)
        | Term::Var(_)
        | Term::Break(_)
        | Term::Arr(None) => Vec::new(),
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Str(_, parts) => parts
            .iter_mut()
            .filter_map(|part| {
                if let StrPart::Term(inner) = part {
                    Some(inner)
                } else {
                    None
                }
            })
            .collect(),
        Term::Obj(entries) => entries
            .iter_mut()
            .flat_map(|(key, value)| std::iter::once(key).chain(value))
            .collect(),
        Term::Fold(_, source, _, arguments) => {
            arguments.iter_mut().chain([&mut **source]).collect()
        }
        Term::TryCatch(body, handler) => std::iter::once(&mut **body)
            .chain(handler.as_deref_mut())
            .collect(),
        Term::IfThenElse(branches, otherwise) => branches
            .iter_mut()
            .flat_map(|(test, then)| [test, then])
            .chain(otherwise.as_deref_mut())
            .collect(),
        Term::Def(defs, body) => defs
            .iter_mut()
            .map(|def| &mut def.body)
            .chain([&mut **body])
            .collect(),
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(start, _) => vec![start],
    }
}
