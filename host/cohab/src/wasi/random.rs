//! Randomness, straight from the system, so that a launch has no generator to seed.

use wasmtime::component::{HasData, Linker};
use wasmtime::{Result, format_err};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::random::DEFAULT_MAX_SIZE;

use crate::limits::Budget;

/// Holds the guest's memory budget.
pub(crate) struct RandomView<'a>(pub &'a Budget);

struct HasRandom;

impl HasData for HasRandom {
    type Data<'a> = RandomView<'a>;
}

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> RandomView<'_>,
) -> Result<()> {
    random::add_to_linker::<T, HasRandom>(linker, view)?;
    insecure::add_to_linker::<T, HasRandom>(linker, view)?;
    insecure_seed::add_to_linker::<T, HasRandom>(linker, view)
}

impl random::Host for RandomView<'_> {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        wasmtime::ensure!(
            length <= DEFAULT_MAX_SIZE,
            "asked for {length} random bytes at once"
        );
        let _held = self.0.charge(length)?;
        let mut bytes = vec![0; length as usize];
        getrandom::fill(&mut bytes).map_err(|cause| format_err!("no randomness: {cause}"))?;
        Ok(bytes)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        getrandom::u64().map_err(|cause| format_err!("no randomness: {cause}"))
    }
}

impl insecure::Host for RandomView<'_> {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        random::Host::get_random_bytes(self, length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        random::Host::get_random_u64(self)
    }
}

impl insecure_seed::Host for RandomView<'_> {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        use random::Host;
        Ok((self.get_random_u64()?, self.get_random_u64()?))
    }
}
