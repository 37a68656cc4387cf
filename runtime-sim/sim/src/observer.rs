//! Watching a run from inside.

use kerf_ir::llvm::{Module, Value};

use crate::{engine, instrument};

/// Lives in the child process, so only what [`Observer::finish`] returns reaches the caller. It may
/// allocate freely: its memory is the host's, not the program's.
pub trait Observer {
    /// The program has called [`event_function`] with these arguments.
    fn event(&mut self, site: u64, first: u64, second: u64);

    /// The program or a library has been given a block of the heap.
    fn allocated(&mut self, address: u64, bytes: u64);

    /// `realloc` frees and then allocates, even when the block stays where it is.
    fn freed(&mut self, address: u64, bytes: u64);

    /// The library call in progress has read these bytes. Its own frames may be left out.
    fn library_read(&mut self, address: u64, bytes: u64);

    fn library_wrote(&mut self, address: u64, bytes: u64);

    /// A library has done something whose accesses cannot be reported.
    fn missed(&mut self, what: &str);

    /// Called when the program exits, and not when it fails.
    fn finish(&mut self) -> serde_json::Value;
}

/// The function `void (i64, i64, i64)` through which added code calls [`Observer::event`].
pub fn event_function<'c>(module: &Module<'c>) -> Value<'c> {
    let context = module.context();
    instrument::declare(module, engine::EVENT, context.void_type().function(&[context.int_type(64); 3]))
}
