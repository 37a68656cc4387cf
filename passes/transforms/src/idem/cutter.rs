//! The pass's steps, from its options to the cut module.

use std::rc::Rc;

use kerf_ir::llvm::{Handles, Module, Position};
use kerf_ir::memory::{Analysis, Precision};
use kerf_ir::{FuncId, Program, Table};
use kerf_machine::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bound::{self, LEAST_LIMIT, Limit};
use super::firmware::{self, Firmware};
use super::plan::{Plan, Settings};
use super::prices::{Model, Prices};
use super::reshape::{CLEANUP, Reshaping, Techniques, inline, take_released};
use super::roles::Roles;
use super::solver::Method;
use super::steps::Classifier;
use super::{Hook, Scope, memmove, reexecute, remarks, rewrite};
use crate::edit::{run_passes, run_passes_on};
use crate::{Error, Options, Pass, PassContext, Remark};

/// The options that each turn off a way to save cuts.
const SWITCHES: [&str; 7] =
    ["keep-order", "no-guards", "no-unroll", "no-promote", "no-version", "no-inline", "no-weigh"];

pub struct Idem {
    scope: Scope,
    firmware: Firmware,
    ids: bool,
    method: Method,
    model: Model,
    fake_uses: bool,
    limit: Option<Limit>,
    techniques: Techniques,
    weighs: bool,
}

/// How many instructions each function had before it was reshaped, by its name.
type Sizes = FxHashMap<String, usize>;

impl Idem {
    pub fn build(options: &Options) -> Result<Rc<dyn Pass>, String> {
        let method = match (options.has("paper"), options.text("solver")) {
            (true, _) if options.has("solver") => {
                return Err("'paper' has its own solver, so it takes no 'solver'".into());
            }
            (true, _) => Method::Paper,
            (false, "greedy") => Method::Greedy,
            (false, _) => Method::Exact { nodes: options.number("budget") },
        };
        options.only_with(&["budget"], "solver=ilp", matches!(method, Method::Exact { .. }))?;
        let model = if options.text("model") == "reexecute" { Model::Reexecute } else { Model::Checkpoint };
        options.only_with(&["fake-uses"], "model=reexecute", model == Model::Reexecute)?;
        if options.has("persistent") && model == Model::Reexecute {
            return Err(
                "'persistent' needs a hook that saves the rest, and model=reexecute saves nothing".into()
            );
        }
        let limit = match (options.text("max-region"), options.text("max-region").parse()) {
            ("none", _) => None,
            (_, Ok(cycles)) if cycles >= LEAST_LIMIT => Some(Limit::new(cycles)),
            (text, _) => {
                return Err(format!(
                    "'max-region' takes a number of cycles from {LEAST_LIMIT} up, not '{text}'"
                ));
            }
        };
        let [delays, guards, unrolls, promotes, versions, inlines, weighs] =
            SWITCHES.map(|switch| method != Method::Paper && !options.has(switch));
        let techniques = Techniques {
            delays,
            guards,
            unrolls: unrolls && delays,
            promotes,
            versions,
            inlines,
            grows: true,
        };
        let (scope, ids, fake_uses) = (Scope::new(options)?, options.has("ids"), options.has("fake-uses"));
        Ok(Rc::new(Self {
            scope,
            firmware: Firmware::new(options)?,
            ids,
            method,
            model,
            fake_uses,
            limit,
            techniques,
            weighs,
        }))
    }

    fn settings<'a>(&self, machine: &'a Machine) -> Settings<'a> {
        let precision = if self.method == Method::Paper { Precision::Local } else { Precision::Full };
        let prices = Prices { machine, model: self.model };
        Settings { method: self.method, precision, prices, weighs: self.weighs, limit: self.limit }
    }

    /// Whether each function may get cuts, as far as that shows without an analysis.
    fn may_cut(&self, program: &Program) -> Table<FuncId, bool> {
        let uncut = firmware::uncut_functions(program);
        Table::from_fn(program.functions.ids(), |id| {
            let (function, attributes) = (&program[id], program[id].attributes);
            let is_excluded =
                attributes.naked || attributes.uncut || self.scope.excluded.is_match(&function.name);
            !function.is_hook() && !is_excluded && uncut[id].is_none()
        })
    }

    /// Reads the module, after inlining.
    fn read_inlined<'c>(
        &self,
        module: &mut Module<'c>,
        machine: &Machine,
        remarks: &mut Vec<Remark>,
        sizes: &mut Sizes,
    ) -> Result<(Program, Handles<'c>), Error> {
        let (program, handles) = module.read();
        if !self.techniques.inlines {
            return Ok((program, handles));
        }
        let may_cut = self.may_cut(&program);
        let (sites, copies) =
            (inline::calls(&program, &handles, &may_cut), inline::copies(&program, machine, &may_cut));
        if sites.is_empty() && copies.is_empty() {
            return Ok((program, handles));
        }
        copies.iter().for_each(|copy| copy.expand(module, &handles));
        for site in sites {
            let function = &program[program.function_of(site)];
            sizes.insert(function.name.clone(), function.insts.len());
            remarks.push(remarks::inlined(&program, site));
            handles.insts[site].add_attribute(Position::Function, "alwaysinline");
        }
        run_passes(module, "always-inline")?;
        Ok(module.read())
    }

    /// Rewrites what cannot be cut as it stands, or needs fewer cuts otherwise. For a `baseline`, only what may pay
    /// without cuts too.
    fn reshape(
        &self,
        module: &mut Module,
        machine: &Machine,
        baseline: bool,
        remarks: &mut Vec<Remark>,
    ) -> Result<Sizes, Error> {
        let (mut sizes, mut edited, settings) =
            (Sizes::default(), FxHashSet::default(), self.settings(machine));
        let (program, mut handles) = self.read_inlined(module, machine, remarks, &mut sizes)?;
        let analysis = Analysis::without_summaries(&program);
        let roles = Roles::new(&analysis, &self.scope.excluded);
        for function in program.bodies().filter(|&function| roles[function].exemption.is_none()) {
            let memory = analysis.function(function);
            let classifier = Classifier { memory: &memory, precision: settings.precision, model: self.model };
            let reshaping = Reshaping::new(&classifier, settings.prices, self.techniques);
            let reshaping = if baseline { reshaping.for_baseline() } else { reshaping };
            for site in memory.insts().filter(|_| !baseline) {
                if memmove::needs_expanding(&classifier, site) {
                    remarks.push(remarks::expanded(&program, site));
                    handles.insts[site] = memmove::expand(module, handles.insts[site]);
                } else if let Some(piece) =
                    self.limit.and_then(|limit| bound::piece_bytes(&memory, machine, limit, site))
                {
                    remarks.push(remarks::split(&program, site, piece));
                    handles.insts[site] = memmove::split(module, handles.insts[site], piece);
                }
            }
            if !reshaping.is_empty() {
                reshaping.explain(remarks);
                reshaping.apply(module, &handles);
                sizes.entry(program[function].name.clone()).or_insert(program[function].insts.len());
                edited.insert(program[function].name.clone());
            }
        }
        run_passes_on(module, CLEANUP, |function| edited.contains(&function.name()))?;
        Ok(sizes)
    }
}

impl Pass for Idem {
    /// SSA form and scalar replacement, which leave only the antidependences that the program means.
    fn prepare(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        run_passes_on(module, "sroa,early-cse<memssa>", |function| {
            !self.scope.excluded.is_match(function.name())
        })
    }

    fn run_baseline(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        if self.method != Method::Paper {
            self.reshape(module, context.machine, true, &mut Vec::new())?;
        }
        Ok(())
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let hook = Hook::claim(module, &self.scope.hook, self.ids)?;
        hook.set_model(module, self.model)?;
        self.firmware.declare(module);
        self.firmware.separate(module);
        if self.model == Model::Reexecute {
            reexecute::drop_lifetime_markers(module);
        }
        let sizes = self.reshape(module, context.machine, false, &mut context.remarks)?;
        if let Some(limit) = self.limit {
            bound::split_long_blocks(module, context.machine, limit, |program| self.may_cut(program));
        }

        let (program, handles) = module.read();
        let (analysis, settings) = (Analysis::new(&program), self.settings(context.machine));
        let roles = Roles::new(&analysis, &self.scope.excluded);
        firmware::check_sections(&program, context.whole_program)?;
        firmware::check_atomics(&analysis, &handles, |function| roles[function].exemption.is_none())?;
        firmware::report(&analysis, &self.firmware, &mut context.remarks);
        let edited = program.bodies().filter(|&function| sizes.contains_key(&program[function].name));
        let plan = Plan::new(&analysis, &roles, settings, &take_released(&program, &handles, edited))?;
        let grown = program.bodies().filter_map(|function| {
            Some(remarks::growth(&program, function, *sizes.get(&program[function].name)?))
        });
        context.remarks.extend(grown);
        let unused = self.scope.unused_patterns(&program).into_iter();
        context.remarks.extend(
            unused.filter_map(|pattern| remarks::unused_pattern(&program, pattern, context.whole_program)),
        );
        if self.model == Model::Reexecute && !context.whole_program {
            context.remarks.extend(remarks::simulated_only(&program));
        }
        remarks::explain(&analysis, &plan, &mut context.remarks);
        rewrite::apply(module, &handles, &analysis, &plan, &hook, settings);

        if self.fake_uses {
            reexecute::add_fake_uses(module);
        }
        let has_locals = plan.iter().filter(|(_, planned)| {
            planned.exemption.is_none() && (self.fake_uses || !planned.bounds.meters.is_empty())
        });
        let has_locals: FxHashSet<_> = has_locals.map(|(function, _)| &*program[function].name).collect();
        run_passes_on(module, "mem2reg", |function| has_locals.contains(&*function.name()))?;
        self.firmware.finish(module, context)
    }

    fn symbols(&self) -> Vec<&str> {
        vec![&self.scope.hook]
    }
}
