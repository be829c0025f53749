//! The built-in filters that jaq leaves to the value type, or that differ from jq's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::{Regex, RegexBuilder};
use jaq_core::data::JustLut;
use jaq_core::native::{Filter, bome, unary, v};
use jaq_core::{Bind, RunPtr, ValT, ValX};

use crate::value::{Error, Result, Value, fail};
use crate::{input, output, paths};

pub type Data = JustLut<Value>;

const MOST_CACHED_REGEXES: usize = 256;

pub fn all() -> Vec<Filter<RunPtr<Data>>> {
    vec![
        ("type", v(0), |cv| bome(Ok(cv.1.type_name().into()))),
        ("length", v(0), |cv| bome(length(&cv.1))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("isnan", v(0), |cv| {
            bome(Ok(cv.1.number().is_some_and(f64::is_nan).into()))
        }),
        ("tojson", v(0), |cv| bome(Ok(cv.1.to_string().into()))),
        ("fromjson", v(0), |cv| bome(from_json(&cv.1))),
        ("tonumber", v(0), |cv| bome(to_number(cv.1))),
        ("tostream", v(0), |cv| {
            Box::new(input::events(cv.1, &[]).into_iter().map(Ok))
        }),
        ("has", v(1), |cv| unary(cv, has)),
        ("contains", v(1), |cv| unary(cv, contains)),
        ("add", v(0), |cv| bome(add(cv.1))),
        ("join", v(1), |cv| unary(cv, join)),
        ("delpaths", v(1), |cv| unary(cv, delete_paths)),
        (
            "_update",
            [Bind::Var(()), Bind::Fun(())].into(),
            |mut cv| {
                let ((update, context), paths) = (cv.0.pop_fun(), cv.0.pop_var());
                let update = |old| update.run((context.clone(), old)).next();
                Box::new(std::iter::once(update_paths(cv.1, &paths, update)))
            },
        ),
        ("_string_indices", v(1), |cv| unary(cv, string_indices)),
        ("_match", v(2), |mut cv| {
            let (flags, pattern) = (cv.0.pop_var(), cv.0.pop_var());
            bome(find_matches(&cv.1, &pattern, &flags))
        }),
        ("input", v(0), |_| {
            bome(
                input::next()
                    .unwrap_or(Err("No more inputs".into()))
                    .map_err(Error::str),
            )
        }),
        ("inputs", v(0), |_| {
            Box::new(std::iter::from_fn(input::next).map(|value| Ok(value.map_err(Error::str)?)))
        }),
        ("input_filename", v(0), |_| {
            bome(Ok(input::file_name()
                .as_deref()
                .unwrap_or("<stdin>")
                .into()))
        }),
        ("input_line_number", v(0), |_| {
            bome(Ok(input::line_number().into()))
        }),
        ("stderr_empty", v(0), |cv| {
            output::warn(cv.1.into_string().string("").unwrap_or_default());
            Box::new(std::iter::empty())
        }),
        ("debug_empty", v(0), |cv| {
            output::warn(format_args!("[\"DEBUG:\",{}]\n", cv.1));
            Box::new(std::iter::empty())
        }),
    ]
}

fn length(value: &Value) -> Result {
    match value {
        Value::Null => Ok(0.0.into()),
        Value::String(text) => Ok(text.chars().count().into()),
        Value::Array(items) => Ok(items.len().into()),
        Value::Object(object) => Ok(object.len().into()),
        _ => value.number().map_or_else(
            || fail(format!("{} has no length", value.summary())),
            |number| Ok(number.abs().into()),
        ),
    }
}

fn from_json(value: &Value) -> Result {
    let text = value.string("only strings can be parsed")?;
    serde_json::from_str(text).or_else(|error| fail(format!("{error} (while parsing '{text}')")))
}

fn to_number(value: Value) -> Result {
    let parsed = match &value {
        Value::String(text) => Value::from_num(text.trim()).ok(),
        _ => value.number().map(|_| value.clone()),
    };
    parsed.ok_or_else(|| Error::str(format!("{} cannot be parsed as a number", value.summary())))
}

fn has(value: Value, key: Value) -> Result {
    match (&value, &key) {
        (Value::Object(object), Value::String(key)) => Ok(object.contains_key(key).into()),
        (Value::Array(items), Value::Number(index)) => {
            Ok((0.0..items.len() as f64).contains(index).into())
        }
        (Value::Null, _) => Ok(false.into()),
        _ => fail(format!(
            "Cannot check whether {} has a {} key",
            value.type_name(),
            key.type_name()
        )),
    }
}

fn contains(whole: Value, part: Value) -> Result {
    fn includes(whole: &Value, part: &Value) -> bool {
        match (whole, part) {
            (Value::String(whole), Value::String(part)) => whole.contains(&**part),
            (Value::Array(whole), Value::Array(part)) => part
                .iter()
                .all(|part| whole.iter().any(|whole| includes(whole, part))),
            (Value::Object(whole), Value::Object(part)) => part
                .iter()
                .all(|(key, part)| whole.get(key).is_some_and(|whole| includes(whole, part))),
            _ => whole == part,
        }
    }
    if whole.type_name() != part.type_name() {
        return fail(format!(
            "{} and {} cannot have their containment checked",
            whole.summary(),
            part.summary()
        ));
    }
    Ok(includes(&whole, &part).into())
}

fn add(items: Value) -> Result {
    match &items {
        // Adding strings one by one would copy the sum each time.
        Value::Array(all)
            if !all.is_empty() && all.iter().all(|item| matches!(item, Value::String(_))) =>
        {
            join(items, "".into())
        }
        _ => items
            .values()
            .try_fold(Value::Null, |sum, item| sum + item?),
    }
}

fn join(items: Value, separator: Value) -> Result {
    let mut joined = String::new();
    for (index, item) in items.values().enumerate() {
        if index > 0 && separator != Value::Null {
            joined += separator.string("cannot be a separator")?;
        }
        match item? {
            Value::Null => {}
            nested @ (Value::Array(_) | Value::Object(_)) => return Value::from(joined) + nested,
            scalar => joined += scalar.into_string().string("")?,
        }
    }
    Ok(joined.into())
}

fn path_list(paths: &Value) -> Result<Vec<&[Value]>> {
    fn items(value: &Value) -> Result<&[Value]> {
        if let Value::Array(items) = value {
            Ok(items)
        } else {
            fail("Paths must be specified as arrays")
        }
    }
    items(paths)?.iter().map(items).collect()
}

fn delete_paths(value: Value, paths: Value) -> Result {
    paths::delete(value, &path_list(&paths)?)
}

/// Paths for which `update` gives nothing are deleted, after all others have been set.
fn update_paths<'a>(
    mut value: Value,
    paths: &Value,
    update: impl Fn(Value) -> Option<ValX<'a, Value>>,
) -> ValX<'a, Value> {
    let mut gone = Vec::new();
    for path in path_list(paths)? {
        match update(path.iter().try_fold(value.clone(), Value::index)?) {
            Some(new) => value = paths::set(value, path, &new?)?,
            None => gone.push(path),
        }
    }
    Ok(paths::delete(value, &gone)?)
}

fn string_indices(whole: Value, part: Value) -> Result {
    let (whole, part) = (
        whole.string("cannot be searched")?,
        part.string("cannot be searched for in a string")?,
    );
    let starts = whole
        .char_indices()
        .enumerate()
        .filter(|(_, (at, _))| !part.is_empty() && whole[*at..].starts_with(part));
    Ok(starts.map(|(index, _)| index.into()).collect())
}

fn regex(pattern: &str, flags: &str) -> Result<Rc<Regex>> {
    thread_local! {
        static CACHE: RefCell<HashMap<(String, String), Rc<Regex>>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        let key = (pattern.to_owned(), flags.to_owned());
        if let Some(regex) = cache.get(&key) {
            return Ok(regex.clone());
        }
        if !flags.chars().all(|flag| "gimnpsx".contains(flag)) {
            return fail(format!("{flags} is not a valid modifier string"));
        }
        // As in Perl, `$` also matches before a last newline.
        let source = match pattern.strip_suffix('$') {
            Some(start) if !start.ends_with('\\') => format!(r"{start}(?:$|(?=\n\z))"),
            _ => pattern.to_owned(),
        };
        let built = RegexBuilder::new(&source)
            .oniguruma_mode(true)
            .case_insensitive(flags.contains('i'))
            .verbose_mode(flags.contains('x'))
            .dot_matches_new_line(flags.contains(['m', 'p']))
            .build();
        let regex = Rc::new(
            built.or_else(|error| fail(format!("{pattern} is not a valid regex: {error}")))?,
        );
        if cache.len() >= MOST_CACHED_REGEXES {
            cache.clear();
        }
        cache.insert(key, regex.clone());
        Ok(regex)
    })
}

/// An array of the objects that `match` gives, each with the text `before` it.
fn find_matches(subject: &Value, pattern: &Value, flags: &Value) -> Result {
    let text = subject.string("cannot be matched, as it is not a string")?;
    let flags = if *flags == Value::Null {
        ""
    } else {
        flags.string("is not a string")?
    };
    let regex = regex(pattern.string("is not a string")?, flags)?;
    let (mut matches, mut end, mut end_offset) = (Vec::new(), 0, 0);
    for groups in regex.captures_iter(text) {
        let groups = groups.map_err(Error::str)?;
        let Some(whole) = groups
            .get(0)
            .filter(|whole| !flags.contains('n') || whole.end() > whole.start())
        else {
            continue;
        };
        let describe = |group: Option<fancy_regex::Match>| {
            let Some(group) = group else {
                return [
                    ("offset", (-1.0).into()),
                    ("string", Value::Null),
                    ("length", 0.0.into()),
                ];
            };
            let skipped = text
                .get(end..group.start())
                .map(|skipped| end_offset + skipped.chars().count());
            let offset = skipped.unwrap_or_else(|| text[..group.start()].chars().count());
            [
                ("offset", offset.into()),
                ("length", group.as_str().chars().count().into()),
                ("string", group.as_str().into()),
            ]
        };
        let names = regex.capture_names().enumerate().skip(1);
        let captures = names.map(|(index, name)| {
            Value::object(
                describe(groups.get(index))
                    .into_iter()
                    .chain([("name", name.map(Value::from).unwrap_or_default())]),
            )
        });
        let rest = [
            ("captures", captures.collect()),
            (
                "before",
                text.get(end..whole.start()).unwrap_or_default().into(),
            ),
        ];
        matches.push(Value::object(describe(Some(whole)).into_iter().chain(rest)));
        end_offset += text[end..whole.end()].chars().count();
        end = whole.end();
        if !flags.contains('g') {
            break;
        }
    }
    Ok(matches.into_iter().collect())
}
