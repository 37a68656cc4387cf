//! The accumulators that the `reduce` pass calls.
//!
//! The three modes share one interface. A state is empty once its first word is zero.
//!
//! - `add(state, left, right, count)` takes the terms `left[i]`, or `left[i] * right[i]` unless `right` is null.
//! - `finish(state, left, right, count, start, narrow)` takes the last terms and returns the sum with `start`,
//!   as a value of `float` if `narrow`. The state is then spent.
//! - `merge(state, other)` takes another thread's terms, and spends that state.

mod blocks;
mod cell;
mod exact;
mod list;
mod pairwise;
mod quad;
mod rounding;
mod scatter;
mod team;
mod terms;
#[cfg(test)]
mod tests;
mod tree;

pub use exact::Exact;
pub use quad::Quad;
pub use scatter::Scatter;
pub use tree::{LISTED_DEGREES, Tree};
