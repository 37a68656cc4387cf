//! What a file's name says that it holds.

use std::path::Path;

use crate::toolchain::{CLANG, CLANG_CXX, FLANG};

pub const DATABASE: &str = "compile_commands.json";

const C: [&str; 2] = ["c", "i"];
const CXX: [&str; 6] = ["C", "c++", "cc", "cpp", "cxx", "ii"];
const FORTRAN: [&str; 12] = ["F", "F03", "F08", "F90", "F95", "f", "f03", "f08", "f77", "f90", "f95", "for"];
/// Sources that kerf protects but does not compile.
const OTHER: [&str; 7] = ["S", "h", "hh", "hpp", "hxx", "rs", "s"];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|&extension| found == extension))
}

pub fn is_source_name(path: &Path) -> bool {
    compiler_for(path).is_some() || has_extension(path, &OTHER)
}

pub fn compiler_for(path: &Path) -> Option<&'static str> {
    let compilers = [(&C[..], CLANG), (&CXX[..], CLANG_CXX), (&FORTRAN[..], FLANG)];
    compilers
        .into_iter()
        .find(|(extensions, _)| has_extension(path, extensions))
        .map(|(_, compiler)| compiler)
}

pub fn is_ir_name(path: &Path) -> bool {
    has_extension(path, &["ll", "bc"])
}

pub fn is_json_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A database or an archive, which stands for many inputs.
pub fn is_project_name(path: &Path) -> bool {
    path.ends_with(DATABASE) || has_extension(path, &["a", "rlib"])
}
