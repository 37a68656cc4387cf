//! Control flow within one function. Blocks that the entry cannot reach have no edges here.

mod cfg;
mod dependence;
mod dominators;
mod frequencies;
mod iteration;
mod loops;
mod order;

pub use cfg::Cfg;
pub use dependence::{ControlDependence, Controller};
pub use dominators::Dominators;
pub use frequencies::Frequencies;
pub use iteration::Iteration;
pub use loops::{Loop, LoopForest, LoopId, names_loop};
pub use order::Order;

use crate::{FuncId, Program};

/// The control-flow facts that most clients need together.
pub struct Control {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: LoopForest,
}

impl Control {
    pub fn new(program: &Program, function: FuncId) -> Self {
        let cfg = Cfg::new(program, function);
        Self { dominators: Dominators::new(&cfg), loops: LoopForest::new(&cfg), cfg }
    }
}
