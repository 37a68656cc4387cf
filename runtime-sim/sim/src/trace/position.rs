//! Where in the whole execution something happened: the chain of calls, and each one's iterations.
//!
//! Positions share their chains, so taking one costs two counts, and a chain lives as long as some byte's
//! history needs it.

use std::cell::RefCell;
use std::rc::Rc;

use kerf_ir::InstId;
use kerf_ir::address::Level;
use kerf_ir::control::LoopId;
use smallvec::SmallVec;

/// One execution of one instruction.
#[derive(Clone)]
pub struct Position {
    pub activation: Rc<Activation>,
    /// Of the innermost loop.
    pub iteration: Option<Rc<Iteration>>,
    pub inst: InstId,
    /// Tells executions apart.
    pub time: u64,
    /// A signal's handler has run since, and no call of the function's accounts for it.
    pub interrupted: bool,
}

pub struct Activation {
    /// Its index in the stack of activations, for as long as it lasts.
    pub depth: usize,
    /// Once it has ended, a call during which it ran.
    ended_within: RefCell<Option<Position>>,
}

pub struct Iteration {
    pub id: LoopId,
    pub outer: Option<Rc<Iteration>>,
    /// 1 in an outermost loop.
    pub depth: u32,
    /// When the loop was entered.
    pub entered: u64,
    pub index: i64,
}

/// Iterations from one position to another: of the carrying loop, then of each loop inside it that holds both.
pub type Distances = SmallVec<[i64; 4]>;

impl Activation {
    pub fn new(depth: usize) -> Rc<Self> {
        Rc::new(Self { depth, ended_within: RefCell::new(None) })
    }

    pub fn end(&self, call: &Position) {
        self.ended_within.replace(Some(call.clone()));
    }
}

/// Unlinks the chain in a loop, since it is as long as the program's recursion was deep.
impl Drop for Activation {
    fn drop(&mut self) {
        let mut next = self.ended_within.take();
        while let Some(mut caller) = next.and_then(|call| Rc::into_inner(call.activation)) {
            next = caller.ended_within.get_mut().take();
        }
    }
}

impl Position {
    /// Becomes the call that held it in the innermost activation that has not ended.
    pub fn lift(&mut self) {
        loop {
            let Some(call) = self.activation.ended_within.borrow().clone() else { return };
            // Halving the path keeps deep recursion from costing its depth for each access.
            if let Some(outer) = &*call.activation.ended_within.borrow() {
                self.activation.end(outer);
            }
            let shortened = self.activation.ended_within.borrow().clone();
            *self = shortened.unwrap_or(call);
        }
    }

    /// How many of its loops are still in the same iteration at `later`, in the same activation.
    pub fn shared_iterations(&self, later: &Self) -> u32 {
        let shared = self.aligned_with(later).find(|(early, late)| std::ptr::eq(*early, *late));
        shared.map_or(0, |(iteration, _)| iteration.depth)
    }

    /// How `later`, in the same activation, relates to this.
    pub fn level(&self, later: &Self) -> (Level, Distances) {
        let (mut distances, mut level) = (Distances::new(), Level::SameIteration);
        for (early, late) in self.aligned_with(later).take_while(|(early, late)| !std::ptr::eq(*early, *late))
        {
            if early.id == late.id {
                distances.push(late.index - early.index);
            }
            if (early.id, early.entered) == (late.id, late.entered) {
                level = Level::CarriedBy(early.id);
            }
        }
        match level {
            Level::SameIteration => distances.clear(),
            Level::CarriedBy(_) => distances.reverse(),
        }
        (level, distances)
    }

    /// The iterations of both at each depth that both reach, outwards.
    fn aligned_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Iteration, &'a Iteration)> {
        let depth = |position: &Self| position.iteration.as_ref().map_or(0, |iteration| iteration.depth);
        let common = depth(self).min(depth(other));
        let outwards = |position: &'a Self| {
            std::iter::successors(position.iteration.as_deref(), |iteration| iteration.outer.as_deref())
                .skip((depth(position) - common) as usize)
        };
        outwards(self).zip(outwards(other))
    }
}
