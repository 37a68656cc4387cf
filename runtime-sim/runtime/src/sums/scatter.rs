//! Terms that one thread has yet to add to places in memory, kept exactly until a point at which all are known.
//!
//! Neighbouring places share a page of cells, and a hash table finds the pages. A place is an address and
//! whether it holds a float.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::cell::Cell;
use super::exact::Exact;
use super::list;

const PAGE: usize = 32;
const NARROW: usize = 1 << 63;

#[derive(Clone, Copy)]
#[repr(C)]
struct Page {
    /// The address of the first place, with [`NARROW`].
    key: usize,
    /// Null in an unused entry.
    cells: *mut [Cell; PAGE],
}

/// All zeros is an empty table.
#[repr(C)]
pub struct Scatter {
    pages: *mut Page,
    /// A power of two, and at least twice the count.
    capacity: usize,
    count: usize,
    /// The pages lie within these addresses.
    start: usize,
    end: usize,
    /// The widths of the places, and in the two low bits whether any is not aligned to four bytes.
    kinds: usize,
}

#[inline(always)]
fn width_log2(narrow: bool) -> usize {
    if narrow { 2 } else { 3 }
}

/// The key of a place's page, and the place's position there.
#[inline(always)]
fn locate(address: usize, narrow: bool) -> (usize, usize) {
    let shift = width_log2(narrow);
    (address & !((PAGE - 1) << shift) | if narrow { NARROW } else { 0 }, (address >> shift) % PAGE)
}

impl Scatter {
    pub(super) const EMPTY: Self =
        Self { pages: core::ptr::null_mut(), capacity: 0, count: 0, start: 0, end: 0, kinds: 0 };

    /// The entry that holds the key, or would. The table must not be empty.
    #[inline(always)]
    fn entry(&mut self, key: usize) -> &mut Page {
        let mut at = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        loop {
            // SAFETY: within the capacity.
            let entry = unsafe { &mut *self.pages.add(at & (self.capacity - 1)) };
            if entry.key == key || entry.cells.is_null() {
                return entry;
            }
            at += 1;
        }
    }

    #[inline(always)]
    fn find<'a>(&mut self, address: usize, narrow: bool) -> Option<&'a mut Cell> {
        let (key, at) = locate(address, narrow);
        // SAFETY: a page stays in place until the table is emptied.
        (self.count > 0).then(|| unsafe { self.entry(key).cells.as_mut() })?.map(|cells| &mut cells[at])
    }

    #[inline(always)]
    fn cell<'a>(&mut self, address: usize, narrow: bool) -> &'a mut Cell {
        self.find(address, narrow).unwrap_or_else(|| self.add_page(address, narrow))
    }

    #[inline(never)]
    fn add_page<'a>(&mut self, address: usize, narrow: bool) -> &'a mut Cell {
        let ((key, at), cells) = (locate(address, narrow), list::zeroed::<[Cell; PAGE]>(1));
        if 2 * self.count >= self.capacity {
            let (old, old_capacity) = (self.pages, self.capacity);
            self.capacity = (4 * old_capacity).max(8);
            self.pages = list::zeroed(self.capacity);
            // SAFETY: the old table is this one's, which forgets it.
            unsafe {
                let used = (0..old_capacity).map(|at| *old.add(at)).filter(|page| !page.cells.is_null());
                used.for_each(|page| *self.entry(page.key) = page);
                list::release(old);
            }
        }
        *self.entry(key) = Page { key, cells };
        let start = key & !NARROW;
        self.start = if self.count == 0 { start } else { self.start.min(start) };
        self.end = self.end.max(start + (PAGE << width_log2(narrow)));
        self.kinds |= 1 << width_log2(narrow) | address & 3;
        self.count += 1;
        // SAFETY: just allocated.
        unsafe { &mut (*cells)[at] }
    }

    /// Empties the table, and passes on each place that has terms.
    fn drain(&mut self, mut take: impl FnMut(usize, bool, &mut Cell)) {
        let Self { pages, capacity, .. } = core::mem::replace(self, Self::EMPTY);
        if capacity == 0 {
            return;
        }
        // SAFETY: all of it is this table's, which has forgotten it.
        unsafe {
            for Page { key, cells } in
                (0..capacity).map(|at| *pages.add(at)).filter(|page| !page.cells.is_null())
            {
                let narrow = key & NARROW != 0;
                for (at, cell) in (*cells).iter_mut().enumerate().filter(|(_, cell)| !cell.is_empty()) {
                    take((key & !NARROW) + (at << width_log2(narrow)), narrow, cell);
                    cell.clear();
                }
                list::release(cells);
            }
            list::release(pages);
        }
    }

    /// Takes the terms of another table, for places that lie `offset` bytes further on.
    pub(super) fn merge(&mut self, other: &mut Self, offset: usize) {
        other.drain(|address, narrow, cell| {
            self.cell(address.wrapping_add(offset), narrow).merge(cell, false)
        });
    }
}

/// Adds a cell to its place and empties it. Another team may be adding to the place too.
///
/// # Safety
/// The program was about to add to this place, and has not freed it since.
#[inline(never)]
unsafe fn settle(address: usize, narrow: bool, cell: &mut Cell) {
    // SAFETY: as stated. What is not aligned cannot have been updated atomically.
    unsafe {
        match (narrow, address & ((1 << width_log2(narrow)) - 1)) {
            (true, 0) => {
                let mut sum =
                    |old| Some((cell.rounded_with(f32::from_bits(old).into(), true) as f32).to_bits());
                _ = AtomicU32::from_ptr(address as *mut u32).fetch_update(Relaxed, Relaxed, &mut sum);
            }
            (false, 0) => {
                let mut sum = |old| Some(cell.rounded_with(f64::from_bits(old), false).to_bits());
                _ = AtomicU64::from_ptr(address as *mut u64).fetch_update(Relaxed, Relaxed, &mut sum);
            }
            (true, _) => {
                (address as *mut f32).write_unaligned(cell.rounded_with(read(address, true), true) as f32)
            }
            (false, _) => {
                (address as *mut f64).write_unaligned(cell.rounded_with(read(address, false), false))
            }
        }
    }
    cell.clear();
}

#[inline(always)]
unsafe fn read(address: usize, narrow: bool) -> f64 {
    // SAFETY: the callers' places are alive.
    unsafe {
        if narrow {
            (address as *const f32).read_unaligned().into()
        } else {
            (address as *const f64).read_unaligned()
        }
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn kerf_v1_scatter_add(table: &mut Scatter, place: *mut u8, narrow: u32, term: f64) {
    table.cell(place as usize, narrow != 0).add(term);
}

/// Adds a thread's partial sum to a place, or subtracts it. The sum stays usable.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_scatter_add_sum(
    table: &mut Scatter,
    place: *mut u8,
    narrow: u32,
    negated: u32,
    state: *mut Exact,
) {
    // SAFETY: the pass gives a state of its own.
    let sum = unsafe { Exact::open(state) };
    table.cell(place as usize, narrow != 0).spilled().merge(sum, negated != 0);
}

/// The same for a partial sum in memory, whose terms wait in `partials`. A zero there is no term.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_scatter_add_element(
    table: &mut Scatter,
    place: *mut u8,
    narrow: u32,
    negated: u32,
    partials: &mut Scatter,
    partial: *const u8,
    partial_is_narrow: u32,
) {
    // SAFETY: the program was about to read it.
    let start = unsafe { read(partial as usize, partial_is_narrow != 0) };
    if start.to_bits() << 1 != 0 {
        kerf_v1_scatter_add(table, place, narrow, if negated != 0 { -start } else { start });
    }
    if let Some(terms) =
        partials.find(partial as usize, partial_is_narrow != 0).filter(|cell| !cell.is_empty())
    {
        table.cell(place as usize, narrow != 0).merge(terms, negated != 0);
    }
}

/// Settles the places that overlap some bytes which this thread is about to read or write.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_scatter_touch(table: &mut Scatter, bytes: *const u8, length: usize) {
    let (start, end) = (bytes as usize, bytes as usize + length);
    if end <= table.start || start >= table.end {
        return;
    }
    let step = if table.kinds & 3 == 0 { 4 } else { 1 };
    for narrow in [false, true] {
        let width = 1 << width_log2(narrow);
        let mut address = (start.max(table.start + width - 1) - width + step) & !(step - 1);
        while table.kinds & width != 0 && address < end.min(table.end) {
            if let Some(cell) = table.find(address, narrow).filter(|cell| !cell.is_empty()) {
                // SAFETY: the pass settles a place before anything can free it.
                unsafe { settle(address, narrow, cell) };
            }
            address += step;
        }
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn kerf_v1_scatter_merge(table: &mut Scatter, other: &mut Scatter) {
    table.merge(other, 0);
}

/// Settles every place, and empties the table.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_scatter_finish(table: &mut Scatter) {
    // SAFETY: the pass settles a place before anything can free it.
    table.drain(|address, narrow, cell| unsafe { settle(address, narrow, cell) });
}
