//! Clustered VLIW machines: their instruction set and its timing, the list scheduler for ordinary code, and
//! the checker of software-pipelined kernels that both the pass and the simulator run.

mod check;
mod forms;
mod kernel;
mod list;
mod mark;
mod price;
mod read;
mod timing;

pub use check::{Usage, Violation, check};
pub use forms::{Form, Selection, fits_register, needs_register, selection};
pub use kernel::{Action, Issue, Kept, Kernel, Order, Read};
pub(crate) use list::PhiGroups;
pub use mark::{code_hash, kernel_mark, slot_mark};
pub(crate) use price::Prices;
pub use read::{Refusal, check_program, explain_refusal, kernels};
pub use timing::Timing;

pub use crate::description::vliw::{MOST_CLUSTERS, MOST_UNIT_KINDS, Vliw};
