//! Delays stores so that one cut serves several.
//!
//! `a++; b++;` needs two cuts as written, and one if both loads come first. A plain store may wait for a
//! later one in its block if nothing in between may read what it writes, or see the order in any other way.
//! The stores keep their order among themselves.

use kerf_ir::address::Level;
use kerf_ir::memory::{FunctionMemory, Precision};
use kerf_ir::{BlockId, InstId, Op};

/// Each waiting store holds an address and a value in registers.
const MOST_STORES: usize = 8;
/// How many of a block's latest loads a store is compared with.
const WINDOW: usize = 64;

/// Stores to be moved, in order, to just before `last`.
pub struct Cluster {
    pub delayed: Vec<InstId>,
    pub last: InstId,
}

pub fn find(memory: &FunctionMemory) -> Vec<Cluster> {
    memory.control.cfg.order.iter().flat_map(|&block| in_block(memory, block)).collect()
}

fn in_block(memory: &FunctionMemory, block: BlockId) -> Vec<Cluster> {
    let program = memory.program;
    let meet = |first, second| {
        let pairs = memory
            .accesses(first)
            .iter()
            .flat_map(|from| memory.accesses(second).iter().map(move |to| (from, to)));
        let mut conflicts = pairs.flat_map(|(from, to)| memory.conflicts(from, to, Precision::Full));
        conflicts.any(|conflict| conflict.level == Level::SameIteration)
    };
    let persists = |store| {
        memory.accesses(store).iter().any(|access| memory.off_private_stack(access.clone()).is_some())
    };

    let mut clusters = Vec::new();
    // The stores that may still wait, the first of which needs a cut; and how many of them gain by waiting.
    let (mut waiting, mut gaining) = (Vec::new(), 0);
    // The loads that no cut is known to follow.
    let mut loads = Vec::new();
    for id in program[block].insts {
        let inst = &program[id];
        let plain = !inst.flags.volatile && !inst.flags.atomic;
        let ends = match &inst.op {
            Op::Load(_) if plain => waiting.iter().any(|&store| meet(store, id)),
            Op::Store(_) if plain => waiting.len() == MOST_STORES,
            _ if id == program.terminator(block) => true,
            Op::Call(call) => {
                call.attributes.memory.all().any()
                    || !call.attributes.will_return
                    || !call.attributes.no_unwind
            }
            op => {
                matches!(op, Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::Fence | Op::VaArg)
            }
        };
        if ends {
            clusters.extend(
                (gaining > 0)
                    .then(|| Cluster { delayed: waiting[..gaining].to_vec(), last: waiting[gaining] }),
            );
            (waiting, gaining) = (Vec::new(), 0);
        }
        match inst.op {
            Op::Load(_) if plain => loads.push(id),
            Op::Store(_) if plain => {
                let clobbers = persists(id) && loads.iter().rev().take(WINDOW).any(|&load| meet(load, id));
                if clobbers {
                    gaining = waiting.len();
                    loads.clear();
                }
                waiting.extend((clobbers || !waiting.is_empty()).then_some(id));
            }
            _ => {}
        }
    }
    clusters
}
