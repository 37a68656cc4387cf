//! What has happened to a byte that later accesses can depend on.

use kerf_ir::InstId;

use super::position::Position;

/// Fewer reads than this are not worth thinning.
const FEW_READS: usize = 8;

#[derive(Clone, Default)]
pub struct History {
    /// When it was last touched.
    pub time: u64,
    pub write: Option<Position>,
    /// Since `write`; the older first among those that [`History::thin`] takes as alike.
    pub reads: Vec<Position>,
    reads_after_thinning: usize,
    /// The last region that touched it, and that region's first access if it was a read.
    pub region: u64,
    pub exposed: Option<ExposedRead>,
}

#[derive(Clone, Copy)]
pub struct ExposedRead {
    pub inst: InstId,
    /// The time of the instruction, or of the library call around it.
    pub operation: u64,
    pub by_library: bool,
}

impl History {
    /// For a byte that now belongs to a new object. A region can still lose what it read of the old one.
    pub fn forget_dependences(&mut self) {
        *self = Self { region: self.region, exposed: self.exposed, ..Self::default() };
    }

    /// `present` gives the position of the activation at a depth of the stack.
    pub fn add_read<'a>(&mut self, read: &Position, present: impl Fn(usize) -> &'a Position) {
        if self.reads.last().is_some_and(|last| last.time == read.time) {
            return;
        }
        if self.reads.len() >= FEW_READS.max(2 * self.reads_after_thinning) {
            self.thin(present);
        }
        self.reads.push(read.clone());
    }

    pub fn set_write(&mut self, write: &Position) {
        self.write = Some(write.clone());
        self.reads.clear();
        self.reads_after_thinning = 0;
    }

    /// Reads by one instruction that share as many iterations with the present will depend on any later write
    /// at the same level. The first and the last of them have the longest and the shortest distance.
    fn thin<'a>(&mut self, present: impl Fn(usize) -> &'a Position) {
        self.reads.iter_mut().for_each(Position::lift);
        let class = |read: &Position| {
            let depth = read.activation.depth;
            (depth, read.inst, read.shared_iterations(present(depth)))
        };
        self.reads.sort_by_cached_key(|read| (class(read), read.time));
        let classes: Vec<_> = self.reads.iter().map(class).collect();
        let mut is_inner =
            (0..classes.len()).map(|at| at > 0 && classes.get(at + 1) == Some(&classes[at - 1]));
        self.reads.retain(|_| is_inner.next() == Some(false));
        self.reads_after_thinning = self.reads.len();
    }
}
