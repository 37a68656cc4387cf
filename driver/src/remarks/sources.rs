//! Finding and reading the source files that locations name.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use kerf_ir::llvm::Module;

use crate::reading::BYTE_ORDER_MARK;

const LARGEST_FILE: u64 = 64 << 20;

pub struct SourceFile {
    /// Canonical, since a compiler may give one file several names.
    pub path: PathBuf,
    pub lines: Vec<String>,
}

impl SourceFile {
    /// Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }

    fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
        let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
        let lines = text.trim_start_matches(BYTE_ORDER_MARK).lines().map(str::to_owned).collect();
        Some(Self { path: path.to_owned(), lines })
    }
}

#[derive(Default)]
pub struct Sources {
    /// The folders that the compiler meant each name to be relative to.
    folders: BTreeMap<String, BTreeSet<PathBuf>>,
    /// Where to look after those and the working folder.
    search_path: Vec<PathBuf>,
    read: RefCell<BTreeMap<String, Option<Rc<SourceFile>>>>,
}

impl Sources {
    pub fn add_module(&mut self, module: &Module) {
        for (name, folder) in module.source_files() {
            if self.folders.entry(name.clone()).or_default().insert(folder.into()) {
                self.read.get_mut().remove(&name);
            }
        }
    }

    /// An object's record holds no folders. Compilers name a source from the folder that they ran in, or from
    /// one above it, and a program is usually linked there or below.
    pub fn add_binary(&mut self, file: &Path) {
        let file = file.canonicalize().unwrap_or_default();
        self.search_path.extend(file.ancestors().skip(1).map(Path::to_owned));
    }

    /// Nothing if the file is gone, or if several files have this name.
    pub fn file(&self, name: &str) -> Option<Rc<SourceFile>> {
        let mut read = self.read.borrow_mut();
        read.entry(name.to_owned())
            .or_insert_with(|| SourceFile::read(&self.find(name)?).map(Rc::new))
            .clone()
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        let within = |folder: &PathBuf| folder.join(name).canonicalize().ok();
        match self.folders.get(name).into_iter().flatten().filter_map(within).unique().at_most_one().ok()? {
            Some(path) => Some(path),
            None => within(&PathBuf::new()).or_else(|| self.search_path.iter().find_map(within)),
        }
    }
}
