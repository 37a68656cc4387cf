//! The parts of LLVM that kerf uses: their names, the flags that they get, and what to install for each.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Error, Result, anyhow, ensure};
use kerf_machine::Machine;

/// The release of LLVM whose C API kerf is written against.
pub const LLVM_MAJOR: u32 = 22;

pub const CLANG: &str = "clang-22";
pub const CLANG_CXX: &str = "clang++-22";
pub const FLANG: &str = "flang-22";

/// Tells `kerf.h` that its marks will be read.
pub const KERF_MACRO: &str = "-D__KERF__";

/// With no sanitizer, all that this does is have the front end mark lifetimes at `-O0` too.
pub const MARK_LIFETIMES: &str = "-fsanitize-address-use-after-scope";

/// With these an iteration in the IR is one in the source.
pub const PLAIN_LOOPS: [&str; 3] = ["-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"];

/// flang has no option for it, but can be told to stop before its first pass.
pub const NO_FORTRAN_PASSES: [&str; 4] =
    ["-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"];

pub const LEVELS: [&str; 6] = ["0", "1", "2", "3", "s", "z"];
pub const SOURCE_LEVELS: [&str; 8] = ["0", "1", "2", "3", "s", "z", "g", "fast"];

/// The Debian package of each program that kerf runs, by the start of its name.
const PACKAGES: [(&str, &str); 4] =
    [("clang", "clang-22"), ("flang", "flang-22"), ("ld.lld", "lld-22"), ("llvm-", "llvm-22")];

/// The compiler's flags that suit its optimisation to `machine`.
pub fn flags_for(machine: &Machine) -> &'static [&'static str] {
    // Partial unrolling is tuning for the host's out-of-order core, which an in-order one does not get.
    // `PassOptions::scalar` does the same for LLVM's passes in a pipeline.
    const SCALAR: [&str; 6] = [
        "-fno-vectorize",
        "-fno-slp-vectorize",
        "-mllvm",
        "-unroll-runtime=false",
        "-mllvm",
        "-unroll-allow-partial=false",
    ];
    if machine.isa.vectorize { &[] } else { &SCALAR }
}

/// Of the library that is loaded.
pub fn llvm_version() -> String {
    kerf_ir::llvm::version().map(|part| part.to_string()).join(".")
}

pub fn check_llvm_version() -> Result<()> {
    let fault = format!("kerf needs LLVM {LLVM_MAJOR}, but the library it loaded is {}", llvm_version());
    ensure!(kerf_ir::llvm::version()[0] == LLVM_MAJOR, missing(fault, "libllvm22"));
    Ok(())
}

/// What to install for one of LLVM's programs.
pub fn not_installed(program: &OsStr) -> Option<Error> {
    let name = Path::new(program).file_name()?.to_str()?;
    let (_, package) = PACKAGES.iter().find(|(start, _)| name.starts_with(start))?;
    Some(missing(format_args!("{name} is not on the PATH"), package))
}

/// The one sentence for a part of LLVM that is absent or of another release.
pub fn missing(fault: impl std::fmt::Display, package: &str) -> Error {
    anyhow!("{fault}: install {package} (or your system's equivalent)")
}
