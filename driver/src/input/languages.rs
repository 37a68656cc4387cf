//! The runtime libraries of Fortran and Rust, which their programs get unasked, as C's get libc.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use kerf_ir::llvm::Module;

use crate::children::answer;
use crate::toolchain::{CLANG, missing};

const FORTRAN_RUNTIME: &str = "flang_rt.runtime";
const FORTRAN_SYMBOLS: [&str; 4] = ["_FortranA", "_QM__fortran", "_QMiso_fortran_env", "CFI_"];

/// The paths of the libraries that `program` calls, and that are not among those `named`.
pub fn language_libraries(program: &Module, named: &[String]) -> Result<Vec<OsString>> {
    let symbols = [program.functions(), program.globals()].concat();
    let undefined = symbols.iter().filter(|symbol| symbol.is_declaration() && symbol.is_used());
    let undefined: Vec<_> = undefined.map(|symbol| symbol.name()).collect();
    let is_named = |library| named.iter().any(|name| name.contains(library));
    let is_fortran = |name: &String| FORTRAN_SYMBOLS.iter().any(|start| name.starts_with(start));

    let mut libraries = Vec::new();
    if undefined.iter().any(is_fortran) && !is_named(FORTRAN_RUNTIME) {
        let path = answer(CLANG, &[&format!("-print-file-name=lib{FORTRAN_RUNTIME}.a")])?;
        if !Path::new(&path).is_absolute() {
            return Err(missing("the program calls flang's runtime, which is not there", "libflang-22-dev"));
        }
        libraries.push(path.into());
    }
    if undefined.iter().any(|name| is_rust(name)) && !is_named("std-") {
        libraries.extend(rust_library());
    }
    Ok(libraries)
}

/// Whether a name has either of Rust's manglings. The older one ends with a hash.
fn is_rust(name: &str) -> bool {
    let has_hash =
        || name.rsplit_once("17h").is_some_and(|(_, hash)| hash.len() == 17 && hash.ends_with('E'));
    name.starts_with("_RN") || name.starts_with("_RI") || name.starts_with("_ZN") && has_hash()
}

/// Without it, or with another release's, the run says what to do when it meets an undefined function.
fn rust_library() -> Option<OsString> {
    let folder = answer("rustc", &["--print", "target-libdir"]).ok()?;
    let is_standard = |name: &str| name.starts_with("libstd-") && name.ends_with(".so");
    let mut files = Path::new(&folder).read_dir().ok()?.flatten();
    Some(files.find(|file| file.file_name().to_str().is_some_and(is_standard))?.path().into())
}
