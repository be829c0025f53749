//! The switches of `set` and `shopt`.

#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    AllExport,
    BraceExpand,
    ErrExit,
    ErrTrace,
    NoClobber,
    NoExec,
    NoGlob,
    NoUnset,
    PipeFail,
    XTrace,
    /// These three change nothing in a script here.
    HashAll,
    HistExpand,
    Monitor,
    /// Only the shell's own `-i`, or a terminal, turns this on.
    Interactive,
    DotGlob,
    ExpandAliases,
    /// Extended patterns are always recognised.
    ExtGlob,
    FailGlob,
    GlobStar,
    InheritErrExit,
    LastPipe,
    NoCaseGlob,
    NoCaseMatch,
    NullGlob,
}

/// For `set`: the name, and the letter if there is one.
pub const SET: [(&str, Option<char>, Switch); 13] = [
    ("allexport", Some('a'), Switch::AllExport),
    ("braceexpand", Some('B'), Switch::BraceExpand),
    ("errexit", Some('e'), Switch::ErrExit),
    ("errtrace", Some('E'), Switch::ErrTrace),
    ("hashall", Some('h'), Switch::HashAll),
    ("histexpand", Some('H'), Switch::HistExpand),
    ("monitor", Some('m'), Switch::Monitor),
    ("noclobber", Some('C'), Switch::NoClobber),
    ("noexec", Some('n'), Switch::NoExec),
    ("noglob", Some('f'), Switch::NoGlob),
    ("nounset", Some('u'), Switch::NoUnset),
    ("pipefail", None, Switch::PipeFail),
    ("xtrace", Some('x'), Switch::XTrace),
];

pub const SHOPT: [(&str, Option<char>, Switch); 10] = [
    ("dotglob", None, Switch::DotGlob),
    ("expand_aliases", None, Switch::ExpandAliases),
    ("extglob", None, Switch::ExtGlob),
    ("failglob", None, Switch::FailGlob),
    ("globstar", None, Switch::GlobStar),
    ("inherit_errexit", None, Switch::InheritErrExit),
    ("lastpipe", None, Switch::LastPipe),
    ("nocaseglob", None, Switch::NoCaseGlob),
    ("nocasematch", None, Switch::NoCaseMatch),
    ("nullglob", None, Switch::NullGlob),
];

pub fn find(table: &[(&str, Option<char>, Switch)], name: &str) -> Result<Switch, String> {
    let found = table.iter().find(|entry| entry.0 == name);
    found
        .map(|entry| entry.2)
        .ok_or_else(|| format!("{name}: unknown or unsupported option"))
}

#[derive(Clone, Copy)]
pub struct Options(u32);

impl Default for Options {
    fn default() -> Self {
        Self(1 << Switch::BraceExpand as u32 | 1 << Switch::HashAll as u32)
    }
}

impl Options {
    pub fn has(self, switch: Switch) -> bool {
        self.0 & 1 << switch as u32 != 0
    }

    pub fn set(&mut self, switch: Switch, on: bool) {
        self.0 = self.0 & !(1 << switch as u32) | u32::from(on) << switch as u32;
    }

    /// Applies a word such as `-eu` or `+o`. Each `o` takes a name from `rest`.
    pub fn apply(&mut self, word: &str, rest: &mut &[String]) -> Result<(), String> {
        let (sign, letters) = word.split_at(1);
        for letter in letters.chars() {
            let switch = if letter == 'o' {
                find(
                    &SET,
                    rest.split_off_first()
                        .ok_or("-o: option requires an argument")?,
                )?
            } else {
                let found = SET.iter().find(|entry| entry.1 == Some(letter));
                found
                    .ok_or_else(|| format!("{sign}{letter}: unknown or unsupported option"))?
                    .2
            };
            self.set(switch, sign == "-");
        }
        Ok(())
    }

    /// `$-`
    pub fn letters(self) -> String {
        let is_on = |letter| {
            (letter == 'i' && self.has(Switch::Interactive))
                || (SET.iter()).any(|entry| entry.1 == Some(letter) && self.has(entry.2))
        };
        "aefhimnuxBCEH"
            .chars()
            .filter(|&letter| is_on(letter))
            .collect()
    }
}
