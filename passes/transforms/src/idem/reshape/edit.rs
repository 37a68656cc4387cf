//! Carries out the actions that delay stores. What is held lives in locals, which LLVM then puts into SSA form.

use kerf_ir::annotation::{TESTED, VERSION};
use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value, ValueMap};
use kerf_ir::{Operand, Predicate, Program};
use rustc_hash::FxHashMap;

use super::delay::{Action, Place, Site};

/// What a load promises of a value that it may now read before that is written.
const PROMISES: [&str; 4] = ["noundef", "dereferenceable", "dereferenceable_or_null", "invariant.group"];
/// Marks the stores that were made to wait, until the module is read again.
pub const RELEASED: &str = "kerf.released";
pub const SCOPES: [&str; 2] = ["alias.scope", "noalias"];

pub struct Editor<'a, 'c> {
    pub module: &'a Module<'c>,
    pub builder: &'a Builder<'c>,
    pub handles: &'a Handles<'c>,
    pub program: &'a Program,
    pub id: kerf_ir::FuncId,
}

/// The locals of a store that waits.
#[derive(Clone, Copy)]
pub struct Slot<'c> {
    pub store: Value<'c>,
    pub address: Value<'c>,
    pub value: Value<'c>,
}

impl<'c> Editor<'_, 'c> {
    pub fn local(&self, ty: Type<'c>) -> Value<'c> {
        let builder = self.module.context().builder();
        builder.position_before(self.handles.blocks[self.entry()].first_insertion_point());
        builder.alloca(ty)
    }

    fn entry(&self) -> kerf_ir::BlockId {
        self.program[self.id].blocks.first()
    }

    pub fn slot(&self, store: Value<'c>) -> Slot<'c> {
        let [value, address] = [0, 1].map(|at| self.local(store.operands()[at].ty()));
        Slot { store, address, value }
    }

    /// Somewhere for a store to go that was never reached.
    pub fn nowhere(&self, store: kerf_ir::InstId) -> Value<'c> {
        let local = self.local(self.handles.value(self.program[store].operands[0]).ty());
        local.aligned(1 << self.program[store].flags.alignment_log2.min(31));
        local
    }

    pub fn address(&self, slot: Slot<'c>) -> Value<'c> {
        self.builder.load(self.module.context().pointer_type(), slot.address)
    }

    fn value(&self, slot: Slot<'c>) -> Value<'c> {
        self.builder.load(slot.store.operands()[0].ty(), slot.value)
    }

    pub fn make(&self, slot: Slot<'c>) {
        let (value, address) = (self.value(slot), self.address(slot));
        let store = self.builder.copy(slot.store);
        store.set_operand(0, value);
        store.set_operand(1, address);
        store.set_labelled_metadata(RELEASED, VERSION, &[]);
        SCOPES.iter().chain(&[TESTED, "llvm.access.group"]).for_each(|kind| store.remove_metadata(kind));
    }

    /// A copy of a load, which may read what is then not used.
    pub fn early_copy(&self, load: Value<'c>) -> Value<'c> {
        let copy = self.builder.copy(load);
        PROMISES.iter().for_each(|kind| copy.remove_metadata(kind));
        copy
    }

    pub fn bytes(&self, value: Operand) -> u64 {
        self.program.type_of(value).bytes.unwrap_or(1)
    }

    /// Whether the two ranges of so many bytes overlap.
    pub fn overlap(&self, mut ranges: [(Value<'c>, u64); 2]) -> Value<'c> {
        let (builder, ty) =
            (self.builder, self.module.context().int_type(8 * self.program.pointer_bytes as u32));
        ranges.sort_by_key(|range| range.1);
        let [small, large] = ranges.map(|range| builder.cast(Opcode::LLVMPtrToInt, range.0, ty));
        let gap = builder.binary(
            Opcode::LLVMAdd,
            builder.binary(Opcode::LLVMSub, small, large),
            ty.int(ranges[0].1 - 1),
        );
        builder.compare(Predicate::Ult, gap, ty.int(ranges[0].1 + ranges[1].1 - 1))
    }

    /// `copies` leads from the instructions that were read to those of each copy. `start` precedes every action.
    pub fn perform(
        &self,
        actions: &[Action],
        copies: &[impl Fn(Value<'c>) -> Value<'c>],
        start: Option<Value<'c>>,
    ) {
        let (builder, bit) = (self.builder, self.module.context().int_type(1));
        let find = |(inst, copy): Site| copies[copy](self.handles.insts[inst]);
        let (mut slots, mut nowhere, mut replaced) =
            (FxHashMap::<Site, Slot>::default(), FxHashMap::default(), Vec::new());
        let any_held = self.local(bit);
        if let Some(start) = start {
            builder.position_before(start);
            builder.store(bit.zero(), any_held);
        }
        for action in actions {
            match action {
                &Action::Hold { store, first } => {
                    let store = find(store);
                    let slot = *slots.entry(first).or_insert_with(|| self.slot(store));
                    if slot.store != store {
                        slot.store.remove_metadata("tbaa");
                    }
                    builder.position_before(store);
                    builder.store(store.operands()[0], slot.value);
                    builder.store(store.operands()[1], slot.address);
                    builder.store(bit.int(1), any_held);
                    replaced.push(store);
                }
                Action::Load { load: site, source, early, selected } => {
                    let load = find(*site);
                    let read = (load.operands()[0], self.bytes(Operand::Inst(site.0)));
                    builder.position_before(load);
                    for store in early {
                        let written =
                            (self.address(slots[store]), self.bytes(self.program[store.0].operands[0]));
                        builder.rarely(self.overlap([read, written]), load, |_| self.make(slots[store]));
                    }
                    let mut value =
                        source.map_or_else(|| self.early_copy(load), |store| self.value(slots[&store]));
                    for slot in selected.iter().map(|store| slots[store]) {
                        value = builder.select(
                            builder.compare(Predicate::Eq, self.address(slot), read.0),
                            self.value(slot),
                            value,
                        );
                    }
                    load.replace_uses_with(value);
                    replaced.push(load);
                }
                Action::Release { place, stores, doubtful } => {
                    let anchor = match *place {
                        Place::Before(site) => find(site),
                        Place::Edge(end, at) => {
                            let from = find(end).block();
                            from.split_edge(from.successors()[at], "release", builder).terminator()
                        }
                    };
                    builder.position_before(anchor);
                    let release = |_| stores.iter().for_each(|store| self.make(slots[store]));
                    match doubtful {
                        true => builder.only_if(builder.load(bit, any_held), anchor, release),
                        false => release(anchor),
                    }
                    builder.store(bit.zero(), any_held);
                }
                Action::Skip { before, stores } => {
                    builder.position_before(find(*before));
                    for store in stores {
                        builder.store(
                            *nowhere.entry(store.0).or_insert_with(|| self.nowhere(store.0)),
                            slots[store].address,
                        );
                    }
                }
            }
        }
        replaced.into_iter().for_each(Value::erase);
    }
}

/// Follows maps in turn.
pub fn through<'a, 'c>(maps: [&'a ValueMap<'c>; 2]) -> impl Fn(Value<'c>) -> Value<'c> + 'a {
    move |value| maps[1].value(maps[0].value(value))
}
