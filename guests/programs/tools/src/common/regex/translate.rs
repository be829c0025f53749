//! Rewrites POSIX and GNU patterns in the syntax of Rust's engines.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::options::{Dialect, Extent, Options, Syntax};
use crate::common::text;
use crate::warn;

const MOST_REPEATS: u32 = 32767;
const UNMATCHED_BRACKET: &str = "Unmatched [, [^, [:, [., or [=";

#[derive(Default)]
pub struct Translation {
    pub pattern: String,
    pub has_back_reference: bool,
    /// Whether the preferred match might not be the longest.
    pub is_ambiguous: bool,
}

pub fn translate(patterns: &[&[u8]], options: Options) -> Result<Translation> {
    let mut out = Translation {
        is_ambiguous: patterns.len() > 1,
        ..Translation::default()
    };
    if patterns.is_empty() {
        out.pattern.push_str("[a&&b]");
    }
    let mut groups = 0;
    for (index, &rest) in patterns.iter().enumerate() {
        if index > 0 {
            out.pattern.push('|');
        }
        let mut translator = Translator {
            rest,
            options,
            out: &mut out,
            atom: None,
            is_repeated: false,
            open_groups: Vec::new(),
            earlier_groups: groups,
            groups: 0,
        };
        translator.run()?;
        groups += translator.groups;
    }
    match options.extent {
        Extent::Anywhere => {}
        Extent::Word => out.pattern = format!(r"\b{{start-half}}(?:{})\b{{end-half}}", out.pattern),
        Extent::Whole => out.pattern = format!("^(?:{})$", out.pattern),
    }
    Ok(out)
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Unit {
    Byte(u8),
    Char(char),
}

impl Unit {
    fn spelling(self) -> String {
        match self {
            Self::Byte(byte) if byte.is_ascii_alphanumeric() => char::from(byte).into(),
            Self::Byte(byte) => format!(r"\x{byte:02X}"),
            Self::Char(wide) => wide.into(),
        }
    }
}

struct Translator<'a> {
    rest: &'a [u8],
    options: Options,
    out: &'a mut Translation,
    /// Where in the output the thing that a repetition would apply to starts.
    atom: Option<usize>,
    is_repeated: bool,
    open_groups: Vec<usize>,
    earlier_groups: usize,
    groups: usize,
}

impl Translator<'_> {
    fn run(&mut self) -> Result<()> {
        let syntax = self.options.syntax;
        if syntax == Syntax::Perl {
            self.out.pattern += &super::perl::translate(self.rest);
            return Ok(());
        }
        while let Some(unit) = self.unit() {
            match (syntax, unit) {
                (Syntax::Fixed, _) | (_, Unit::Char(_)) => self.literal(unit),
                (_, Unit::Byte(b'\\')) => self.escape()?,
                (_, Unit::Byte(b'.')) => self.push_atom("."),
                (_, Unit::Byte(b'[')) => self.bracket()?,
                (_, Unit::Byte(b'*')) => self.operator(b'*')?,
                (Syntax::Basic | Syntax::Emacs, Unit::Byte(b'^'))
                    if self.atom.is_some() || self.out.pattern.ends_with('^') =>
                {
                    self.literal(unit)
                }
                (Syntax::Basic | Syntax::Emacs, Unit::Byte(b'$'))
                    if !matches!(self.rest, [] | [b'\\', b')' | b'|', ..]) =>
                {
                    self.literal(unit)
                }
                (_, Unit::Byte(b'^')) => self.push_boundary("^"),
                (_, Unit::Byte(b'$')) => self.push_boundary("$"),
                (Syntax::Emacs, Unit::Byte(byte @ (b'+' | b'?'))) => self.operator(byte)?,
                (Syntax::Extended, Unit::Byte(byte)) if b"()|+?{".contains(&byte) => {
                    self.operator(byte)?
                }
                _ => self.literal(unit),
            }
        }
        ensure!(self.open_groups.is_empty(), r"Unmatched ( or \(");
        Ok(())
    }

    fn unit(&mut self) -> Option<Unit> {
        let (first, rest) = self.rest.split_at_checked(text::char_len(self.rest))?;
        self.rest = rest;
        match first {
            [byte] => Some(Unit::Byte(*byte)),
            _ => first.chars().next().map(Unit::Char),
        }
    }

    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn push_atom(&mut self, atom: &str) {
        (self.atom, self.is_repeated) = (Some(self.out.pattern.len()), false);
        self.out.pattern.push_str(atom);
    }

    fn push_boundary(&mut self, boundary: &str) {
        self.atom = None;
        self.out.pattern.push_str(boundary);
    }

    fn push_class(&mut self, class: &str) {
        let within_line = if self.options.by_line { r"&&[^\n]" } else { "" };
        let class = format!("[{class}{within_line}]");
        self.push_atom(&if self.options.is_folded {
            format!("(?i:{class})")
        } else {
            class
        });
    }

    fn literal(&mut self, unit: Unit) {
        match unit {
            Unit::Byte(byte @ b'A'..=b'Z') if self.options.is_folded => {
                self.literal(Unit::Byte(byte.to_ascii_lowercase()))
            }
            Unit::Byte(0x80..) if text::is_utf8() => {
                self.push_atom(&format!("(?-u:{})", unit.spelling()))
            }
            _ => self.push_atom(&unit.spelling()),
        }
    }

    /// After a backslash, reads an escape that stands for one byte.
    fn byte_escape(&mut self) -> Option<Unit> {
        let (byte, length) = match self.options.dialect {
            Dialect::Grep => None,
            Dialect::Sed => text::sed_escape(self.rest),
            Dialect::Awk => text::c_escape(self.rest),
        }?;
        self.rest = &self.rest[length..];
        Some(Unit::Byte(byte))
    }

    fn escape(&mut self) -> Result<()> {
        if let Some(unit) = self.byte_escape() {
            self.literal(unit);
            return Ok(());
        }
        let unit = self.unit().context("Trailing backslash")?;
        let Unit::Byte(byte) = unit else {
            self.literal(unit);
            return Ok(());
        };
        let Options {
            syntax,
            dialect,
            by_line,
            ..
        } = self.options;
        let is_grep_line = dialect == Dialect::Grep && by_line;
        match byte {
            b'(' | b')' | b'|' | b'+' | b'?' | b'{' if syntax == Syntax::Basic => {
                self.operator(byte)?
            }
            b'(' | b')' | b'|' if syntax == Syntax::Emacs => self.operator(byte)?,
            b'w' | b'W' | b's' | b'S' => self.push_class(&format!(r"\{}", char::from(byte))),
            b'b' => self.push_boundary(r"\b"),
            b'y' if dialect == Dialect::Awk => self.push_boundary(r"\b"),
            b'B' => self.push_boundary(r"\B"),
            b'<' => self.push_boundary(r"\b{start}"),
            b'>' => self.push_boundary(r"\b{end}"),
            b'`' => self.push_boundary(if is_grep_line { "^" } else { r"\A" }),
            b'\'' => self.push_boundary(if is_grep_line { "$" } else { r"\z" }),
            b'1'..=b'9' => {
                let group = usize::from(byte - b'0');
                ensure!(group <= self.groups, "Invalid back reference");
                self.out.has_back_reference = true;
                self.push_atom(&format!(r"(?:\{})", self.earlier_groups + group));
            }
            _ => {
                if byte.is_ascii_alphabetic() && dialect != Dialect::Sed {
                    warn!(r"warning: stray \ before {}", char::from(byte));
                }
                self.literal(unit);
            }
        }
        Ok(())
    }

    fn operator(&mut self, operator: u8) -> Result<()> {
        let is_lenient =
            self.options.syntax == Syntax::Extended && self.options.dialect != Dialect::Sed;
        match operator {
            b'(' => {
                self.groups += 1;
                self.open_groups.push(self.out.pattern.len());
                self.push_boundary("(");
            }
            b')' => match self.open_groups.pop() {
                Some(start) => {
                    self.out.pattern.push(')');
                    (self.atom, self.is_repeated) = (Some(start), false);
                }
                None if is_lenient => self.literal(Unit::Byte(operator)),
                None => bail!(r"Unmatched ) or \)"),
            },
            b'|' => {
                self.out.is_ambiguous = true;
                self.push_boundary("|");
            }
            b'{' => match self.interval()? {
                Some(bounds) => self.repeat(operator, &bounds)?,
                None if is_lenient => self.literal(Unit::Byte(operator)),
                None => bail!(r"Invalid content of \{{\}}"),
            },
            _ => self.repeat(operator, &char::from(operator).to_string())?,
        }
        Ok(())
    }

    fn interval(&mut self) -> Result<Option<String>> {
        let close = if self.options.syntax == Syntax::Basic {
            r"\}"
        } else {
            "}"
        };
        let Some((Ok(bounds), rest)) = self
            .rest
            .split_once_str(close)
            .map(|(bounds, rest)| (bounds.to_str(), rest))
        else {
            return Ok(None);
        };
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, bounds));
        if bounds.is_empty()
            || !least
                .bytes()
                .chain(most.bytes())
                .all(|byte| byte.is_ascii_digit())
        {
            return Ok(None);
        }
        let count = |digits: &str| match digits.parse() {
            _ if digits.is_empty() => Ok(None),
            Ok(count @ ..=MOST_REPEATS) => Ok(Some(count)),
            _ => bail!("Regular expression too big"),
        };
        let least = count(least)?.unwrap_or(0);
        ensure!(
            count(most)?.is_none_or(|most| least <= most),
            r"Invalid content of \{{\}}"
        );
        self.rest = rest;
        Ok(Some(format!("{{{least},{most}}}")))
    }

    fn repeat(&mut self, operator: u8, repetition: &str) -> Result<()> {
        let Some(start) = self.atom else {
            match (self.options.syntax, self.options.dialect) {
                (Syntax::Extended, Dialect::Grep) => {
                    warn!("warning: {} at start of expression", char::from(operator))
                }
                (Syntax::Basic | Syntax::Emacs, _) | (_, Dialect::Awk) if operator != b'{' => {
                    self.literal(Unit::Byte(operator))
                }
                _ => bail!("Invalid preceding regular expression"),
            }
            return Ok(());
        };
        let pattern = &mut self.out.pattern;
        // In `a*(ab)?`, a greedy start can make the match shorter.
        self.out.is_ambiguous |=
            pattern.ends_with(')') || (operator != b'+' && pattern[..start].contains('?'));
        if self.is_repeated {
            // POSIX has no lazy `*?`.
            pattern.insert_str(start, "(?:");
            pattern.push(')');
        }
        pattern.push_str(repetition);
        self.is_repeated = true;
        Ok(())
    }

    fn bracket(&mut self) -> Result<()> {
        if let Some((name, _)) = self.rest.split_once_str("]")
            && self.options.dialect != Dialect::Awk
            && matches!(name, [b':', inner @ .., b':'] if named_class(inner).is_ok())
        {
            bail!("character class syntax is [[:space:]], not [:space:]");
        }
        let mut class = String::from(if self.eat(b"^") { "[^" } else { "[" });
        loop {
            if self.eat(b"[:") {
                let (name, rest) = self.rest.split_once_str(":]").context(UNMATCHED_BRACKET)?;
                self.rest = rest;
                class += &named_class(name)?;
            } else {
                let low = self.bracket_unit()?;
                class += &low.spelling();
                if !self.rest.starts_with(b"-]") && self.eat(b"-") {
                    let high = self.bracket_unit()?;
                    ensure!(low <= high, "Invalid range end");
                    class.push('-');
                    class += &high.spelling();
                }
            }
            if self.eat(b"]") {
                self.push_class(&(class + "]"));
                return Ok(());
            }
        }
    }

    fn bracket_unit(&mut self) -> Result<Unit> {
        for (open, close) in [(b"[.", b".]"), (b"[=", b"=]")] {
            if self.eat(open) {
                return self
                    .unit()
                    .filter(|_| self.eat(close))
                    .context("Invalid collation character");
            }
        }
        let unit = self.unit().context(UNMATCHED_BRACKET)?;
        if unit != Unit::Byte(b'\\') {
            return Ok(unit);
        }
        match (self.byte_escape(), self.options.dialect) {
            (Some(escaped), _) => Ok(escaped),
            (None, Dialect::Awk) => self.unit().context(UNMATCHED_BRACKET),
            (None, Dialect::Sed) => {
                self.eat(b"\\");
                Ok(unit)
            }
            (None, Dialect::Grep) => Ok(unit),
        }
    }
}

fn named_class(name: &[u8]) -> Result<String> {
    let in_unicode = match name {
        b"alpha" => r"\p{Alphabetic}",
        b"alnum" => r"\p{Alphabetic}",
        b"upper" => r"\p{Uppercase}",
        b"lower" => r"\p{Lowercase}",
        b"space" => r"\s",
        b"blank" => r"\p{Zs}",
        b"punct" => r"\p{P}\p{S}",
        b"print" => r"\P{Cc}",
        b"graph" => r"[^\p{Cc}\s]",
        b"cntrl" => r"\p{Cc}",
        b"digit" | b"xdigit" => "",
        _ => bail!("Invalid character class name"),
    };
    Ok(format!(
        "[:{}:]{}",
        name.as_bstr(),
        if text::is_utf8() { in_unicode } else { "" }
    ))
}
