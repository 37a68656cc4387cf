//! The cutting problem of one function, as plain data: choose points so that every hazard's every path
//! holds one, at the least weight.

use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;
use kerf_ir::{Table, ids};

ids! {
    /// A point's number is above its dominator's.
    pub PointId;
}

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub points: Table<PointId, Point>,
    pub hazards: Vec<Hazard>,
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    /// What a cut here costs; `None` where there can be none.
    pub weight: Option<u64>,
    /// The points from which control comes here without passing a cut that is already settled.
    pub predecessors: Vec<PointId>,
    /// The innermost loop around it. A loop and those inside it have consecutive numbers.
    pub in_loop: Option<u32>,
    /// It lies on a back edge of that loop.
    pub back_edge: bool,
    pub depth: u32,
    pub dominator: Option<PointId>,
}

/// Reads that a write may clobber. A path runs from one of `reads` to `write`, both included.
#[derive(Clone, Debug)]
pub struct Hazard {
    /// The point after each read, in order.
    pub reads: Vec<PointId>,
    /// The point before the write, which can always be cut.
    pub write: PointId,
    pub route: Route,
}

/// The paths on which the reads and the write may touch the same byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Any,
    /// Those that stay in these loops, and take no back edge of the first, which holds the others.
    Iteration(RangeInclusive<u32>),
    /// Those that stay in these loops, and take a back edge of the first at least `laps` times.
    Around {
        loops: RangeInclusive<u32>,
        laps: u8,
    },
}

/// The most laps that a route asks for. A path of two holds a whole iteration, so more would gain nothing.
pub const MOST_LAPS: u8 = 2;

/// A set of points.
pub type Cuts = FixedBitSet;

impl Problem {
    pub fn no_cuts(&self) -> Cuts {
        Cuts::with_capacity(self.points.len())
    }

    pub fn cost(&self, cuts: &Cuts) -> u64 {
        cuts.ones().filter_map(|point| self.points[PointId(point as u32)].weight).sum()
    }
}
