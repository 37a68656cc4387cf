//! One job of the compiler, split into the front end, rounds of optimisation and code generation.
//!
//! Every stage keeps the job's options, except those that must act only once.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use kerf_ir::llvm::Module;
use kerf_transforms::Round;

use super::jobs::{ACTIONS, Job};
use crate::toolchain::{CLANG, MARK_LIFETIMES, NO_FORTRAN_PASSES};
use crate::words::starts_with_any;

const PROFILING: [&str; 10] = [
    "-coverage-",
    "-fcoverage-mapping",
    "-fcoverage-mcdc",
    "-fmemory-profile-use",
    "-fprofile-continuous",
    "-fprofile-generate",
    "-fprofile-instrument",
    "-fprofile-sample-use",
    "-fprofile-use",
    "-fpseudo-probe",
];

/// What acts at the end of optimisation, or prepares for the linker's.
const FINISHING: [&str; 8] = [
    "-fsanitize",
    "-fexperimental-sanitize",
    "-fmemory-profile=",
    "-fpass-plugin",
    "-flto",
    "-ffat-lto-objects",
    "-fsplit-lto-unit",
    "-funified-lto",
];

const LOOP_TRANSFORMS: [&str; 3] = ["-vectorize-", "-funroll-loops", "-floop-interchange"];

/// Files that the front end writes, which a later stage would empty. Each name is the next word.
const FRONT_END_FILES: [&str; 2] = ["-serialize-diagnostic-file", "-dependency-file"];

/// The options of flang's that bear on code generation, and whether a value follows. clang knows them too.
const FORTRAN_CODEGEN: [(&str, bool); 16] = [
    ("-triple", true),
    ("-target-cpu", true),
    ("-tune-cpu", true),
    ("-target-feature", true),
    ("-target-abi", true),
    ("-mrelocation-model", true),
    ("-pic-level", true),
    ("-mllvm", true),
    ("-split-dwarf-file", true),
    ("-split-dwarf-output", true),
    ("-fveclib=", false),
    ("-pic-is-pie", false),
    ("-mcmodel=", false),
    ("-mlarge-data-threshold=", false),
    ("-mframe-pointer=", false),
    ("-O", false),
];

/// Asks for remarks from no pass, which makes a front end track lines without describing them in the object.
const TRACK_LINES: &str = "-Rpass=^$";

/// The options that read source lines after the front end.
const LINE_READERS: [&str; 8] = [
    "-debug-info-kind",
    "-R",
    "-opt-record",
    "-coverage-",
    "-fsanitize",
    "-fprofile-sample-use",
    "-fmemory-profile-use",
    "-fpseudo-probe",
];

impl Job {
    /// Whether the IR has source lines only because of [`Job::tracking_lines`].
    pub fn has_lines_for_kerf_alone(&self) -> bool {
        let job = self.clone().without(&[TRACK_LINES]);
        !job.has_any_starting(&LINE_READERS) && job.value("-x").is_some_and(|language| language != "ir")
    }

    pub fn defers_to_linker(&self) -> bool {
        self.has_any_starting(&["-flto="]) || self.has("-flto")
    }

    pub fn skips_passes(&self) -> bool {
        self.has("-disable-llvm-passes")
    }

    /// The file that is compiled, which the driver names last.
    pub fn input(&self) -> &OsStr {
        self.arguments.last().expect("a compiling job has an input")
    }

    pub fn tracking_lines(mut self) -> Self {
        self.arguments.insert(1, TRACK_LINES.into());
        self
    }

    /// From the source to the bitcode in `output`, with none of LLVM's passes.
    pub fn front_end(&self, output: &Path) -> Self {
        let job = self.clone().writing(output);
        if !self.is_fortran() {
            return job.with(["-disable-llvm-passes"]);
        }
        // Unoptimised, flang leaves SUM and DOT_PRODUCT to its library, where no pass would see them.
        let optimises = self.has_any_starting(&["-O"]) && !self.has("-O0");
        let job = job.without(&PROFILING).without(&FINISHING);
        let job = if optimises { job } else { job.without(&["-O"]).with(["-O2"]) };
        job.with(NO_FORTRAN_PASSES)
    }

    pub fn marking_lifetimes(self) -> Self {
        let flag = (!self.is_fortran()).then_some(MARK_LIFETIMES);
        self.with(flag)
    }

    /// `-ffast-math` has the front end itself choose other formulas for complex numbers, which no pass can undo.
    pub fn with_full_complex_range(self) -> Self {
        const RANGES: [&str; 3] = ["-complex-range=", "-fcomplex-arithmetic=", "-fcx-"];
        let is_chosen = self.has_any_starting(&RANGES);
        self.without(&RANGES).with(is_chosen.then_some("-complex-range=full"))
    }

    /// From `module`, through one round, to what the job was asked for.
    pub fn optimising(&self, module: &Module, round: Round) -> Self {
        let mut job = self.clone().reading(module);
        if !round.first {
            job = job.without(&PROFILING);
        }
        if !round.last {
            job = job.without(&FINISHING).without_pairs(&["-opt-record-file"]);
            job.arguments.retain(|word| word != "-fmemory-profile");
            // It keeps out the call graph's profile, which a module may hold only once.
            job = job.with((!self.is_fortran()).then_some("-no-integrated-as"));
        }
        if round.plain_loops {
            job = job.without(&LOOP_TRANSFORMS).with(["-fno-unroll-loops"]);
        }
        job
    }

    /// The same job with none of LLVM's passes, for an input that is IR.
    pub fn generating(&self) -> Self {
        if !self.is_fortran() {
            return self.clone().without_pairs(&["-opt-record-file"]).with(["-disable-llvm-passes"]);
        }
        // flang cannot skip its passes and still optimise machine code.
        let (mut arguments, mut words) = (vec![OsString::from("-cc1")], self.arguments.iter().cloned());
        while let Some(word) = words.next() {
            let known = FORTRAN_CODEGEN.iter().find(|(option, _)| starts_with_any(&word, &[option]));
            if known.is_some() || word == "-o" || ACTIONS.iter().any(|&action| word == action) {
                let has_value = known.map_or(word == "-o", |&(_, has_value)| has_value);
                arguments.extend([word].into_iter().chain(words.by_ref().take(usize::from(has_value))));
            }
        }
        arguments.extend(["-x".as_ref(), "ir".as_ref(), self.input()].map(OsStr::to_owned));
        Self { program: CLANG.into(), arguments, stdin: self.stdin.clone() }.generating()
    }

    /// Through standard input, since the name of a temporary file would end up in the output.
    pub fn reading(self, module: &Module) -> Self {
        let mut job = self.without_pairs(&FRONT_END_FILES).without(&[
            TRACK_LINES,
            "-fmodule-output",
            "-fmodules-reduced",
        ]);
        // The driver ends with `-x LANGUAGE INPUT`.
        job.arguments.truncate(job.arguments.len() - 2);
        job.arguments.extend(["ir".into(), "-".into()]);
        Self { stdin: Some(module.to_bitcode().into()), ..job }
    }

    pub fn writing(self, output: &Path) -> Self {
        let mut job = self.without_pairs(&["-o"]);
        job.arguments.retain(|word| !ACTIONS.iter().any(|action| word == action));
        job.with(["-emit-llvm-bc".as_ref(), "-o".as_ref(), output.as_os_str()])
    }

    fn with(mut self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.splice(1..1, words.into_iter().map(Into::into));
        self
    }

    fn without(mut self, beginnings: &[&str]) -> Self {
        let mut is_for_llvm = false;
        self.arguments.retain(|word| {
            std::mem::replace(&mut is_for_llvm, word == "-mllvm") || !starts_with_any(word, beginnings)
        });
        self
    }

    fn without_pairs(mut self, options: &[&str]) -> Self {
        while let Some(at) =
            self.arguments.iter().position(|word| options.iter().any(|option| word == option))
        {
            self.arguments.drain(at..at + 2);
        }
        self
    }
}
