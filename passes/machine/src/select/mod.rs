//! Instruction selection for a load-store machine in the manner of RISC-V: compare-and-branch, one
//! addressing mode (register plus offset), and no conditional move.
//!
//! Each instruction is expanded in full, and its result remembers how it was made. A user that can do the
//! work itself (a load its offset, a branch its comparison) takes the inputs instead, and pruning then
//! drops whatever is left unused.

mod branches;
mod calls;
mod elements;
mod induction;
mod integer;
mod intrinsics;
mod linear;
mod memory;
mod shapes;
mod values;
mod vliw;
mod wide;

use kerf_ir::control::Control;
use kerf_ir::{FuncId, Function, InstId, Op, Operand, Program, Table, TypeId};
use rustc_hash::FxHashMap;

use self::induction::Inductions;
use self::shapes::Shape;
use self::values::{Facts, Parts, Shared, Value};
use crate::code::{Code, Input, NodeId, Phi, Reg};
use crate::{Class, LibraryCall, Machine};

struct Selector<'a> {
    machine: &'a Machine,
    program: &'a Program,
    function: &'a Function,
    control: &'a Control,
    code: &'a mut Code,
    /// The bits in an integer register: those of the module's pointers.
    word: u32,
    /// The node being filled.
    node: NodeId,
    /// The instruction being selected.
    inst: Option<InstId>,
    /// Whether operations stay although nothing seems to use them.
    keep: bool,
    results: Table<InstId, Parts>,
    parameters: Vec<Parts>,
    facts: Table<Reg, Facts>,
    shared: FxHashMap<Shared, Reg>,
    shapes: FxHashMap<TypeId, Shape>,
    inductions: Inductions,
    library_calls: Vec<LibraryCall>,
}

/// Fills `code` with the function's operations.
pub fn select(
    machine: &Machine,
    program: &Program,
    function: FuncId,
    control: &Control,
    code: &mut Code,
) -> Vec<LibraryCall> {
    let function = &program[function];
    let mut selector = Selector {
        machine,
        program,
        function,
        control,
        code,
        word: (program.pointer_bytes * 8).clamp(8, 64) as u32,
        node: NodeId(0),
        inst: None,
        keep: false,
        results: Table::filled(function.insts, Parts::new()),
        parameters: Vec::new(),
        facts: Table::default(),
        shared: FxHashMap::default(),
        shapes: FxHashMap::default(),
        inductions: Inductions::default(),
        library_calls: Vec::new(),
    };
    selector.place_locals();
    selector.receive_parameters();
    for node in selector.code.nodes.ids() {
        selector.fill(node);
    }
    selector.connect_phis();
    selector.finish_inductions();
    selector.library_calls.sort_by_key(|call| call.inst);
    selector.library_calls
}

impl Selector<'_> {
    fn fill(&mut self, node: NodeId) {
        self.node = node;
        let block = self.code.nodes[node].block;
        if self.code.nodes[node].is_preheader {
            return self.find_inductions(block);
        }
        for inst in self.program[block].insts {
            // A shuffle's mask is not known, so neither is which lanes go unused.
            self.keep = self.lanes(self.program[inst].ty).is_some();
            self.inst = Some(inst);
            self.results[inst] = self.instruction(inst);
        }
        (self.keep, self.inst) = (false, None);
    }

    fn instruction(&mut self, id: InstId) -> Parts {
        let inst = &self.program[id];
        if let Some(parts) = self.on_vliw(id) {
            return parts;
        }
        match &inst.op {
            Op::Phi(_) => return self.phi(id),
            Op::Call(call) => return self.call(id, call),
            Op::Alloca { .. } => return self.alloca(id),
            Op::Freeze => return self.parts(inst.operands[0]),
            Op::Ret => self.leave(id),
            Op::Br => self.branch(id),
            Op::Switch(cases) => self.switch(id, cases),
            Op::IndirectBr => self.jump_to_register(inst.operands[0]),
            Op::Resume => return self.call_helper(id, "_Unwind_Resume", &[], &[]),
            Op::Fence => self.effect(Class::Atomic, 1, &[]),
            Op::Unreachable => {}
            Op::LandingPad | Op::Funclet => return self.receive_result(inst.ty),
            _ if self.is_bulk(inst) => return self.bulk(id),
            Op::Load(_) => return self.load(inst),
            Op::Store(_) => self.store(inst),
            Op::AtomicRmw | Op::CmpXchg => return self.atomic(inst),
            Op::VaArg => return self.next_argument(inst),
            _ => return self.compute(id),
        }
        Parts::new()
    }

    fn phi(&mut self, id: InstId) -> Parts {
        let inst = &self.program[id];
        // Loads and constants come extended whichever way is wanted, and 32-bit results sign-extended.
        let extended = inst.operands.iter().all(|&operand| match operand {
            Operand::Inst(input) => matches!(self.program[input].op, Op::Load(_) | Op::Phi(_) | Op::ICmp(_)),
            _ => true,
        });
        let shape = self.shape(inst.ty);
        let define = |part: &shapes::Scalar| {
            let facts =
                if extended || part.bits == 1 { Facts::either(part.bits) } else { self.computed(part.bits) };
            Value::Reg(self.new_register(part.bank, facts))
        };
        shape.parts().iter().map(define).collect()
    }

    fn connect_phis(&mut self) {
        let program = self.program;
        for &block in &self.control.cfg.order {
            for id in program.phis(block) {
                let (first, induction) = (self.code.phis.len(), self.inductions.is_variable(id));
                let defs = self.results[id].iter().filter_map(|part| part.reg());
                self.code.phis.extend(defs.map(|def| Phi { def, inputs: Vec::new(), induction }));
                // A switch gives one input for each of its cases.
                let mut incoming: Vec<_> = program[id].incoming().collect();
                incoming.sort_unstable_by_key(|input| input.1);
                incoming.dedup();
                for (operand, from) in incoming {
                    let Some(from) = self.code.node_of[from] else { continue };
                    for (at, value) in (first..self.code.phis.len()).zip(self.parts(operand)) {
                        let input = value.reg().map(Input::Reg).or(self.recipe(value).map(Input::Constant));
                        self.code.phis[at].inputs.extend(input.map(|input| (from, input)));
                    }
                }
            }
        }
    }
}
