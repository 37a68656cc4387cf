//! Loops whose stages the programmer has marked, and what a training run learns of them.
//!
//! The pass and the tracer must agree on which stage runs what, and on the names of functions and buffers. Both
//! take that from here, for a module that the pass has put in shape.

mod assignment;
pub mod flows;
mod keys;
pub mod library;
mod markers;
mod reach;

pub use assignment::{Assignment, Link, is_pure};
pub use keys::{Keys, digest, stem};
pub use markers::{MOST_MARKERS, MarkedLoop, Marker, Misplaced, PIN};
pub use reach::{doomed_blocks, endings, functions_within, has_types, may_touch, reads_line, scatters};
