//! Reading a file of IR the way LLVM's own tools do.

use super::{Context, Error, Module, TargetMachine};

const BITCODE_MAGIC: [&[u8]; 2] = [b"BC\xC0\xDE", b"\xDE\xC0\x17\x0B"];

impl Context {
    pub fn is_bitcode(bytes: &[u8]) -> bool {
        BITCODE_MAGIC.iter().any(|magic| bytes.starts_with(magic))
    }

    /// Parses a module, for `triple` if one is given. A module with a target but no data layout gets
    /// the target's.
    pub fn load(&self, bytes: &[u8], name: &str, triple: Option<&str>) -> Result<Module<'_>, Error> {
        let triple = triple.map(TargetMachine::normalize_triple);
        let module = match missing_layout(bytes, name, triple.as_deref()) {
            // The parser takes unstated alignments from the layout, so it must see it first.
            Some(layout) => {
                let header = format!("target datalayout = \"{layout}\" ");
                self.parse(&[header.as_bytes(), bytes].concat(), name)?
            }
            None => self.parse(bytes, name)?,
        };
        if let Some(triple) = &triple {
            module.set_triple(triple);
        }
        infer_layout(&module);
        Ok(module)
    }
}

fn infer_layout(module: &Module) {
    let triple = module.triple();
    if module.data_layout().is_empty()
        && let Ok(target) = TargetMachine::for_triple(&triple)
    {
        target.adopt(module);
        module.set_triple(&triple);
    }
}

/// The layout of the target, for text that is valid and states no layout of its own.
fn missing_layout(bytes: &[u8], name: &str, triple: Option<&str>) -> Option<String> {
    let has_line =
        |start: &[u8]| bytes.split(|&byte| byte == b'\n').any(|line| line.trim_ascii().starts_with(start));
    if Context::is_bitcode(bytes)
        || has_line(b"target datalayout")
        || !(triple.is_some() || has_line(b"target"))
    {
        return None;
    }
    // Parsing twice in one context would rename the module's types.
    let scratch = Context::default();
    let module = scratch.parse(bytes, name).ok()?;
    if let Some(triple) = triple {
        module.set_triple(triple);
    }
    infer_layout(&module);
    Some(module.data_layout())
}
