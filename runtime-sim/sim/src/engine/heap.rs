//! The program's heap: at fixed addresses, and within the memory limit.
//!
//! Memory from before the program started, such as the dynamic loader's, still belongs to the host's
//! allocator, so a pointer outside the heap is passed on to that.

use std::cell::RefCell;

use std::ffi::c_int;
use std::ptr::null_mut;

use dlmalloc::Dlmalloc;

use super::memory::{PAGE, Region};
use super::{Cause, ChildState, Image, Timing, fatal, set_errno, stand_ins, support};
use crate::{LevelFigures, layout};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
    "malloc" => malloc,
    "calloc" => calloc,
    "realloc" => realloc,
    "reallocarray" => reallocarray,
    "free" => free,
    "memalign" | "aligned_alloc" => memalign,
    "posix_memalign" => posix_memalign,
    "valloc" => valloc,
    "malloc_usable_size" => usable_size,
    }
}

/// Comes right before each block.
#[repr(C, align(16))]
struct Header {
    bytes: usize,
    /// [`LIVE`] while the block is allocated.
    state: u32,
    /// The distance from the allocator's chunk to the block, as a power of two.
    offset_bits: u32,
}

const LIVE: u32 = 0x6b65_7266;
const HEADER: usize = size_of::<Header>();
/// One huge page.
const GROWTH: usize = 2 << 20;
/// No machine has this much, so asking for it fails as it does natively rather than ending the run.
const IMPOSSIBLE: usize = (layout::HEAP.end - layout::HEAP.start) as usize;

struct Pages(RefCell<Region>);

unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        let Ok(start) = self.0.borrow_mut().take(bytes as u64, PAGE) else { return (null_mut(), 0, 0) };
        // Faulting small pages in can take as long as the program's own work.
        unsafe { libc::madvise(start as *mut _, bytes, libc::MADV_HUGEPAGE) };
        (start as *mut u8, bytes, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE as usize
    }
}

struct Heap {
    /// For L1, and for the rest.
    allocators: [Dlmalloc<Pages>; 2],
    allocated: &'static mut [LevelFigures],
    /// The bytes left in L1. A block goes there if it fits when it is allocated.
    l1_room: usize,
    /// The bytes left under the limit.
    room: u64,
}

static HEAP: ChildState<Heap> = ChildState::new();

impl Heap {
    /// Counts a new block, and returns the allocator that is to hold it.
    fn place(&mut self, bytes: usize, offset: usize) -> usize {
        let left = self.l1_room.checked_sub(bytes + offset);
        self.l1_room = left.unwrap_or(self.l1_room);
        let level = usize::from(left.is_none());
        self.allocated[level].heap_blocks += 1;
        self.allocated[level].heap_bytes += bytes as u64;
        level
    }
}

/// The allocator that holds `chunk`.
fn level_of(chunk: *mut u8) -> usize {
    usize::from(!layout::L1_HEAP.contains(&(chunk as u64)))
}

pub fn start(image: &Image, globals: u64, timing: &Timing) {
    let rest = if image.is_narrow { layout::NARROW_HEAP } else { layout::HEAP };
    let allocators = [layout::L1_HEAP, rest].map(|range| {
        let mut allocator = Dlmalloc::new_with_allocator(Pages(RefCell::new(Region::new(range))));
        allocator.set_granularity(GROWTH);
        allocator
    });
    HEAP.set(Heap {
        allocators,
        allocated: unsafe { timing.heap.lend() },
        l1_room: image.l1_room.filter(|_| !image.is_narrow).unwrap_or(0) as usize,
        room: image.options.max_memory,
    });
    claim(globals as usize);
}

pub fn claim(bytes: usize) {
    match HEAP.with(|heap| heap.room.checked_sub(bytes as u64)) {
        Some(room) => HEAP.with(|heap| heap.room = room),
        None => fatal::stop(Cause::MaxMemory),
    }
}

pub fn release(bytes: usize) {
    HEAP.with(|heap| heap.room += bytes as u64);
}

fn out_of_memory() -> *mut u8 {
    set_errno(libc::ENOMEM);
    null_mut()
}

/// Makes a block of a fresh chunk.
fn hand_out(chunk: *mut u8, offset: usize, bytes: usize) -> *mut u8 {
    if chunk.is_null() {
        release(bytes + offset);
        return out_of_memory();
    }
    let block = unsafe { chunk.add(offset) };
    unsafe {
        block.cast::<Header>().sub(1).write(Header { bytes, state: LIVE, offset_bits: offset.ilog2() })
    };
    support::observe(|observer| observer.allocated(block as u64, bytes as u64));
    block
}

/// Ends the life of a block, and returns its chunk.
fn take_back(block: *mut u8) -> *mut u8 {
    let header = header(block);
    let (bytes, offset) = (header.bytes, 1 << header.offset_bits);
    header.state = 0;
    support::observe(|observer| observer.freed(block as u64, bytes as u64));
    release(bytes + offset);
    if layout::L1_HEAP.contains(&(block as u64)) {
        HEAP.with(|heap| heap.l1_room += bytes + offset);
    }
    unsafe { block.sub(offset) }
}

fn header(block: *mut u8) -> &'static mut Header {
    let header = block.cast::<Header>().wrapping_sub(1);
    if !header.is_aligned() || unsafe { (*header).state } != LIVE {
        fatal::stop(Cause::InvalidFree { address: block as u64 });
    }
    unsafe { &mut *header }
}

/// Null is left to the host's allocator, like the host's own blocks.
fn is_simulated(block: *mut u8) -> bool {
    (1..layout::HEAP.end).contains(&(block as u64))
}

pub extern "C" fn memalign(alignment: usize, bytes: usize) -> *mut u8 {
    if bytes.max(alignment) >= IMPOSSIBLE {
        return out_of_memory();
    }
    let offset = alignment.next_power_of_two().max(HEADER);
    claim(bytes + offset);
    let chunk = HEAP.with(|heap| {
        let level = heap.place(bytes, offset);
        unsafe { heap.allocators[level].c_memalign(offset, bytes + offset) }
    });
    hand_out(chunk, offset, bytes)
}

pub extern "C" fn malloc(bytes: usize) -> *mut u8 {
    memalign(HEADER, bytes)
}

extern "C" fn valloc(bytes: usize) -> *mut u8 {
    memalign(PAGE as usize, bytes)
}

extern "C" fn posix_memalign(result: *mut *mut u8, alignment: usize, bytes: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = memalign(alignment, bytes);
    if block.is_null() {
        return libc::ENOMEM;
    }
    unsafe { *result = block };
    0
}

extern "C" fn calloc(count: usize, each: usize) -> *mut u8 {
    let bytes = count.saturating_mul(each);
    let block = malloc(bytes);
    if !block.is_null() {
        clear(block, bytes);
    }
    block
}

/// The whole pages of a large block are given back instead, so that those which the program never uses cost nothing.
fn clear(block: *mut u8, bytes: usize) {
    const LARGE: usize = 32 << 20;
    let (head, page) = (block.align_offset(PAGE as usize), PAGE as usize);
    let whole = if bytes >= LARGE { (bytes - head) / page * page } else { 0 };
    unsafe {
        if whole > 0 && libc::madvise(block.add(head).cast(), whole, libc::MADV_DONTNEED) == 0 {
            block.write_bytes(0, head);
            block.add(head + whole).write_bytes(0, bytes - head - whole);
        } else {
            block.write_bytes(0, bytes);
        }
    }
}

pub extern "C" fn free(block: *mut u8) {
    if is_simulated(block) {
        let chunk = take_back(block);
        HEAP.with(|heap| unsafe { heap.allocators[level_of(chunk)].c_free(chunk) });
    } else {
        unsafe { libc::free(block.cast()) }
    }
}

extern "C" fn usable_size(block: *mut u8) -> usize {
    if is_simulated(block) { header(block).bytes } else { unsafe { libc::malloc_usable_size(block.cast()) } }
}

extern "C" fn realloc(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        return malloc(bytes);
    } else if bytes == 0 {
        free(block);
        return null_mut();
    } else if bytes >= IMPOSSIBLE {
        return out_of_memory();
    } else if !is_simulated(block) {
        return unsafe { libc::realloc(block.cast(), bytes) }.cast();
    }
    let (kept, offset) = (header(block).bytes.min(bytes), 1 << header(block).offset_bits);
    let chunk = take_back(block);
    claim(bytes + offset);
    let chunk = HEAP.with(|heap| unsafe {
        let (from, to) = (level_of(chunk), heap.place(bytes, offset));
        if from == to {
            return heap.allocators[to].c_realloc(chunk, bytes + offset);
        }
        let moved = heap.allocators[to].c_memalign(HEADER, bytes + offset);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(chunk, kept + offset);
            heap.allocators[from].c_free(chunk);
        }
        moved
    });
    if chunk.is_null() {
        fatal::stop(Cause::MaxMemory);
    }
    hand_out(chunk, offset, bytes)
}

extern "C" fn reallocarray(block: *mut u8, count: usize, each: usize) -> *mut u8 {
    realloc(block, count.saturating_mul(each))
}
