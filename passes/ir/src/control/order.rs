//! Whether one instruction can follow another within an iteration.
//!
//! Within an iteration of the innermost loop around both, an inner loop acts as one node, and reverse
//! postorder sorts those nodes topologically. A header reaches all of its loop by forward edges, so
//! forward edges alone show what can follow the loop.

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
                for next in
                    cfg.successors[block].iter().map(|&next| cfg.rank(next)).filter(|&next| next > rank)
                {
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
        let (from, to, loops) = (program[first].block, program[second].block, &control.loops);
        if from == to {
            return first < second;
        }
        let common = loops.common(from, to);
        let inner =
            |block| loops.outwards(loops.innermost(block)).take_while(|&id| Some(id) != common).last();
        let rank = |block: BlockId| control.cfg.rank(inner(block).map_or(block, |id| loops[id].header));
        let enters_at_header = inner(to).is_none_or(|id| loops[id].reducible);
        match &self.reach {
            Some(reach) if enters_at_header => reach[rank(from)].contains(rank(to)),
            _ => rank(from) < rank(to),
        }
    }
}
