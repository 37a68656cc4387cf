//! How often each block and edge runs, per call of the function.
//!
//! Branch probabilities come from `!prof`, or else from heuristics. Each loop, innermost first, is solved
//! for the chance that an iteration is followed by another, which gives its mean trip count (Wu and
//! Larus). That is exact for reducible code and an estimate for irreducible code. Only costs rest on it.

use super::{Cfg, LoopForest, LoopId};
use crate::{BlockId, ConstantKind, Op, Operand, Predicate, Program, Table};

/// Relative weights of edges with no profile.
const USUAL: f64 = 1.0;
const UNLIKELY_EQUALITY: f64 = 0.6;
const LOOP_EXIT: f64 = 1.0 / (Frequencies::USUAL_TRIPS - 1) as f64;
const COLD: f64 = 1.0 / 2048.0;

/// A profile's weight for an edge that it never saw, so that nothing is quite free.
const UNSEEN: f64 = 0.01;
const MOST_TRIPS: f64 = 1e9;
const MOST_FREQUENT: f64 = 1e18;

pub struct Frequencies {
    blocks: Table<BlockId, f64>,
    /// The probability of each edge into a block, in the order of its predecessors.
    incoming: Table<BlockId, Vec<(BlockId, f64)>>,
}

impl Frequencies {
    pub const USUAL_TRIPS: u64 = 32;

    pub fn new(program: &Program, cfg: &Cfg, loops: &LoopForest) -> Self {
        Self::with_trips(program, cfg, loops, |_| None)
    }

    /// Where there is no profile, a loop for which `trips` has a number is left that seldom.
    pub(crate) fn with_trips(
        program: &Program,
        cfg: &Cfg,
        loops: &LoopForest,
        trips: impl Fn(LoopId) -> Option<u64>,
    ) -> Self {
        let cold = cold_blocks(program, cfg);
        let mut incoming = Table::filled(cfg.blocks, Vec::<(BlockId, f64)>::new());
        for &block in &cfg.order {
            let trips = loops.innermost(block).and_then(&trips);
            let exit = trips.map_or(LOOP_EXIT, |trips| 1.0 / (trips as f64 - 1.0).max(UNSEEN));
            let weights = edge_weights(program, loops, &cold, block, exit);
            let total: f64 = weights.iter().sum();
            for (&successor, weight) in program[block].successors.iter().zip(weights) {
                match incoming[successor].last_mut() {
                    Some((from, probability)) if *from == block => *probability += weight / total,
                    _ => incoming[successor].push((block, weight / total)),
                }
            }
        }

        let mut trips = Table::filled(loops.loops.ids(), 1.0);
        let mut blocks = Table::filled(cfg.blocks, 0.0);
        for within in loops.loops.ids().iter().rev().map(Some).chain([None]) {
            let body = within.map_or(&cfg.order, |id| &loops[id].blocks);
            let inside = |block| within.is_none_or(|id| loops.contains(id, block));
            blocks[body[0]] = 1.0;
            for &block in &body[1..] {
                let forward = incoming[block]
                    .iter()
                    .filter(|(from, _)| inside(*from) && cfg.rank(*from) < cfg.rank(block));
                let arrivals: f64 = forward.map(|&(from, probability)| blocks[from] * probability).sum();
                blocks[block] =
                    (arrivals * loops.headed_by(block).map_or(1.0, |id| trips[id])).min(MOST_FREQUENT);
            }
            if let Some(id) = within {
                let back = incoming[body[0]].iter().filter(|(from, _)| inside(*from));
                let again: f64 = back.map(|&(from, probability)| blocks[from] * probability).sum();
                trips[id] = 1.0 / (1.0 - again).max(1.0 / MOST_TRIPS);
            }
        }
        for block in cfg.blocks {
            incoming[block].sort_unstable_by_key(|edge| edge.0);
        }
        Self { blocks, incoming }
    }

    pub fn block(&self, block: BlockId) -> f64 {
        self.blocks[block]
    }

    pub fn edge(&self, from: BlockId, to: BlockId) -> f64 {
        let edges = &self.incoming[to];
        edges.binary_search_by_key(&from, |edge| edge.0).map_or(0.0, |at| self.blocks[from] * edges[at].1)
    }
}

/// The blocks that handle an exception or call a cold function, or lead only to such blocks or to
/// `unreachable`.
fn cold_blocks(program: &Program, cfg: &Cfg) -> Table<BlockId, bool> {
    let mut cold = Table::filled(cfg.blocks, false);
    for &block in cfg.order.iter().rev() {
        let successors = &cfg.successors[block];
        cold[block] = !successors.is_empty() && successors.iter().all(|&successor| cold[successor])
            || program[block].insts.iter().any(|inst| match &program[inst].op {
                Op::Call(call) => call.attributes.cold,
                op => matches!(op, Op::Unreachable | Op::LandingPad),
            });
    }
    cold
}

fn edge_weights(
    program: &Program,
    loops: &LoopForest,
    cold: &Table<BlockId, bool>,
    block: BlockId,
    exit: f64,
) -> Vec<f64> {
    if let Some(weights) =
        program[block].weights.as_ref().filter(|weights| weights.iter().any(|&weight| weight > 0))
    {
        return weights.iter().map(|&weight| (weight as f64).max(UNSEEN)).collect();
    }
    let unlikely = unlikely_successor(program, block);
    let weight = |(position, &successor): (usize, &BlockId)| match loops.innermost(block) {
        Some(id) if !loops.contains(id, successor) && !cold[successor] => exit,
        _ if cold[successor] => COLD,
        _ if Some(position) == unlikely => UNLIKELY_EQUALITY,
        _ => USUAL,
    };
    program[block].successors.iter().enumerate().map(weight).collect()
}

/// The successor taken when a value equals zero or a pointer equals another.
fn unlikely_successor(program: &Program, block: BlockId) -> Option<usize> {
    let end = &program[program.terminator(block)];
    let (Op::Br, &[Operand::Inst(condition)]) = (&end.op, &end.operands[..]) else { return None };
    let condition = &program[condition];
    let position = match condition.op {
        Op::ICmp(Predicate::Eq) => 0,
        Op::ICmp(Predicate::Ne) => 1,
        _ => return None,
    };
    let right = condition.operands[1];
    (program.type_of(right).is_pointer() || matches!(program.constant(right), Some(ConstantKind::Int(0))))
        .then_some(position)
}
