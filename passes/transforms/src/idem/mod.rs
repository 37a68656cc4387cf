//! `idem`: cuts a program into idempotent regions.
//!
//! A cut calls a hook that saves the registers and the stack. All other memory persists, so a region can
//! be run again from its cut as long as it never overwrites persistent memory that it has read. The pass
//! therefore puts a cut on every path from a read to a write that may touch the same byte, and isolates
//! between two cuts whatever cannot be run twice at all.
//!
//! Functions are cut callees first. A call then stands for the reads and writes that its callee leaves
//! exposed. A call of another module's function is isolated, so separately cut modules fit together.

mod checker;
mod cluster;
mod exposure;
mod firmware;
mod hazards;
mod layout;
mod memmove;
mod plan;
mod problem;
mod remarks;
mod rewrite;
mod roles;
mod solver;
mod steps;
mod verify;

use std::rc::Rc;

use globset::{Glob, GlobSet};
use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::llvm::{Handles, Module, PassOptions, Position};
use kerf_ir::memory::{Analysis, Precision};

use crate::{Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Place, Remark};
use firmware::Firmware;
use roles::Roles;
use solver::Method;
use steps::Classifier;

const HOOK: OptionInfo = OptionInfo {
    name: "hook",
    kind: OptionKind::Text { placeholder: "NAME", default: DEFAULT_HOOK },
    summary: "the function that a cut calls",
};

const EXCLUDE: OptionInfo = OptionInfo {
    name: "exclude",
    kind: OptionKind::Repeated { placeholder: "GLOB" },
    summary: "leave the functions with such names alone",
};

pub const IDEM: PassInfo = PassInfo {
    name: "idem",
    summary: "cut the program into regions that can be run again",
    options: &[
        HOOK,
        OptionInfo {
            name: "ids",
            kind: OptionKind::Flag,
            summary: "pass the hook each cut's number, as an int32_t",
        },
        EXCLUDE,
        firmware::PERSISTENT_OPTION,
        firmware::PURE_OPTION,
        firmware::START_OPTION,
        OptionInfo {
            name: "solver",
            kind: OptionKind::Choice(&["ilp", "greedy"]),
            summary: "how cuts are chosen",
        },
        OptionInfo {
            name: "budget",
            kind: OptionKind::Number { default: 2000 },
            summary: "the ILP's branch-and-bound nodes for each function",
        },
        OptionInfo {
            name: "keep-order",
            kind: OptionKind::Flag,
            summary: "never delay a store to share a later one's cut",
        },
        OptionInfo {
            name: "paper",
            kind: OptionKind::Flag,
            summary: "the published method, as a baseline: greedy, local alias facts, cuts at calls",
        },
    ],
    place: Place::Ranked { rank: 40, undone_by_llvm: Some("move an access across a cut") },
    build: Idem::build,
};

pub const VERIFY_IDEM: PassInfo = PassInfo {
    name: "verify<idem>",
    summary: "check that every region can be run again, whoever placed the cuts",
    options: &[HOOK, EXCLUDE],
    place: Place::Anywhere,
    build: |options| Ok(Rc::new(verify::Verify(Scope::new(options)?))),
};

/// Which calls are cuts, and which functions are to have none.
struct Scope {
    hook: String,
    excluded: GlobSet,
    patterns: Vec<String>,
}

impl Scope {
    fn new(options: &Options) -> Result<Self, String> {
        let hook = options.text("hook").to_owned();
        if hook.starts_with("llvm.") {
            return Err(format!("the hook cannot be the intrinsic '{hook}'"));
        }
        let globs: Result<Vec<_>, _> = options.all("exclude").into_iter().map(Glob::new).collect();
        let patterns = options.all("exclude").into_iter().map(str::to_owned).collect();
        Ok(Self {
            hook,
            patterns,
            excluded: globs.and_then(GlobSet::new).map_err(|error| error.to_string())?,
        })
    }

    /// A misspelt pattern would leave an interrupt handler to be cut.
    fn unused_patterns(&self, program: &kerf_ir::Program) -> Vec<&str> {
        let used: Vec<_> =
            program.bodies().flat_map(|function| self.excluded.matches(&program[function].name)).collect();
        self.patterns
            .iter()
            .enumerate()
            .filter(|(at, _)| !used.contains(at))
            .map(|(_, pattern)| &**pattern)
            .collect()
    }
}

struct Idem {
    scope: Scope,
    firmware: Firmware,
    ids: bool,
    reorders: bool,
    method: Method,
}

impl Idem {
    fn build(options: &Options) -> Result<Rc<dyn Pass>, String> {
        let method = match (options.has("paper"), options.text("solver")) {
            (true, _) if options.has("solver") => {
                return Err("'paper' has its own solver, so it takes no 'solver'".into());
            }
            (true, _) => Method::Paper,
            (false, "greedy") => Method::Greedy,
            (false, _) => Method::Exact { nodes: options.number("budget") },
        };
        if options.has("budget") && !matches!(method, Method::Exact { .. }) {
            return Err("'budget' only applies to solver=ilp".into());
        }
        let reorders = method != Method::Paper && !options.has("keep-order");
        Ok(Rc::new(Self {
            scope: Scope::new(options)?,
            firmware: Firmware::new(options)?,
            ids: options.has("ids"),
            reorders,
            method,
        }))
    }

    /// Rewrites what cannot be cut as it stands, or needs fewer cuts otherwise. Says whether anything did.
    fn reshape<'c>(
        &self,
        module: &Module<'c>,
        handles: &Handles<'c>,
        analysis: &Analysis,
        roles: &Roles,
        remarks: &mut Vec<Remark>,
    ) -> bool {
        let (program, builder, before) = (analysis.program, module.context().builder(), remarks.len());
        for function in program.bodies().filter(|&function| roles[function].exemption.is_none()) {
            let memory = analysis.function(function);
            let reorders = self.reorders && !program[function].attributes.optnone;
            for cluster in if reorders { cluster::find(&memory) } else { Vec::new() } {
                remarks.push(remarks::clustered(program, &cluster));
                cluster.delayed.iter().for_each(|&store| {
                    builder.move_before(handles.insts[store], handles.insts[cluster.last])
                });
            }
            let classifier = Classifier { memory: &memory, precision: self.precision() };
            for site in memory.insts().filter(|&inst| memmove::needs_expanding(&classifier, inst)) {
                remarks.push(remarks::expanded(program, site));
                memmove::expand(module, handles.insts[site]);
            }
        }
        remarks.len() > before
    }

    fn precision(&self) -> Precision {
        if self.method == Method::Paper { Precision::Local } else { Precision::Full }
    }
}

impl Pass for Idem {
    /// SSA form and scalar replacement, which leave only the antidependences that the program means.
    fn prepare(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        // LLVM's passes skip `optnone` functions, which is wanted for the excluded ones and no others.
        let toggled: Vec<_> = (module.functions().into_iter())
            .filter(|function| !function.is_declaration())
            .map(|function| (function, self.scope.excluded.is_match(function.name())))
            .filter(|&(function, excluded)| excluded != function.has_attribute(Position::Function, "optnone"))
            .collect();
        let set_optnone = |when_excluded| {
            for &(function, excluded) in &toggled {
                match excluded == when_excluded {
                    true => function.add_attribute(Position::Function, "optnone"),
                    false => function.remove_attribute(Position::Function, "optnone"),
                }
            }
        };
        set_optnone(true);
        let outcome = module.run_passes("function(sroa,early-cse<memssa>)", PassOptions::default());
        set_optnone(false);
        outcome.map_err(|error| Error::Input(error.0))
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let hook = rewrite::Hook::claim(module, &self.scope.hook, self.ids)?;
        self.firmware.declare(module);
        self.firmware.separate(module, context);
        let mut reshaped = false;
        loop {
            let (program, handles) = module.read();
            let analysis = Analysis::without_summaries(&program);
            let roles = Roles::new(&analysis, &self.scope.excluded);
            // A change of the code outdates the analysis.
            if !std::mem::replace(&mut reshaped, true)
                && self.reshape(module, &handles, &analysis, &roles, &mut context.remarks)
            {
                continue;
            }
            let analysis = analysis.with_summaries();
            firmware::check_atomics(&analysis, &handles, &roles)?;
            firmware::report(&analysis, &self.firmware, &mut context.remarks);
            let plan = plan::Plan::new(&analysis, &roles, self.method, self.precision())?;
            let unused = self.scope.unused_patterns(&program).into_iter();
            context.remarks.extend(
                unused
                    .filter_map(|pattern| remarks::unused_pattern(&program, pattern, context.whole_program)),
            );
            remarks::explain(&analysis, &plan, &mut context.remarks);
            rewrite::apply(module, &handles, &analysis, &plan, &hook);
            self.firmware.export_twins(module, context);
            return Ok(());
        }
    }

    fn symbols(&self) -> Vec<&str> {
        vec![&self.scope.hook]
    }
}
