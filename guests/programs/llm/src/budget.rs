//! The tokens that one message may spend, with all its delegates.

/// Begins the first line of a delegate's reply or error. The tokens that it spent follow.
const RECEIPT: &str = "tokens spent: ";

pub struct Budget {
    limit: u64,
    spent: u64,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn spend(&mut self, tokens: u64) {
        self.spent = self.spent.saturating_add(tokens);
    }

    pub fn check(&self) -> Result<(), String> {
        let Self { limit, spent } = self;
        if spent < limit {
            return Ok(());
        }
        Err(format!(
            "stopped without an answer after {spent} tokens; MAX_TOTAL_TOKENS is {limit}"
        ))
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.spent)
    }

    /// The limit for each of `delegates` that run at once. One more share stays with this agent.
    pub fn share(&self, delegates: usize) -> u64 {
        self.left() / (delegates as u64 + 1)
    }

    /// Prefixes a delegate's reply or error with the tokens that it spent, for `settle` to read.
    pub fn with_receipt(&self, text: String) -> String {
        format!("{RECEIPT}{}\n{text}", self.spent)
    }

    /// Removes the token count from a delegate's `text`, and charges it to this budget. A delegate
    /// that crashed or is still running reports no count, and is charged its whole `share`.
    pub fn settle(&mut self, text: String, share: u64) -> String {
        let receipt = || {
            let (before, rest) = text.split_once(RECEIPT)?;
            let (tokens, after) = rest.split_once('\n')?;
            Some((tokens.parse().ok()?, format!("{before}{after}")))
        };
        let (tokens, text) = receipt().unwrap_or((share, text));
        self.spend(tokens);
        text
    }
}
