//! A task's descriptor in the program's memory: a header, its private variables, and then the pointers to
//! its shared ones. The offsets are those of every target that can be simulated.

use crate::engine::program::{self, Block};
use crate::engine::{Callback, cores};
use crate::threads;

const SHAREDS: u64 = 0;
const ENTRY: u64 = 8;
const DESTRUCTOR: u64 = 24;
const HEADER_BYTES: u64 = 40;
/// A size is a multiple of its type's alignment, which the call does not give.
const LARGEST_ALIGNMENT: u64 = 64;

#[derive(Clone, Copy)]
pub struct Descriptor {
    block: Block,
    own_bytes: u64,
    shared_bytes: u64,
}

impl Descriptor {
    pub fn new(own_bytes: u64, shared_bytes: u64, entry: Callback) -> Self {
        let own_bytes = own_bytes.max(HEADER_BYTES).next_multiple_of(8);
        let alignment = LARGEST_ALIGNMENT.min(1 << own_bytes.trailing_zeros());
        let descriptor =
            Self { block: Block::new(own_bytes + shared_bytes, alignment), own_bytes, shared_bytes };
        program::zero(descriptor.address(), HEADER_BYTES);
        program::write(descriptor.address() + ENTRY, entry);
        descriptor.link_shareds();
        descriptor
    }

    pub fn duplicate(&self) -> Self {
        let copy = Self::new(self.own_bytes, self.shared_bytes, program::read(self.address() + ENTRY));
        program::copy(copy.address(), self.address(), self.bytes());
        copy.link_shareds();
        copy
    }

    fn link_shareds(&self) {
        let shareds = if self.shared_bytes == 0 { 0 } else { self.address() + self.own_bytes };
        program::write(self.address() + SHAREDS, shareds);
    }

    pub fn address(&self) -> u64 {
        self.block.address
    }

    pub fn bytes(&self) -> u64 {
        self.own_bytes + self.shared_bytes
    }

    /// Runs the task's code, or its next part.
    pub fn run(&self) {
        self.call(ENTRY);
    }

    pub fn destroy_privates(&self) {
        self.call(DESTRUCTOR);
    }

    fn call(&self, field: u64) {
        program::read::<Callback>(self.address() + field).call([threads::current() as u64, self.address()]);
        cores::take_turn();
    }

    pub fn free(self) {
        self.block.free();
    }
}
