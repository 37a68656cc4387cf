//! How long an action takes on a VLIW, and which units it can have.

use super::{Action, Form, MOST_UNIT_KINDS};
use crate::{Class, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub latency: u32,
    pub occupancy: u32,
    /// A bit for each kind of unit that will do, in the order of `vliw.units`. None for a bus transfer.
    pub kinds: u8,
}

impl Timing {
    pub fn each_kind(self) -> impl Iterator<Item = usize> {
        (0..MOST_UNIT_KINDS).filter(move |kind| self.kinds >> kind & 1 != 0)
    }
}

impl Machine {
    pub fn timing(&self, action: Action) -> Timing {
        let vliw = &self.vliw;
        let Some(Form { class, count }) = action.form() else {
            return Timing { latency: vliw.bus_latency, occupancy: vliw.bus_latency, kinds: 0 };
        };
        Timing {
            latency: self.latency.of(class).saturating_mul(count),
            occupancy: vliw.occupancy[&class].saturating_mul(count),
            kinds: vliw.kinds_for(class).fold(0, |bits, kind| bits | 1 << kind),
        }
    }

    /// The cycles by which an access must follow another that may touch the same bytes. A cycle's loads
    /// come before its stores.
    pub fn memory_delay(&self, first: Class, second: Class) -> u32 {
        match (first, second) {
            (Class::Load, _) => 0,
            (_, Class::Load) => self.latency.store,
            _ => 1,
        }
    }
}
