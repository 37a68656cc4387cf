//! Output files, which appear whole or not at all.
//!
//! A regular file is replaced by a [`Draft`]. Anything else, such as a device or a pipe, cannot be replaced and is
//! written directly.

mod draft;
mod kind;

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustix::fs::{FlockOperation, flock};

use draft::Draft;
pub use kind::Kind;

use crate::file_names::{is_ir_name, is_project_name, is_source_name};

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// A place that has been found writable. Nothing is changed until [`Output::write`].
pub struct Output {
    /// As the user wrote it.
    name: PathBuf,
    target: Target,
    /// The only kind of file that it replaces, unless kerf chose its name or reads it first.
    kind: Option<Kind>,
}

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Stdout,
    /// By its absolute path, since a command may leave its folder.
    Stream(PathBuf),
    /// A regular file that may not exist yet, by its canonical path.
    File(PathBuf),
}

impl Output {
    /// The output `path`, or standard output for `-`. It may replace IR, but never a source file.
    pub fn new(path: &Path) -> Result<Self> {
        let target = Target::check(path).with_context(|| format!("cannot write {}", path.display()))?;
        let output = Self { name: path.to_owned(), target, kind: None };
        ensure!(!output.replaces(is_source_name), "will not replace the source file {}", path.display());
        ensure!(!output.replaces(is_project_name), "will not replace the input {}", path.display());
        Ok(output)
    }

    /// An output that must replace none of `inputs`.
    pub fn sparing(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let output = Self::new(path)?;
        // Where a shell has redirected an input, its name is not on the command line.
        let mut inputs =
            inputs.iter().map(|&input| if input == "-" { Path::new("/dev/stdin") } else { input });
        let is_input =
            inputs.any(|input| output.replaces(|file| same_file::is_same_file(file, input).unwrap_or(false)));
        ensure!(!is_input, "will not replace the input {}", path.display());
        Ok(output)
    }

    /// An output that replaces none of `inputs`, and only a file of its own `kind`.
    pub fn of_kind(path: &Path, kind: Kind, inputs: &[&Path]) -> Result<Self> {
        let output = Self { kind: Some(kind), ..Self::sparing(path, inputs)? };
        let is_code_at_risk = kind != Kind::Ir && output.replaces(is_ir_name);
        ensure!(!is_code_at_risk, "will not replace the IR file {} with a report", path.display());
        output.ensure_same_kind()?;
        Ok(output)
    }

    /// As [`Output::of_kind`], for an option that may not have been given.
    pub fn optional(path: &Option<PathBuf>, kind: Kind, inputs: &[&Path]) -> Result<Option<Self>> {
        path.as_deref().map(|path| Self::of_kind(path, kind, inputs)).transpose()
    }

    fn ensure_same_kind(&self) -> Result<()> {
        let (Some(kind), Target::File(path)) = (self.kind, &self.target) else { return Ok(()) };
        let is_named_so = kind == Kind::Ir && (is_ir_name(path) || is_ir_name(&self.name));
        ensure!(
            is_named_so || !path.exists() || kind.fits(path).unwrap_or(false),
            "will not replace {}, which is not {kind}; remove it or choose another name",
            self.name.display()
        );
        Ok(())
    }

    /// Refuses outputs of one command of which one would overwrite, or be mixed into, another.
    pub fn ensure_distinct<'a>(outputs: impl IntoIterator<Item = Option<&'a Self>>) -> Result<()> {
        let outputs =
            outputs.into_iter().flatten().filter(|output| !matches!(output.target, Target::Stream(_)));
        match outputs.duplicates_by(|output| &output.target).next() {
            Some(output) => bail!("two outputs would both be written to {}", output.describe()),
            None => Ok(()),
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.target == Target::Stdout && io::stdout().is_terminal()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        Self::write_together([(self, bytes)])
    }

    /// Replaces no file unless there is room for all of them.
    pub fn write_together<'a>(outputs: impl IntoIterator<Item = (&'a Self, &'a [u8])>) -> Result<()> {
        let failure = |output: &Self| format!("cannot write {}", output.describe());
        let mut drafts = Vec::new();
        for (output, bytes) in outputs {
            // A compiler or the program may have made the file meanwhile.
            output.ensure_same_kind()?;
            let written = match &output.target {
                Target::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
                Target::Stream(path) => {
                    File::options().append(true).open(path).and_then(|mut file| file.write_all(bytes))
                }
                Target::File(path) => Draft::of(path, bytes).map(|draft| drafts.push((output, draft))),
            };
            written.with_context(|| failure(output))?;
        }
        drafts.into_iter().try_for_each(|(output, draft)| draft.replace().with_context(|| failure(output)))
    }

    fn replaces(&self, is_precious: impl Fn(&Path) -> bool) -> bool {
        matches!(&self.target, Target::File(path) if path.exists() && (is_precious(path) || is_precious(&self.name)))
    }

    fn describe(&self) -> String {
        if self.target == Target::Stdout {
            "standard output".to_owned()
        } else {
            self.name.display().to_string()
        }
    }
}

/// Writes `text` to standard output.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    Output::new(Path::new("-"))?.write(text.as_ref())
}

pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))
}

/// Waits for other commands that have locked `folder`, and keeps them out until the result is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let locked =
        File::open(folder).and_then(|file| Ok(flock(&file, FlockOperation::LockExclusive).map(|()| file)?));
    locked.with_context(|| format!("cannot lock {}", folder.display()))
}

impl Target {
    fn check(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self::Stdout);
        }
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => bail!("it is a directory"),
            Ok(metadata) if !metadata.is_file() => return Ok(Self::Stream(std::path::absolute(path)?)),
            // Renaming would get round a file's own protection.
            Ok(_) => drop(File::options().append(true).open(path)?),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let target = Self::follow_symlinks(path)?;
        if let Self::File(path) = &target {
            Draft::beside(path).context("no file can be created in its directory")?;
        }
        Ok(target)
    }

    /// Follows links by hand, since the last one may dangle.
    fn follow_symlinks(path: &Path) -> Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_SYMLINKS {
            let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let (Some(directory), Some(name), false) = (path.parent(), path.file_name(), names_directory)
            else {
                bail!("it names a directory");
            };
            let directory = directory.canonicalize()?;
            // `/dev/stdout` and its kin lead here, and stand for an open file rather than for its name.
            if directory.starts_with("/proc") && path.exists() {
                return Ok(Self::Stream(path));
            }
            match fs::read_link(&path) {
                Ok(link) => path = directory.join(link),
                Err(_) => return Ok(Self::File(directory.join(name))),
            }
        }
        bail!("too many levels of symbolic links")
    }
}
