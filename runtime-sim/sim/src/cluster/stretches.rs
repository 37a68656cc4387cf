//! Cuts blocks into stretches, each of which leaves one record at its end.
//!
//! A stretch ends wherever something else may run or read the time: at a call, at a mark of the region of
//! interest, and among threads before an atomic operation. A very long one is cut short too. The cost
//! model's schedule says how much of the block's cost lies before each end.

use std::collections::BTreeMap;

use kerf_ir::{BlockId, ConstantKind, InstId, Op, Operand, Program};
use kerf_machine::{Class, Cost, Exposure, Issue, RegionMark};
use rustc_hash::FxHashMap;

use super::banks::{NARROW, NARROW_BYTES, WIDE};
use super::sites::{Access, MOST_ACCESSES, Owner, Shape, Site, SiteId, Sites};
use crate::layout::STACK;
use crate::plan::FunctionPlan;
use crate::queries::{is_block_write, reads_cycles, returns_twice};

pub struct Stretch {
    pub block: BlockId,
    pub start: InstId,
    /// The record is left right before this instruction.
    pub end: InstId,
    /// `None` if there is nothing to record.
    pub site: Option<SiteId>,
    /// The sites that stand in for `site` after an edge with a cost, by the edge's source.
    pub by_arrival: BTreeMap<BlockId, SiteId>,
    pub pointers: Vec<Operand>,
    /// Whether the engine gets a chance to take the records. No run goes far without passing one that does.
    pub polls: bool,
    pub next: Next,
}

/// What the end of a stretch is, as far as the engine must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Code,
    /// It may call a library.
    Library,
    Atomic,
    Mark(RegionMark),
}

/// The call that comes right before the end of `block`, if the code generator may turn it into a jump.
pub fn tail_call(program: &Program, block: BlockId) -> Option<InstId> {
    let last = program[block].insts.iter().nth_back(1)?;
    let is_function = !program.is_intrinsic_call(last);
    let returns = match program[block].successors[..] {
        [] => matches!(program[program.terminator(block)].op, Op::Ret),
        [next] => is_bare_return(program, next),
        _ => false,
    };
    (program[last].call()?.tail && is_function && returns && RegionMark::at(program, last).is_none())
        .then_some(last)
}

pub fn is_bare_return(program: &Program, block: BlockId) -> bool {
    program[block].insts.iter().all(|inst| program[inst].is_phi() || matches!(program[inst].op, Op::Ret))
}

impl Sites {
    /// Lays the function's code out after that of the functions before it.
    pub fn add_function(&mut self, program: &Program, function: &FunctionPlan) -> Vec<Stretch> {
        let calls = program[function.id].insts.iter().any(|inst| self.ends_stretch(program, inst).is_some());
        let blocks = function.cfg.blocks.iter().filter(|&block| function.cfg.is_reachable(block));
        blocks.flat_map(|block| self.add_block(program, function, block, calls)).collect()
    }

    fn ends_stretch(&self, program: &Program, inst: InstId) -> Option<Next> {
        let for_faults = || self.fault_ends.as_ref().is_some_and(|ends| ends[inst]).then_some(Next::Code);
        self.ends_any_stretch(program, inst).or_else(for_faults)
    }

    /// With faults, code follows every call that need not be a jump.
    pub fn tail_call(&self, program: &Program, block: BlockId) -> Option<InstId> {
        let must = |&call: &InstId| program[call].is_must_tail();
        tail_call(program, block).filter(|call| self.fault_ends.is_none() || must(call))
    }

    fn ends_any_stretch(&self, program: &Program, inst: InstId) -> Option<Next> {
        if self.threaded && program[inst].is_atomic() {
            return Some(Next::Atomic);
        }
        program[inst].call()?;
        if program.assembly(inst).is_some() {
            return RegionMark::at(program, inst).map(Next::Mark);
        }
        match program.callee(inst).map(|callee| &program[callee]) {
            Some(callee) if callee.has_body() || reads_cycles(callee) => Some(Next::Code),
            Some(callee) if callee.is_hook() || callee.intrinsic().is_some() => None,
            _ => Some(Next::Library),
        }
    }

    fn add_block(
        &mut self,
        program: &Program,
        function: &FunctionPlan,
        block: BlockId,
        calls: bool,
    ) -> Vec<Stretch> {
        // Code after a tail call would keep it from being one.
        let last = self.tail_call(program, block).unwrap_or(program.terminator(block));
        let inner = program[block].insts.iter().take_while(|&inst| inst != last);
        let mut accesses = 0;
        let is_end = |&inst: &InstId| {
            accesses += usize::from(matches!(
                program[inst].op,
                Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::Call(_)
            ));
            let is_end = accesses == MOST_ACCESSES || self.ends_stretch(program, inst).is_some();
            accesses *= usize::from(!is_end);
            is_end
        };
        let ends: Vec<_> = inner.filter(is_end).chain([last]).collect();
        let (issues, whole) = (&function.cost.issues[block], function.cost.blocks[block].cost);
        let marks = costs_until(&ends, issues, whole);

        let mut issued = vec![Vec::new(); ends.len()];
        // A queue's instruction is ordered like a store, and goes to no memory.
        let is_on_queue = |inst| crate::pipelines::owns(program.callee_name(inst));
        for issue in
            issues.iter().filter(|issue| issue.class != Class::Branch && !issue.inst.is_some_and(is_on_queue))
        {
            let at = match issue.inst {
                Some(inst) if self.threaded && program[inst].is_atomic() => {
                    ends.partition_point(|&end| end <= inst)
                }
                Some(inst) => ends.partition_point(|&end| end < inst),
                None => marks[1..].partition_point(|mark| mark.instructions <= issue.after.instructions),
            };
            issued[at.min(ends.len() - 1)].push(issue);
        }
        let mut charged = vec![Cost::default(); ends.len()];
        let first_site = function.sites.partition_point(|site| site.block < block);
        for site in function.sites[first_site..].iter().take_while(|site| site.block == block) {
            charged[ends.partition_point(|&end| end < site.inst).min(ends.len() - 1)] += site.charge.each;
        }

        let is_reentry = block == function.cfg.entry()
            || function.loops.headed_by(block).is_some()
            || program[block].insts.iter().any(|inst| matches!(program[inst].op, Op::LandingPad));
        let mut stretches = Vec::new();
        for (at, &end) in ends.iter().enumerate() {
            let (start, cost) = (marks[at], cost_between(marks[at], marks[at + 1]));
            let (site, pointers) = self.code_site(program, &issued[at], start.cycles, cost);
            let (site, owner) = (site.with(charged[at]), Owner { block: Some(block), cost, edge: None });
            let edges = if at == 0 { function.edges_into(block) } else { &[] };
            let by_arrival: BTreeMap<_, _> = edges
                .iter()
                .map(|edge| {
                    let owner = Owner { edge: Some((edge.from, edge.cost)), ..owner };
                    (edge.from, self.add(site.clone().with(edge.cost), owner))
                })
                .collect();
            let polls = if at == 0 { is_reentry } else { returns_twice(program, ends[at - 1]) }
                || calls && matches!(program[end].op, Op::Ret);
            let is_empty = cost + charged[at] == Cost::default() && issued[at].is_empty() && edges.is_empty();
            let site = (polls || !is_empty || self.fault_ends.is_some()).then(|| self.add(site, owner));
            let next = self.ends_stretch(program, end).unwrap_or(Next::Code);
            let start = if at == 0 { program[block].insts.first() } else { InstId(ends[at - 1].0 + 1) };
            stretches.push(Stretch { block, start, end, site, by_arrival, pointers, polls, next });
        }
        stretches
    }

    /// The site of code that begins at the block's cycle `start`, and the pointers in its record.
    fn code_site(
        &mut self,
        program: &Program,
        issues: &[&Issue],
        start: u64,
        cost: Cost,
    ) -> (Site, Vec<Operand>) {
        let mut site = Site::new(Shape::Code, 1, cost);
        site.code = self.code_end..self.code_end.saturating_add(cost.instructions as u32);
        self.code_end = site.code.end;

        // How many pieces each access of the IR is made of, and how many of them have been seen.
        let mut pieces = FxHashMap::<_, (u64, u64)>::default();
        issues.iter().for_each(|issue| pieces.entry((issue.inst, issue.class)).or_default().0 += 1);
        let (mut pointers, mut words) = (Vec::new(), FxHashMap::default());
        site.accesses.start = self.accesses.len() as u32;
        for (position, issue) in (0..).zip(issues) {
            let (class, least) = (Exposure::of(issue.class), Exposure::Alu as usize);
            let count = u64::from(issue.count).min(site.mix[least]);
            site.mix[least] -= count;
            site.mix[class as usize] += count;
            if class != Exposure::Memory {
                continue;
            }
            let cycle =
                issue.after.cycles.saturating_sub(start).min(cost.cycles).try_into().unwrap_or(u32::MAX);
            let Some((pointer, bytes)) = issue.inst.and_then(|inst| accessed(program, inst, issue.class))
            else {
                // A spill, a saved register or a constant. It gets a made-up place on the stack.
                self.accesses.push(Access {
                    offset: STACK.start + 4 * (u64::from(site.code.start) + position),
                    cycle,
                    word: 0,
                    width: NARROW,
                });
                continue;
            };
            let (all, seen) = pieces.get_mut(&(issue.inst, issue.class)).expect("counted above");
            let (piece, size) = if issue.class == Class::Atomic { (0, bytes) } else { (*seen, bytes / *all) };
            *seen += 1;
            let (base, offset) = base_and_offset(program, pointer);
            let word = *words.entry(base).or_insert_with(|| {
                pointers.push(base);
                pointers.len() as u16
            });
            let offset = offset.wrapping_add(piece * size);
            self.accesses.push(Access {
                offset,
                cycle,
                word,
                width: if size > NARROW_BYTES { WIDE } else { NARROW },
            });
        }
        site.accesses.end = self.accesses.len() as u32;
        site.words += pointers.len() as u32;
        (site, pointers)
    }
}

/// What a block has cost at its start, and at each of `ends`. The last of those stands for its end.
pub fn costs_until(ends: &[InstId], issues: &[Issue], whole: Cost) -> Vec<Cost> {
    let mut reached = FxHashMap::default();
    for issue in issues {
        if issue.class == Class::Branch {
            reached.insert(issue.inst, issue.after);
        } else {
            reached.entry(issue.inst).or_insert(issue.after);
        }
    }
    let mut marks = vec![Cost::default()];
    for &end in &ends[..ends.len() - 1] {
        let previous = marks[marks.len() - 1];
        let mark = reached.get(&Some(end)).unwrap_or(&previous);
        marks.push(Cost {
            instructions: mark.instructions.clamp(previous.instructions, whole.instructions),
            cycles: mark.cycles.clamp(previous.cycles, whole.cycles),
        });
    }
    marks.push(whole);
    marks
}

pub fn cost_between(start: Cost, stop: Cost) -> Cost {
    Cost { instructions: stop.instructions - start.instructions, cycles: stop.cycles - start.cycles }
}

/// The pointer that `inst`'s operations of `class` go through, and how many bytes they move together.
fn accessed(program: &Program, inst: InstId, class: Class) -> Option<(Operand, u64)> {
    let operands = &program[inst].operands;
    let length = || Some(program.int(operands[2])? as u64);
    Some(match (&program[inst].op, class) {
        (Op::Load(_), Class::Load) => (operands[0], program[program[inst].ty].bytes?),
        (Op::Store(_), Class::Store) => (operands[1], program.type_of(operands[0]).bytes?),
        (Op::AtomicRmw | Op::CmpXchg, Class::Atomic) => (operands[0], program.type_of(operands[1]).bytes?),
        (Op::Call(_), Class::Store) if is_block_write(program, inst) => (operands[0], length()?),
        (Op::Call(_), Class::Load) if program.calls_intrinsic(inst, &["memcpy", "memmove"]) => {
            (operands[1], length()?)
        }
        _ => return None,
    })
}

/// Accesses at constant distances from one pointer, within its object, share a word of the record.
fn base_and_offset(program: &Program, mut pointer: Operand) -> (Operand, u64) {
    let step = |pointer| match (pointer, program.constant(pointer)) {
        (_, Some(&ConstantKind::Offset { base, bytes })) => Some((base, bytes)),
        (Operand::Inst(inst), _) if program[inst].flags.no_signed_wrap => {
            let (Op::Gep(gep), operands) = (&program[inst].op, &program[inst].operands) else { return None };
            let bytes = operands[1..].iter().zip(&gep.scales).try_fold(gep.offset, |sum, (&index, scale)| {
                Some(sum.wrapping_add(program.int(index)?.wrapping_mul((*scale)?)))
            });
            Some((operands[0], bytes?))
        }
        _ => None,
    };
    // Chains of any length would make this quadratic.
    const MOST_STEPS: usize = 4;
    let mut offset = 0u64;
    for _ in 0..MOST_STEPS {
        let Some((base, bytes)) = step(pointer) else { break };
        (pointer, offset) = (base, offset.wrapping_add_signed(bytes));
    }
    (pointer, offset)
}
