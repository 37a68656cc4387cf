//! The LLVM boundary and the analyses.
//!
//! [`llvm`] owns and edits modules. A module is read once into a [`Program`], plain data addressed by
//! `u32` ids, and every analysis works on that alone.

pub mod address;
pub mod annotation;
pub mod control;
pub mod gate;
pub mod graph;
pub mod guard;
mod id;
#[allow(unsafe_code)]
pub mod llvm;
pub mod memory;
mod program;
pub mod stream;

pub use id::{Id, IdRange, Table};
pub use program::*;
