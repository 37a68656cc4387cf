//! Small programs that state the right answer. `testdata/analysis/README.md` explains how.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::address::Level;
use kerf_ir::control::{Dominators, Frequencies, LoopId};
use kerf_ir::graph::{Edge, Graph};
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{Id, InstId, Program};

use crate::{output_of, read_after, testdata};

const CLANG: &str = "clang-22 --target=x86_64-linux-gnu -O2 -Xclang -disable-llvm-passes -gline-tables-only \
                     -fno-discard-value-names -w -c -emit-llvm -o -";

/// C must give its answers in two forms: much as written, and as LLVM's optimiser shapes loops and
/// addresses. Neither moves an access to another line.
const FORMS: [&str; 2] = [
    "function(sroa),always-inline,function(simplifycfg,loop(loop-rotate),instsimplify)",
    "function(sroa),always-inline,function(instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-rotate,indvars),\
     instcombine<no-verify-fixpoint>,lcssa)",
];

/// The label of each instruction, by number.
fn labels<'t>(text: &'t str, comment: &str, program: &Program) -> Vec<Option<&'t str>> {
    let label = |line: &'t str| {
        let (code, label) = line.rsplit_once(comment)?;
        (!code.trim().is_empty() && !label.trim().contains(' ')).then_some(label.trim())
    };
    if comment == ";" {
        let instructions = text.lines().filter(|line| line.starts_with("  ") && !line.starts_with("  ;"));
        return instructions.map(label).collect();
    }
    let lines: Vec<_> = text.lines().map(label).collect();
    program.insts.values().map(|inst| *lines.get((inst.location?.line as usize).checked_sub(1)?)?).collect()
}

struct Subject<'a> {
    memory: FunctionMemory<'a>,
    labels: &'a [Option<&'a str>],
}

impl Subject<'_> {
    fn label(&self, inst: InstId) -> Option<&str> {
        self.labels[inst.index()]
    }

    /// `flow a>b 0,2`: with a distance for each loop around both, or `same` in the same iteration.
    fn show(&self, edge: &Edge) -> Option<String> {
        let distances = match edge.level {
            Level::SameIteration => "same".to_owned(),
            Level::CarriedBy(id) => {
                let outer = (1..self.memory.control.loops[id].depth).map(|_| "0".to_owned());
                outer.chain(edge.distances.iter().map(ToString::to_string)).collect::<Vec<_>>().join(",")
            }
        };
        Some(format!("{} {}>{} {distances}", edge.kind.name(), self.label(edge.from)?, self.label(edge.to)?))
    }

    fn edges(&self, wanted: impl Fn(&Edge) -> bool) -> Vec<String> {
        let graph = Graph::new(&self.memory, None);
        graph.edges.iter().filter(|edge| wanted(edge)).filter_map(|edge| self.show(edge)).collect()
    }

    fn trips(&self, id: LoopId) -> String {
        let (evolution, trips) = (self.memory.evolution, self.memory.evolution.trips(id));
        match trips.bounds.iter().find(|bound| bound.proved) {
            Some(bound) if trips.exact => evolution.show_bound(bound),
            _ if trips.most_back_edges < 1 << 40 => format!("at most {}", trips.most_back_edges),
            _ => "unknown".to_owned(),
        }
    }

    fn answer(&self, question: &str) -> Vec<String> {
        let (memory, program) = (&self.memory, self.memory.program);
        let (cfg, loops) = (&memory.control.cfg, &memory.control.loops);
        let name = |block| program.block_label(block);
        let names = |blocks: &[_]| blocks.iter().map(|&block| name(block)).collect::<Vec<_>>().join(" ");
        let (blocks, each_loop) = (cfg.order.iter().copied(), loops.loops.ids().iter());
        let carrier = |edge: &Edge| match edge.level {
            Level::CarriedBy(id) if edge.kind.is_memory() => Some(id),
            _ => None,
        };
        match question {
            "memory" => self.edges(|edge| edge.kind.is_memory()),
            "carried" => self.edges(|edge| carrier(edge).is_some()),
            "registers" => self.edges(|edge| !edge.kind.is_memory()),
            "testable" => {
                self.edges(|edge| carrier(edge).is_some_and(|id| memory.overlap_tests(edge, id).is_some()))
            }
            "private" => self.edges(|edge| {
                carrier(edge).is_some_and(|id| memory.is_through(edge, &memory.private_storage(id)))
            }),
            "cycles" => {
                let components = Graph::new(memory, Some(LoopId(0))).components();
                let labels = |insts: &Vec<_>| insts.iter().filter_map(|&inst| self.label(inst)).collect();
                let labelled = components.iter().map(labels).filter(|set: &BTreeSet<_>| !set.is_empty());
                labelled.map(|set| Vec::from_iter(set).join(" ")).collect()
            }
            "back-edges" => each_loop.map(|id| self.trips(id)).collect(),
            "loops" => each_loop
                .map(|id| {
                    let kind = if loops[id].reducible { "" } else { " irreducible" };
                    format!("{}{kind} {}", loops[id].depth, names(&loops[id].blocks))
                })
                .collect(),
            "post-dominators" => {
                let post = Dominators::post(cfg);
                blocks.filter_map(|block| Some(names(&[block, post.parent(block)?]))).collect()
            }
            "controllers" => {
                let dependence = memory.control.dependence();
                let pairs =
                    blocks.flat_map(|block| dependence.controllers[block].iter().map(move |by| (by, block)));
                let when = |carried: bool| if carried { " next" } else { "" };
                pairs
                    .map(|(by, block)| {
                        format!("{}>{}{}", name(by.branch), name(block), when(by.carried_by.is_some()))
                    })
                    .collect()
            }
            "frequencies" => {
                let frequencies = Frequencies::new(program, cfg, loops);
                blocks.map(|block| format!("{} {:.2}", name(block), frequencies.block(block))).collect()
            }
            _ => panic!("there is no question '{question}'"),
        }
    }
}

fn check(file: &str) {
    let path = testdata("analysis").join(file);
    let text = std::fs::read_to_string(&path).unwrap();
    let (comment, ir, forms) = match file.ends_with(".ll") {
        true => (";", text.clone().into_bytes(), &[""][..]),
        false => ("//", output_of(CLANG, Some(&path)), &FORMS[..]),
    };
    let directives = || text.lines().filter_map(|line| line.strip_prefix(comment)?.strip_prefix("= "));
    let mut expected = BTreeMap::<_, BTreeSet<String>>::new();
    for (subject, items) in directives().filter_map(|line| line.split_once(": ")) {
        let items = items.split(';').map(str::trim).filter(|&item| item != "none");
        expected.entry(subject.split_once(' ').unwrap()).or_default().extend(items.map(String::from));
    }
    assert!(!expected.is_empty());

    let mut faults = Vec::new();
    for (form, passes) in forms.iter().enumerate() {
        let program = read_after(&ir, passes, directives().any(|line| line == "closed"));
        let (analysis, labels) = (Analysis::new(&program), labels(&text, comment, &program));
        assert_eq!(labels.len(), program.insts.len());
        for (&(function, question), expected) in &expected {
            let id = program.function_named(function).unwrap_or_else(|| panic!("there is no {function}"));
            let found = BTreeSet::from_iter(
                Subject { memory: analysis.function(id), labels: &labels }.answer(question),
            );
            if found != *expected {
                let (missing, extra) = (expected - &found, &found - expected);
                faults.push(format!("{function} {question}, form {form}: lacks {missing:?}, has {extra:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{file}\n{}", faults.join("\n"));
}

macro_rules! shapes {
    ($($name:ident: $extension:literal,)*) => {$(
        #[test]
        fn $name() {
            check(concat!(stringify!($name), $extension));
        }
    )*};
}

shapes! {
    attributes: ".ll",
    calls: ".c",
    control: ".ll",
    cursors: ".c",
    distances: ".c",
    library: ".c",
    objects: ".c",
    points_to: ".c",
    private: ".c",
    reported: ".c",
    wrapping: ".ll",
}
