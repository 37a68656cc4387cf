//! Whether one instruction can follow another within an iteration.
//!
//! Within an iteration of the innermost loop around both, an inner loop acts as one node, and reverse
//! postorder sorts those nodes topologically. A header reaches all of its loop by forward edges, so
//! forward edges alone show what can follow, once an edge into a loop is taken to lead to its header.

use fixedbitset::FixedBitSet;

use super::Control;
use crate::{BlockId, InstId, Program};

/// In a function of more blocks than this, the arms of a branch are taken to follow one another.
const MOST_BLOCKS: usize = 8192;

pub struct Order {
    /// By rank: the ranks that forward edges lead to.
    reach: Option<Vec<FixedBitSet>>,
}

impl Order {
    pub fn new(control: &Control) -> Self {
        let (cfg, count) = (&control.cfg, control.cfg.order.len());
        let reach = (count <= MOST_BLOCKS).then(|| {
            let mut reach = vec![FixedBitSet::with_capacity(count); count];
            for (rank, &block) in cfg.order.iter().enumerate().rev() {
                let (earlier, later) = reach.split_at_mut(rank + 1);
                let successors = cfg.successors[block].iter().map(|&next| node_rank(control, next, block));
                for next in successors.filter(|&next| next > rank) {
                    earlier[rank].union_with(&later[next - rank - 1]);
                    earlier[rank].insert(next);
                }
            }
            reach
        });
        Self { reach }
    }

    /// Whether `second` can run after `first` in the same iteration of every loop that holds both.
    pub fn can_follow(&self, program: &Program, control: &Control, first: InstId, second: InstId) -> bool {
        let (from, to) = (program[first].block, program[second].block);
        if from == to {
            return first < second;
        }
        let (from, to) = (node_rank(control, from, to), node_rank(control, to, from));
        self.reach.as_ref().map_or(from < to, |reach| reach[from].contains(to))
    }
}

/// The rank of the header of the largest loop that holds `block` and not `other`, or else of `block`.
fn node_rank(control: &Control, block: BlockId, other: BlockId) -> usize {
    let loops = &control.loops;
    let apart = loops.outwards(loops.innermost(block)).take_while(|&id| !loops.contains(id, other));
    control.cfg.rank(apart.last().map_or(block, |id| loops[id].header))
}
