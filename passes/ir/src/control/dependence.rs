//! Control dependence: which branches decide whether a block runs.
//!
//! A block depends on a branch when one of the branch's edges leads to it for certain and another may
//! avoid it. Those blocks lie on the post-dominator tree between the edge's target and the branch's own
//! post-dominator. Climbing that path past a loop's header from inside means that the branch decides
//! the loop's next iteration, which is the answer that peeling one iteration would give.

use super::{Cfg, Dominators, LoopForest, LoopId};
use crate::{BlockId, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Controller {
    /// The block that the branch ends.
    pub branch: BlockId,
    /// The loop whose next iteration the branch decides; `None` when it decides the present one.
    pub carried_by: Option<LoopId>,
}

pub struct ControlDependence {
    pub controllers: Table<BlockId, Vec<Controller>>,
}

impl ControlDependence {
    pub fn new(cfg: &Cfg, loops: &LoopForest) -> Self {
        let post = Dominators::post(cfg);
        let mut controllers = Table::filled(cfg.blocks, Vec::new());
        for (branch, target) in cfg.edges().filter(|&(from, _)| cfg.successors[from].len() > 1) {
            let mut carried_by = None;
            for block in post.chain(target).take_while(|&block| Some(block) != post.parent(branch)) {
                carried_by = loops.back_edge(branch, block).or(carried_by);
                let carried_by = carried_by.filter(|&id| loops.contains(id, block));
                controllers[block].push(Controller { branch, carried_by });
            }
        }
        for block in cfg.blocks {
            controllers[block].sort_unstable();
            controllers[block].dedup();
        }
        Self { controllers }
    }
}
