//! `kerf check`.

use crate::support::{Scratch, assert_snapshot};

const FILE: &str = "project/kerf-check.toml";

const TALLY: &str = r#"# Figures of the tally.
version = 1

[[comparison]]
name   = "tally"   # aligned
inputs = ["tally.bc"]
passes = ["sroa"]
stdin  = "in.txt"
args   = [-1, 3]
"#;

/// A folder `project` that holds the programs and a check file with this text.
fn project(text: &str) -> Scratch {
    let scratch = Scratch::with(&["compare/tally.c", "compare/differs.c", "compare/merged.ll"]);
    let build = "mkdir project; mv *.c *.ll project; cd project; printf abc > in.txt; \
                 clang-22 -c -emit-llvm -O1 -Xclang -disable-llvm-passes tally.c";
    scratch.shell(build).succeeds();
    scratch.write(FILE, text);
    scratch
}

/// The project with its figures stored, and the cycles among them.
fn updated_project() -> (Scratch, u64) {
    let scratch = project(TALLY);
    scratch.kerf(&format!("check {FILE} --update --report r.json")).succeeds();
    let cycles = scratch.json("r.json")["comparisons"][0]["variants"][0]["run"]["cycles"].as_u64().unwrap();
    (scratch, cycles)
}

#[test]
fn figures_must_be_stored_before_they_pass() {
    let scratch = project(TALLY);
    scratch.kerf(&format!("check {FILE}")).exits(1).says("4 missing").says("--update");
    assert_eq!(scratch.read(FILE), TALLY);
    scratch.kerf(&format!("check {FILE} --update")).succeeds();
    let stored = scratch.read(FILE);
    assert!(stored.starts_with(&format!("{TALLY}\n[comparison.figures]\nsroa = {{ cycles = ")), "{stored}");
    scratch.shell("cd project; kerf check").succeeds().says("0 regressed, 0 missing, 0 improved");
    scratch.write(FILE, stored.replace("cuts = 0, ", ""));
    scratch.kerf(&format!("check {FILE}")).exits(1).says("cuts: nothing stored -> 0");
}

#[test]
fn regressions_fail_and_improvements_are_reported() {
    let (scratch, cycles) = updated_project();
    let stored = scratch.read(FILE);
    for (old_cycles, tolerance, status, message) in [
        (cycles - 1, "0", 1, "1 regressed"),
        (cycles - 1, "'1%'", 0, "0 regressed"),
        (cycles - 1, "{ cycles = 0.01 }", 0, "0 regressed"),
        (cycles - 1, "{ instructions = 0.01 }", 1, "1 regressed"),
        (cycles / 2, "0.5", 1, "1 regressed"),
        (cycles * 2, "0.1", 0, "1 improved"),
    ] {
        let text = stored.replace(&format!("{{ cycles = {cycles}"), &format!("{{ cycles = {old_cycles}"));
        scratch.write(FILE, format!("{text}[defaults]\nfigure-tolerance = {tolerance}\n"));
        scratch.kerf(&format!("check {FILE}")).exits(status).says(message);
    }
}

#[test]
fn an_update_keeps_comments_layout_and_line_breaks() {
    let (scratch, cycles) = updated_project();
    let stored = scratch.read(FILE);
    let line = stored.lines().last().unwrap().trim_start_matches("sroa = { ").trim_end_matches(" }");
    let table =
        format!("\n# Spread out.\n[comparison.figures.sroa]\n{} # kept\n", line.replace(", ", "  # why\n"));
    let wanted = format!("\u{feff}{TALLY}{table}").replace('\n', "\r\n");
    let outdated = wanted.replace(&format!("\ncycles = {cycles}"), "\ncycles = 1");
    scratch.write(FILE, outdated + "[comparison.figures.gone]\r\ncycles = 1\r\n");
    scratch.kerf(&format!("check {FILE}")).exits(1).says("'gone' has figures but is not among the passes");
    scratch.kerf(&format!("check {FILE} --update")).succeeds();
    assert_eq!(scratch.read(FILE), wanted);
}

#[test]
fn a_failed_run_is_never_stored() {
    let differs = "[[comparison]]\nname = 'wrong'\ninputs = ['differs.c', 'merged.ll']\npasses = 'constmerge'\nargs = 'stdout'\n";
    let scratch = project(TALLY);
    for (text, status, message) in [
        (format!("{TALLY}{differs}"), 1, "behaves differently"),
        (TALLY.replace("-1, 3", "-1, 4"), 1, "exit status 3"),
        (
            format!("{TALLY}{}", differs.replace("differs.c", "absent.c")),
            2,
            "comparison 'wrong': cannot read absent.c",
        ),
    ] {
        scratch.write(FILE, &text);
        scratch.kerf(&format!("check {FILE} --update")).exits(status).says(message);
        assert_eq!(scratch.read(FILE), text);
    }
    scratch.kerf(&format!("check {FILE} --update --only tal*")).succeeds().says("1 run");
    scratch.kerf(&format!("check {FILE} --only none")).exits(2).says("matches 'none'");
}

#[test]
fn the_options_of_compare_are_keys() {
    let scratch = project(
        "version = 1\n[defaults]\nseed = 7\nopt-level = 1\npasses = 'verify'\n\
         [[comparison]]\nname = 'n'\ninputs = ['differs.c', 'merged.ll']\npasses = 'constmerge'\nargs = ['number', '--flag']\n\
         defines = ['A=1']\ninclude-dirs = ['.']\nlibraries = 'm'\ncflag = ['-std=gnu11']\nenv = ['X=y z']\nmachine = 'mcu'\n\
         tolerance = 1e-4\nabsolute-tolerance = 1e-12\nignore = ['*.log']\nexpect-status = 0\nmax-memory = '64M'\n",
    );
    scratch.kerf(&format!("check {FILE} --update --report r.json")).succeeds();
    let configuration = &scratch.json("r.json")["comparisons"][0]["configuration"];
    assert_eq!(configuration["seed"], 7);
    assert_eq!(configuration["passes"], serde_json::json!(["constmerge"]));
    assert_eq!(configuration["arguments"], serde_json::json!(["number", "--flag"]));
    assert_eq!(configuration["compiler"]["defines"], serde_json::json!(["A=1"]));
    scratch.kerf(&format!("check {FILE} --report {FILE}")).exits(2).says("will not replace");
}

#[test]
fn a_bad_file_is_refused_with_the_line() {
    let scratch = Scratch::new();
    let comparison = &TALLY[TALLY.find("[[").unwrap()..];
    let files = [
        String::new(),
        "version = 1\n".to_owned(),
        "version = 1\ncomparison = []\n".to_owned(),
        "version = 2\nnew = true\n".to_owned(),
        "version = 1\n[[comparisons]]\n".to_owned(),
        "version = 1\n[[comparison]\n".to_owned(),
        format!("{TALLY}{comparison}"),
        format!("{TALLY}tolerence = 1\n"),
        format!("{TALLY}tolerance = -1\n"),
        format!("{TALLY}seed = [1, 2]\n"),
        format!("{TALLY}entry = true\n"),
        format!("{TALLY}figure-tolerance = {{ cycle = 0.1 }}\n"),
        format!("{TALLY}figures.sroa.cuts = -1\n"),
        format!("{TALLY}figures.sroa = 1\n"),
        TALLY.replace("[\"sroa\"]", "[]"),
        TALLY.replace("\"sroa\"", "\"srao\""),
        TALLY.replace("inputs", "# inputs"),
        TALLY.replace("name", "# name"),
        TALLY.replace("-1", "1.10"),
        TALLY.replace("-1", "0x10"),
        format!("{TALLY}figure-tolerance = 5\n"),
        format!("{TALLY}figure-tolerance = {{ speed = 0.1 }}\n"),
    ];
    let messages = files.map(|text| {
        scratch.write("kerf-check.toml", &text);
        let message = scratch.kerf("check --update").exits(2).stderr.clone();
        assert_eq!(scratch.read("kerf-check.toml"), text);
        message
    });
    assert_snapshot("check_bad_files", &messages.concat());
    scratch.kerf("check absent.toml").exits(2).says("cannot read absent.toml");
}
