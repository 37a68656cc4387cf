//! What transformed programs link, and `kerf.h`.
//!
//! Each folder here is a part: portable code that calls only the C library and exports only `kerf_*`.
//! `scripts/runtime` compiles it to IR for no particular target, which is committed, so that neither
//! loading it nor any simulated figure depends on the version of Rust. Programs run that IR; the modules
//! are compiled here for their tests, and for the layouts that passes share with them.

#![cfg_attr(not(test), no_std)]
#![allow(unsafe_code)]

pub mod pipeline;
pub mod sums;

pub const HEADER: &str = include_str!("../include/kerf.h");

/// A folder of this crate as LLVM IR, fit for any 64-bit little-endian target.
pub struct Part {
    pub name: &'static str,
    pub ir: &'static str,
}

pub const PARTS: &[Part] = &include!(concat!(env!("OUT_DIR"), "/parts.rs"));

/// How many doubles a vector register holds. In the IR this is a call of `kerf_vector_lanes`, which
/// becomes a constant: 8, 4 or 2 in the copies of a function named `kerf_*_per_isa`, 2 elsewhere, and 1 on
/// a simulated core that has no vectors.
pub fn vector_lanes() -> usize {
    2
}
