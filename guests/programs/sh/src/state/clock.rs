use std::cell::Cell;
use std::time::Instant;

use wasip2::random::random::get_random_u64;

/// What `SECONDS` and `RANDOM` are computed from.
#[derive(Clone)]
pub struct Clock {
    pub started: Instant,
    pub seconds_then: i64,
    /// Set by an assignment to `RANDOM`.
    pub seed: Cell<Option<u64>>,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            seconds_then: 0,
            seed: Cell::new(None),
        }
    }
}

impl Clock {
    pub fn random(&self) -> u64 {
        let Some(seed) = self.seed.get() else {
            return get_random_u64() % 32768;
        };
        // Park and Miller's generator, folded to 15 bits as bash does.
        let next = if seed == 0 { 123_459_876 } else { seed } * 16807 % 0x7fff_ffff;
        self.seed.set(Some(next));
        (next >> 16 ^ next) % 32768
    }
}
