//! The power failures that have struck. Each thread learns of one when it next runs, and all share its count.

use std::collections::BTreeMap;

use super::FaultCounts;

/// Far more than one core meets while it runs ahead of another.
const MOST_KEPT: usize = 1 << 12;

#[derive(Default)]
pub struct Outages {
    /// By time, whether each has been counted as one that waited.
    struck: BTreeMap<u64, bool>,
    /// The time of the last that is no longer kept.
    forgotten: u64,
}

impl Outages {
    /// Whether one strikes a thread that was last looked at by `seen`, when the supply last failed at `latest`.
    pub fn strike(
        &mut self,
        seen: u64,
        latest: u64,
        waits: bool,
        most: u64,
        counts: &mut FaultCounts,
    ) -> bool {
        if latest <= self.forgotten {
            return true;
        }
        if (most == 0 || counts.injected < most) && !self.struck.contains_key(&latest) {
            counts.injected += 1;
            if self.struck.len() == MOST_KEPT {
                self.forgotten = self.struck.pop_first().map_or(0, |(time, _)| time);
            }
            self.struck.insert(latest, false);
        }
        let Some((_, has_waited)) = self.struck.range_mut(seen + 1..=latest).next_back() else {
            return false;
        };
        counts.waited += u64::from(waits && !*has_waited);
        *has_waited |= waits;
        true
    }
}
