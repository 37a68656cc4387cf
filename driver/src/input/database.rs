//! `compile_commands.json`: how a project's build compiles each of its sources.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::read_text;
use super::source::{CLANG, CLANG_CXX, CompilerArgs, FLANG, Translation, compiler_for};
use crate::children;
use crate::exit::warn;

pub const DATABASE: &str = "compile_commands.json";
const MOST_BYTES: u64 = 64 << 20;

/// Programs that stand before the compiler.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "kerf"];

/// The flags that choose or write outputs, or that are for kerf itself. These take the next word,
const DROPPED_WITH_VALUE: [&str; 11] = [
    "-o",
    "-MF",
    "-MJ",
    "-MQ",
    "-MT",
    "-J",
    "-module-dir",
    "--serialize-diagnostics",
    "--machine",
    "--set",
    "--report",
];
/// these stand alone,
const DROPPED: [&str; 9] = ["--", "-c", "-S", "-MD", "-MMD", "-MP", "-g", "-pg", "--coverage"];
/// and these are beginnings.
const DROPPED_STARTS: [&str; 25] = [
    "-o",
    "-J",
    "-MF",
    "-Wp,-M",
    "-Werror",
    "-pedantic-errors",
    "-passes=",
    "--passes=",
    "--machine=",
    "--set=",
    "--report=",
    "-save-temps",
    "-flto",
    "-fno-fat-lto",
    "-ffat-lto",
    "-fprofile-arcs",
    "-fprofile-generate",
    "-fprofile-instr-generate",
    "-fcoverage-mapping",
    "-ftest-coverage",
    "-ftime-trace",
    "-fsanitize",
    "-fdiagnostics-color",
    "-ggdb",
    "-gsplit-dwarf",
];

/// The endings of the folders in which CMake and Meson keep the objects of one target.
const TARGET_FOLDERS: [&str; 2] = ["dir", "p"];

#[derive(Deserialize)]
struct Written {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
    output: Option<PathBuf>,
}

/// One compilation.
pub struct Entry {
    pub source: PathBuf,
    /// Stands for the program or library that the object is for, where the build system shows it.
    pub target: Option<PathBuf>,
    compiler: &'static str,
    folder: PathBuf,
    /// The source as the build names it, which reaches `__FILE__`.
    written: PathBuf,
    flags: Vec<OsString>,
}

/// The database that `input` is, or that a build folder holds.
pub fn at(input: &Path) -> Option<PathBuf> {
    if super::is_json_name(input) {
        Some(input.to_owned())
    } else {
        Some(input.join(DATABASE)).filter(|file| file.exists())
    }
}

/// The compilations of C, C++ and Fortran.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let text = read_text(path, MOST_BYTES)?;
    let written: Vec<Written> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .context("it is not a compilation database")?;
    let home = std::path::absolute(path)?.with_file_name("");
    let mut entries = Vec::new();
    for written in written {
        let file = written.file.clone();
        entries
            .extend(Entry::new(written, &home).with_context(|| format!("the entry of {}", file.display()))?);
    }
    ensure!(!entries.is_empty(), "it names no C, C++ or Fortran source that exists");
    Ok(entries)
}

impl Entry {
    fn new(
        Written { directory, file, arguments, command, output }: Written,
        home: &Path,
    ) -> Result<Option<Self>> {
        let words = match (arguments, command) {
            (Some(words), _) => words,
            (None, Some(line)) => shell_words::split(&line)?,
            (None, None) => bail!("it has neither `arguments` nor `command`"),
        };
        // A precompiled header is no part of a program.
        if words.iter().any(|word| ["-emit-pch", "c-header", "c++-header"].contains(&word.as_str())) {
            return Ok(None);
        }
        let folder = home.join(directory);
        let (Some(compiler), Ok(source)) = (compiler_for(&file), folder.join(&file).canonicalize()) else {
            let cause =
                if folder.join(&file).exists() { "is not C, C++ or Fortran" } else { "does not exist" };
            warn(format_args!("{} is left out, because it {cause}", file.display()));
            return Ok(None);
        };
        let is_launcher = |word: &&String| LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name));
        let mut words = words.iter().skip_while(is_launcher);
        let is_cxx = words.next().context("its command is empty")?.contains("++");
        let compiler = if compiler == CLANG && is_cxx { CLANG_CXX } else { compiler };

        let (mut flags, mut written, mut output) = (Vec::new(), file, output);
        while let Some(word) = words.next() {
            if DROPPED_WITH_VALUE.contains(&word.as_str()) {
                let value = words.next().filter(|_| word == "-o");
                output = output.or(value.map(PathBuf::from));
            } else if word == "-Xclang" || word == "-mllvm" {
                flags.extend([word].into_iter().chain(words.next()).map(OsString::from));
            } else if !word.starts_with('-') && compiler_for(word.as_ref()).is_some() && !takes_file(&flags) {
                // One command may compile several sources, each with an entry.
                if folder.join(word).canonicalize().is_ok_and(|named| named == source) {
                    written = word.into();
                }
            } else if !DROPPED.contains(&word.as_str())
                && !DROPPED_STARTS.iter().any(|it| word.starts_with(it))
            {
                flags.push(word.into());
            }
        }
        let is_target =
            |folder: &&Path| folder.extension().is_some_and(|it| TARGET_FOLDERS.iter().any(|end| it == *end));
        let target = output.and_then(|object| Some(folder.join(object.ancestors().find(is_target)?)));
        Ok(Some(Self { source, target, compiler, folder, written, flags }))
    }

    /// A Fortran source may need a module that a later one makes.
    pub fn may_wait(&self) -> bool {
        self.compiler == FLANG
    }

    /// Returns bitcode. The build may be meant for GCC, so a flag that the compiler does not know is dropped.
    pub(super) fn compile(&self, args: &CompilerArgs, how: Translation) -> Result<Vec<u8>> {
        let (mut flags, how) = (self.flags.clone(), Translation { warnings: false, ..how });
        loop {
            let mut command =
                args.front_end(self.compiler, &self.written, &flags, Some(&self.folder), how)?;
            let compiled = children::output(command.stderr(Stdio::piped()))?;
            if compiled.status.success() {
                return Ok(compiled.stdout);
            }
            let messages = String::from_utf8_lossy(&compiled.stderr);
            let is_unknown = |flag: &mut OsString| {
                let quoted = format!("'{}'", flag.display());
                messages.lines().any(|line| {
                    line.contains("error: unknown argument")
                        && line.split(';').next().is_some_and(|it| it.ends_with(&quoted))
                })
            };
            let unknown: Vec<_> = flags.extract_if(.., is_unknown).collect();
            let (compiler, source) = (self.compiler, self.source.display());
            ensure!(!unknown.is_empty(), "{compiler} could not compile {source}\n{}", messages.trim_end());
            for flag in unknown {
                warn(format_args!(
                    "{compiler} does not know the build's {}, which is left out",
                    flag.display()
                ));
            }
        }
    }
}

/// Whether the word after `flags` is the last one's value.
fn takes_file(flags: &[OsString]) -> bool {
    flags.last().is_some_and(|flag| ["-include", "-imacros", "-I", "-D"].iter().any(|it| flag == it))
}
