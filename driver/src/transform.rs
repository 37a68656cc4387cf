//! Running a pipeline on behalf of a command.

use anyhow::{Result, ensure};
use kerf_ir::llvm::Module;
use kerf_transforms::{PassContext, Pipeline};

use crate::bug;
use crate::exit::{guard_passes, say, warn};

/// Runs `pipeline` and prints what LLVM has to say. kerf's own remarks are left in `context`, on
/// failure too.
pub fn transform(module: &mut Module, pipeline: &Pipeline, context: &mut PassContext) -> Result<()> {
    if context.whole_program {
        ensure_entry(module, context.entry)?;
    }
    bug::note_pipeline(module, pipeline, context);
    let guard = guard_passes(format_args!("cannot run '{pipeline}'"));
    let result = pipeline.run(module, context);
    drop(guard);
    module.context().take_remarks().iter().for_each(|remark| say(format_args!("remark: {remark}")));
    module.context().take_warnings().iter().for_each(warn);
    Ok(result?)
}

/// A whole program with no entry would be all dead code.
pub fn ensure_entry(module: &Module, entry: &str) -> Result<()> {
    let defined = module.function(entry).is_some_and(|function| !function.is_declaration());
    ensure!(defined, "the program does not define '{entry}'; name the function where it starts with --entry");
    Ok(())
}
