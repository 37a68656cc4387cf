//! Running a pipeline on behalf of a command.

use anyhow::Result;
use kerf_ir::llvm::Module;
use kerf_transforms::{PassContext, Pipeline};

use crate::bug;
use crate::exit::{guard_passes, say, warn};

/// Runs `pipeline` and prints what LLVM has to say. kerf's own remarks are left in `context`, on
/// failure too.
pub fn transform(module: &mut Module, pipeline: &Pipeline, context: &mut PassContext) -> Result<()> {
    bug::note_pipeline(module, pipeline, context);
    let guard = guard_passes(format_args!("cannot run '{pipeline}'"));
    let result = pipeline.run(module, context);
    drop(guard);
    module.context().take_remarks().iter().for_each(|remark| say(format_args!("remark: {remark}")));
    module.context().take_warnings().iter().for_each(warn);
    Ok(result?)
}
