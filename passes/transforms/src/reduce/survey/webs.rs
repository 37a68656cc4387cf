//! Sums that are kept in values.
//!
//! A web is a set of phis, additions and changes of width, each of which stands for a start plus the terms so
//! far. If only the latest of them is ever used, and only to go on, then one accumulator can stand for them all,
//! and only the values that leave the web need rounding.
//!
//! A web grows from the cycle through one loop's phi, and takes in the loops that go on from its result. That
//! keeps a sum whole when it was peeled or unrolled.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::control::LoopId;
use kerf_ir::{BinaryOp, BlockId, CastOp, InstId, Op, Operand};
use petgraph::unionfind::UnionFind;

use super::Code;
use crate::reduce::operations::is_addition;
use crate::reduce::remarks::Refusal;
use crate::walks::reachable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub value: Operand,
    pub negated: bool,
}

/// A term, and the instruction before which it is handed over.
#[derive(Clone, Copy, Debug)]
pub struct Add {
    pub inst: InstId,
    pub term: Term,
}

/// An edge on which a sum begins anew.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub from: BlockId,
    pub to: BlockId,
    pub value: Operand,
}

#[derive(Clone, Debug)]
pub struct Web {
    pub values: BTreeSet<InstId>,
    /// The outermost loops that it goes round.
    pub loops: Vec<LoopId>,
    pub adds: Vec<Add>,
    pub starts: Vec<Start>,
    /// The values that something else uses.
    pub ends: Vec<InstId>,
    /// It is a `float`.
    pub narrow: bool,
}

type Values = BTreeSet<InstId>;

fn is_in(values: &Values, value: Operand) -> bool {
    matches!(value, Operand::Inst(inst) if values.contains(&inst))
}

impl Code<'_, '_> {
    /// The operands of an instruction that may be the sum so far.
    pub(super) fn carried(&self, inst: InstId) -> &[Operand] {
        let operands = &self.program[inst].operands[..];
        match self.program[inst].op {
            Op::Phi(_) | Op::Binary(BinaryOp::FAdd) | Op::Cast(CastOp::FpExt | CastOp::FpTrunc) => operands,
            Op::Binary(BinaryOp::FSub) => &operands[..1],
            _ => &[],
        }
    }

    /// The term of an addition whose other operand is `sum`.
    pub(super) fn term(&self, inst: InstId, sum: Operand) -> Option<Term> {
        let Op::Binary(op) = self.program[inst].op else { return None };
        let value = self.program[inst].operands[usize::from(self.program[inst].operands[0] == sum)];
        Some(Term { value, negated: op == BinaryOp::FSub })
    }

    /// The values on the paths from a loop's phi back to it, along the operands that `through` gives.
    fn cycle<'a>(&'a self, id: LoopId, phi: InstId, through: impl Fn(InstId) -> &'a [Operand]) -> Values {
        let after = reachable([phi], |value| {
            let through = &through;
            let goes_on =
                move |&user: &InstId| self.in_loop(id, user) && through(user).contains(&Operand::Inst(value));
            self.users(value).iter().copied().filter(goes_on)
        });
        let sources = |value| {
            through(value).iter().filter_map(|&operand| match operand {
                Operand::Inst(inst) if after.contains(&inst) => Some(inst),
                _ => None,
            })
        };
        reachable(sources(phi), sources)
    }

    /// The values of the sum that a phi carries round its loop, or why that cannot be rewritten. `None` if it
    /// carries no sum.
    pub fn sum_cycle(&self, id: LoopId, phi: InstId) -> Option<Result<Values, Refusal>> {
        let program = self.program;
        self.holds_reals(Operand::Inst(phi)).then_some(())?;
        let cycle = self.cycle(id, phi, |inst| self.carried(inst));
        if !cycle.iter().any(|&inst| matches!(program[inst].op, Op::Binary(_))) {
            return self.other_recurrence(id, phi).map(Err);
        }
        let Some(bits) = self.real_bits(Operand::Inst(phi)) else { return Some(Err(Refusal::Vector)) };
        let fault = |&inst: &InstId| {
            let (operands, own_bits) = (&program[inst].operands, self.real_bits(Operand::Inst(inst))?);
            let sums = operands.iter().filter(|&&operand| is_in(&cycle, operand)).count();
            let reads = |&&user: &&InstId| self.in_loop(id, user) && !cycle.contains(&user);
            match program[inst].op {
                _ if !matches!(own_bits, 32 | 64) => Some(Refusal::Type(own_bits)),
                _ if own_bits < bits => Some(Refusal::Read(inst)),
                Op::Phi(_) if inst != phi && sums < operands.len() => Some(Refusal::Restarted(inst)),
                Op::Binary(_) if sums > 1 => Some(Refusal::Read(inst)),
                _ => self.users(inst).iter().find(reads).map(|&reader| Refusal::Read(reader)),
            }
        };
        let fault = cycle
            .iter()
            .find_map(fault)
            .or_else(|| self.preheader(id).is_none().then_some(Refusal::Irregular));
        Some(fault.map_or(Ok(cycle), Err))
    }

    /// Where to report a cycle.
    pub fn first_addition(&self, id: LoopId, phi: InstId) -> InstId {
        let cycle = self.cycle(id, phi, |inst| &self.program[inst].operands);
        let adds = |&&inst: &&InstId| is_addition(self.handles.insts[inst]);
        cycle.iter().find(adds).copied().unwrap_or(phi)
    }

    /// A sum that is spelt in a way that cannot be rewritten.
    fn other_recurrence(&self, id: LoopId, phi: InstId) -> Option<Refusal> {
        let program = self.program;
        let is_strict = |inst| self.callee(inst).starts_with("llvm.experimental.constrained.");
        let is_fused = |inst| self.callee(inst).starts_with("llvm.fma.");
        let cycle = self.cycle(id, phi, |inst| match program[inst].op {
            Op::Select => &program[inst].operands[1..],
            Op::InsertElement
            | Op::ExtractElement
            | Op::ShuffleVector
            | Op::InsertValue(_)
            | Op::ExtractValue(_) => &program[inst].operands,
            _ if is_fused(inst) => &program[inst].operands[2..3],
            _ if is_strict(inst) => program[inst].arguments(),
            _ => self.carried(inst),
        });
        let adds = |&&inst: &&InstId| {
            let is_strict_sum =
                ["fadd.", "fsub.", "fmuladd."].iter().any(|name| self.callee(inst).contains(name));
            matches!(program[inst].op, Op::Binary(_)) || is_fused(inst) || is_strict_sum
        };
        let &add = cycle.iter().find(adds)?;
        Some(match self.real_bits(Operand::Inst(phi)) {
            _ if is_strict(add) => Refusal::Strict,
            None => Refusal::Vector,
            _ if is_fused(add) => Refusal::Fused(add),
            _ => Refusal::Restarted(
                cycle.iter().copied().find(|&inst| matches!(program[inst].op, Op::Select)).unwrap_or(add),
            ),
        })
    }

    /// Checks that these values are a web, by following which of them is the latest along every path.
    fn web(&self, values: Values, loops: Vec<LoopId>) -> Option<Web> {
        let program = self.program;
        let (mut adds, mut starts) = (Vec::new(), Vec::new());
        for &inst in &values {
            let foreign = program[inst].incoming().filter(|&(value, _)| !is_in(&values, value));
            starts.extend(foreign.map(|(value, from)| Start { from, to: program[inst].block, value }));
            if matches!(program[inst].op, Op::Binary(_)) {
                let &sum = self.carried(inst).iter().find(|&&operand| is_in(&values, operand))?;
                adds.push(Add {
                    inst,
                    term: self.term(inst, sum).filter(|term| !is_in(&values, term.value))?,
                });
            }
        }
        starts.dedup_by_key(|start| (start.from, start.to));
        let is_used = |&inst: &InstId| self.users(inst).iter().any(|user| !values.contains(user));
        let ends: Vec<_> = values.iter().copied().filter(is_used).collect();
        let bits = self.real_bits(Operand::Inst(*values.iter().find(|&&inst| program[inst].is_phi())?));
        let is_final = |&end: &InstId| {
            program[end].is_phi() && !self.users(end).iter().any(|user| values.contains(user))
        };
        let can_split = |start: &Start| program.ends_in_branch(start.from);
        let mut phis = values.iter().filter(|&&inst| program[inst].is_phi());
        let is_sound = ends.iter().all(is_final)
            && starts.iter().all(can_split)
            && phis.all(|&phi| self.real_bits(Operand::Inst(phi)) == bits);
        let web = Web { values, loops, adds, starts, ends, narrow: bits == Some(32) };
        (is_sound && web.uses_only_latest(self, &[])).then_some(web)
    }
}

impl Web {
    /// A change of width stands for the same terms as its operand.
    fn source(&self, code: &Code, mut value: InstId) -> InstId {
        while let (Op::Cast(_), Some(&Operand::Inst(operand))) =
            (&code.program[value].op, code.program[value].operands.first())
        {
            value = operand;
        }
        value
    }

    /// Whether each of the web's own uses of a value, and each of `uses` before its instruction, is of the latest.
    pub fn uses_only_latest(&self, code: &Code, uses: &[(InstId, InstId)]) -> bool {
        let (program, cfg) = (code.program, &code.control.cfg);
        let steps = |block: BlockId| {
            let range = program[block].insts;
            let own = self.values.range(range.first()..=range.last()).copied();
            own.filter(|&inst| !matches!(program[inst].op, Op::Cast(_)))
        };
        // The value that is the latest on every path out of these blocks, if there is one.
        let latest_after = |blocks: &[BlockId]| {
            let last = |block| steps(block).next_back();
            let earlier =
                |block| cfg.predecessors[block].iter().copied().filter(move |_| last(block).is_none());
            let reached = reachable(blocks.iter().copied(), earlier).into_iter();
            let mut found = reached.filter(|&block| last(block).is_some() || block == cfg.entry()).map(last);
            let first = found.next()?;
            first.filter(|_| found.all(|other| other == first))
        };
        let before = |inst: InstId| {
            let block = program[inst].block;
            steps(block).rfind(|&step| step < inst).or_else(|| latest_after(&cfg.predecessors[block]))
        };
        let own = |value| match value {
            Operand::Inst(inst) if self.values.contains(&inst) => Some(self.source(code, inst)),
            _ => None,
        };
        let is_right = |&inst: &InstId| match program[inst].op {
            Op::Phi(_) => {
                steps(program[inst].block).next() == Some(inst)
                    && program[inst]
                        .incoming()
                        .all(|(value, from)| own(value).is_none() || latest_after(&[from]) == own(value))
            }
            Op::Binary(_) => program[inst].operands.iter().find_map(|&value| own(value)) == before(inst),
            _ => true,
        };
        self.values.iter().all(is_right) && uses.iter().all(|&(value, inst)| before(inst) == Some(value))
    }
}

pub fn find(code: &Code) -> (Vec<Web>, Vec<(LoopId, InstId, Refusal)>) {
    let (mut cores, mut refused, mut taken) = (Vec::new(), Vec::new(), Values::new());
    // A loop comes before those inside it, which have sums of their own only if it has none.
    for (id, shape) in code.control.loops.loops.iter() {
        for phi in code.program.phis(shape.header) {
            let Some(cycle) = code.sum_cycle(id, phi).filter(|_| !taken.contains(&phi)) else { continue };
            let core = cycle.and_then(|mut values| {
                let leaving = values
                    .iter()
                    .flat_map(|&value| code.users(value))
                    .filter(|&&user| !code.in_loop(id, user));
                values.extend(leaving.copied().collect::<Vec<_>>());
                let is_closed =
                    values.iter().all(|&inst| code.in_loop(id, inst) || code.program[inst].is_phi());
                let web =
                    (is_closed && values.is_disjoint(&taken)).then(|| code.web(values, vec![id])).flatten();
                web.filter(|web| web.starts.len() == 1).ok_or(Refusal::OldValue)
            });
            match core {
                Ok(web) => {
                    taken.extend(&web.values);
                    cores.push(web);
                }
                Err(refusal) => refused.push((id, phi, refusal)),
            }
        }
    }
    let links = links(code, &cores, &taken);
    (join(code, cores, links), refused)
}

/// The phis and additions outside the loops through which a sum goes on to another loop or merges with itself.
fn links(code: &Code, cores: &[Web], taken: &Values) -> Values {
    let program = code.program;
    let is_header =
        |inst: InstId| program[inst].is_phi() && code.control.loops.headed_by(program[inst].block).is_some();
    let is_entry = |inst: InstId| {
        is_header(inst)
            && cores
                .iter()
                .any(|core| core.starts[0].to == program[inst].block && core.values.contains(&inst))
    };
    let mut links = Values::new();
    let mut pending: Vec<_> = cores.iter().flat_map(|core| core.ends.clone()).collect();
    while let Some(value) = pending.pop() {
        let is_link = |&&user: &&InstId| {
            code.carried(user).contains(&Operand::Inst(value)) && !taken.contains(&user) && !is_header(user)
        };
        pending.extend(code.users(value).iter().filter(is_link).filter(|&&user| links.insert(user)));
    }
    loop {
        let goes_on = |value| match value {
            Operand::Inst(inst) if taken.contains(&inst) || links.contains(&inst) => {
                code.users(inst).iter().all(|user| links.contains(user) || is_entry(*user))
            }
            _ => false,
        };
        let is_start = |value| code.is_zero(value) || cores.iter().any(|core| core.starts[0].value == value);
        let holds = |&inst: &InstId| match program[inst].op {
            Op::Phi(_) => {
                let inputs = &program[inst].operands;
                let is_fresh = |value| is_start(value) && !is_in(taken, value) && !is_in(&links, value);
                inputs.iter().any(|&input| goes_on(input))
                    && inputs.iter().all(|&input| goes_on(input) || is_fresh(input))
            }
            _ => {
                let mut sums = program[inst]
                    .operands
                    .iter()
                    .filter(|&&value| is_in(taken, value) || is_in(&links, value));
                matches!((sums.next(), sums.next()), (Some(&sum), None) if goes_on(sum))
                    && goes_on(Operand::Inst(inst))
            }
        };
        let kept: Values = links.iter().copied().filter(holds).collect();
        if kept.len() == links.len() {
            return kept;
        }
        links = kept;
    }
}

/// Joins the sums that the links connect, where the whole is a web too.
fn join(code: &Code, cores: Vec<Web>, links: Values) -> Vec<Web> {
    let range = code.program[code.id].insts;
    let mut sets = UnionFind::<usize>::new(range.len());
    let firsts: Vec<_> =
        cores.iter().map(|core| range.position(*core.values.first().expect("it has a phi"))).collect();
    for (core, &first) in cores.iter().zip(&firsts) {
        core.values.iter().for_each(|&value| _ = sets.union(first, range.position(value)));
    }
    let is_entry =
        |user: &InstId| code.program[*user].is_phi() && cores.iter().any(|core| core.values.contains(user));
    for &value in cores.iter().flat_map(|core| &core.ends).chain(&links) {
        if code.users(value).iter().all(|user| links.contains(user) || is_entry(user)) {
            code.users(value)
                .iter()
                .for_each(|&user| _ = sets.union(range.position(value), range.position(user)));
        }
    }
    let mut groups = BTreeMap::<usize, Vec<Web>>::new();
    cores
        .into_iter()
        .zip(firsts)
        .for_each(|(core, first)| groups.entry(sets.find(first)).or_default().push(core));
    let mut webs = Vec::new();
    for (set, group) in groups {
        let own_links = links.iter().filter(|&&link| sets.find(range.position(link)) == set);
        let values = group.iter().flat_map(|core| &core.values).chain(own_links).copied().collect();
        match code.web(values, group.iter().map(|core| core.loops[0]).collect()) {
            Some(web) => webs.push(web),
            None => webs.extend(group),
        }
    }
    webs.sort_by_key(|web| web.adds[0].inst);
    webs
}
