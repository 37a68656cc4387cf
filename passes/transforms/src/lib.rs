//! The passes, their pipeline and their remarks.

mod arguments;
mod dswp;
mod edit;
mod idem;
pub mod modsched;
mod options;
mod pass;
mod pipeline;
mod reduce;
mod redundancy;
mod remark;
pub mod runtime;
pub mod stages;
mod staging;
mod suggest;
mod symbols;
mod undo_log;
mod walks;

pub use arguments::{Arguments, Values};
pub use dswp::explanation;
pub use options::{OptionInfo, OptionKind, Options};
pub use pass::{Compiler, Error, Pass, PassContext, PassInfo, Place, Round, Sees};
pub use pipeline::Pipeline;
pub use remark::{Remark, RemarkKind, SourceLocation};
pub use symbols::declared_variable;

/// Every pass that a pipeline can name, besides LLVM's own.
pub const PASSES: &[PassInfo] = &[
    reduce::REDUCE,
    stages::STAGES,
    dswp::DSWP,
    modsched::MODSCHED,
    idem::IDEM,
    idem::VERIFY_IDEM,
    undo_log::UNDO_LOG,
    redundancy::DMR,
    redundancy::TMR,
];
