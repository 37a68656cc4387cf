//! Adds to the IR what a [`Plan`] asks for. Counting touches only slots and records, which the program cannot
//! name, so it changes nothing that the program computes. Nothing that is added costs cycles.

mod clock;
mod edges;
mod faults;
mod library;
mod locals;
mod records;
mod stack;
mod threads;
mod watch;

use kerf_ir::llvm::{Block, Builder, Handles, Module, Opcode, Type, Value};
use kerf_ir::{BlockId, InstId, Program, Table};

use crate::Level;
use crate::layout::{L1_SECTION, Slot};
use crate::plan::{Charge, FunctionPlan, Plan};
pub use watch::UNWATCHED;

pub fn instrument<'c>(
    module: &Module<'c>,
    program: &Program,
    handles: &Handles<'c>,
    plan: &Plan,
    watches_libraries: bool,
) {
    let editor = Editor::new(module, program, handles, plan, watches_libraries);
    for function in &plan.functions {
        editor.expose(function);
        if let Some(saving) = plan.stack_saving {
            editor.track_stack(function, saving);
        }
        editor.measure_library_calls(function);
        editor.count_sites(function);
        if plan.keeps_time {
            editor.keep_time(function);
        }
        // These two come last, since they change the edges and the blocks.
        let site_numbers = editor.site_numbers(function);
        editor.count_edges(function);
        editor.leave_records(function, &site_numbers);
    }
    for global in plan.placement.iter().flat_map(|placement| &placement.globals) {
        if global.level == Level::L1 {
            handles.globals[global.id].set_section(L1_SECTION);
        }
    }
    editor.add_forwarders();
    if watches_libraries {
        editor.watch_libraries();
    }
    if plan.is_threaded() {
        editor.support_threads();
    }
    if let Some(faults) = &plan.faults {
        program.bodies().filter(|&id| faults.exposed[id]).for_each(|id| editor.move_locals(id));
    }
}

pub fn stack_pointer<'c>(module: &Module<'c>, builder: &Builder<'c>) -> Value<'c> {
    builder.call(module.intrinsic("llvm.stacksave", &[module.context().pointer_type()]), &[])
}

/// The address of the running function's return address, which tells its activations apart.
pub fn return_slot<'c>(module: &Module<'c>, builder: &Builder<'c>) -> Value<'c> {
    builder.call(module.intrinsic("llvm.addressofreturnaddress", &[module.context().pointer_type()]), &[])
}

/// Calls the engine's function `name`, whose parameters have the types of `arguments`.
pub fn call_named<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    name: &str,
    result: Type<'c>,
    arguments: &[Value<'c>],
) -> Value<'c> {
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
    builder.call(module.declare(name, result.function(&types)), arguments)
}

struct Editor<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    plan: &'a Plan,
    watches_libraries: bool,
    /// The source of each edge into a block, with repeats and unreachable ones, as a phi lists them.
    arrivals: Table<BlockId, Vec<BlockId>>,
    builder: Builder<'c>,
    word: Type<'c>,
}

impl<'a, 'c> Editor<'a, 'c> {
    fn new(
        module: &'a Module<'c>,
        program: &'a Program,
        handles: &'a Handles<'c>,
        plan: &'a Plan,
        watches_libraries: bool,
    ) -> Self {
        let context = module.context();
        let mut arrivals = Table::filled(program.blocks.ids(), Vec::new());
        for (from, block) in program.blocks.iter() {
            block.successors.iter().for_each(|&to| arrivals[to].push(from));
        }
        Self {
            module,
            program,
            handles,
            plan,
            watches_libraries,
            arrivals,
            builder: context.builder(),
            word: context.int_type(64),
        }
    }

    fn before(&self, inst: InstId) {
        self.builder.position_before(self.handles.insts[inst]);
    }

    /// `inst` must not end its block.
    fn after(&self, inst: InstId) {
        let inst = self.handles.insts[inst];
        self.builder.position_before(inst.next().expect("the instruction is not a terminator"));
        self.builder.locate_like(inst);
    }

    fn at_start(&self, block: Block<'c>) {
        self.builder.position_before(block.first_insertion_point());
    }

    /// A value that depends on the edge by which `block` was entered. Moves to the start of the block.
    fn by_arrival(&self, block: BlockId, value: impl Fn(BlockId) -> Value<'c>) -> Value<'c> {
        let handle = self.handles.blocks[block];
        self.builder.position_before(handle.instructions()[0]);
        let phi = self.builder.phi(value(self.arrivals[block][0]).ty());
        for &from in &self.arrivals[block] {
            phi.add_incoming(value(from), self.handles.blocks[from]);
        }
        self.at_start(handle);
        phi
    }

    fn pointer(&self, address: Value<'c>) -> Value<'c> {
        self.builder.cast(Opcode::LLVMIntToPtr, address, self.module.context().pointer_type())
    }

    fn load(&self, slot: Slot) -> Value<'c> {
        self.builder.load(self.word, self.pointer(self.word.int(slot.address())))
    }

    fn store(&self, slot: Slot, value: Value<'c>) {
        self.builder.store(value, self.pointer(self.word.int(slot.address())));
    }

    fn sum(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.builder.binary(Opcode::LLVMAdd, left, right)
    }

    fn with_constant(&self, opcode: Opcode, value: Value<'c>, constant: u64) -> Value<'c> {
        self.builder.binary(opcode, value, self.word.int(constant))
    }

    fn add_at(&self, address: Value<'c>, amount: Value<'c>) {
        let pointer = self.pointer(address);
        self.builder.store(self.sum(self.builder.load(self.word, pointer), amount), pointer);
    }

    fn add(&self, slot: Slot, amount: Value<'c>) {
        self.add_at(self.word.int(slot.address()), amount);
    }

    fn call_engine(&self, name: &str, arguments: &[Value<'c>]) {
        call_named(self.module, &self.builder, name, self.module.context().void_type(), arguments);
    }

    fn count_sites(&self, function: &FunctionPlan) {
        for site in function.sites.iter().filter(|site| site.charge.counter.is_some()) {
            self.before(site.inst);
            self.count(&site.charge);
        }
    }

    /// Records one execution of a charge that has a counter of its own.
    fn count(&self, charge: &Charge) {
        if let Some(counter) = charge.counter {
            self.add(counter, self.word.int(1));
            self.spend(self.word.int(charge.each.cycles));
            self.check_limit();
        }
    }

    /// Records the words or bytes that one execution of a charge worked on.
    fn count_units(&self, charge: &Charge, amount: Value<'c>) {
        if let Some(units) = charge.units {
            self.add(units.sum, amount);
            units.recorded_as.inspect(|&site| _ = self.record_site(site, &[amount]));
            self.spend_on_units(amount, units.per_kilo.cycles);
        }
    }
}
