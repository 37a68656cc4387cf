//! Pointers that lead to the same data, as a container's iterators do.
//!
//! The points-to sets call all that an exported function is given "outside", which is too little to follow one
//! container through a library's methods. So within a function, pointers that flow together form a family, as in
//! Steensgaard's analysis, and so do all that are stored where one family points. A call joins what its callee joins.

use kerf_ir::memory::Analysis;
use kerf_ir::{ConstantKind, FuncId, InstId, Op, Operand, Program, TypeKind};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::walks::callees_first;

pub type Family = usize;

/// A call is followed through so many pointers from each argument.
const DEPTH: usize = 6;

#[derive(Default)]
pub struct Families {
    members: FxHashMap<Operand, Family>,
    sets: UnionFind<Family>,
    /// The pointers that are stored where a family points.
    contents: FxHashMap<Family, Family>,
}

/// What stands for a value in a family, if it can hold a pointer.
fn member(program: &Program, value: Operand) -> Option<Operand> {
    match (value, program.constant(value)) {
        (_, Some(&ConstantKind::Offset { base, .. })) => member(program, base),
        (Operand::Const(_) | Operand::Function(_), _) => None,
        _ => matches!(program.type_of(value).kind, TypeKind::Pointer { .. } | TypeKind::Struct(_))
            .then_some(value),
    }
}

impl Families {
    pub fn new(analysis: &Analysis) -> Self {
        let (program, mut families) = (analysis.program, Self::default());
        let mut returned = FxHashMap::<FuncId, Family>::default();
        for (function, _) in callees_first(analysis) {
            for id in program[function].insts {
                let (inst, called) = (&program[id], analysis.bodies(id));
                let own = families.enter(program, Operand::Inst(id));
                let operands: Vec<_> =
                    inst.operands.iter().map(|&value| families.enter(program, value)).collect();
                match (&inst.op, &operands[..], own) {
                    (Op::Ret, &[Some(value)], _) => {
                        families.join(*returned.entry(function).or_insert(value), value)
                    }
                    (Op::Load(_), &[Some(pointer)], Some(value))
                    | (Op::Store(_), &[Some(value), Some(pointer)], _) => {
                        let contents = families.contents(pointer);
                        families.join(contents, value);
                    }
                    (Op::Call(_), ..) if !called.is_empty() => {
                        for body in called {
                            let params = program[body]
                                .params
                                .iter()
                                .map(|param| families.of(program, Operand::Param(param)));
                            let pairs = params
                                .zip(operands.iter().copied())
                                .chain([(returned.get(&body).copied(), own)]);
                            families.imitate(pairs.filter_map(|(inner, outer)| inner.zip(outer)).collect());
                        }
                    }
                    (_, &[Some(to), Some(from), ..], _)
                        if program.callee_name(id).starts_with("llvm.mem") =>
                    {
                        let [to, from] = [to, from].map(|pointer| families.contents(pointer));
                        families.join(to, from);
                    }
                    (_, _, Some(own)) => {
                        operands.iter().flatten().for_each(|&value| families.join(own, value))
                    }
                    _ => {}
                }
            }
        }
        families
    }

    pub fn of(&self, program: &Program, value: Operand) -> Option<Family> {
        Some(self.sets.find(*self.members.get(&member(program, value)?)?))
    }

    /// Each family that a callee reaches from its parameters, with the caller's.
    pub fn passed(&self, program: &Program, call: InstId, body: FuncId) -> Vec<(Family, Family)> {
        let pairs = program[body].params.iter().zip(program[call].arguments());
        let chains = pairs.map(|(param, &argument)| {
            self.chain(self.of(program, Operand::Param(param))).zip(self.chain(self.of(program, argument)))
        });
        chains.flatten().collect()
    }

    fn chain(&self, first: Option<Family>) -> impl Iterator<Item = Family> {
        let first = first.map(|family| self.sets.find(family));
        std::iter::successors(first, |family| Some(self.sets.find(*self.contents.get(family)?))).take(DEPTH)
    }

    /// Joins the caller's families, the second of each pair, as the callee's are joined.
    fn imitate(&mut self, pairs: Vec<(Family, Family)>) {
        let mut images = FxHashMap::default();
        for (inner, mut outer) in pairs {
            for (depth, inner) in self.chain(Some(inner)).collect::<Vec<_>>().into_iter().enumerate() {
                if depth > 0 {
                    outer = self.contents(outer);
                }
                self.join(*images.entry(inner).or_insert(outer), outer);
            }
        }
    }

    fn enter(&mut self, program: &Program, value: Operand) -> Option<Family> {
        Some(*self.members.entry(member(program, value)?).or_insert_with(|| self.sets.new_set()))
    }

    fn contents(&mut self, family: Family) -> Family {
        *self.contents.entry(self.sets.find_mut(family)).or_insert_with(|| self.sets.new_set())
    }

    fn join(&mut self, one: Family, other: Family) {
        let mut pending = Some((one, other));
        while let Some((one, other)) = pending.take() {
            let [first, second] =
                [one, other].map(|family| self.contents.remove(&self.sets.find_mut(family)));
            self.sets.union(one, other);
            self.contents.extend(first.or(second).map(|contents| (self.sets.find_mut(one), contents)));
            pending = first.zip(second);
        }
    }
}
