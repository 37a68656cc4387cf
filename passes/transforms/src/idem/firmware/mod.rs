//! What a program needs beyond its cuts once a linker and a processor have their say: which memory persists,
//! which code must never checkpoint, and which copy of a function runs.

mod atomics;
mod audit;
mod copies;
mod gates;
mod handlers;
mod twins;

use globset::GlobSet;
use kerf_ir::annotation::{PERSISTENT, PERSISTENT_SEPARATOR};
use kerf_ir::llvm::{Module, Position};
use kerf_ir::{gate, is_firmware};

use crate::{Error, OptionInfo, OptionKind, Options, PassContext};
pub use atomics::{check_atomics, is_saved_exclusive, machine_instruction};
pub use audit::{check_sections, report, stray_cuts};
pub use handlers::{Uncut, uncut_functions};

pub const PERSISTENT_OPTION: OptionInfo = OptionInfo {
    name: "persistent",
    kind: OptionKind::Repeated { placeholder: "SECTION" },
    summary: "only this section survives a failure, and the hook saves all other memory",
};

pub const PURE_OPTION: OptionInfo = OptionInfo {
    name: "pure",
    kind: OptionKind::Repeated { placeholder: "GLOB" },
    summary: "the undefined functions with such names only read memory",
};

pub const START_OPTION: OptionInfo = OptionInfo {
    name: "start",
    kind: OptionKind::Text { placeholder: "NAME", default: "main" },
    summary: "the function that start-up code hands over to, where checkpoints begin",
};

pub struct Firmware {
    sections: Vec<String>,
    pure: GlobSet,
    start: String,
}

impl Firmware {
    pub fn new(options: &Options) -> Result<Self, String> {
        let sections: Vec<_> = options.all("persistent").into_iter().map(str::to_owned).collect();
        if let Some(section) = sections.iter().find(|section| section.contains(PERSISTENT_SEPARATOR)) {
            return Err(format!("'{section}' is not one section; repeat the option 'persistent' for each"));
        }
        Ok(Self { sections, pure: options.globs("pure")?, start: options.text("start").to_owned() })
    }

    /// Whether checkpoints begin in the function of this name, whoever calls it.
    pub fn starts_at(&self, name: &str) -> bool {
        name == "main" || name == self.start
    }

    /// Writes the options into the IR, where the analysis, `verify<idem>` and the simulator find them.
    pub fn declare(&self, module: &Module) {
        let sections = self.sections.join(PERSISTENT_SEPARATOR);
        for function in module.functions() {
            let name = function.name();
            if !function.is_declaration() && !sections.is_empty() {
                function.add_string_attribute(Position::Function, PERSISTENT, &sections);
            } else if function.is_declaration() && !name.starts_with("llvm.") && self.pure.is_match(name) {
                function.promise_only_to_read();
            }
        }
    }

    /// Gives cut code and uncut code each their own callees.
    pub fn separate(&self, module: &Module) {
        gate::remove(module);
        copies::keep_own(module);
        twins::give_to_handlers(module, self);
    }

    /// Once the module is cut, keeps handlers from the cuts that they can still reach.
    pub fn finish(&self, module: &Module, context: &PassContext) -> Result<(), Error> {
        if is_firmware(&module.triple()) {
            let (program, handles) = module.read();
            atomics::check_reservations(&program)?;
            gates::add(module, (&program, &handles), self, !context.whole_program);
        }
        Ok(())
    }
}
