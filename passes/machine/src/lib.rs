//! Machine descriptions, and the one cost model.
//!
//! [`lower`] follows a compiler's back end far enough to count what it would emit, and emits nothing:
//! it selects operations, allocates registers, lays out the frame and the blocks, and times each block.

mod allocate;
mod code;
mod cost;
mod description;
mod frame;
mod intrinsics;
mod layout;
mod library;
mod lower;
mod nearest;
mod prune;
mod region;
mod schedule;
mod select;
pub mod vliw;

pub use cost::*;
pub use description::*;
pub use library::{LibraryCost, Size};
pub use lower::lower;
pub use nearest::nearest;
pub use region::RegionMark;
