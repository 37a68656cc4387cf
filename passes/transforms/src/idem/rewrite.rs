//! Inserts the cuts, and removes every promise that would let a later optimiser move an access across one.
//!
//! LLVM moves an access across an unknown call only if it can show that the call cannot reach the memory.
//! It shows that by the attributes of the functions in between, and by `noalias` on a parameter or an
//! allocator's result. Those go; `noalias` is kept under kerf's own name, for kerf's own use.

use kerf_ir::annotation::{HOOK, NOALIAS, VERSION};
use kerf_ir::llvm::{Handles, Module, Position, Type, Value};
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{FuncId, Op};

use super::plan::{self, Plan};
use crate::Error;

/// What is untrue of a function or call that may reach the hook.
const STALE: [&str; 6] = ["memory", "nosync", "willreturn", "nofree", "nocallback", "speculatable"];

pub struct Hook<'a, 'c> {
    name: &'a str,
    signature: Type<'c>,
    takes_id: bool,
}

impl<'a, 'c> Hook<'a, 'c> {
    /// Marks the module's function of this name as the hook, if there is one and it can serve.
    pub fn claim(module: &Module<'c>, name: &'a str, takes_id: bool) -> Result<Self, Error> {
        let context = module.context();
        let [plain, numbered] =
            [&[][..], &[context.int_type(32)]].map(|params| context.void_type().function(params));
        let signature = if takes_id { numbered } else { plain };
        let Some(function) = module.function(name) else {
            let taken =
                module.global(name).is_some() || module.aliases().iter().any(|alias| alias.name() == name);
            return match taken {
                true => Err(Error::Input(format!(
                    "the hook's name '{name}' belongs to something that is no function"
                ))),
                false => Ok(Self { name, signature, takes_id }),
            };
        };
        // `void hook();` in old C is variadic.
        if function.symbol_type() != signature
            && !(function.is_declaration() && function.params().is_empty() && function.symbol_type() != plain)
        {
            let wanted = if takes_id { "int32_t id" } else { "void" };
            let advice = match function.symbol_type() {
                found if found == numbered => "; add the option 'ids' to pass it the cut's number",
                found if found == plain => "; drop the option 'ids'",
                _ => "",
            };
            return Err(Error::Input(format!(
                "the hook must be 'void {name}({wanted})', but the module has another type for it{advice}"
            )));
        }
        function.add_string_attribute(Position::Function, HOOK, VERSION);
        Ok(Self { name, signature, takes_id })
    }

    fn declare(&self, module: &Module<'c>) -> Value<'c> {
        let function = module.function(self.name).unwrap_or_else(|| {
            let function = module.add_function(self.name, self.signature);
            function.add_attribute(Position::Function, "nounwind");
            function.add_string_attribute(Position::Function, HOOK, VERSION);
            function
        });
        STALE.iter().for_each(|name| function.remove_attribute(Position::Function, name));
        if !function.is_declaration() {
            // Or LLVM would look inside, and find that it touches none of the program's memory.
            ["alwaysinline", "optsize", "minsize", "optdebug"]
                .iter()
                .for_each(|name| function.remove_attribute(Position::Function, name));
            ["noinline", "optnone"].iter().for_each(|name| function.add_attribute(Position::Function, name));
        }
        function
    }
}

pub fn apply<'c>(
    module: &Module<'c>,
    handles: &Handles<'c>,
    analysis: &Analysis,
    plan: &Plan,
    hook: &Hook<'_, 'c>,
) {
    if plan.cutting.is_empty() {
        return;
    }
    for function in analysis.program.functions.ids() {
        drop_promises(handles, analysis, plan, function);
    }
    let (callee, builder) = (hook.declare(module), module.context().builder());
    for (function, cuts) in plan.iter().map(|(function, planned)| (function, &planned.cuts)) {
        for (position, cut) in cuts.iter().enumerate() {
            builder.position_before(match cut.position {
                plan::Position::Before(inst) => handles.insts[inst],
                plan::Position::Edge { from, to } => {
                    handles.blocks[from].split_edge(handles.blocks[to], "cut", &builder).terminator()
                }
            });
            let id =
                hook.takes_id.then(|| module.context().int_type(32).int(plan.id(function, position).into()));
            match callee.symbol_type() == hook.signature {
                true => builder.call(callee, id.as_slice()),
                false => builder.call_pointer(hook.signature, callee, id.as_slice()),
            };
        }
    }
}

fn hide_noalias(owner: Value, at: Position) {
    if owner.has_attribute(at, "noalias") {
        owner.remove_attribute(at, "noalias");
        owner.add_string_attribute(at, NOALIAS, VERSION);
    }
}

fn drop_promises(handles: &Handles, analysis: &Analysis, plan: &Plan, id: FuncId) {
    let (program, function) = (analysis.program, handles.functions[id]);
    let drop_from = |owner: Value, params: usize| {
        STALE.iter().for_each(|name| owner.remove_attribute(Position::Function, name));
        (0..params).for_each(|position| hide_noalias(owner, Position::Param(position)));
    };
    hide_noalias(function, Position::Result);
    if !program[id].has_body() && (program[id].attributes.allocates || analysis.is_allocator(id)) {
        // Or LLVM would know it by name, and put `noalias` back.
        function.add_attribute(Position::Function, "nobuiltin");
    }
    let cutting = plan.cutting.contains(&Callee::Function(id));
    if cutting {
        drop_from(function, program[id].params.len());
    }
    for (inst, handle) in program[id].insts.iter().map(|inst| (inst, handles.insts[inst])) {
        match &program[inst].op {
            Op::Load(_) | Op::Store(_) if cutting => handle.remove_metadata("invariant.group"),
            Op::Call(call) => {
                if call.attributes.allocates {
                    hide_noalias(handle, Position::Result);
                }
                let named = program.callee(inst).map(Callee::Function);
                if program.is_cut(inst)
                    || named
                        .or(analysis.bodies_called(inst))
                        .is_some_and(|callee| plan.cutting.contains(&callee))
                {
                    drop_from(handle, call.arguments.len());
                    // Inlining would hand these on to the callee's cuts.
                    ["noalias", "alias.scope", "tbaa", "llvm.access.group"]
                        .iter()
                        .for_each(|kind| handle.remove_metadata(kind));
                }
            }
            _ => {}
        }
    }
}
