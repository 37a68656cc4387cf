//! `kerf analyze audit`: how the code of a linked program was built, and which of it lacks a pass.

mod binary;
mod origin;
mod text;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kerf_transforms::Remark;
use serde::Serialize;
use serde_json::Value;

use crate::cc::record::Record;
use crate::remarks::read_remark;
use binary::Binary;
use origin::{Origins, is_support};

#[derive(Serialize)]
pub struct Audit {
    schema: u32,
    analysis: &'static str,
    /// The passes that all code is held to.
    passes: Vec<String>,
    objects: Vec<AuditedObject>,
    /// Functions that were built without one of `passes`.
    without: Vec<Finding>,
    /// Inline and weak functions, whose copy the linker may have taken from among that code.
    shared: Vec<Finding>,
    /// Files whose functions cannot be named.
    stripped: Vec<String>,
    /// Shared libraries that the files need and that are not among them.
    libraries: BTreeSet<String>,
    /// The passes that any of the code was built with.
    #[serde(skip)]
    pub used: Vec<String>,
    /// Those of all objects.
    #[serde(skip)]
    pub remarks: Vec<Remark>,
    /// The functions that the passes saw.
    #[serde(skip)]
    pub functions: BTreeSet<String>,
    /// The base names of those functions' files, if every record has them.
    #[serde(skip)]
    pub files: Option<BTreeSet<String>>,
}

#[derive(Serialize)]
struct AuditedObject {
    source: String,
    pipeline: String,
    machine: String,
    remarks: Vec<Value>,
}

#[derive(Serialize)]
struct Finding {
    function: String,
    source: Option<String>,
    lacks: Vec<String>,
}

impl Audit {
    /// With no `required` passes, the code is held to those that any of it was built with.
    pub fn new(files: &[PathBuf], required: Vec<String>) -> Result<Self> {
        let mut binaries = Vec::new();
        for file in files {
            let read = || {
                ensure!(file.metadata()?.is_file(), "it is not a regular file");
                binary::read(&fs::read(file)?)
            };
            let found = read().with_context(|| format!("cannot audit {}", file.display()))?;
            binaries.extend(found.into_iter().map(|binary| (file, binary)));
        }
        let records = binaries.iter().flat_map(|(_, binary)| &binary.records);
        let used = records.clone().flat_map(|record| &record.passes).sorted().dedup().cloned().collect_vec();
        let given = records.clone().map(|record| record.given.as_ref());
        let vanished = given.clone().flatten().flat_map(|given| &given.functions);
        let mut audit = Self {
            schema: 1,
            analysis: "audit",
            passes: if required.is_empty() { used.clone() } else { required },
            objects: Vec::new(),
            without: Vec::new(),
            shared: Vec::new(),
            stripped: Vec::new(),
            libraries: BTreeSet::new(),
            used,
            remarks: Vec::new(),
            functions: records.flat_map(|record| record.functions.all()).chain(vanished).cloned().collect(),
            files: given
                .map(|given| Some(given?.files.clone()))
                .collect::<Option<Vec<_>>>()
                .map(itertools::concat),
        };
        for (file, binary) in binaries {
            audit.stripped.extend(binary.functions.is_none().then(|| file.display().to_string()));
            for remark in binary.records.iter().flat_map(|record| &record.remarks) {
                audit
                    .remarks
                    .push(read_remark(remark).with_context(|| format!("cannot audit {}", file.display()))?);
            }
            audit.add(binary);
        }
        // A library is often needed under the name of a link beside it.
        let is_named = |file: &PathBuf, library: &str| {
            let beside = Path::new(library).file_name().map(|name| file.with_file_name(name));
            beside
                .and_then(|path| path.canonicalize().ok())
                .is_some_and(|path| file.canonicalize().is_ok_and(|own| own == path))
        };
        audit.libraries.retain(|library| !files.iter().any(|file| is_named(file, library)));
        Ok(audit)
    }

    fn add(&mut self, Binary { records, functions, libraries }: Binary) {
        let origins = Origins::new(&records);
        let (mut shared, mut has_foreign_code) = (Vec::new(), false);
        for function in functions.into_iter().flatten() {
            let (candidates, is_shared) = origins.of(&function);
            if candidates.is_empty() && is_support(&function) {
                continue;
            }
            has_foreign_code |= candidates.is_empty();
            let is_lacked = |pass: &&String| {
                candidates.is_empty() || candidates.iter().any(|record| !record.passes.contains(pass))
            };
            let lacks: Vec<_> = self.passes.iter().filter(is_lacked).cloned().collect();
            let source = match candidates[..] {
                [record] => Some(record.source.clone()),
                _ => function.source,
            };
            let finding = Finding { function: function.name, source, lacks };
            if candidates.is_empty() || !finding.lacks.is_empty() {
                self.without.push(finding);
            } else if is_shared {
                shared.push(Finding { source: None, ..finding });
            }
        }
        self.shared.extend(shared.into_iter().filter(|_| has_foreign_code));
        self.libraries.extend(libraries);
        let audited = |Record { source, pipeline, machine, remarks, .. }| AuditedObject {
            source,
            pipeline,
            machine,
            remarks,
        };
        self.objects.extend(records.into_iter().map(audited));
    }

    /// The remarks that limit what the passes guarantee.
    fn limits(&self) -> impl Iterator<Item = &Remark> {
        self.remarks
            .iter()
            .filter(|remark| remark.unasked && self.passes.iter().any(|pass| pass == remark.pass))
    }

    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    /// Forgets the functions that lack a pass and that `is_exempt` accepts, by their symbol and source.
    pub fn excuse(&mut self, is_exempt: impl Fn(&str, Option<&str>) -> bool) {
        self.without.retain(|finding| !is_exempt(&finding.function, finding.source.as_deref()));
    }

    pub fn functions_without(&self) -> impl Iterator<Item = String> {
        self.without.iter().map(Finding::to_string)
    }

    /// Why not all the code is known to have been built with the passes.
    pub fn gap(&self) -> Option<String> {
        let passes = self.passes.join(" or ");
        match self.stripped.first() {
            Some(file) => {
                Some(format!("{file} has no symbol table, so code built without {passes} cannot be found"))
            }
            None => (!self.without.is_empty()).then(|| format!("some code was built without {passes}")),
        }
    }

    /// Why the passes' guarantees may not hold for all the code.
    pub fn failure(&self) -> Option<String> {
        let uncovered = || format!("{} could not cover all of the code", self.passes.join(" or "));
        self.gap().or_else(|| self.limits().next().map(|_| uncovered()))
    }
}
