//! When to send the same request again.

use std::time::Duration;

use cohab_guest::wasip2::random::random::get_random_u64;

use super::failure::{Failure, Kind};
use crate::progress;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
/// A server that has never answered is more likely a wrong address than a passing fault.
const RETRIES_OF_A_SILENT_SERVER: u32 = 3;
/// After this many retries, back off even if the server asks for an immediate retry.
const PROMPT_RETRIES: u32 = 5;

/// The retries of one model call.
pub struct Retries {
    pub count: u32,
    /// None to go on until the sandbox's timeout.
    limit: Option<u32>,
}

impl Retries {
    pub fn new(limit: Option<u32>) -> Self {
        Self { count: 0, limit }
    }

    /// Waits until the next attempt is due, or hands back a failure that is final.
    pub fn wait(&mut self, mut failure: Failure, has_answered: bool) -> Result<(), Failure> {
        let count = self.count;
        let delay = match failure.kind {
            Kind::Unavailable(Some(asked)) => match count.checked_sub(PROMPT_RETRIES) {
                Some(beyond) => asked.max(backoff(beyond)),
                None => asked,
            },
            Kind::Unavailable(None) | Kind::Connection | Kind::Aborted => backoff(count),
            _ => return Err(failure),
        };
        let seconds = delay.as_secs_f64();
        let reason = match self.limit {
            _ if delay > LONGEST_RETRY_AFTER => format!("it asks for a wait of {seconds:.0} s"),
            Some(limit) if count == limit => format!("MAX_RETRIES is {limit}"),
            None if !has_answered && count == RETRIES_OF_A_SILENT_SERVER => {
                "it has never answered; set MAX_RETRIES to wait longer".into()
            }
            _ => {
                progress::show(&format!("retrying in {seconds:.1} s: {}", failure.message));
                std::thread::sleep(delay);
                self.count = count.saturating_add(1);
                return Ok(());
            }
        };
        failure.message += &format!(" ({reason})");
        Err(failure)
    }
}

/// Doubles each time, minus a random jitter of up to 25% so that agents do not all retry at once.
fn backoff(retries: u32) -> Duration {
    let full = FIRST_BACKOFF
        .saturating_mul(2u32.saturating_pow(retries))
        .min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - get_random_u64() as f64 / u64::MAX as f64 / 4.0)
}
