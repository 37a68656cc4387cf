//! Orders blocks so that frequent edges fall through, and charges the others their jumps.

use kerf_ir::control::{Control, Frequencies};
use kerf_ir::{BlockId, Op, Program, Table};
use petgraph::unionfind::UnionFind;

use crate::code::Code;
use crate::{BlockCost, Class, Cost, Machine};

/// A returning block of at most this many instructions is copied rather than jumped to.
const COPIED_TAIL: u64 = 2;

pub fn charge_jumps(
    machine: &Machine,
    program: &Program,
    control: &Control,
    frequencies: &Frequencies,
    blocks: &Table<BlockId, BlockCost>,
    code: &mut Code,
) {
    // Unoptimised code keeps every jump.
    let optimised = !program[program[control.cfg.entry()].function].attributes.optnone;
    let next = optimised.then(|| fall_throughs(program, control, frequencies));
    let taken = machine.taken_branch();
    let jump = machine.sequence(Class::Branch, 1) + taken;
    for &from in &control.cfg.order {
        let falls = |to| next.as_ref().is_some_and(|next| next[from] == Some(to));
        match *ordinary_successors(program, from) {
            [to] => {
                let is_empty = |block: BlockId| blocks[block].cost.instructions == 0;
                // A loop of nothing else still needs its jump.
                let spins = |id| control.loops[id].blocks.iter().all(|&block| is_empty(block));
                let bypassed = is_empty(from)
                    && !code.edges.contains_key(&(from, to))
                    && !control.loops.back_edge(from, to).is_some_and(spins);
                let copied = program[to].successors.is_empty() && blocks[to].cost.instructions <= COPIED_TAIL;
                if !(falls(to) || optimised && (bypassed || copied)) {
                    code.charge_edge(from, to, jump);
                }
            }
            [first, second] => {
                let likelier = frequencies.edge(from, first) >= frequencies.edge(from, second);
                let (branched, other) = if falls(second) || likelier && !falls(first) {
                    (first, second)
                } else {
                    (second, first)
                };
                code.charge_edge(from, branched, taken);
                code.charge_edge(from, other, if falls(other) { Cost::default() } else { jump });
            }
            _ if matches!(program[program.terminator(from)].op, Op::IndirectBr) => {
                control.cfg.successors[from].iter().for_each(|&to| code.charge_edge(from, to, taken));
            }
            _ => {}
        }
    }
}

/// The targets of a branch, or where an `invoke` returns to. A switch prices its own jumps.
fn ordinary_successors(program: &Program, block: BlockId) -> &[BlockId] {
    let successors = &program[block].successors[..];
    match (&program[program.terminator(block)].op, successors) {
        (Op::Br, [first, second]) if first == second => &successors[..1],
        (Op::Br, _) => successors,
        (Op::Call(_), _) => &successors[..1],
        _ => &[],
    }
}

/// The block placed after each one, by joining chains along the edges that gain most (Pettis and Hansen).
fn fall_throughs(
    program: &Program,
    control: &Control,
    frequencies: &Frequencies,
) -> Table<BlockId, Option<BlockId>> {
    let blocks = control.cfg.blocks;
    let mut edges = Vec::new();
    for &from in &control.cfg.order {
        match *ordinary_successors(program, from) {
            // Falling through saves the jump as well as its delay.
            [to] => edges.push((2.0 * frequencies.edge(from, to), from, to)),
            ref targets => {
                let forward = targets.iter().filter(|&&to| control.loops.back_edge(from, to).is_none());
                edges.extend(forward.map(|&to| (frequencies.edge(from, to), from, to)));
            }
        }
    }
    edges.sort_by(|first, second| second.0.total_cmp(&first.0));
    let (mut next, mut placed) = (Table::filled(blocks, None), Table::filled(blocks, false));
    let mut chains = UnionFind::new(blocks.len());
    for (_, from, to) in edges {
        if next[from].is_none() && !placed[to] && chains.union(blocks.position(from), blocks.position(to)) {
            (next[from], placed[to]) = (Some(to), true);
        }
    }
    next
}
