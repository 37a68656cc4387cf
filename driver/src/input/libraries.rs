//! What `-l` names: an archive of bitcode, which is one more input, or a library that runs natively.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{CompilerArgs, archive};
use crate::children::answer;
use crate::toolchain::CLANG;

/// Where `-l name` looks, in order. As for a linker, `:FILE` is a whole file name.
pub fn places_of_library(name: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let files = match name.strip_prefix(':') {
        Some(file) => vec![file.to_owned()],
        None if name.contains('/') => return vec![name.into()],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file))).collect()
}

impl CompilerArgs {
    fn library_file(&self, name: &str) -> Option<PathBuf> {
        places_of_library(name, &self.library_dirs).into_iter().find(|file| file.is_file())
    }

    fn bitcode_library(&self, name: &str) -> Option<PathBuf> {
        self.library_file(name).filter(|file| archive::has_bare_bitcode(file))
    }

    pub(super) fn bitcode_libraries(&self) -> impl Iterator<Item = PathBuf> {
        self.libraries.iter().filter_map(|name| self.bitcode_library(name))
    }

    /// The others, each as a name or a path for the simulator.
    pub fn native_libraries(&self) -> Result<Vec<OsString>> {
        let resolve = |name: &String| {
            let Some(file) = name.strip_prefix(':') else { return Ok(name.into()) };
            if let Some(path) = self.library_file(name) {
                return Ok(std::path::absolute(path)?.into());
            }
            let path = answer(CLANG, &[&format!("-print-file-name={file}")])?;
            ensure!(
                Path::new(&path).is_absolute(),
                "cannot find the library {file}; name its folder with -L"
            );
            Ok(path.into())
        };
        self.libraries.iter().filter(|name| self.bitcode_library(name).is_none()).map(resolve).collect()
    }
}
