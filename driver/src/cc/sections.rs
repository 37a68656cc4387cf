//! Refuses to link firmware whose `persistent=` names a section that no input has.
//!
//! With a misspelt name nothing is cut. One source cannot tell, as it may rightly have no persistent variable.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, SectionKind};

use super::jobs::Job;
use super::record;

#[derive(Default)]
struct Sections {
    /// Each with the first source that was cut for it.
    wanted: BTreeMap<String, String>,
    present: BTreeSet<String>,
    variables: BTreeSet<String>,
}

pub fn check(link: &Job) -> Result<()> {
    // More inputs may come later, or be listed where only the linker looks.
    if link.has("-r") || link.has_any_starting(&["@"]) {
        return Ok(());
    }
    let mut sections = Sections::default();
    for bytes in inputs(link).filter(|file| file.is_file()).filter_map(|file| fs::read(file).ok()) {
        let members = ArchiveFile::parse(&*bytes).into_iter().flat_map(|archive| archive.members());
        let members = members.filter_map(|member| member.ok()?.data(&*bytes).ok());
        members.chain([&*bytes]).try_for_each(|object| sections.add(object))?;
    }
    let is_present = |wanted| sections.present.iter().any(|name| kerf_ir::is_part_of_section(name, wanted));
    if let Some((wanted, source)) = sections.wanted.iter().find(|(wanted, _)| !is_present(wanted)) {
        let heads = sections
            .variables
            .iter()
            .map(|name| name.match_indices('.').find(|dot| dot.0 > 0).map_or(&**name, |dot| &name[..dot.0]));
        bail!(
            "{source} was built with persistent={wanted}, but nothing in the link is in that section, so its \
             persistent variables have no cuts; the sections of variables are: {}",
            heads.unique().join(", ")
        );
    }
    Ok(())
}

/// The words that may name a file, and the archives that `-l` may stand for.
fn inputs(link: &Job) -> impl Iterator<Item = PathBuf> {
    let values = |option: &'static str| {
        let pairs = link.arguments.iter().zip(link.arguments.iter().skip(1).map(Some).chain([None]));
        pairs.filter_map(move |(word, next)| match word.to_str()?.strip_prefix(option)? {
            "" => next?.to_str(),
            glued => Some(glued),
        })
    };
    let archives = values("-l").filter_map(move |name| {
        let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.a"), str::to_owned);
        values("-L").map(|folder| Path::new(folder).join(&file)).find(|path| path.is_file())
    });
    link.arguments.iter().filter(|word| link.output() != Some(word)).map(PathBuf::from).chain(archives)
}

impl Sections {
    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let Ok(file) = object::File::parse(bytes) else { return Ok(()) };
        for section in file.sections() {
            let name = section.name()?;
            if name == record::SECTION {
                for record in record::parse(section.data()?)? {
                    for wanted in record.persistent {
                        self.wanted.entry(wanted).or_insert_with(|| record.source.clone());
                    }
                }
            } else if matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData) {
                self.variables.insert(name.to_owned());
            }
            self.present.insert(name.to_owned());
        }
        Ok(())
    }
}
