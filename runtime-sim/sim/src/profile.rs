//! Writes a run's counts into IR, where LLVM's passes and kerf's read them.

use std::collections::BTreeMap;

use kerf_ir::llvm::Module;

use crate::Profile;
use crate::flow::count_of;

impl Profile {
    /// Sets every function's entry count and every branch's `!prof` weights. `module` must be a copy of
    /// the one that was prepared. A branch that never ran loses the weights that it had.
    pub fn annotate(&self, module: &Module) {
        let (program, handles) = module.read();
        let (weight, count) = (module.context().int_type(32), module.context().int_type(64));
        for (id, profile) in program.bodies().zip(&self.functions) {
            assert_eq!(program[id].name, profile.name, "the profile is of another module");
            handles.functions[id].set_labelled_metadata(
                "prof",
                "function_entry_count",
                &[count.int(profile.calls)],
            );
            let blocks = program[id].blocks;
            for block in blocks.iter().filter(|&block| program[block].successors.len() > 1) {
                let targets: Vec<_> =
                    program[block].successors.iter().map(|&to| blocks.position(to)).collect();
                let weights = weights(&targets, |to| count_of(&profile.edges, blocks.position(block), to));
                let branch = handles.blocks[block].terminator();
                if weights.iter().all(|&weight| weight == 0) {
                    branch.remove_metadata("prof");
                } else {
                    let weights: Vec<_> = weights.into_iter().map(|value| weight.int(value)).collect();
                    branch.set_labelled_metadata("prof", "branch_weights", &weights);
                }
            }
        }
    }
}

/// Cases that share a target share its count. All are scaled to fit in 32 bits, and none down to zero.
fn weights(targets: &[usize], taken: impl Fn(usize) -> u64) -> Vec<u64> {
    let mut left = BTreeMap::new();
    for &target in targets {
        left.entry(target).or_insert((taken(target), 0u64)).1 += 1;
    }
    let scale = left.values().map(|&(count, _)| count.div_ceil(u32::MAX.into())).fold(1, u64::max);
    let share = |target| {
        let (count, cases) = left.get_mut(target).expect("entered above");
        let share = count.div_ceil(*cases);
        (*count, *cases) = (*count - share, *cases - 1);
        share.div_ceil(scale)
    };
    targets.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::weights;

    #[test]
    fn shares_and_scales_weights() {
        assert_eq!(weights(&[0, 1, 0], |target| [7, 2][target]), [4, 2, 3]);
        assert_eq!(weights(&[0, 1, 2], |target| [3 << 32, 1, 0][target]), [3 << 30, 1, 0]);
    }
}
