//! The ranges of parameters, such as a row length, to which every caller passes a constant.
//!
//! All callers are known when a function is not exported and its address is used only to call it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Interval;
use crate::{ConstantKind, Definition, Operand, ParamId, Program};

/// Of the signed view. A parameter that is absent may be anything.
pub type ArgumentRanges = FxHashMap<ParamId, Interval>;

pub fn argument_ranges(program: &Program) -> ArgumentRanges {
    let (mut ranges, mut taken) = (ArgumentRanges::default(), FxHashSet::default());
    let mut take = |value: Operand| {
        if let Operand::Function(function) = value {
            taken.insert(function);
        }
    };
    for (id, inst) in program.insts.iter() {
        let callee = program.callee(id);
        inst.operands[..inst.operands.len() - usize::from(callee.is_some())]
            .iter()
            .copied()
            .for_each(&mut take);
        for (position, param) in callee.into_iter().flat_map(|callee| program[callee].params).enumerate() {
            let given = inst
                .arguments()
                .get(position)
                .filter(|&&value| program.type_of(value).int_bits() == program[program[param].ty].int_bits());
            let range = given
                .and_then(|&value| program.int(value))
                .map_or(Interval::ALL, |value| Interval::exactly(value.into()));
            ranges.entry(param).and_modify(|known| *known = known.join(range)).or_insert(range);
        }
    }
    program.globals.values().filter_map(|global| global.initializer).for_each(&mut take);
    for constant in program.constants.values() {
        match &constant.kind {
            ConstantKind::Offset { base, .. } => take(*base),
            ConstantKind::Aggregate(parts) => parts.iter().for_each(|part| take(part.1)),
            ConstantKind::Expression(parts) | ConstantKind::Symbol(parts) => {
                parts.iter().copied().for_each(&mut take)
            }
            _ => {}
        }
    }
    ranges.retain(|&param, range| {
        let (id, function) = (program[param].function, &program[program[param].function]);
        let hidden = function.definition == Definition::Exact && !function.exported && !function.is_hook();
        *range != Interval::ALL && hidden && !taken.contains(&id)
    });
    ranges
}
