/// What a file was found to hold.
pub struct Verdict {
    pub description: String,
    pub mime: &'static str,
    pub charset: &'static str,
}

impl Verdict {
    pub fn binary(description: impl Into<String>, mime: &'static str) -> Self {
        Self {
            description: description.into(),
            mime,
            charset: "binary",
        }
    }
}
