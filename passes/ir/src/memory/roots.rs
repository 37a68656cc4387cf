//! Where each pointer of a function comes from, and which of those sources it lets out of sight.
//!
//! This tells apart what a module-wide analysis merges: this call's local from the last one's, and a
//! `noalias` parameter from everything else. A pointer is followed through offsets, phis and selects; any
//! other use that could copy it captures its roots.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::library::{Parameter, Returns};
use super::{Analysis, Behaviour};
use crate::address::Evolution;
use crate::{CastOp, ConstantKind, Inst, InstId, Op, Operand, Program, Table};

/// A phi or select of more roots than this is a root itself.
const MOST_ROOTS: usize = 4;

pub(super) type RootList = SmallVec<[Operand; 2]>;

pub(super) struct Roots {
    /// `None` for an instruction that is its own root.
    derived: Table<InstId, Option<RootList>>,
    pub captured: FxHashSet<Operand>,
}

/// The operands that a pointer instruction passes on.
fn sources<'p>(program: &Program, id: InstId, inst: &'p Inst) -> Option<&'p [Operand]> {
    program[inst.ty].is_pointer().then_some(())?;
    match inst.op {
        Op::Phi(_) => Some(&inst.operands),
        Op::Select => Some(&inst.operands[1..]),
        // An offset from null is an integer in disguise.
        Op::Gep(_) if matches!(program.constant(inst.operands[0]), Some(ConstantKind::Zero)) => None,
        Op::Gep(_) | Op::Freeze | Op::Cast(CastOp::AddrSpaceCast) => Some(&inst.operands[..1]),
        Op::Call(_) if program.calls_intrinsic(id, &["threadlocal.address"]) => Some(&inst.operands[..1]),
        _ => None,
    }
}

impl Roots {
    pub fn new(analysis: &Analysis, evolution: &Evolution) -> Self {
        let program = analysis.program;
        let insts = || evolution.insts();
        let derived = Table::from_fn(program[evolution.function].insts, |id| {
            sources(program, id, &program[id]).map(|_| RootList::new())
        });
        let mut roots = Self { derived, captured: FxHashSet::default() };
        let passing: Vec<_> =
            insts().filter_map(|id| Some((id, sources(program, id, &program[id])?))).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &(id, sources) in &passing {
                let Some(mut list) = roots.derived[id].clone() else { continue };
                let before = list.len();
                for root in sources.iter().flat_map(|&source| roots.of(program, source)) {
                    if !list.contains(&root) && list.len() <= MOST_ROOTS {
                        list.push(root);
                    }
                }
                changed |= list.len() > before;
                roots.derived[id] = (list.len() <= MOST_ROOTS).then_some(list);
            }
        }
        for id in insts() {
            for position in roots.captured_operands(analysis, id) {
                roots.captured.extend(roots.of(program, program[id].operands[position]));
            }
        }
        roots
    }

    /// Empty for null.
    pub fn of(&self, program: &Program, pointer: Operand) -> RootList {
        match (pointer, program.constant(pointer)) {
            (Operand::Inst(inst), _) => self.derived[inst].clone().unwrap_or_else(|| smallvec![pointer]),
            (_, Some(ConstantKind::Zero | ConstantKind::Undefined)) => RootList::new(),
            (_, Some(&ConstantKind::Offset { base: base @ Operand::Global(_), .. })) => smallvec![base],
            _ => smallvec![pointer],
        }
    }

    pub fn captured_operands(&self, analysis: &Analysis, id: InstId) -> SmallVec<[usize; 2]> {
        let (program, inst) = (analysis.program, &analysis.program[id]);
        let pointers = (0..inst.operands.len()).filter(|&at| program.type_of(inst.operands[at]).is_pointer());
        match &inst.op {
            _ if self.derived[id].is_some() => SmallVec::new(),
            Op::Load(_) | Op::ICmp(_) | Op::VaArg => SmallVec::new(),
            Op::Store(_) => pointers.filter(|&at| at == 0).collect(),
            Op::AtomicRmw | Op::CmpXchg => pointers.filter(|&at| at != 0).collect(),
            Op::Call(call) => {
                let Some(callee) = program.callee(id) else { return pointers.collect() };
                let arguments = pointers
                    .filter(|&at| call.arguments.get(at).is_some_and(|passing| passing.byval.is_none()));
                match analysis.behaviour(callee) {
                    Behaviour::Inert | Behaviour::StartsArguments => SmallVec::new(),
                    Behaviour::Body => {
                        arguments.filter(|&at| analysis.summaries.captures(callee, at)).collect()
                    }
                    Behaviour::Opaque => arguments.filter(|&at| !call.arguments[at].no_capture).collect(),
                    Behaviour::Library(model) => {
                        let uses = model.uses(program, inst.arguments());
                        let returned = program[inst.ty].is_pointer()
                            && matches!(model.returns, Returns::IntoFirst | Returns::NewOrFirst);
                        let first = returned || uses.contains(&Parameter::End);
                        arguments
                            .filter(|&at| {
                                at == 0 && first || matches!(uses[at], Parameter::Kept | Parameter::Sorted)
                            })
                            .collect()
                    }
                }
            }
            _ => pointers.collect(),
        }
    }
}
