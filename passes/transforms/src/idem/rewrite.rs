//! Inserts the cuts, and removes every promise that would let a later optimiser move an access across one.
//!
//! LLVM moves an access across an unknown call only if it can show that the call cannot reach the memory.
//! It shows that by the attributes of the functions in between, and by `noalias` on a parameter or an
//! allocator's result. Those go; `noalias` is kept under kerf's own name, for kerf's own use.

use kerf_ir::annotation::{HOOK, NOALIAS, REEXECUTE, UNREPLAYABLE, VERSION};
use kerf_ir::llvm::{Handles, Module, Opcode, Position, Type, Value};
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{FuncId, Op};
use rustc_hash::FxHashMap;

use super::plan::{self, Cause, Plan, Settings};
use super::prices::Model;
use super::roles::Exemption;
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

    /// Marks the module's model, which cuts that are already there must share.
    pub fn set_model(&self, module: &Module<'c>, model: Model) -> Result<(), Error> {
        let is_marked = |function: &Value| function.has_attribute(Position::Function, REEXECUTE);
        match model {
            Model::Reexecute => {
                self.declare(module).add_string_attribute(Position::Function, REEXECUTE, VERSION)
            }
            Model::Checkpoint if module.functions().iter().any(is_marked) => {
                return Err(Error::Input(
                    "the module has been cut with model=reexecute, whose cuts save nothing".into(),
                ));
            }
            Model::Checkpoint => {}
        }
        Ok(())
    }

    /// Inserts a cut before an instruction.
    pub fn call(&self, module: &Module<'c>, anchor: Value<'c>, id: u32) {
        let (callee, builder) = (self.declare(module), module.context().builder());
        let id = self.takes_id.then(|| module.context().int_type(32).int(id.into()));
        builder.position_before(anchor);
        match callee.symbol_type() == self.signature {
            true => builder.call(callee, id.as_slice()),
            false => builder.call_pointer(self.signature, callee, id.as_slice()),
        };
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
    settings: Settings,
) {
    // Other exempt functions are known by the hook, or have a mark already.
    for (function, _) in
        plan.iter().filter(|(_, planned)| planned.exemption == Some((Exemption::Excluded, true)))
    {
        handles.functions[function].add_string_attribute(Position::Function, UNREPLAYABLE, VERSION);
    }
    if plan.cutting.is_empty() {
        return;
    }
    for function in analysis.program.functions.ids() {
        drop_promises(handles, analysis, plan, function);
    }
    hook.declare(module);
    let builder = module.context().builder();
    for (function, planned) in plan.iter().filter(|(_, planned)| planned.exemption.is_none()) {
        let (mut edges, mut metered) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (position, cut) in planned.cuts.iter().enumerate() {
            let id = plan.id(function, position);
            match (cut.position, cut.cause) {
                (plan::Position::Before(inst), Cause::Meter) => metered.entry(inst).or_default().push(id),
                (plan::Position::Before(inst), _) => hook.call(module, handles.insts[inst], id),
                (plan::Position::Edge { from, to }, _) => {
                    let split =
                        || handles.blocks[from].split_edge(handles.blocks[to], "cut", &builder).terminator();
                    hook.call(module, *edges.entry((from, to)).or_insert_with(split), id);
                }
            }
        }
        if let Some(limit) = settings.limit {
            planned.bounds.add_meters(module, handles, limit, |inst, anchor| {
                metered[&inst].iter().for_each(|&id| hook.call(module, anchor, id));
            });
        }
    }
}

/// Removes from a function, and from the calls of it, what is untrue once it may reach the hook.
pub fn drop_stale_promises(function: Value) {
    let calls = function.used_by().into_iter().filter(|user| !user.is_constant());
    let calls = calls.filter(|user| matches!(user.opcode(), Opcode::LLVMCall | Opcode::LLVMInvoke));
    for owner in calls.chain([function]) {
        STALE.iter().for_each(|name| owner.remove_attribute(Position::Function, name));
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
