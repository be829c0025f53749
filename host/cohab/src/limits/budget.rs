//! Counters that refuse to pass a maximum, and guards that give back what they took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::host_faults::HostFaults;
use crate::error::{Error, Result};
use crate::limit_name::Limit;

/// An amount that may be spent, which may also draw on a wider budget: a guest's on its sandbox's.
#[derive(Clone, Debug)]
pub(crate) struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    used: AtomicU64,
    max: u64,
    refusal: Refusal,
    parent: Option<Budget>,
    faults: OnceLock<HostFaults>,
}

#[derive(Debug)]
enum Refusal {
    Limit { limit: Limit, owner: Arc<str> },
    Capacity(&'static str),
}

impl Budget {
    /// `owner` may spend `max` of `limit`.
    pub fn new(limit: Limit, max: u64, owner: Arc<str>, parent: Option<&Budget>) -> Self {
        Self::open(max, Refusal::Limit { limit, owner }, parent)
    }

    /// A budget that no [`Limit`] sets. `message` says what ran out and how to get more.
    pub fn capacity(max: u64, message: &'static str, parent: Option<&Budget>) -> Self {
        Self::open(max, Refusal::Capacity(message), parent)
    }

    fn open(max: u64, refusal: Refusal, parent: Option<&Budget>) -> Self {
        Self(Arc::new(Account {
            used: AtomicU64::new(0),
            max,
            refusal,
            parent: parent.cloned(),
            faults: OnceLock::new(),
        }))
    }

    /// Records each refusal that a capacity of the host causes, here or in a wider budget.
    pub(super) fn reporting_to(self, faults: &HostFaults) -> Self {
        self.0.faults.get_or_init(|| faults.clone());
        self
    }

    pub fn max(&self) -> u64 {
        self.0.max
    }

    /// Takes `amount` until the charge is dropped, or fails at once with [`Error::Limit`].
    pub fn charge(&self, amount: u64) -> Result<Charge> {
        let mut charge = self.empty_charge();
        charge.resize(amount)?;
        Ok(charge)
    }

    /// A charge of nothing, to be resized later.
    pub fn empty_charge(&self) -> Charge {
        Charge {
            budget: self.clone(),
            amount: 0,
        }
    }

    fn take(&self, amount: u64) -> Result<()> {
        self.try_take(amount).inspect_err(|refusal| {
            if let Some(faults) = self.0.faults.get() {
                faults.record(refusal);
            }
        })
    }

    fn try_take(&self, amount: u64) -> Result<()> {
        let account = &*self.0;
        let within = |used: u64| used.checked_add(amount).filter(|sum| *sum <= account.max);
        if account.used.fetch_update(Relaxed, Relaxed, within).is_err() {
            return Err(self.refusal());
        }
        let Some(parent) = &account.parent else {
            return Ok(());
        };
        parent.take(amount).inspect_err(|_| {
            account.used.fetch_sub(amount, Relaxed);
        })
    }

    fn give_back(&self, amount: u64) {
        self.0.used.fetch_sub(amount, Relaxed);
        if let Some(parent) = &self.0.parent {
            parent.give_back(amount);
        }
    }

    /// The error for going over this budget.
    pub fn refusal(&self) -> Error {
        match &self.0.refusal {
            Refusal::Limit { limit, owner } => Error::over(*limit, self.0.max, owner),
            Refusal::Capacity(message) => Error::at_capacity((*message).to_owned()),
        }
    }
}

/// Part of a [`Budget`], given back on drop.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Budget,
    amount: u64,
}

impl Charge {
    /// Changes what this charge holds. On failure it is unchanged.
    pub fn resize(&mut self, amount: u64) -> Result<()> {
        if amount > self.amount {
            self.budget.take(amount - self.amount)?;
        } else if amount < self.amount {
            self.budget.give_back(self.amount - amount);
        }
        self.amount = amount;
        Ok(())
    }

    pub fn grow(&mut self, extra: u64) -> Result<()> {
        self.resize(self.amount.saturating_add(extra))
    }

    pub fn shrink(&mut self, less: u64) {
        let less = less.min(self.amount);
        self.budget.give_back(less);
        self.amount -= less;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shrink(self.amount);
    }
}

/// One guest's budgets.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    /// Bytes.
    pub memory: Budget,
    /// Open files, sockets and pipe ends.
    pub handles: Budget,
}
