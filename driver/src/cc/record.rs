//! What an object says of how it was built: a line of JSON in a section that is never loaded. Linkers join
//! those sections, also across link-time optimisation, and keep them when they drop unused code.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use kerf_ir::annotation::{PERSISTENT, PERSISTENT_SEPARATOR};
use kerf_ir::llvm::{Linkage, Module, Position};
use kerf_machine::Machine;
use kerf_transforms::{Pipeline, Remark, Sees};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::base_name;

pub const SECTION: &str = ".kerf";

const SCHEMA: u32 = 1;

/// Words of the triples whose objects are not ELF.
const OTHER_FORMATS: [&str; 9] =
    ["apple", "darwin", "macho", "windows", "uefi", "wasm", "aix", "nvptx", "spir"];

#[derive(Deserialize, Serialize)]
pub struct Record {
    schema: u32,
    /// Without its directory, as in the object's symbol table.
    pub source: String,
    pub pipeline: String,
    /// The names of kerf's passes in it.
    pub passes: Vec<String>,
    pub machine: String,
    /// The sections that `idem` took to persist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub persistent: Vec<String>,
    pub functions: Functions,
    /// Absent from the records of earlier releases.
    pub given: Option<Given>,
    /// As in a report, with `unasked` added.
    pub remarks: Vec<Value>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Functions {
    pub global: Vec<String>,
    /// Other objects may define these too.
    pub weak: Vec<String>,
    pub local: Vec<String>,
}

/// What the passes were given, and could have made a remark on.
#[derive(Deserialize, Serialize)]
pub struct Given {
    /// Without their folders, which may differ between two builds.
    pub files: BTreeSet<String>,
    /// A record keeps only those that the object no longer has.
    pub functions: BTreeSet<String>,
}

impl Given {
    /// `module` is as the compiler left it for `pipeline`.
    pub fn of(module: &Module, pipeline: &Pipeline) -> Self {
        let files = module.source_files().iter().map(|(name, _)| base_name(name).to_owned()).collect();
        let is_seen = pipeline.sees() == Sees::FrontEnd;
        let functions = if is_seen { functions(module).all().cloned().collect() } else { BTreeSet::new() };
        Self { files, functions }
    }
}

impl Functions {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.global.iter().chain(&self.weak).chain(&self.local)
    }
}

/// Makes `module` carry its record into the object.
pub fn add(
    module: &mut Module,
    source: &str,
    pipeline: &Pipeline,
    machine: &Machine,
    mut given: Given,
    remarks: &[Remark],
) -> Result<()> {
    let triple = module.triple();
    if OTHER_FORMATS.iter().any(|word| triple.contains(word)) {
        return Ok(());
    }
    let with_urgency = |remark: &Remark| {
        let mut fields = json!(remark);
        fields["unasked"] = remark.unasked.into();
        fields
    };
    let functions = functions(module);
    functions.all().for_each(|name| _ = given.functions.remove(name));
    let record = Record {
        schema: SCHEMA,
        source: source.to_owned(),
        pipeline: pipeline.to_string(),
        passes: pipeline.kerf_passes().map(str::to_owned).collect(),
        machine: machine.name.clone(),
        persistent: persistent_sections(module),
        functions,
        given: Some(given),
        remarks: remarks.iter().map(with_urgency).collect(),
    };
    let text = serde_json::to_string(&record)? + "\n";
    let assembly = format!(
        ".pushsection {SECTION},\"\",%progbits\n.ascii \"{}\"\n.popsection",
        escaped(&text, |text, byte| write!(text, "\\{byte:03o}"))
    );
    let ir = format!("module asm \"{}\"", escaped(&assembly, |text, byte| write!(text, "\\{byte:02X}")));
    let carrier = module.context().parse(ir.as_bytes(), SECTION)?;
    carrier.set_triple(&triple);
    Ok(module.link(carrier)?)
}

fn persistent_sections(module: &Module) -> Vec<String> {
    let list = module
        .functions()
        .into_iter()
        .find_map(|function| function.string_attribute(Position::Function, PERSISTENT));
    list.iter().flat_map(|list| list.split(PERSISTENT_SEPARATOR)).map(str::to_owned).collect()
}

fn functions(module: &Module) -> Functions {
    let mut functions = Functions::default();
    let symbols = [module.functions(), module.aliases()].concat();
    for function in symbols.into_iter().filter(|function| !function.is_declaration()) {
        let list = match function.linkage() {
            Linkage::LLVMAvailableExternallyLinkage | Linkage::LLVMPrivateLinkage => continue,
            Linkage::LLVMExternalLinkage => &mut functions.global,
            Linkage::LLVMInternalLinkage => &mut functions.local,
            _ => &mut functions.weak,
        };
        // That byte marks a name given with `asm`.
        list.push(function.name().trim_start_matches('\u{1}').to_owned());
    }
    functions
}

/// The inside of a string in double quotes.
fn escaped(text: &str, escape: impl Fn(&mut String, u8) -> std::fmt::Result) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => escaped.push(byte.into()),
            _ => escape(&mut escaped, byte).expect("a string takes any text"),
        }
    }
    escaped
}

/// The records in the contents of [`SECTION`].
pub fn parse(section: &[u8]) -> Result<Vec<Record>> {
    let lines = section.split(|&byte| byte == b'\n' || byte == 0).filter(|line| !line.is_empty());
    let damaged = || format!("its {SECTION} section is damaged");
    let parse_line = |line| {
        let fields: Value = serde_json::from_slice(line).with_context(damaged)?;
        let is_newer = fields["schema"].as_u64().is_some_and(|schema| schema > SCHEMA.into());
        ensure!(!is_newer, "it was built by a newer kerf");
        serde_json::from_value(fields).with_context(damaged)
    };
    lines.map(parse_line).collect()
}
