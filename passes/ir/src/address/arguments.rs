//! The ranges of parameters, such as a row length, to which every caller passes a constant.
//!
//! All callers are known when a function is not exported and its address is used only to call it.

use rustc_hash::FxHashMap;

use super::Interval;
use crate::{Definition, ParamId, Program};

/// Of the signed view. A parameter that is absent may be anything.
pub type ArgumentRanges = FxHashMap<ParamId, Interval>;

pub fn argument_ranges(program: &Program) -> ArgumentRanges {
    let (mut ranges, taken) = (ArgumentRanges::default(), program.functions_pointed_to());
    for (id, inst) in program.insts.iter() {
        let callee = program.callee(id);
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
    ranges.retain(|&param, range| {
        let (id, function) = (program[param].function, &program[program[param].function]);
        let hidden = function.definition == Definition::Exact && !function.exported && !function.is_hook();
        *range != Interval::ALL && hidden && !taken.contains(&id)
    });
    ranges
}
