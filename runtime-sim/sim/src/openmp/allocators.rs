//! The `allocate` clause and `omp_alloc`. Every predefined allocator is the program's heap.

use super::begin;
use crate::engine::{heap, program, stand_ins};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "omp_alloc" => allocate,
        "omp_aligned_alloc" => allocate_aligned,
        "omp_calloc" => allocate_zeros,
        "omp_free" => free,
        "__kmpc_alloc" => allocate_variable,
        "__kmpc_aligned_alloc" => allocate_aligned_variable,
        "__kmpc_free" => free_variable,
    }
}

extern "C" fn allocate_aligned(alignment: usize, bytes: usize) -> u64 {
    begin(|keys| keys.task_create);
    if bytes == 0 { 0 } else { heap::memalign(alignment, bytes) as u64 }
}

extern "C" fn allocate(bytes: usize) -> u64 {
    allocate_aligned(1, bytes)
}

extern "C" fn allocate_zeros(count: usize, each: usize) -> u64 {
    let block = allocate(count.saturating_mul(each));
    if block != 0 {
        program::zero(block, (count * each) as u64);
    }
    block
}

extern "C" fn free(block: *mut u8) {
    begin(|keys| keys.task_finish);
    heap::free(block);
}

extern "C" fn allocate_variable(_: i32, bytes: usize) -> u64 {
    allocate(bytes)
}

extern "C" fn allocate_aligned_variable(_: i32, alignment: usize, bytes: usize) -> u64 {
    allocate_aligned(alignment, bytes)
}

extern "C" fn free_variable(_: i32, block: *mut u8) {
    free(block);
}
