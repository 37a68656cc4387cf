//! Calls, parameters and returns. Each bank has its argument registers; the rest go on the stack.

use kerf_ir::annotation::{QUEUE_RECEIVE, QUEUE_SEND};
use kerf_ir::{Call, InstId, Op, Operand, TypeId};

use super::Selector;
use super::shapes::Scalar;
use super::values::{Facts, Parts, Value};
use crate::code::Role;
use crate::{Bank, Class, LibraryCall, LibraryCost};

/// How many argument registers of each bank are taken.
#[derive(Default)]
struct Taken([u32; 2]);

impl Selector<'_> {
    fn next_argument_register(&self, taken: &mut Taken, bank: Bank) -> Option<u32> {
        let position = taken.0[bank as usize];
        taken.0[bank as usize] += 1;
        (position < self.machine.registers.of(bank).arguments).then_some(position)
    }

    pub fn receive_parameters(&mut self) {
        let mut taken = Taken::default();
        for param in self.function.params {
            let shape = self.shape(self.program[param].ty);
            let parts = self.receive(shape.parts(), &mut taken);
            self.parameters.push(parts);
        }
        while self.function.variadic && self.next_argument_register(&mut taken, Bank::Integer).is_some() {
            self.store_on_stack(Value::Undefined);
            self.code.local_bytes += self.program.pointer_bytes;
        }
    }

    fn receive(&mut self, parts: &[Scalar], taken: &mut Taken) -> Parts {
        let receive = |part: &Scalar| {
            let facts = if part.bits == 32 { Facts::signed(32) } else { Facts::either(part.bits) };
            let reg = self.new_register(part.bank, facts);
            match self.next_argument_register(taken, part.bank) {
                Some(position) => self.emit(Class::Alu, 1, Role::Receive(position), Some(reg), &[]),
                None => self.emit(Class::Load, 1, Role::Pure, Some(reg), &[]),
            }
            Value::Reg(reg)
        };
        parts.iter().map(receive).collect()
    }

    pub fn receive_result(&mut self, ty: TypeId) -> Parts {
        let shape = self.shape(ty);
        self.receive(shape.parts(), &mut Taken::default())
    }

    fn pass(&mut self, values: &[Value]) {
        let mut taken = Taken::default();
        for &value in values {
            match (self.next_argument_register(&mut taken, self.bank(value)), self.recipe(value)) {
                (None, _) => self.store_on_stack(value),
                (Some(_), Some(recipe)) => self.effect(recipe.class, recipe.count, &[]),
                (Some(position), None) if value.reg().is_some() => {
                    self.emit(Class::Alu, 1, Role::Pass(position), None, &[value])
                }
                (Some(_), None) => {}
            }
        }
    }

    fn pass_operands(&mut self, operands: &[Operand]) {
        let mut values = Vec::new();
        for &operand in operands {
            match (&self.parts(operand)[..], self.element_of(operand)) {
                (&[value], Scalar { bank: Bank::Integer, bits }) => values.push(self.normalize(value, bits)),
                (parts, _) => values.extend_from_slice(parts),
            }
        }
        self.pass(&values);
    }

    pub fn call(&mut self, id: InstId, call: &Call) -> Parts {
        let (program, inst) = (self.program, &self.program[id]);
        let callee = program.callee(id).map(|callee| &program[callee]);
        let called = inst.called().expect("the instruction is a call");
        if program.is_cut(id) {
            self.emit(Class::Branch, 0, Role::Cut(id), None, &[]);
            return self.receive_result(inst.ty);
        }
        if let Some(name) = callee.and_then(|callee| callee.intrinsic()) {
            return self.intrinsic(id, name);
        }
        if crate::RegionMark::at(program, id).is_some() {
            // It is no instruction, but nothing is scheduled across it.
            self.effect(Class::Branch, 0, &[]);
            return Parts::new();
        }
        if callee.is_some_and(|callee| [QUEUE_SEND, QUEUE_RECEIVE].contains(&callee.name.as_str())) {
            return self.queue_operation(id);
        }
        if let Some(text) = program.assembly(id) {
            return self.inline_assembly(id, text);
        }
        for bytes in call.arguments.iter().filter_map(|argument| argument.byval) {
            self.list_library_call(
                id,
                "memcpy",
                LibraryCost::fixed(self.machine.library_cost("memcpy").of(bytes)),
            );
            self.code.nodes[self.node].stack_writes +=
                bytes.div_ceil(program.pointer_bytes).min(u32::MAX.into());
        }
        if let Some(callee) = callee.filter(|callee| !callee.has_body()) {
            self.list_library_call(id, &callee.name, self.machine.library_cost(&callee.name));
        }
        let target = self.value(called).reg().map(Value::Reg);
        self.pass_operands(inst.arguments());
        if self.is_tail_call(id) {
            self.emit(Class::Branch, 1, Role::Leave, None, target.as_slice());
            return Parts::new();
        }
        self.emit(Class::Branch, 1, Role::Call, None, target.as_slice());
        self.receive_result(inst.ty)
    }

    /// A call of `name` that the back end makes for instruction `id`.
    pub fn call_helper(&mut self, id: InstId, name: &str, arguments: &[Value], result: &[Scalar]) -> Parts {
        let cost = self.machine.library_cost(name);
        let has_size = self.program[id].arguments().len() > 2;
        self.list_library_call(id, name, LibraryCost { size: cost.size.filter(|_| has_size), ..cost });
        self.pass(arguments);
        self.emit(Class::Branch, 1, Role::Call, None, &[]);
        self.receive(result, &mut Taken::default())
    }

    fn list_library_call(&mut self, inst: InstId, name: &str, cost: LibraryCost) {
        self.library_calls.push(LibraryCall { inst, name: name.to_owned(), cost });
    }

    /// One instruction, in which a constant queue's number is a field.
    fn queue_operation(&mut self, id: InstId) -> Parts {
        let (program, inst) = (self.program, &self.program[id]);
        let operands = inst.arguments().iter().filter(|&&operand| program.constant(operand).is_none());
        let inputs: Parts = operands.flat_map(|&operand| self.parts(operand)).collect();
        let word = (!program[inst.ty].is_void()).then(|| self.new_register(Bank::Integer, Facts::UNKNOWN));
        self.emit(Class::Store, 1, Role::Effect, word, &inputs);
        word.map(Value::Reg).into_iter().collect()
    }

    /// One instruction for each statement, with its operands in registers.
    fn inline_assembly(&mut self, id: InstId, text: &str) -> Parts {
        let inst = &self.program[id];
        let statements = text.split(['\n', ';']).filter(|statement| !statement.trim().is_empty()).count();
        let inputs: Parts = inst.arguments().iter().flat_map(|&operand| self.parts(operand)).collect();
        self.effect(Class::Alu, statements as u32, &inputs);
        let shape = self.shape(inst.ty);
        let output = |part: &Scalar| Value::Reg(self.define(part.bank, Class::Alu, 0, &[], Facts::UNKNOWN));
        shape.parts().iter().map(output).collect()
    }

    /// Whether `id` is a call of a real function that jumps there in place of the return that follows.
    fn is_tail_call(&self, id: InstId) -> bool {
        let (program, inst) = (self.program, &self.program[id]);
        let Some(call) = inst.call().filter(|call| call.tail && !self.function.attributes.optnone) else {
            return false;
        };
        let next = &program[InstId(id.0 + 1)];
        let is_function = match program.callee(id) {
            Some(callee) => program[callee].intrinsic().is_none() && !program[callee].is_hook(),
            None => !matches!(inst.called(), Some(Operand::Const(_))),
        };
        is_function
            && matches!(next.op, Op::Ret)
            && next.operands.iter().all(|&returned| returned == Operand::Inst(id))
            && call.arguments.len() <= self.machine.registers.integer.arguments as usize
    }

    pub fn leave(&mut self, id: InstId) {
        let inst = &self.program[id];
        if id == self.program[inst.block].insts.first() || !self.is_tail_call(InstId(id.0 - 1)) {
            self.pass_operands(&inst.operands);
            self.emit(Class::Branch, 1, Role::Leave, None, &[]);
        }
    }
}
