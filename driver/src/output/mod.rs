//! Output files, which appear whole or not at all.
//!
//! A regular file is replaced by a [`Draft`]. Anything else, such as a device or a pipe, cannot be replaced and is
//! written directly.

mod draft;

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{FlockOperation, flock};

use draft::Draft;

use crate::file_names::{is_ir_name, is_project_name, is_source_name};

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// Enough to tell the kind of a report.
const HEAD_BYTES: u64 = 1024;

/// A place that has been found writable. Nothing is changed until [`Output::write`].
#[derive(Clone)]
pub struct Output {
    /// As the user wrote it.
    name: PathBuf,
    target: Target,
    /// If it is a report, the only kind of file that it replaces.
    kind: Option<Kind>,
}

/// A kind of report. A command cannot know all that its compilers and programs read, so a report replaces only
/// its like.
#[derive(Clone, Copy)]
pub enum Kind {
    Json,
    Html,
    Remarks,
    Trace,
    Junit,
    Markdown,
    Table,
    Plot,
}

impl Kind {
    /// Its name, what it begins with, and what follows soon after; the last two without spaces.
    fn marks(self) -> [&'static str; 3] {
        match self {
            Self::Json => ["JSON report", r#"{"schema":"#, r#""kerf":"#],
            Self::Html => ["page", "<!DOCTYPEhtml>", "<title>kerf"],
            Self::Remarks => ["file of remarks", "---!", "Pass:"],
            Self::Trace => ["trace", r#"{"displayTimeUnit":"#, r#""traceEvents":"#],
            Self::Junit => ["JUnit report", "<?xml", r#"<testsuitesname="kerfcheck""#],
            Self::Markdown => ["Markdown summary", "###kerfcheck", ""],
            Self::Table => ["table", "program,passes,", ""],
            Self::Plot => ["plot", "<svg", ""],
        }
    }

    /// Whether `file` is of this kind, or blank.
    fn fits(self, file: &Path) -> io::Result<bool> {
        let (mut head, [_, start, soon]) = (Vec::new(), self.marks());
        let is_whole = File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)? < HEAD_BYTES as usize;
        let head = String::from_utf8_lossy(&head).replace(|c: char| c.is_whitespace() || c == '\u{feff}', "");
        Ok(is_whole && head.is_empty() || head.starts_with(start) && head.contains(soon))
    }
}

#[derive(Clone, PartialEq)]
enum Target {
    Stdout,
    Stream,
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

    /// An output that describes the work, and so must replace neither one of `inputs` nor any code.
    pub fn for_analysis(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let output = Self::sparing(path, inputs)?;
        ensure!(
            !output.replaces(is_ir_name),
            "will not replace the IR file {} with a report",
            path.display()
        );
        Ok(output)
    }

    /// As [`Output::for_analysis`], and it replaces only an earlier report of its `kind`.
    pub fn for_report(path: &Path, kind: Kind, inputs: &[&Path]) -> Result<Self> {
        let output = Self { kind: Some(kind), ..Self::for_analysis(path, inputs)? };
        output.ensure_same_kind()?;
        Ok(output)
    }

    fn ensure_same_kind(&self) -> Result<()> {
        let Some(kind) = self.kind else { return Ok(()) };
        ensure!(
            !matches!(&self.target, Target::File(path) if path.exists() && !kind.fits(path).unwrap_or(false)),
            "will not replace {}, which is not an earlier {} of kerf's; remove it or choose another name",
            self.name.display(),
            kind.marks()[0]
        );
        Ok(())
    }

    /// Refuses outputs of one command of which one would overwrite, or be mixed into, another.
    pub fn ensure_distinct<'a>(outputs: impl IntoIterator<Item = &'a Option<Self>>) -> Result<()> {
        let outputs: Vec<_> =
            outputs.into_iter().flatten().filter(|output| output.target != Target::Stream).collect();
        for (position, output) in outputs.iter().enumerate() {
            let shared = outputs[..position].iter().any(|earlier| earlier.target == output.target);
            ensure!(!shared, "two outputs would both be written to {}", output.describe());
        }
        Ok(())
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
                Target::Stream => {
                    File::options().append(true).open(&output.name).and_then(|mut file| file.write_all(bytes))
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
            Ok(metadata) if !metadata.is_file() => return Ok(Self::Stream),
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
                return Ok(Self::Stream);
            }
            match fs::read_link(&path) {
                Ok(link) => path = directory.join(link),
                Err(_) => return Ok(Self::File(directory.join(name))),
            }
        }
        bail!("too many levels of symbolic links")
    }
}
