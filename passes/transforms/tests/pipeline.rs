//! The pipeline, driven with small passes that record what they are asked to do.

use std::cell::RefCell;
use std::rc::Rc;

use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_transforms::{
    Compiler, Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Pipeline, Place, Remark,
    RemarkKind, Round, Sees,
};

const PROGRAM: &str = "
define void @save() { ret void }
define void @unused() { ret void }
define i32 @main() {
  %slot = alloca i32
  store i32 7, ptr %slot
  %value = load i32, ptr %slot
  ret i32 %value
}";

/// Prepares with `mem2reg`, then says which options it was given.
struct Echo(String);

impl Pass for Echo {
    fn prepare(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        context.run_llvm(module, "mem2reg")
    }

    fn run(&self, _: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        context.remarks.push(Remark::new("echo", RemarkKind::Passed, "Ran", "main", &self.0));
        Ok(())
    }

    fn symbols(&self) -> Vec<&str> {
        vec!["save"]
    }
}

/// Leaves a block with no terminator.
struct Vandal;

impl Pass for Vandal {
    fn run(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        module.function("main").unwrap().append_block("open");
        Ok(())
    }
}

const OPTIONS: &[OptionInfo] = &[
    OptionInfo { name: "ids", kind: OptionKind::Flag, summary: "" },
    OptionInfo { name: "solver", kind: OptionKind::Choice(&["ilp", "greedy"]), summary: "" },
    OptionInfo { name: "budget", kind: OptionKind::Number { default: 9 }, summary: "" },
    OptionInfo { name: "hook", kind: OptionKind::Text { placeholder: "NAME", default: "h" }, summary: "" },
    OptionInfo { name: "exclude", kind: OptionKind::Repeated { placeholder: "GLOB" }, summary: "" },
];

fn echo(options: &Options) -> Result<Rc<dyn Pass>, String> {
    let (ids, budget) = (options.has("ids"), options.number("budget"));
    let (solver, hook, exclude) =
        (options.text("solver"), options.text("hook"), options.all("exclude").join("+"));
    Ok(Rc::new(Echo(format!("{ids} {solver} {budget} {hook} [{exclude}]"))))
}

const fn entry(name: &'static str, place: Place) -> PassInfo {
    PassInfo { name, summary: "", options: OPTIONS, remarks: &[], arguments: &[], place, build: echo }
}

const REGISTRY: &[PassInfo] = &[
    entry("early", Place::Ranked { rank: 0, undone_by_llvm: None }),
    entry("late", Place::Ranked { rank: 1, undone_by_llvm: Some("spoil it") }),
    entry("verify<late>", Place::Anywhere),
    PassInfo { build: |_| Ok(Rc::new(Vandal)), ..entry("vandal", Place::Anywhere) },
];

fn parse(text: &str) -> Pipeline {
    Pipeline::parse_with(text, REGISTRY).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The IR that results, and the messages of the remarks.
fn run(pipeline: &Pipeline, whole_program: bool) -> Result<(String, Vec<String>), Error> {
    let (llvm, machine) = (Context::default(), Machine::load("native", &[]).unwrap());
    let mut module = llvm.parse(PROGRAM.as_bytes(), "test").unwrap();
    let mut context = PassContext { whole_program, ..PassContext::new(&machine) };
    pipeline.run(&mut module, &mut context)?;
    let messages = context.remarks.into_iter().map(|remark| remark.message).collect();
    Ok((String::from_utf8(module.to_text()).unwrap(), messages))
}

#[test]
fn every_spelling_resolves_to_llvms_syntax() {
    for (text, resolved) in [
        ("", ""),
        ("codegenprepare", "codegenprepare"),
        (" sroa , late ", "sroa,late"),
        ("default:O2,late:solver=greedy:ids", "default<O2>,late<solver=greedy;ids>"),
        ("late<exclude={a,b};ids>", "late<exclude={a,b};ids>"),
        ("function(sroa,late,verify)", "function(sroa),late,function(verify)"),
        (
            "module(function(dce,early,loop(indvars)))",
            "module(function(dce)),early,module(function(loop(indvars)))",
        ),
        ("early,sroa,globaldce", "early,module(sroa,globaldce)"),
        ("late,verify:late:hook=save,verify,print<loops>", "late,verify<late;hook=save>,verify,print<loops>"),
        ("verify<late>,sroa,early,dce,late", "verify<late>,sroa,early,dce,late"),
    ] {
        assert_eq!(parse(text).to_string(), resolved);
    }
}

#[test]
fn faults_are_named_before_anything_runs() {
    let deep = format!("{}dce{}", "function(".repeat(10_000), ")".repeat(10_000));
    for (text, message) in [
        ("laet", "unknown pass 'laet'; did you mean 'late'?"),
        ("verify<lat>", "did you mean 'verify<late>'?"),
        ("sroa,instcombin", "unknown pass 'instcombin'; did you mean 'instcombine'?"),
        ("function(simplify-cfg)", "did you mean 'simplifycfg'?"),
        ("defualt<O2>", "did you mean 'default<O2>'?"),
        ("default<O9>", "O9"),
        ("sroa<wrong>", "wrong"),
        ("function(globaldce)", "unknown function pass 'globaldce'"),
        ("fnction(dce)", "fnction"),
        ("late<slover=ilp>", "did you mean 'solver'?"),
        ("late<gredy>", "did you mean 'solver=greedy'?"),
        ("late<solver=gredy>", "did you mean 'greedy'?"),
        ("late<ids=1>", "takes no value"),
        ("late<hook=>", "needs a value: hook=NAME"),
        ("late<budget=-1>", "takes a whole number"),
        ("late<ids;no-ids>", "given twice"),
        ("late(ids)", "holds no passes"),
        ("function(loop(late))", "cannot run inside 'loop(...)'"),
        ("late,instcombine", "'instcombine' cannot run after 'late', because it could spoil it"),
        ("function(late,verify),function(loop(indvars))", "'indvars' cannot run after 'late'"),
        ("late,early", "'early' cannot run after 'late'"),
        ("sroa,,dce", "expected the name of a pass at character 6"),
        ("late<ids", "expected '>' at the end"),
        ("function(dce", "expected ',' or ')' at the end"),
        ("dce)", "expected ',' at character 4"),
        (&deep, "nests more than 32 levels"),
    ] {
        let Err(Error::Input(error)) = Pipeline::parse_with(text, REGISTRY) else {
            panic!("{text} was accepted")
        };
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn options_reach_the_pass() {
    let pipeline = parse("early<no-ids>,late<ids;solver=greedy;budget=3;hook=s;exclude=a*;exclude=b>");
    assert_eq!(run(&pipeline, false).unwrap().1, ["false ilp 9 h []", "true greedy 3 s [a*+b]"]);
}

#[test]
fn a_baseline_gets_the_preparation_alone() {
    let (text, messages) = run(&parse("late").baseline(), false).unwrap();
    assert!(text.contains("ret i32 7") && messages.is_empty(), "{text}{messages:?}");
}

#[test]
fn a_whole_program_keeps_only_its_entry_and_what_passes_need() {
    let kept = |whole_program| {
        let (text, _) = run(&parse("globaldce,late"), whole_program).unwrap();
        ["@main", "@save", "@unused"].map(|name| text.contains(name))
    };
    assert_eq!((kept(false), kept(true)), ([true; 3], [true, true, false]));
}

#[test]
fn invalid_output_is_blamed_on_its_pass() {
    let Err(Error::Bug(error)) = run(&parse("dce,vandal,dce"), false) else {
        panic!("the damage went unseen")
    };
    assert!(error.starts_with("'vandal' left invalid IR"), "{error}");
}

/// Notes its turn in the module.
struct Placed(Sees);

impl Pass for Placed {
    fn run(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        module.add_global("passes", module.context().int_type(8));
        Ok(())
    }

    fn sees(&self) -> Sees {
        self.0
    }
}

/// Notes each round, after the number of kerf's passes that have run.
#[derive(Default)]
struct Rounds(RefCell<Vec<String>>);

impl Compiler for Rounds {
    fn optimise(&self, module: &mut Module, round: Round) -> Result<(), Error> {
        let Round { first, last, plain_loops, ends_pipeline } = round;
        let marks = [(first, " first"), (last, " last"), (plain_loops, " plain"), (ends_pipeline, " ends")];
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
        self.0.borrow_mut().push(format!("{}{marks}", module.globals().len()));
        Ok(())
    }
}

#[test]
fn the_compilers_rounds_stand_between_the_passes() {
    const fn place(rank: u8, undone_by_llvm: Option<&'static str>) -> Place {
        Place::Ranked { rank, undone_by_llvm }
    }
    const PLACED: &[PassInfo] = &[
        PassInfo { build: |_| Ok(Rc::new(Placed(Sees::FrontEnd))), ..entry("sums", place(0, None)) },
        PassInfo { build: |_| Ok(Rc::new(Placed(Sees::PlainLoops))), ..entry("threads", place(1, None)) },
        PassInfo {
            build: |_| Ok(Rc::new(Placed(Sees::PlainLoops))),
            ..entry("kernels", place(2, Some("spoil it")))
        },
        PassInfo {
            build: |_| Ok(Rc::new(Placed(Sees::Optimised))),
            ..entry("cuts", place(3, Some("spoil it")))
        },
    ];
    let rounds = |pipeline: &Pipeline| {
        let (llvm, machine, rounds) =
            (Context::default(), Machine::load("native", &[]).unwrap(), Rounds::default());
        let mut module = llvm.parse(PROGRAM.as_bytes(), "program").unwrap();
        pipeline
            .run(&mut module, &mut PassContext { compiler: Some(&rounds), ..PassContext::new(&machine) })
            .unwrap();
        rounds.0.take().join(", ")
    };
    for (text, expected) in [
        ("gvn,cuts", ""),
        ("sums", "1 first last ends"),
        ("sroa,sums,gvn", "1 first last"),
        ("threads", "0 first plain, 1 last ends"),
        ("kernels,verify", "0 first last plain"),
        ("sums,threads,cuts", "1 first plain, 2 last"),
        ("sums,threads,kernels,cuts", "1 first plain, 2 last plain"),
    ] {
        let pipeline = Pipeline::parse_with(text, PLACED).unwrap();
        assert_eq!(rounds(&pipeline), expected, "{text}");
        assert_eq!(rounds(&pipeline.baseline()), expected.replace(['1', '2'], "0"), "{text}");
    }
}
