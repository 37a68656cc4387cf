//! `compile_commands.json`: how a project's build compiles each of its sources.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use serde::Deserialize;

use super::source::{CompilerArgs, Translation};
use crate::exit::warn;
use crate::file_names::{DATABASE, compiler_for, is_json_name};
use crate::reading::{BYTE_ORDER_MARK, read_text};
use crate::text::base_name;
use crate::toolchain::{CLANG, CLANG_CXX, FLANG};
use crate::words::starts_with_any;
use crate::{cc, children};

const MOST_BYTES: u64 = 64 << 20;

/// Programs that stand before the compiler, and their options that take the next word.
const LAUNCHERS: [&str; 10] =
    ["buildcache", "ccache", "cmake", "distcc", "env", "icecc", "kerf", "nice", "sccache", "time"];
const LAUNCHER_OPTIONS_WITH_VALUE: [&str; 3] = ["-n", "-u", "--unset"];

/// The variables that change what a source compiles to.
const VARIABLES: [&str; 4] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "SOURCE_DATE_EPOCH"];

/// The flags that choose or write outputs, or that only say how an object may be loaded. These take the next word,
const DROPPED_WITH_VALUE: [&str; 9] =
    ["-o", "--output", "-MF", "-MJ", "-MQ", "-MT", "-J", "-module-dir", "--serialize-diagnostics"];
/// these stand alone,
const DROPPED: [&str; 10] = ["--", "-c", "-S", "-g", "-pg", "--coverage", "-fPIC", "-fpic", "-fPIE", "-fpie"];
/// and these are beginnings.
const DROPPED_STARTS: [&str; 24] = [
    "-o",
    "-J",
    "--output=",
    "-M",
    "-Wp,-M",
    "-Werror",
    "-pedantic-errors",
    "-fsave-optimization-record",
    "-foptimization-record",
    "-fstack-usage",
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

/// Its file suits only the flags that it was made with, and may not have been made yet.
const PRECOMPILED: &str = "-include-pch";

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
    /// The object, or `entry-N` where none is given.
    pub output: PathBuf,
    compiler: &'static str,
    variables: Vec<(String, String)>,
    folder: PathBuf,
    /// The source as the build names it, which reaches `__FILE__`.
    written: PathBuf,
    flags: Vec<OsString>,
}

/// The database that `input` is, or that a build folder holds.
pub fn at(input: &Path) -> Option<PathBuf> {
    if is_json_name(input) {
        Some(input.to_owned())
    } else {
        Some(input.join(DATABASE)).filter(|file| file.exists())
    }
}

/// The compilations of C, C++ and Fortran.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let text = read_text(path, MOST_BYTES)?;
    let written: Vec<Written> = serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
        .context("it is not a compilation database")?;
    let home = std::path::absolute(path)?.with_file_name("");
    let mut entries = Vec::new();
    let own_options = cc::Args::augment_args(clap::Command::new("cc"));
    for (written, number) in written.into_iter().zip(1..) {
        let file = written.file.clone();
        let entry = Entry::new(written, number, &home, &own_options);
        entries.extend(entry.with_context(|| format!("the entry of {}", file.display()))?);
    }
    ensure!(!entries.is_empty(), "it names no C, C++ or Fortran source that exists");
    Ok(entries)
}

impl Entry {
    fn new(
        Written { directory, file, arguments, command, output }: Written,
        number: usize,
        home: &Path,
        own_options: &clap::Command,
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
        let mut words = words.iter().map(String::as_str);
        let (program, variables) = compiler_of(&mut words)?;
        let compiler =
            if compiler == CLANG && base_name(program).contains("++") { CLANG_CXX } else { compiler };
        let (_, words) = cc::partition(own_options, &words.map(OsString::from).collect_vec(), &folder)?;

        let mut words = words.into_iter();
        let (mut flags, mut written, mut output) = (Vec::new(), file, output);
        while let Some(word) = words.next() {
            let is_among = |flags: &[&str]| flags.iter().any(|flag| word == *flag);
            if is_among(&DROPPED_WITH_VALUE) {
                let value = words.next().filter(|_| is_among(&["-o", "--output"]));
                output = output.or(value.map(PathBuf::from));
            } else if word == PRECOMPILED {
                let header = words.next().map(|file| Path::new(&file).with_extension(""));
                let header = header.filter(|header| folder.join(header).is_file());
                flags.extend(header.into_iter().flat_map(|header| ["-include".into(), header.into()]));
            } else if word == "-Xclang" && words.as_slice().first().is_some_and(|next| next == PRECOMPILED) {
                // With `-Xclang FILE`. CMake includes the header itself next.
                words.nth(2);
            } else if is_among(&["-Xclang", "-mllvm"]) {
                flags.extend([word].into_iter().chain(words.next()));
            } else if !starts_with_any(&word, &["-"])
                && compiler_for(word.as_ref()).is_some()
                && !takes_file(&flags)
            {
                // One command may compile several sources, each with an entry.
                if folder.join(&word).canonicalize().is_ok_and(|named| named == source) {
                    written = word.into();
                }
            } else if !is_among(&DROPPED) && !starts_with_any(&word, &DROPPED_STARTS) {
                flags.push(word);
            }
        }
        let is_target =
            |folder: &&Path| folder.extension().is_some_and(|it| TARGET_FOLDERS.iter().any(|end| it == *end));
        let target =
            output.as_ref().and_then(|object| Some(folder.join(object.ancestors().find(is_target)?)));
        let output = output.map_or_else(|| format!("entry-{number}").into(), |object| folder.join(object));
        let output = output.components().collect();
        Ok(Some(Self { source, target, output, compiler, variables, folder, written, flags }))
    }

    /// Whether `name` is its target, or its output or the end of that.
    pub fn is_named(&self, name: &Path) -> bool {
        self.target.as_deref().and_then(Path::file_stem) == Some(name.as_os_str())
            || name.file_name().is_some() && self.output.ends_with(name)
            || std::path::absolute(name).is_ok_and(|whole| whole == self.output)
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
            command.envs(self.variables.clone());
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

/// Takes `words` up to the compiler. Returns that, and those of the [`VARIABLES`] that are set for it.
fn compiler_of<'a>(words: &mut impl Iterator<Item = &'a str>) -> Result<(&'a str, Vec<(String, String)>)> {
    let mut variables = Vec::new();
    while let Some(word) = words.next() {
        ensure!(
            !starts_with_any(word.as_ref(), &["-C", "--chdir", "-S", "--split-string"]),
            "{word} before the compiler is not supported"
        );
        match word.split_once('=') {
            Some((name, value)) if !name.contains('/') => {
                variables.extend(VARIABLES.contains(&name).then(|| (name.to_owned(), value.to_owned())));
            }
            _ if LAUNCHER_OPTIONS_WITH_VALUE.contains(&word) => drop(words.next()),
            _ if word.starts_with('-') || LAUNCHERS.contains(&base_name(word)) => {}
            _ => return Ok((word, variables)),
        }
    }
    bail!("its command has no compiler")
}

/// Whether the word after `flags` is the last one's value.
fn takes_file(flags: &[OsString]) -> bool {
    flags.last().is_some_and(|flag| ["-include", "-imacros", "-I", "-D"].iter().any(|it| flag == it))
}
