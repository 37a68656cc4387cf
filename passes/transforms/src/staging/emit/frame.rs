//! The record through which a loop's caller and its stages share values. It begins with the runtime's part.

use std::cell::RefCell;

use kerf_ir::{Operand, Program};
use kerf_runtime::pipeline::Invocation;

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// A value from before the loop.
    Input(Operand),
    /// A header's phi, between batches.
    State(Operand),
    /// A value that is used after the loop.
    Output(Operand),
    /// The number of the exit that was taken.
    Exit,
    /// Where an area of a batch's memory begins, in bytes for each iteration.
    Area(usize),
    /// The address and the size of a buffer that has versions.
    Buffer(usize),
    Bytes(usize),
}

/// Slots are placed as they are first asked for.
#[derive(Default)]
pub struct Frame(RefCell<Vec<(Slot, usize)>>);

impl Frame {
    pub fn offset(&self, program: &Program, slot: Slot) -> usize {
        let known = self.0.borrow().iter().position(|placed| placed.0 == slot);
        let at = known.unwrap_or_else(|| {
            let bytes = match slot {
                Slot::Input(value) | Slot::State(value) | Slot::Output(value) => program.type_of(value).bytes,
                Slot::Exit | Slot::Area(_) | Slot::Buffer(_) | Slot::Bytes(_) => Some(8),
            };
            let end =
                self.bytes() + bytes.expect("the body has only sized values").next_multiple_of(8) as usize;
            self.0.borrow_mut().push((slot, end));
            self.0.borrow().len() - 1
        });
        at.checked_sub(1).map_or(size_of::<Invocation>(), |before| self.0.borrow()[before].1)
    }

    pub fn bytes(&self) -> usize {
        self.0.borrow().last().map_or(size_of::<Invocation>(), |last| last.1)
    }

    pub fn inputs(&self) -> Vec<Operand> {
        self.0
            .borrow()
            .iter()
            .filter_map(|placed| if let Slot::Input(value) = placed.0 { Some(value) } else { None })
            .collect()
    }
}
