//! Accesses whose bytes are certainly overwritten within their own iteration.
//!
//! If every path from an access to the next iteration passes a store of all its bytes, a later iteration
//! depends on that store, and on the access only through it. Likewise an access that every iteration reaches
//! through such a store depends on earlier iterations only through it. The carried edges that this implies
//! are left out of the graph; the order that they stood for is still there, as a path.

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Access, FunctionMemory, Mode};
use crate::address::{Interval, Polynomial, Symbol};
use crate::control::LoopId;
use crate::{BlockId, InstId, Op, Operand};

/// A search that would visit more blocks than this gives up.
const MOST_BLOCKS: usize = 256;
const MOST_STORES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Before,
    After,
}

/// The stores to each base and offset, with their bytes.
type Stores = FxHashMap<(Operand, Polynomial), Vec<(InstId, Interval)>>;

#[derive(Default)]
pub(super) struct Kills {
    stores: OnceCell<Stores>,
    known: RefCell<FxHashMap<(InstId, LoopId, Side), bool>>,
}

impl FunctionMemory<'_> {
    /// Whether a dependence that the loop carries from `first` to `second` always goes through a store.
    pub(crate) fn is_killed(&self, first: &Access, second: &Access, id: LoopId) -> bool {
        let overwritten = |access: &Access, side| {
            let plain = matches!(self.program[access.inst].op, Op::Load(_) | Op::Store(_));
            let search = || self.is_overwritten(access, id, side).unwrap_or(false);
            plain && *self.kills.known.borrow_mut().entry((access.inst, id, side)).or_insert_with(search)
        };
        let understood = self.control.loops[id].reducible && !self.jumps_back;
        understood && (overwritten(first, Side::After) || overwritten(second, Side::Before))
    }

    fn is_overwritten(&self, access: &Access, id: LoopId, side: Side) -> Option<bool> {
        let (program, cfg, loops) = (self.program, &self.control.cfg, &self.control.loops);
        let bytes = &access.place.as_ref()?.bytes;
        let (base, offset) = (bytes.pointer.base, &bytes.pointer.modular);
        let same_address =
            self.stores().get(&(base, offset.clone())).filter(|stores| stores.len() <= MOST_STORES)?;
        let covering =
            same_address.iter().filter(|store| store.0 != access.inst && bytes.extent.within(store.1));
        let stores: Vec<_> = covering.map(|store| store.0).collect();
        let on_side = |&store: &InstId| (store > access.inst) == (side == Side::After);
        if stores.iter().any(|store| program[*store].block == bytes.block && on_side(store)) {
            return Some(true);
        }
        let storing: FxHashSet<_> = stores.iter().map(|&store| program[store].block).collect();
        // The same formula is the same address only until one of its symbols gets a new value.
        let symbols = offset.atoms().map(|atom| atom.symbol).chain([Symbol::Unsigned(base)]);
        let homes: Vec<BlockId> =
            symbols.filter_map(|symbol| self.evolution.home(symbol)).chain([loops[id].header]).collect();

        let (mut seen, mut pending) = (FxHashSet::default(), vec![bytes.block]);
        while let Some(block) = pending.pop() {
            let onwards = if side == Side::After { &cfg.successors[block] } else { &cfg.predecessors[block] };
            for &next in onwards.iter().filter(|&&next| side == Side::Before || loops.contains(id, next)) {
                if homes.contains(if side == Side::After { &next } else { &block })
                    || seen.len() > MOST_BLOCKS
                {
                    return Some(false);
                }
                if !storing.contains(&next) && seen.insert(next) {
                    pending.push(next);
                }
            }
        }
        Some(true)
    }

    fn stores(&self) -> &Stores {
        self.kills.stores.get_or_init(|| {
            let mut stores = FxHashMap::<_, Vec<_>>::default();
            let insts = self.insts().filter(|&inst| matches!(self.program[inst].op, Op::Store(_)));
            for access in
                insts.flat_map(|inst| self.accesses(inst)).filter(|access| access.mode == Mode::Write)
            {
                if let Some(place) = access.place.as_ref().filter(|place| place.certain) {
                    let address = (place.bytes.pointer.base, place.bytes.pointer.modular.clone());
                    stores.entry(address).or_default().push((access.inst, place.bytes.extent));
                }
            }
            stores
        })
    }
}
