//! Which variable or allocation an address belongs to.

use std::collections::BTreeMap;
use std::ops::Range;

use kerf_ir::{GlobalId, InstId, Program};

use super::frames::Frames;
use crate::trace::observations::Storage;
use crate::{engine, layout};

/// Each object by its start, with its end.
#[derive(Default)]
pub struct Objects {
    globals: BTreeMap<u64, (u64, GlobalId)>,
    blocks: BTreeMap<u64, (u64, InstId)>,
}

impl Objects {
    pub fn add_global(&mut self, range: Range<u64>, global: GlobalId) {
        self.globals.insert(range.start, (range.end, global));
    }

    pub fn add_block(&mut self, range: Range<u64>, call: InstId) {
        self.blocks.insert(range.start, (range.end, call));
    }

    pub fn remove_block(&mut self, start: u64) {
        self.blocks.remove(&start);
    }

    /// Globals are named at the end, by [`Objects::with_global`], since constructors run before they are known.
    pub fn storage(&self, frames: &Frames, address: u64) -> Storage {
        let local = frames.owner(address).locals.iter().rfind(|(range, _)| range.contains(&address));
        match (local, find(&self.blocks, address)) {
            (Some((range, Storage::Local(alloca, _))), _) => Storage::Local(*alloca, address - range.start),
            (Some((range, Storage::Byval(param, _))), _) => Storage::Byval(*param, address - range.start),
            (_, Some((call, offset))) => Storage::Heap(call, offset),
            _ if address & !3 == engine::errno_address() => Storage::Errno,
            _ => Storage::Address(address),
        }
    }

    /// Whether a hook saves the address, where only some sections persist.
    pub fn is_saved(&self, program: &Program, address: u64) -> bool {
        !program.persistent_sections.is_empty()
            && find(&self.globals, address).map_or_else(
                || find(&self.blocks, address).is_some(),
                |(global, _)| !program.is_in_persistent_section(global),
            )
    }

    pub fn with_global(&self, storage: Storage) -> Storage {
        let Storage::Address(address) = storage else { return storage };
        find(&self.globals, address).map_or(storage, |(global, offset)| Storage::Global(global, offset))
    }
}

/// Whether the address is in a shared library's own variables, or in a standard stream's buffer.
pub fn is_library_state(address: u64) -> bool {
    address >= layout::LIBRARIES || layout::STREAM_BUFFERS.contains(&address)
}

/// The object that holds the address, and the offset in it.
fn find<T: Copy>(objects: &BTreeMap<u64, (u64, T)>, address: u64) -> Option<(T, u64)> {
    let (start, &(end, object)) = objects.range(..=address).next_back()?;
    (address < end).then(|| (object, address - start))
}
