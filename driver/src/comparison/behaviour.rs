//! Whether two runs behaved alike: their endings, their streams and their files.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use globset::{Glob, GlobSet};
use kerf_sim::private_files::Change;
use kerf_sim::{Ending, FailureKind};
use regex_lite::Regex;
use serde::{Serialize, Serializer};

use super::contents::{Difference, Leniency};
use super::numbers::{Tolerance, parse_amount, parse_tolerance};
use super::outcome::Extent;
use crate::running::{Observation, STDERR, STDOUT, describe_ending};

const CLOCK_HINT: &str =
    "\n  the program can read the clock, which follows its cycles; --ignore-lines skips lines with times";

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Comparing")]
pub struct JudgeArgs {
    /// Do not compare the files that match, or the stream `stdout` or `stderr`; may be repeated
    #[arg(long, value_name = "GLOB")]
    #[serde(serialize_with = "as_texts")]
    ignore: Vec<Glob>,

    /// Do not compare the lines of text that match; may be repeated
    #[arg(long, value_name = "REGEX")]
    #[serde(serialize_with = "as_texts")]
    ignore_lines: Vec<Regex>,

    /// Let numbers in text differ by this fraction, such as 1e-6 or 0.1%
    #[arg(long, value_name = "FRACTION", value_parser = parse_tolerance)]
    tolerance: Option<f64>,

    /// Let numbers in text differ by this amount, which helps near zero
    #[arg(long, value_name = "AMOUNT", value_parser = parse_amount)]
    absolute_tolerance: Option<f64>,

    /// How the program is meant to end: an exit status, or `crash`
    #[arg(long, value_name = "STATUS", default_value = "0")]
    expect_status: Status,
}

fn as_texts<S: Serializer>(patterns: &[impl ToString], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(patterns.iter().map(ToString::to_string))
}

/// An ending as the program's caller would see it.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Crash,
    #[serde(untagged)]
    Exit(u8),
}

impl Status {
    /// A run that the simulator stopped has none.
    fn of(ending: &Ending) -> Option<Self> {
        match ending {
            Ending::Exit(code) => Some(Self::Exit(*code as u8)),
            Ending::Failure(failure) => (failure.kind == FailureKind::Crash).then_some(Self::Crash),
        }
    }
}

impl FromStr for Status {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "crash" => Ok(Self::Crash),
            _ => text.parse().map(Self::Exit).map_err(|_| "expected a number from 0 to 255, or 'crash'"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Crash => f.write_str("crash"),
            Self::Exit(code) => code.fmt(f),
        }
    }
}

pub struct Judge<'a> {
    expected: Status,
    ignored: GlobSet,
    /// The streams that are compared, each with its name in messages.
    streams: Vec<(&'static str, &'static str)>,
    leniency: Leniency<'a>,
    working_folder: PathBuf,
}

impl<'a> Judge<'a> {
    pub fn new(args: &'a JudgeArgs) -> Result<Self> {
        let tolerance = args.tolerance.or(args.absolute_tolerance).map(|_| Tolerance {
            relative: args.tolerance.unwrap_or_default(),
            absolute: args.absolute_tolerance.unwrap_or_default(),
        });
        // Paths are matched without the `./` and the final `/` that people write.
        let globs = args
            .ignore
            .iter()
            .map(|glob| Glob::new(glob.glob().trim_start_matches("./").trim_end_matches('/')));
        // Only their own names ignore the streams, so that `*` means every file and no more.
        let mut streams = vec![(STDOUT, "standard output"), (STDERR, "standard error")];
        streams.retain(|(name, _)| args.ignore.iter().all(|glob| glob.glob() != *name));
        Ok(Self {
            streams,
            expected: args.expect_status,
            ignored: GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)?,
            leniency: Leniency { ignored_lines: &args.ignore_lines, tolerance },
            working_folder: std::env::current_dir().context("cannot find the working folder")?,
        })
    }

    /// Why the original is unfit to compare with, if it is.
    pub fn unexpected_ending(&self, original: &Observation) -> Result<Option<String>> {
        let status = Status::of(&original.run.ending);
        if status == Some(self.expected) {
            return Ok(None);
        }
        let expectation = match self.expected {
            Status::Exit(0) => String::new(),
            expected => format!(", where --expect-status says {expected}"),
        };
        let mut message =
            format!("the original program failed: {}", original.ending_with_last_words(&expectation)?);
        if let Some(status) = status {
            message += &format!("\n  if that ending is intended, declare it with --expect-status={status}");
        }
        Ok(Some(message))
    }

    /// How much of the original's behaviour is compared.
    pub fn extent(&self, original: &Observation) -> Result<Extent> {
        let mut extent = Extent::default();
        for (stream, _) in &self.streams {
            extent.output_bytes += original.stream(stream).metadata()?.len();
        }
        for (path, change) in original.run.files.paths.iter().filter(|(path, _)| !self.ignores(path)) {
            let list = if *change == Change::Deleted { &mut extent.deleted } else { &mut extent.written };
            list.push(self.shorten(path).display().to_string());
        }
        Ok(extent)
    }

    /// The first way in which `other`, called `label`, departs from `original`.
    pub fn first_difference(
        &self,
        original: &Observation,
        other: &Observation,
        label: &str,
    ) -> Result<Option<String>> {
        let describe = |subject: &str, Difference { place, sides: [first, second] }| {
            format!("{subject}{place}\n  original: {first}\n  {:9} {second}", format!("{label}:"))
        };
        let endings = [original, other].map(|observation| &observation.run.ending);
        if Status::of(endings[0]) != Status::of(endings[1]) {
            return Ok(Some(describe("the ending", Difference::whole(endings.map(describe_ending)))));
        }
        let hint = if original.reads_clock { CLOCK_HINT } else { "" };
        let describe = |subject: &str, difference| describe(subject, difference) + hint;
        for (stream, subject) in &self.streams {
            if let Some(difference) =
                self.leniency.compare_files(&original.stream(stream), &other.stream(stream))?
            {
                return Ok(Some(describe(subject, difference)));
            }
        }
        let changes = [original, other].map(|observation| &observation.run.files.paths);
        let paths: BTreeSet<_> = changes.iter().flat_map(|changes| changes.keys()).collect();
        for path in paths.into_iter().filter(|path| !self.ignores(path)) {
            let difference = match changes.map(|changes| changes.get(path)) {
                [
                    Some(Change::File { contents: first, mode }),
                    Some(Change::File { contents: second, mode: other }),
                ] if mode == other => self.leniency.compare_files(first, second)?,
                both => (both[0] != both[1]).then(|| Difference::whole(both.map(describe_change))),
            };
            if let Some(difference) = difference {
                return Ok(Some(describe(&format!("the file {}", self.shorten(path).display()), difference)));
            }
        }
        Ok(None)
    }

    /// A glob may match the absolute path, the path from the working folder, or one name in that,
    /// and covers everything below what it matches.
    fn ignores(&self, path: &Path) -> bool {
        let short = self.shorten(path);
        let absolute = path.ancestors().take(short.iter().count());
        absolute
            .chain(short.ancestors())
            .chain(short.iter().map(Path::new))
            .any(|part| self.ignored.is_match(part))
    }

    fn shorten<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.working_folder).ok().filter(|short| *short != "").unwrap_or(path)
    }
}

fn describe_change(change: Option<&Change>) -> String {
    match change {
        None => "left alone".to_owned(),
        Some(Change::Deleted) => "deleted".to_owned(),
        Some(Change::File { mode, .. }) => format!("written, with mode {mode:o}"),
        Some(Change::Folder { mode }) => format!("a folder with mode {mode:o}"),
        Some(Change::Special { mode }) => format!("a special file with mode {mode:o}"),
        Some(Change::Link { target }) => format!("a link to {}", target.display()),
    }
}
