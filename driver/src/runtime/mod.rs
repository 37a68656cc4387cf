//! `kerf.h` and the native library, as files.

mod cache;

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use kerf_ir::llvm::{Context, Position, TargetMachine};
use kerf_transforms::runtime::{NativePart, native_parts, native_sources};

use crate::children;
use crate::toolchain::CLANG;
pub use cache::{Folder, Lifetime};

pub const LIBRARY: &str = "libkerf.a";

/// What the runtime calls besides the C library proper.
pub const SYSTEM_LIBRARIES: [&str; 2] = ["-lm", "-lpthread"];

/// The sanitizers that give false reports unless they have instrumented all of a program.
#[derive(Clone, Copy, Hash, PartialEq, clap::ValueEnum)]
pub enum Sanitizer {
    Thread,
    Memory,
}

impl Sanitizer {
    fn name(self) -> &'static str {
        ["thread", "memory"][self as usize]
    }
}

/// Fusing a product into a sum would spoil the accumulators' error terms.
const LIBRARY_FLAGS: [&str; 6] =
    ["-c", "-O3", "-fPIC", "-ffp-contract=off", "-ffunction-sections", "-Wno-override-module"];

/// The folder that holds `kerf.h`.
pub fn headers(lifetime: Lifetime) -> Result<Folder> {
    let header = kerf_runtime::HEADER;
    Folder::new(header, lifetime, |folder| Ok(fs::write(folder.join("kerf.h"), header)?))
}

/// The folder that holds [`LIBRARY`] for `triple`: one member for each part, so that a program gets only
/// those that it calls.
pub fn library(triple: &str, sanitizer: Option<Sanitizer>, lifetime: Lifetime) -> Result<Folder> {
    let triple = TargetMachine::normalize_triple(triple);
    // Every link comes here, so the key takes no IR to be parsed.
    let key = (&triple, sanitizer, native_sources(), LIBRARY_FLAGS, kerf_ir::llvm::version());
    Folder::new(key, lifetime, |folder| {
        let llvm = Context::default();
        let work = children::temporary_folder()?;
        let mut archiver = Command::new("llvm-ar-22");
        archiver.arg("rcsD").arg(folder.join(LIBRARY));
        for NativePart { name, module } in native_parts(&llvm, &triple)? {
            if let Some(sanitizer) = sanitizer {
                for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
                    function.add_attribute(Position::Function, &format!("sanitize_{}", sanitizer.name()));
                }
            }
            let [input, object] = ["bc", "o"].map(|kind| work.path().join(format!("kerf_{name}.{kind}")));
            fs::write(&input, module.to_bitcode())?;
            let mut clang = Command::new(CLANG);
            clang.args(sanitizer.map(|sanitizer| format!("-fsanitize={}", sanitizer.name())));
            build(
                clang.arg(format!("--target={triple}")).args(LIBRARY_FLAGS).arg(input).arg("-o").arg(&object),
            )?;
            archiver.arg(object);
        }
        build(&mut archiver)
    })
}

fn build(command: &mut Command) -> Result<()> {
    let status = children::spawn(command)?.wait()?;
    ensure!(status.success(), "{} could not build kerf's runtime", command.get_program().display());
    Ok(())
}
