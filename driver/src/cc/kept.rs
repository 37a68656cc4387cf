//! `--keep-ir`: a file for each source, however many commands and folders a build has.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use kerf_ir::llvm::Module;

use crate::output::{Output, lock_folder, make_folder};

/// Begins the first line, which says whose file it is.
const OWNER: &str = "; kept by kerf for ";

pub fn keep(module: &Module, folder: &Path, source: &Path) -> Result<()> {
    make_folder(folder)?;
    let owner = format!("{OWNER}{:?}\n", seen_from(&folder.canonicalize()?, source)?);
    let parts = source.components().filter(|part| matches!(part, Component::Normal(_)));
    let mut name = parts.map(Component::as_os_str).collect::<Vec<_>>().join(OsStr::new("-"));
    name.push(".ll");
    let plain = folder.join(name);
    let distinct = plain.with_extension(format!("{}.ll", &blake3::hash(owner.as_bytes()).to_hex()[..8]));

    // Commands of a parallel build may want one name at once.
    let _turn = lock_folder(folder)?;
    let is_taken = owner_of(&plain).is_some_and(|line| line != owner);
    let path = if is_taken || distinct.exists() { distinct } else { plain };
    Output::new(&path)?.write(&[owner.into_bytes(), module.to_text()].concat())
}

/// A relative path, which stays the same when the whole build is moved.
fn seen_from(folder: &Path, source: &Path) -> Result<PathBuf> {
    let source = source.canonicalize().or_else(|_| std::path::absolute(source))?;
    let shared = folder.components().zip(source.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    Ok(up.chain(source.components().skip(shared)).collect())
}

fn owner_of(file: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(File::open(file).ok()?).read_line(&mut line).ok()?;
    line.starts_with(OWNER).then_some(line)
}
