//! Merges phis that always have the same value. Unrolling leaves such twins, and so does a variable that LLVM kept
//! both in a register and in memory. Either would make one sum look like two that read each other.

use kerf_ir::llvm::Value;
use rustc_hash::FxHashSet;

/// A block with more real phis than this keeps them all.
const MOST_PHIS: usize = 64;

pub fn merge<'c>(function: Value<'c>) {
    let reals = |block: kerf_ir::llvm::Block<'c>| {
        block.phis().into_iter().filter(|phi| phi.ty().is_real()).collect::<Vec<_>>()
    };
    let groups: Vec<_> =
        function.blocks().into_iter().map(reals).filter(|phis| phis.len() <= MOST_PHIS).collect();
    // The second of a pair can stand for the first. That is assumed until some edge shows otherwise.
    let pairs = groups
        .iter()
        .flat_map(|phis| phis.iter().flat_map(|&one| phis.iter().map(move |&other| (one, other))));
    let mut pairs: FxHashSet<_> = pairs.filter(|(one, other)| one.ty() == other.ty()).collect();
    loop {
        let holds = |&(one, other): &(Value<'c>, Value<'c>)| {
            let others = other.incoming();
            one.incoming().into_iter().all(|(value, block)| {
                let agrees = |entry: &(Value<'c>, _)| {
                    entry.1 == block && (entry.0 == value || pairs.contains(&(value, entry.0)))
                };
                value.is_undefined() || others.iter().any(agrees)
            })
        };
        let kept: FxHashSet<_> = pairs.iter().copied().filter(holds).collect();
        if std::mem::replace(&mut pairs, kept).len() == pairs.len() {
            break;
        }
    }
    for mut phis in groups {
        for phi in phis.clone() {
            if let Some(&twin) = phis.iter().find(|&&other| other != phi && pairs.contains(&(phi, other))) {
                phis.retain(|&other| other != phi);
                phi.replace_uses_with(twin);
                phi.erase();
            }
        }
    }
}
