//! Damaged input for each parser that kerf has of its own. It may be refused, but nothing may panic or find a bug, and
//! what is accepted must survive being written and read again.
//!
//! `KERF_FUZZ_ROUNDS` multiplies the number of cases, and `KERF_FUZZ_SEED` chooses others.

mod mutate;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use kerf_ir::llvm::{Context, Module};
use kerf_machine::{Machine, PRESETS};
use kerf_transforms::modsched::Settings;
use kerf_transforms::stages::read_flows;
use kerf_transforms::{Error, PASSES, PassContext, Pipeline};

use crate::check_file::CheckFile;
use crate::file_names::DATABASE;
use crate::grid::{Axis, GridArgs};
use crate::input::{database, producer};
use crate::options::{MachineArgs, load_machine};
use crate::toolchain::{CLANG, PLAIN_LOOPS};
use crate::views::read_graphs;

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/fuzz").join(name)
}

fn sample(name: &str) -> String {
    fs::read_to_string(sample_path(name)).unwrap()
}

/// Gives `cases` inputs from `make` to `accepts`, which must take some and refuse others.
fn fuzz<T: std::fmt::Debug>(cases: u64, make: impl Fn(&mut Rng) -> T, accepts: impl Fn(&T) -> bool) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect("a number"));
    let cases = cases * setting("KERF_FUZZ_ROUNDS").unwrap_or(1);
    let (mut random, mut accepted) = (Rng::with_seed(setting("KERF_FUZZ_SEED").unwrap_or(0)), 0);
    for case in 0..cases {
        let input = make(&mut random);
        let verdict = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        accepted += u64::from(verdict.unwrap_or_else(|_| panic!("case {case} failed: {input:?}")));
    }
    assert!(0 < accepted && accepted < cases, "{accepted} of {cases} cases were accepted");
}

/// The same for the contents of a file named `name`.
fn fuzz_file(cases: u64, name: &str, samples: &[&str], accepts: impl Fn(&Path) -> bool) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let write_and_read = |text: &String| fs::write(&path, text).is_ok() && accepts(&path);
    fuzz(cases, |random| mutate::text(random, samples), write_and_read);
}

fn unless_bug<T>(result: Result<T, Error>) -> Option<T> {
    result.inspect_err(|error| assert!(!matches!(error, Error::Bug(_)), "{error}")).ok()
}

fn compiled_sample() -> Vec<u8> {
    let mut clang = Command::new(CLANG);
    clang.args(["-O2", "-c", "-emit-llvm", "-o", "-"]).args(PLAIN_LOOPS).arg(sample_path("loops.c"));
    clang.output().unwrap().stdout
}

#[test]
fn pipelines() {
    let options = PASSES.iter().flat_map(|pass| {
        pass.options.iter().map(|option| format!("{}<{}>", pass.name, option.usage().replace("=N", "=2")))
    });
    let mixed = [
        "function(sroa,loop(licm),idem)",
        "default:O2,reduce:mode=tree,dswp:loop=a.c:2,idem",
        "verify<idem>",
    ];
    let samples: Vec<_> = options.chain(mixed.repeat(8).into_iter().map(str::to_owned)).collect();
    let samples: Vec<_> = samples.iter().map(String::as_str).collect();
    let accepts = |text: &String| {
        let Some(written) = unless_bug(Pipeline::parse(text)).map(|it| it.to_string()) else { return false };
        assert_eq!(Pipeline::parse(&written).unwrap().to_string(), written);
        true
    };
    fuzz(1000, |random| mutate::text(random, &samples), accepts);
}

#[test]
fn machine_files() {
    let own = sample("machine.toml");
    let presets = PRESETS.iter().map(|preset| preset.1);
    let samples: Vec<_> = presets.chain([own.as_str(); 5]).collect();
    fuzz_file(100, "m.toml", &samples, |path| {
        let Ok(machine) = load_machine(path.to_str().unwrap(), &[]) else { return false };
        fs::write(path, machine.to_file()).unwrap();
        assert!(Machine::load(path, &[]).unwrap() == machine);
        true
    });
}

#[test]
fn grids() {
    let samples =
        ["cores=1..3,8", "variation.temperature=[1,2],20..21:0.5", "machine=mcu,'a,b'", "cut.stack=whole"];
    let accepts = |text: &String| {
        let Ok(axis) = text.parse::<Axis>() else { return false };
        assert_eq!(axis.to_string().parse::<Axis>().as_ref(), Ok(&axis));
        let first = Axis { values: axis.values[..1].to_vec(), ..axis };
        let fixed =
            MachineArgs { machine: (first.key != "machine").then(|| "mcu".into()), ..Default::default() };
        GridArgs { vary: vec![first] }.machines(&fixed).is_ok()
    };
    fuzz(300, |random| mutate::text(random, &samples), accepts);
}

#[test]
fn check_files() {
    fuzz_file(200, "check.toml", &[&sample("check.toml")], |path| {
        CheckFile::read(path).and_then(|file| file.entries()).is_ok()
    });
}

#[test]
fn dependence_graphs() {
    let (machine, pipeline) = (Machine::load("vliw2", &[]).unwrap(), Pipeline::parse("modsched").unwrap());
    fuzz_file(150, "graph.json", &[&sample("graph.json")], |path| {
        let schedule =
            |graphs| unless_bug(Settings::of(&pipeline).unwrap().schedule_graphs(&machine, graphs));
        read_graphs(path).ok().and_then(schedule).is_some()
    });
}

#[test]
fn compilation_databases() {
    let folder = sample_path("");
    let entries = serde_json::json!([
        { "directory": folder, "file": "loops.c", "command": "env -u B A=1 ccache cc -passes idem -DA='\"b c\"' -MF d -o t.dir/a.o -c loops.c" },
        { "directory": folder, "file": "loops.c", "arguments": ["c++", "-Xclang", "-x", "loops.c"], "output": "a.o" },
    ]);
    fuzz_file(500, DATABASE, &[&entries.to_string()], |path| database::read(path).is_ok());
}

/// What is accepted is also merged, as a further training would.
#[test]
fn flows_files() {
    fuzz_file(60, "a.flows", &[&sample("../streams/radio.flows")], |path| {
        let Some(mut flows) = unless_bug(read_flows(path)) else { return false };
        flows.merge(read_flows(path).unwrap());
        fs::write(path, flows.to_text()).unwrap();
        assert_eq!(read_flows(path).unwrap().to_text(), flows.to_text());
        true
    });
}

#[test]
fn bitcode_headers() {
    let bitcode = compiled_sample();
    assert!(producer::of_bitcode(&bitcode).unwrap().starts_with("22."));
    fuzz(5000, |random| mutate::bytes(random, &bitcode[..40]), |bytes| producer::of_bitcode(bytes).is_some());
}

/// The part of a line of IR that holds kerf's metadata or attributes.
fn marks_in(line: &str) -> Option<&str> {
    let is_node = line.starts_with('!') && (line.contains("kerf") || line.contains(", i"));
    if is_node { Some(line) } else { line.get(line.find("!kerf").or(line.find("\"kerf"))?..) }
}

/// The marks that one pass has left are damaged, and then read by a later pass and by the simulator.
#[test]
fn annotations() {
    let bitcode = compiled_sample();
    for (machine, first, later) in
        [("vliw2", "modsched<force>", "idem"), ("mcu", "idem<model=reexecute>", "verify<idem>")]
    {
        let machine = Machine::load(machine, &[]).unwrap();
        let run = |passes, module: &mut Module| {
            Pipeline::parse(passes)?.run(module, &mut PassContext::new(&machine))
        };
        let llvm = Context::default();
        let mut module = llvm.parse(&bitcode, "loops").unwrap();
        run(first, &mut module).unwrap();
        let text = String::from_utf8(module.to_text()).unwrap();
        // Damage to instructions would test LLVM's parser instead.
        let marks: Vec<_> = text.lines().filter_map(marks_in).collect();
        let damage = |random: &mut Rng| {
            let mark = marks[random.usize(..marks.len())];
            (mark, mutate::text(random, &[mark]))
        };
        fuzz(60, damage, |(mark, damaged)| {
            let llvm = Context::default();
            let module = llvm.parse(text.replacen(mark, damaged, 1).as_bytes(), "damaged").ok();
            let Some(module) = module.filter(|module| module.verify().is_ok()) else { return false };
            unless_bug(run(later, &mut module.clone()));
            let prepared = kerf_sim::prepare(module, &machine, &Default::default());
            prepared
                .inspect_err(|error| assert!(!matches!(error, kerf_sim::Error::Bug(_)), "{error}"))
                .is_ok()
        });
    }
}
