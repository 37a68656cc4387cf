//! Machine descriptions, and the one cost model.

mod cost;
mod description;
mod library;
mod lower;

pub use cost::*;
pub use description::*;
pub use library::{LibraryCost, Size};
pub use lower::lower;
