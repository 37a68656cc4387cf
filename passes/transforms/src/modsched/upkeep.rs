//! What becomes of schedules when kerf's passes run on code that has some.

use kerf_ir::annotation::{KERNEL, SLOT};
use kerf_ir::llvm::Module;
use kerf_machine::vliw::{Refusal, explain_refusal, kernels};

use super::NAME;
use crate::{Error, PassContext, Remark, RemarkKind};

/// Checks the module's schedules. One that no longer holds is dropped if `culprit`, a pass of kerf's, has just
/// run, and is otherwise an error, since nothing tells what else has been done to it.
pub fn review(module: &Module, context: &mut PassContext, culprit: Option<&str>) -> Result<(), Error> {
    let mut blocks = module.functions().into_iter().flat_map(|function| function.blocks());
    if !blocks.any(|block| block.terminator().has_metadata(KERNEL)) {
        return Ok(());
    }
    let (program, handles) = module.read();
    for (block, kernel) in program.bodies().flat_map(|function| kernels(context.machine, &program, function))
    {
        let Some(refusal) = kernel.err().filter(|refusal| *refusal != Refusal::OtherMachine) else {
            continue;
        };
        let culprit = culprit
            .ok_or_else(|| Error::Input(explain_refusal(context.machine, &program, block, &refusal)))?;
        for inst in handles.blocks[block].instructions() {
            [SLOT, KERNEL].into_iter().for_each(|kind| inst.remove_metadata(kind));
        }
        let message = format!(
            "'{culprit}' changed this kernel, so it has lost its schedule and is priced as ordinary code"
        );
        let end = program.terminator(block);
        context.remarks.push(Remark::on_inst(
            NAME,
            RemarkKind::Missed,
            "ScheduleDropped",
            &program,
            end,
            message,
        ));
    }
    Ok(())
}
