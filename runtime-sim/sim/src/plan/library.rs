//! What calls of library functions are charged, and which of their sizes the run must measure.

use std::collections::BTreeSet;

use kerf_ir::{FuncId, InstId, Operand, Program};
use kerf_machine::{LibraryCost, Size};

use super::{Charge, ChargeKind, Planner};
use crate::cluster::SiteId;

impl Planner<'_> {
    pub(super) fn transfer(&mut self, inst: InstId, charge: &Charge) -> Option<(SiteId, usize)> {
        let (program, ChargeKind::Library { name, .. }) = (self.program, &charge.kind) else { return None };
        let pointers = match name.as_str() {
            "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk" | "__memmove_chk" => 2,
            "memset" | "__memset_chk" => 1,
            _ => return None,
        };
        // The back end also calls these for what is no call of theirs.
        let arguments = program[inst].arguments();
        let is_direct = program[program.callee(inst)?].name.contains(name.as_str())
            && program.type_of(*arguments.get(2)?).int_bits().is_some()
            && arguments[..pointers].iter().all(|&pointer| program.type_of(pointer).is_pointer());
        let sites = self.detail.as_mut().filter(|_| self.has_l3 && is_direct)?;
        Some((sites.add_transfer(program[inst].block, pointers as u32), pointers))
    }

    pub(super) fn library_call(&mut self, inst: InstId, name: &str, mut cost: LibraryCost) -> Charge {
        let (program, call) = (self.program, &self.program[inst]);
        let arguments: Vec<_> = call.arguments().iter().map(|&argument| program.type_of(argument)).collect();
        let can_wait_for_result = call.call().is_some_and(|call| !call.must_tail);
        let result = can_wait_for_result.then_some(&program[call.ty]);
        cost.size = cost.size.filter(|&size| can_measure(size, &arguments, result));
        if let Some(Size::Argument(at)) = cost.size
            && let Some(size @ 0..) = program.int(call.arguments()[at])
        {
            cost = LibraryCost { call: cost.of(size as u64), size: None, ..cost };
        }
        self.library_charge(Some(inst), name, cost)
    }

    pub(super) fn through_pointer(&mut self, id: FuncId) -> Charge {
        let (program, function) = (self.program, &self.program[id]);
        let mut cost = self.machine.library_cost(&function.name);
        let arguments: Vec<_> = function.params.iter().map(|param| &program[program[param].ty]).collect();
        // Variadic arguments can only be passed on by a jump, which leaves no chance to see the result.
        cost.size = cost.size.filter(|&size| {
            !function.variadic && can_measure(size, &arguments, Some(&program[function.returns]))
        });
        let recorded_as = self.detail.as_mut().map(|sites| sites.add_call(cost.call));
        Charge {
            counter: Some(self.new_slot()),
            recorded_as,
            ..self.library_charge(None, &function.name, cost)
        }
    }

    fn library_charge(&mut self, inst: Option<InstId>, name: &str, cost: LibraryCost) -> Charge {
        let units = cost.size.map(|_| self.units(inst, cost.per_kilo_unit));
        Charge::new(ChargeKind::Library { name: name.into(), size: cost.size }, cost.call, units)
    }
}

/// A program may declare a library's name with any signature.
fn can_measure(size: Size, arguments: &[&kerf_ir::Type], result: Option<&kerf_ir::Type>) -> bool {
    let integer = |at: usize| arguments.get(at).is_some_and(|ty| ty.int_bits().is_some());
    let pointer = |at: usize| arguments.get(at).is_some_and(|ty| ty.is_pointer());
    match size {
        Size::Argument(at) => integer(at),
        Size::Product(left, right) => integer(left) && integer(right),
        Size::Result => result.is_some_and(|ty| ty.int_bits().is_some()),
        Size::String(at) => pointer(at),
        Size::ResultString => result.is_some_and(|ty| ty.is_pointer()),
        Size::Searched { limit } => {
            result.is_some_and(|ty| ty.is_pointer()) && pointer(0) && limit.is_none_or(integer)
        }
        Size::Match { limit, .. } => pointer(0) && pointer(1) && limit.is_none_or(integer),
    }
}

pub(super) fn library_functions_pointed_to(program: &Program) -> BTreeSet<FuncId> {
    let in_code = program.insts.values().flat_map(|inst| inst.inputs());
    let in_globals = program.globals.values().flat_map(|global| &global.initializer);
    let in_constants = program.constants.values().flat_map(|constant| constant.kind.parts());
    let library_function = |operand| match operand {
        Operand::Function(id) if !program[id].has_body() && !program[id].is_hook() => Some(id),
        _ => None,
    };
    in_code.chain(in_globals).copied().chain(in_constants).filter_map(library_function).collect()
}
