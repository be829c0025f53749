//! The built-in functions. The parser has checked how many arguments each has.

use anyhow::anyhow;
use bstr::ByteSlice;
use cohab_guest::PipeReader;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::ast::{Builtin, Expr, Special};
use super::evaluate::Location;
use super::fields::Splitter;
use super::flow::Run;
use super::machine::Machine;
use super::value::{Array, Table, Value, key, leading_literal, leading_number, text};
use crate::common::launch;
use crate::common::regex::{Groups, Scan};
use crate::common::text::{char_count, char_offset, lowercase, uppercase};

impl Machine<'_> {
    #[inline(never)]
    pub fn builtin(&mut self, builtin: Builtin, arguments: &[Expr]) -> Run<Value> {
        Ok(match builtin {
            Builtin::Math(function) => Value::Number(function(self.number(&arguments[0])?)),
            Builtin::Atan2 => Value::Number(
                self.number(&arguments[0])?
                    .atan2(self.number(&arguments[1])?),
            ),
            Builtin::Bitwise(combine) => {
                let mut result = None;
                for argument in arguments {
                    let operand = self.number(argument)?;
                    if operand < 0.0 {
                        Err(anyhow!("bitwise functions take no negative values"))?;
                    }
                    result = Some(
                        result.map_or(operand as u64, |result| combine(result, operand as u64)),
                    );
                }
                Value::Number(result.unwrap_or(0) as f64)
            }
            Builtin::Rand => Value::Number(self.random.f64()),
            Builtin::Srand => {
                let seed = arguments
                    .first()
                    .map_or(Ok(now()), |seed| self.number(seed))?
                    .trunc();
                self.random.seed(seed.to_bits());
                Value::Number(std::mem::replace(&mut self.seed, seed))
            }
            Builtin::Length => match arguments
                .first()
                .map(|value| self.evaluate_any(value))
                .transpose()?
            {
                None => char_count(&self.line()?).into(),
                Some(Value::Array(array)) => array.borrow().len().into(),
                Some(scalar) => char_count(&self.to_text(scalar)?).into(),
            },
            Builtin::Index => {
                let (mut whole, mut part) = (self.text(&arguments[0])?, self.text(&arguments[1])?);
                if self.ignores_case {
                    (whole, part) = (text(lowercase(&whole)), text(lowercase(&part)));
                }
                whole
                    .find(&*part)
                    .map_or(0, |at| char_count(&whole[..at]) + 1)
                    .into()
            }
            Builtin::Substr => {
                let whole = self.text(&arguments[0])?;
                let start = self.number(&arguments[1])? as usize;
                let length = arguments
                    .get(2)
                    .map_or(Ok(f64::MAX), |length| self.number(length))?
                    as usize;
                let rest = &whole[char_offset(&whole, start.saturating_sub(1))..];
                Value::text(&rest[..char_offset(rest, length)])
            }
            Builtin::ToLower => Value::text(lowercase(&self.text(&arguments[0])?)),
            Builtin::ToUpper => Value::text(uppercase(&self.text(&arguments[0])?)),
            Builtin::Strtonum => Value::Number(match self.evaluate(&arguments[0])? {
                Value::Text(digits) | Value::Input(digits) => leading_literal(&digits).0,
                other => other.number(),
            }),
            Builtin::Sprintf => {
                let mut out = Vec::new();
                self.format(arguments, &mut out)?;
                Value::text(out)
            }
            Builtin::Split | Builtin::Patsplit => self
                .split(matches!(builtin, Builtin::Patsplit), arguments)?
                .into(),
            Builtin::Sub | Builtin::Gsub => self
                .substitute(matches!(builtin, Builtin::Gsub), arguments)?
                .into(),
            Builtin::Gensub => self.gensub(arguments)?,
            Builtin::Match => self.find_match(arguments)?,
            Builtin::Asort | Builtin::Asorti => self
                .asort(matches!(builtin, Builtin::Asorti), arguments)?
                .into(),
            Builtin::IsArray => matches!(self.evaluate_any(&arguments[0])?, Value::Array(_)).into(),
            Builtin::TypeOf => Value::text(match self.evaluate_any(&arguments[0])? {
                Value::Unset => "untyped",
                Value::Number(_) => "number",
                Value::Array(_) => "array",
                input if input.as_number().is_some() => "strnum",
                _ => "string",
            }),
            Builtin::Close => {
                let name = self.name(&arguments[0])?;
                Value::Number(self.redirections.close(&name)?)
            }
            Builtin::Fflush => self.redirections.flush().map(|()| 0.into())?,
            Builtin::System => {
                let script = self.name(&arguments[0])?;
                self.redirections.flush()?;
                Value::Number(
                    launch::shell(&script)
                        .stdin(PipeReader::stdin())
                        .status()?
                        .into(),
                )
            }
            Builtin::Systime => Value::Number(now()),
            Builtin::Strftime => {
                let format = arguments
                    .first()
                    .map_or(Ok(text("%a %b %e %H:%M:%S %Z %Y")), |format| {
                        self.text(format)
                    })?;
                let seconds = arguments
                    .get(1)
                    .map_or(Ok(now()), |seconds| self.number(seconds))?;
                let time = Timestamp::from_second(seconds as i64)?
                    .to_zoned_datetime(self.zone(arguments.get(2))?);
                Value::text(crate::common::time::strftime(&format, &time)?)
            }
            Builtin::Mktime => {
                let parts = self.text(&arguments[0])?;
                Value::Number(
                    mktime(&parts, self.zone(arguments.get(1))?)
                        .map_or(-1.0, |seconds| seconds as f64),
                )
            }
        })
    }

    fn zone(&mut self, is_utc: Option<&Expr>) -> Run<TimeZone> {
        Ok(if is_utc.map_or(Ok(false), |flag| self.test(flag))? {
            TimeZone::UTC
        } else {
            TimeZone::system()
        })
    }

    fn array_argument(&mut self, argument: &Expr) -> Run<Array> {
        match argument {
            Expr::Place(place) => self.array(place),
            _ => Err(anyhow!("an argument that must be an array is not one").into()),
        }
    }

    fn split(&mut self, by_content: bool, arguments: &[Expr]) -> Run<usize> {
        let whole = self.text(&arguments[0])?;
        let splitter = match arguments.get(2) {
            Some(pattern) if by_content => Splitter::Content(self.pattern(pattern)?),
            None if by_content => Splitter::Content(self.regex(self.special_text(Special::FPAT)?)?),
            Some(Expr::Regex(index)) if self.program.regexes[*index].is_empty() => {
                Splitter::Characters
            }
            Some(regex @ Expr::Regex(_)) => Splitter::Separator(self.pattern(regex)?),
            Some(separator) => self
                .text(separator)
                .and_then(|separator| Ok(self.splitter_for(separator)?))?,
            None => self.splitter_for(self.special_text(Special::FS)?)?,
        };
        let mut spans = Vec::new();
        splitter.split(&whole, &mut spans);
        self.array_argument(&arguments[1])?.replace(numbered(
            spans.iter().map(|span| Value::input(&whole[span.clone()])),
        ));
        if let Some(separators) = arguments.get(3) {
            let mut gaps = numbered(
                spans
                    .windows(2)
                    .map(|pair| Value::input(&whole[pair[0].end..pair[1].start])),
            );
            if let (Some(first), Some(last)) = (spans.first(), spans.last()) {
                let edges = [
                    (0, &whole[..first.start]),
                    (spans.len(), &whole[last.end..]),
                ];
                gaps.extend(
                    edges
                        .into_iter()
                        .filter(|(_, gap)| !gap.is_empty())
                        .map(|(index, gap)| (key(index), Value::input(gap))),
                );
            }
            self.array_argument(separators)?.replace(gaps);
        }
        Ok(spans.len())
    }

    fn substitute(&mut self, is_global: bool, arguments: &[Expr]) -> Run<usize> {
        let (regex, replacement) = (self.pattern(&arguments[0])?, self.text(&arguments[1])?);
        let location = match arguments.get(2) {
            None => Location::Field(0),
            Some(Expr::Place(place)) => self.locate(place)?,
            Some(_) => Err(anyhow!(
                "the third argument of sub and gsub must be a variable"
            ))?,
        };
        let subject = self
            .load(&location)
            .and_then(|subject| Ok(self.to_text(subject)?))?;
        let (mut scan, mut out, mut copied, mut count) = (Scan::default(), Vec::new(), 0, 0);
        while (is_global || count == 0)
            && let Some(found) = scan.next(&regex, &subject, None)
        {
            out.extend_from_slice(&subject[copied..found.start]);
            let mut rest = &replacement[..];
            while !rest.is_empty() {
                let (piece, length): (&[u8], _) = match rest {
                    [b'\\', b'\\', b'\\', b'&', ..] => (b"\\&", 4),
                    [b'\\', b'\\', b'\\', b'\\', ..] => (b"\\\\", 4),
                    [b'\\', b'\\', b'&', ..] => (b"\\", 2),
                    [b'\\', b'&', ..] => (b"&", 2),
                    [b'&', ..] => (&subject[found.clone()], 1),
                    _ => (&rest[..1], 1),
                };
                out.extend_from_slice(piece);
                rest = &rest[length..];
            }
            (copied, count) = (found.end, count + 1);
        }
        if count > 0 {
            out.extend_from_slice(&subject[copied..]);
            self.store(location, Value::text(out))?;
        }
        Ok(count)
    }

    fn gensub(&mut self, arguments: &[Expr]) -> Run<Value> {
        let (regex, replacement, how) = (
            self.pattern(&arguments[0])?,
            self.text(&arguments[1])?,
            self.text(&arguments[2])?,
        );
        let only = (!matches!(how.first(), Some(b'g' | b'G')))
            .then(|| leading_number(&how).0.max(1.0) as usize);
        let subject = if let Some(subject) = arguments.get(3) {
            self.text(subject)?
        } else {
            self.line()?
        };
        let (mut scan, mut groups, mut out, mut copied, mut count) =
            (Scan::default(), Groups::default(), Vec::new(), 0, 0);
        while let Some(found) = scan.next(&regex, &subject, Some(&mut groups)) {
            count += 1;
            if only.is_some_and(|only| only != count) {
                continue;
            }
            out.extend_from_slice(&subject[copied..found.start]);
            let mut rest = &replacement[..];
            while !rest.is_empty() {
                let (piece, length) = match rest {
                    [b'\\', digit @ b'0'..=b'9', ..] => (
                        &subject[groups.get(usize::from(digit - b'0')).unwrap_or_default()],
                        2,
                    ),
                    [b'\\', _, ..] => (&rest[1..2], 2),
                    [b'&', ..] => (&subject[found.clone()], 1),
                    _ => (&rest[..1], 1),
                };
                out.extend_from_slice(piece);
                rest = &rest[length..];
            }
            copied = found.end;
        }
        out.extend_from_slice(&subject[copied..]);
        Ok(Value::text(out))
    }

    fn find_match(&mut self, arguments: &[Expr]) -> Run<Value> {
        let (subject, regex) = (self.text(&arguments[0])?, self.pattern(&arguments[1])?);
        let measure = |span: std::ops::Range<usize>| {
            (
                Value::from(char_count(&subject[..span.start]) + 1),
                Value::from(char_count(&subject[span])),
            )
        };
        let mut groups = Groups::for_all_of(&regex);
        let found = if arguments.len() > 2 {
            regex.groups_at(&subject, 0, &mut groups)
        } else {
            regex.find_at(&subject, 0)
        };
        if let Some(array) = arguments.get(2) {
            let (mut table, separator) = (Table::default(), self.special_text(Special::SUBSEP)?);
            for (index, span) in (0..=regex.group_count())
                .filter_map(|index| Some((index, found.as_ref().and(groups.get(index))?)))
            {
                table.insert(key(index), Value::input(&subject[span.clone()]));
                let (start, length) = measure(span);
                for (name, value) in [("start", start), ("length", length)] {
                    table.insert(
                        text([&key(index)[..], &separator, name.as_bytes()].concat()),
                        value,
                    );
                }
            }
            self.array_argument(array)?.replace(table);
        }
        let (start, length) = found.map_or((0.into(), Value::Number(-1.0)), measure);
        *self.special(Special::RSTART) = start.clone();
        *self.special(Special::RLENGTH) = length;
        Ok(start)
    }

    fn asort(&mut self, of_keys: bool, arguments: &[Expr]) -> Run<usize> {
        let default = if of_keys {
            "@ind_str_asc"
        } else {
            "@val_type_asc"
        };
        let order = arguments
            .get(2)
            .map_or(Ok(text(default)), |order| self.text(order))?;
        let source = self.array_argument(&arguments[0])?;
        let entries = self.sorted(&source, &order)?;
        let count = entries.len();
        let sorted = numbered(
            entries
                .into_iter()
                .map(|(key, value)| if of_keys { Value::Text(key) } else { value }),
        );
        arguments
            .get(1)
            .map_or(Ok(source), |target| self.array_argument(target))?
            .replace(sorted);
        Ok(count)
    }
}

fn numbered(values: impl Iterator<Item = Value>) -> Table {
    (1..).map(key).zip(values).collect()
}

fn now() -> f64 {
    Timestamp::now().as_second() as f64
}

/// Parts that are out of range carry over, as in C.
fn mktime(parts: &[u8], zone: TimeZone) -> Option<i64> {
    let parts: Vec<i64> = parts
        .to_str()
        .ok()?
        .split_whitespace()
        .map_while(|part| part.parse::<i32>().ok().map(i64::from))
        .collect();
    let &[year, month, day, hour, minute, second, ..] = parts.as_slice() else {
        return None;
    };
    let months = Span::new()
        .try_months((year - 1970) * 12 + month - 1)
        .ok()?;
    let rest =
        jiff::SignedDuration::from_secs((((day - 1) * 24 + hour) * 60 + minute) * 60 + second);
    let time = jiff::civil::date(1970, 1, 1)
        .at(0, 0, 0, 0)
        .checked_add(months)
        .ok()?
        .checked_add(rest)
        .ok()?;
    Some(time.to_zoned_datetime(zone).ok()?.timestamp().as_second())
}
