//! The function that a cut calls.

use kerf_ir::annotation::{HOOK, REEXECUTE, VERSION};
use kerf_ir::llvm::{Module, Position, Type, Value};

use super::prices::Model;
use crate::{Error, Options};

const STALE: [&str; 6] = ["memory", "nosync", "willreturn", "nofree", "nocallback", "speculatable"];

pub struct Hook<'a, 'c> {
    name: &'a str,
    signature: Type<'c>,
    takes_id: bool,
}

impl<'a, 'c> Hook<'a, 'c> {
    /// What the option `hook` names.
    pub fn name_in(options: &Options) -> Result<String, String> {
        match options.text("hook") {
            name if name.starts_with("llvm.") => Err(format!("the hook cannot be the intrinsic '{name}'")),
            name => Ok(name.to_owned()),
        }
    }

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
    pub(super) fn set_model(&self, module: &Module<'c>, model: Model) -> Result<(), Error> {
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

    pub(super) fn declare(&self, module: &Module<'c>) -> Value<'c> {
        let function = module.function(self.name).unwrap_or_else(|| {
            let function = module.add_function(self.name, self.signature);
            function.add_attribute(Position::Function, "nounwind");
            function.add_string_attribute(Position::Function, HOOK, VERSION);
            function
        });
        drop_stale_promises(function);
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

/// Takes from a function or a call what is untrue once it may reach the hook.
pub fn drop_stale_promises(owner: Value) {
    STALE.iter().for_each(|name| owner.remove_attribute(Position::Function, name));
}
