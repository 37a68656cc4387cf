//! `reduce`: makes floating-point sums independent of the order of their terms.
//!
//! [`prepare`] brings the code to one form, whatever level of optimisation it was written for. [`survey`] finds
//! each function's sums from its instructions alone, [`plan`] decides which can be covered and how, and
//! [`rewrite`] replaces each addition with the handing of its term to an accumulator of the runtime.
//!
//! All else is pinned to the order and the roundings of the source, which makes it reproducible too unless
//! threads share it. What threads share and is not covered gets a warning.

mod arguments;
mod linkage;
mod operations;
mod plan;
mod prepare;
mod remarks;
mod rewrite;
mod stack;
mod survey;

use std::rc::Rc;

use kerf_ir::llvm::Module;
use kerf_runtime::sums::LISTED_DEGREES;

use crate::{
    Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Place, Remark, Sees, runtime,
};
use prepare::Names;

pub const REDUCE: PassInfo = PassInfo {
    name: "reduce",
    summary: "make floating-point sums reproducible",
    options: &[
        OptionInfo {
            name: "mode",
            kind: OptionKind::Choice(&["exact", "tree", "quad"]),
            summary: "correctly rounded, a fixed tree, or double-double",
        },
        OptionInfo {
            name: "degree",
            kind: OptionKind::Text { placeholder: "N[xN...]", default: "auto" },
            summary: "the children of a node of the tree, by level from the leaves up",
        },
        OptionInfo::flag("correction", "sum the tree's rounding errors in a second tree"),
        OptionInfo {
            name: "scope",
            kind: OptionKind::Choice(&["all", "parallel", "marked"]),
            summary: "which sums to rewrite, besides those marked KERF_PRECISE_REDUCTION",
        },
        OptionInfo::flag("strict", "fail instead of warning"),
    ],
    remarks: &[
        "Cancellable",
        "FusedTerm",
        "IrregularLoop",
        "LibrarySum",
        "MayBeTouched",
        "NestedTeams",
        "NoBarrier",
        "NotASum",
        "NotOpenMP",
        "NothingMarked",
        "OutOfScope",
        "PartialSumUsed",
        "Reassociated",
        "Restarted",
        "Rewritten",
        "RoundedInTurn",
        "RunningSumRead",
        "SignOfZero",
        "SourceOrder",
        "StrictFloatingPoint",
        "ThreadDependent",
        "ThreadSlot",
        "Unrolled",
        "UnseenTerms",
        "UnsupportedConstruct",
        "UnsupportedTarget",
        "UnsupportedType",
        "VectorSum",
    ],
    arguments: arguments::ARGUMENTS,
    place: Place::Ranked { rank: 10, undone_by_llvm: None },
    build: Reduce::build,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Exact,
    Tree,
    Quad,
}

impl Mode {
    fn name(self) -> &'static str {
        ["exact", "tree", "quad"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    All,
    Parallel,
    Marked,
}

struct Reduce {
    mode: Mode,
    degrees: Vec<u32>,
    corrects: bool,
    scope: Scope,
    strict: bool,
}

impl Reduce {
    fn build(options: &Options) -> Result<Rc<dyn Pass>, String> {
        let modes = [Mode::Exact, Mode::Tree, Mode::Quad];
        let mode = modes.into_iter().find(|mode| mode.name() == options.text("mode")).expect("one is chosen");
        options.only_with(&["degree", "correction"], "mode=tree", mode == Mode::Tree)?;
        const GREATEST: u32 = 1 << 30;
        let text = options.text("degree");
        let degrees =
            text.split('x').map(|word| word.parse().ok().filter(|degree| (2..=GREATEST).contains(degree)));
        let degrees = degrees.collect::<Option<Vec<_>>>().filter(|degrees| degrees.len() <= LISTED_DEGREES);
        let degrees = degrees.or((text == "auto").then(Vec::new)).ok_or_else(|| {
            format!(
                "option 'degree' takes auto, or up to {LISTED_DEGREES} numbers from 2 to {GREATEST}, \
                 as in 460 or 4x64, not '{text}'"
            )
        })?;
        let scope = match options.text("scope") {
            "all" => Scope::All,
            "parallel" => Scope::Parallel,
            _ => Scope::Marked,
        };
        Ok(Rc::new(Self {
            mode,
            degrees,
            corrects: options.has("correction"),
            scope,
            strict: options.has("strict"),
        }))
    }

    /// Rewrites the sums of a pinned module, and adds the functions that changed to `changed`.
    ///
    /// A reduction clause is taken apart before it is known whether its sums can be covered. The functions in
    /// which that was in vain are returned, and then the module is to be thrown away.
    fn rewrite(
        &self,
        module: &mut Module,
        input: &prepare::Input,
        keeping_clauses: &Names,
        changed: &mut Vec<String>,
    ) -> Result<(Vec<Remark>, Names), Error> {
        let opened = prepare::normalise(module, input, keeping_clauses)?;
        let (mut program, handles) = module.read();
        let regions = survey::Regions::see_through(&mut program, &handles);
        let (plans, remarks) = plan::plan_module(self, input, &program, &handles, &regions);
        let name = |plan: &plan::Plan| program[plan.code.id].name.clone();
        let in_vain = &opened - &plans.iter().filter(|plan| plan.is_parallel).map(name).collect();
        if in_vain.is_empty() {
            let names: Names = plans.iter().map(name).collect();
            plans.iter().for_each(|plan| rewrite::apply(self, module, &regions, plan));
            prepare::remove_marks(&program, &handles);
            prepare::run_on(module, &names, "sroa,instsimplify,adce")?;
            stack::keep_out_of_cycles(module, &names);
            changed.extend(names);
        }
        Ok((remarks, in_vain))
    }
}

impl Pass for Reduce {
    fn prepare(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        prepare::expose(module)
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let input = prepare::Input::of(module, runtime::supports(&module.triple()));
        let mut changed = prepare::pin(module);
        let (mut remarks, mut keeping_clauses) = (Vec::new(), Names::new());
        loop {
            let spare = prepare::has_clauses(module).then(|| module.clone());
            let (mut found, in_vain) = self.rewrite(module, &input, &keeping_clauses, &mut changed)?;
            // What is wrong with a clause is seen best while it is open.
            found.retain(|remark| !keeping_clauses.contains(&remark.function));
            let Some(spare) = spare.filter(|_| !in_vain.is_empty()) else {
                remarks.extend(found);
                break;
            };
            remarks.extend(found.into_iter().filter(|remark| in_vain.contains(&remark.function)));
            keeping_clauses.extend(in_vain);
            *module = spare;
        }
        remarks.sort_by_key(|remark| {
            remark.location.clone().map(|place| (place.file, place.line, place.column))
        });
        linkage::keep_own_copies(module, &changed);
        let warnings = remarks.iter().filter(|remark| remark.unasked).count();
        context.remarks.extend(remarks);
        match warnings {
            1.. if self.strict => Err(Error::CheckFailed(format!(
                "reduce<strict>: {warnings} {} not reproducible",
                if warnings == 1 { "sum is" } else { "sums are" }
            ))),
            _ => Ok(()),
        }
    }

    fn sees(&self) -> Sees {
        Sees::FrontEnd
    }
}
