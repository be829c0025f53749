//! The orders in which an array can be visited.

use std::cmp::Ordering;

use anyhow::anyhow;
use bstr::ByteSlice;

use super::flow::Run;
use super::machine::Machine;
use super::value::{Array, Text, Value, leading_number};

impl Machine<'_> {
    /// With no `order`, whole numbers come in rising order, and other keys as they were added.
    pub fn sorted(&self, array: &Array, order: &[u8]) -> Run<Vec<(Text, Value)>> {
        let mut entries = Vec::new();
        let (by, direction) = order.rsplit_once_str("_").unwrap_or((order, b"asc"));
        let is_unordered = matches!(by, b"" | b"@unsorted");
        let has_numbers = is_unordered
            && array
                .borrow()
                .keys()
                .all(|key| key.iter().all(u8::is_ascii_digit));
        for (key, value) in array.borrow().iter() {
            let spelling = || {
                self.to_text(if let Value::Array(_) = value {
                    Value::Unset
                } else {
                    value.clone()
                })
            };
            let rank = match (by, direction) {
                _ if has_numbers => (leading_number(key).0, key.clone()),
                _ if is_unordered => (entries.len() as f64, key.clone()),
                (b"@ind_str", b"asc" | b"desc") => (0.0, key.clone()),
                (b"@ind_num", b"asc" | b"desc") => (leading_number(key).0, key.clone()),
                (b"@val_str", b"asc" | b"desc") => (0.0, spelling()?),
                (b"@val_num", b"asc" | b"desc") => (value.number(), spelling()?),
                (b"@val_type", b"asc" | b"desc") => {
                    (value.as_number().unwrap_or(f64::INFINITY), spelling()?)
                }
                _ => Err(anyhow!(
                    "the sort order `{}' is not supported: use one such as \"@val_num_desc\"",
                    order.as_bstr()
                ))?,
            };
            entries.push((rank, key.clone(), value.clone()));
        }
        entries.sort_by(
            |((left, left_text), left_key, _), ((right, right_text), right_key, _)| {
                let by_number = if left == right {
                    Ordering::Equal
                } else {
                    left.total_cmp(right)
                };
                by_number.then_with(|| (left_text, left_key).cmp(&(right_text, right_key)))
            },
        );
        if direction == b"desc" {
            entries.reverse();
        }
        Ok(entries
            .into_iter()
            .map(|(_, key, value)| (key, value))
            .collect())
    }
}
