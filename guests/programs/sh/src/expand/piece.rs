/// A part of a word, after substitution and before splitting.
pub enum Piece {
    /// Unquoted source text, which may be a pattern.
    Literal(String),
    Quoted(String),
    /// The result of an unquoted expansion, which is also split.
    Loose(String),
    /// The gap between elements of a list, with the character that joins them if the word is not
    /// split into fields.
    Gap(Option<char>),
    /// Such a gap in an unquoted list. It splits as the first character of `$IFS` does.
    LooseGap(Option<char>),
}

impl Piece {
    pub fn expansion(text: String, quoted: bool) -> Self {
        if quoted {
            Self::Quoted(text)
        } else {
            Self::Loose(text)
        }
    }
}
