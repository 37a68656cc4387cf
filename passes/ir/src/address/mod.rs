//! Integers and addresses as polynomials over loop counters, and what follows from them: trip counts,
//! dependence distances and run-time overlap tests.

mod arguments;
mod cursors;
mod distance;
mod evolution;
mod facts;
mod interval;
mod overlap;
mod pointers;
mod polynomial;
mod ranges;
mod span;
mod trips;

pub(crate) use arguments::{ArgumentRanges, argument_ranges};
pub use distance::{Bytes, Level};
pub use evolution::{Evolution, View};
pub use interval::Interval;
pub use overlap::{OverlapTest, Sweep};
pub use pointers::Pointer;
pub use polynomial::{Atom, Polynomial, Symbol};
pub use span::Span;
pub use trips::{Bound, Trips};
