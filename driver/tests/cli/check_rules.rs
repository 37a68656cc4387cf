//! `kerf check`: rules on remarks, modules and builds, JUnit and Markdown.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{AWKWARD_FILE, AWKWARD_NAME, Scratch, assert_snapshot};

const FILE: &str = "kerf-check.toml";

/// Has a sum that `reduce` cannot cover.
const LEAKY: &str = "double leaky(double *x, int n) {\n  long double s = 0;\n#pragma omp parallel for reduction(+ : s)\n  \
                     for (int i = 0; i < n; i++) s += x[i];\n  return s;\n}\n";

fn standings(scratch: &Scratch) -> Vec<String> {
    let report = scratch.json("r.json");
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| case["standing"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn rules_hold_and_fail() {
    let scratch = Scratch::with(&["modsched/small.c"]);
    let rules = [
        ("expect", "name = 'Scheduled', at = 'small.c:8'", "ok"),
        ("expect", "name = 'Scheduled', at = 'small.c:9'", "failed"),
        ("expect", "name = 'Scheduled', at = 'all.c'", "failed"),
        (
            "expect",
            "name = 'Scheduled', function = 'count_*', args = { ii = '<= 5', proven_optimal = true }",
            "ok",
        ),
        ("expect", "name = 'Scheduled', function = 'count_*', args = { ii = '< 5' }", "failed"),
        ("expect", "kind = 'passed', at = 'small.c:1-8', count = 2", "ok"),
        ("expect", "kind = 'passed', at = 'small.c:1-8', count = '> 2', title = 'three loops'", "failed"),
        ("expect", "kind = 'passed', variant = 'dswp'", "failed"),
        ("forbid", "warning = true", "ok"),
        ("forbid", "name = 'Scheduled', at = 'small.c:1-8'", "failed"),
        (
            "forbid",
            "name = 'Scheduled', at = 'small.c:1-8', except = [{ function = 'scale' }, { at = 'small.c:8' }]",
            "ok",
        ),
        ("forbid", "name = 'NoSchedule'", "ok"),
    ];
    let tables = rules.map(|(verb, keys, _)| (verb, format!("{{ pass = 'modsched', {keys} }},\n")));
    let list = |verb| tables.iter().filter(|rule| rule.0 == verb).map(|rule| &*rule.1).collect::<String>();
    let text = format!(
        "version = 1\n[defaults]\nmachine = 'vliw2'\nargs = [1]\n[[module]]\nname = 'loops'\ninputs = ['small.c']\npasses = 'modsched'\n\
         expect = [{}]\nforbid = [{}{{ pass = 'reduce' }}]\n",
        list("expect"),
        list("forbid")
    );
    scratch.write(FILE, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let run = scratch.kerf("check --report r.json --junit r.xml --markdown r.md");
    run.exits(1);
    assert_eq!(standings(&scratch), [&["ok"][..], &rules.map(|rule| rule.2), &["failed"]].concat());
    assert_snapshot("check_rules", &[run.stderr, scratch.read("r.xml"), scratch.read("r.md")].join("\n"));
}

#[test]
fn rules_bind_each_variant_of_a_comparison_and_are_not_updated_away() {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c"]);
    let text = "version = 1\n[[comparison]]\nname = 'c'\ninputs = ['main.c', 'total.c']\nmachine = 'mcu'\npasses = ['idem', 'gvn']\n\
                [[comparison.expect]]\npass = 'idem'\nname = 'Cuts'\nfunction = 'main'\n";
    let broken = text.replace("'main'\n", "'absent'\n");
    scratch.write(FILE, &broken);
    scratch.kerf("check --update").exits(1).says("nothing was stored");
    assert_eq!(scratch.read(FILE), broken);
    scratch.write(FILE, text);
    scratch.kerf("check --update --junit r.xml").succeeds();
    assert!(
        scratch.read("r.xml").contains(r#"tests="3" failures="0""#) && scratch.read(FILE).starts_with(text)
    );
    scratch
        .kerf("check --report r.json --html r.html")
        .succeeds()
        .says("'expect idem Cuts in main [idem]' matches 1 remark");
    assert_eq!(standings(&scratch), ["ok"; 3]);
    assert!(scratch.read("r.html").contains("expect idem Cuts in main"));
}

#[test]
fn a_build_has_no_sum_left_uncovered() {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c"]);
    scratch.write("leaky.c", LEAKY);
    let build = "cc='kerf cc -passes=reduce -fopenmp'; $cc -c main.c total.c leaky.c && clang-22 -c total.c -o plain.o && \
                 $cc main.o total.o -o good && $cc main.o plain.o -o partial && ar rc leaky.a total.o leaky.o && strip good -o bare";
    scratch.shell(build).succeeds();
    for (keys, status, message) in [
        ("files = ['good']", 0, "holds for 2 objects"),
        ("files = ['partial']", 1, "some code was built without reduce\n           total"),
        ("files = ['partial']\nexempt = ['t*']", 0, "holds for 1 object"),
        ("files = ['partial']\npasses = []", 0, "matches no remark"),
        ("files = ['good']\npasses = ['reduce', 'idem']", 1, "without reduce or idem"),
        ("files = ['good', 'leaky.a']", 1, "leaky.c:"),
        ("files = 'bare'", 1, "no symbol table"),
        ("files = ['plain.o']\npasses = []", 1, "reduce did not run"),
        (
            "files = ['good']\nexpect = { pass = 'reduce', function = 'total', args = { mode = 'exact' } }",
            0,
            "1 remark",
        ),
        (
            "files = ['good']\nexpect = { pass = 'reduce', function = 'total', args = { mode = 'tree' } }",
            1,
            "mode=\"exact\"",
        ),
        (
            "files = ['good']\nexpect = { pass = 'reduce', function = 'totl', count = 0 }",
            1,
            "nearest is 'total'",
        ),
        (
            "files = ['good']\nexpect = { pass = 'reduce', at = 'mian.c', count = 0 }",
            1,
            "nearest is 'main.c'",
        ),
        ("files = ['good']\nexpect = { pass = 'reduce', at = 'src/main.c:1', count = 0 }", 0, "no remark"),
        ("files = ['absent']", 2, "cannot audit absent"),
    ] {
        let rule = "[[build.forbid]]\npass = 'reduce'\nwarning = true\n";
        scratch.write(FILE, format!("version = 1\n[[build]]\nname = 'b'\n{keys}\n{rule}"));
        scratch.kerf("check").exits(status).says(message);
    }
}

#[test]
fn a_remark_with_no_location_never_helps_a_rule() {
    let scratch = Scratch::with(&["cc/total.c"]);
    scratch.shell("clang-22 -O1 -S -emit-llvm total.c").succeeds();
    let rule = "{ pass = 'idem', name = 'Cut', at = 'total.c' }";
    let entry = "[[module]]\nname = 'm'\ninputs = 'total.ll'\npasses = ['idem', 'verify<idem>']\nwhole-program = false";
    scratch.write(FILE, format!("version = 1\n{entry}\nexpect = {rule}\nforbid = {rule}\n"));
    scratch.kerf("check --report r.json").exits(1).says("'verify<idem>' fails a check");
    assert_eq!(standings(&scratch), ["ok", "failed", "failed", "failed"]);
}

#[test]
fn names_stay_text_for_ci_and_an_error_hides_no_other_entry() {
    const READER: &str = "import json, xml.etree.ElementTree as x; root = x.parse('r.xml').getroot(); \
        print(json.dumps([root.attrib, [[c.get('classname'), c.get('file'), c[0].tag, c[0].text] for c in root.iter('testcase')]]))";
    let scratch = Scratch::with_awkward_source();
    let name = "a|b\\| <i>*c*</i> _d_ ~~e~~ &amp; `f` ![g](h) $i$";
    let entries = format!(
        "version = 1\n[[module]]\nname = 'gone'\ninputs = 'gone.ll'\npasses = 'idem'\n\
         [[module]]\nname = '{name}'\ninputs = {}\npasses = 'reduce'\nforbid = {{ pass = 'reduce' }}\n",
        json!([AWKWARD_FILE])
    );
    scratch.write(FILE, entries);
    scratch.kerf("check --junit r.xml --markdown r.md").exits(2).says("module 'gone': cannot read gone.ll");
    let read: Value =
        serde_json::from_str(&scratch.run("python3", ["-c", READER], b"").succeeds().stdout).unwrap();
    assert_eq!(read[0], json!({ "name": "kerf check", "tests": "3", "failures": "1", "errors": "1" }));
    assert_eq!(read[1][0][2], "error");
    assert_eq!(read[1][2].as_array().unwrap()[..3], [json!(name), json!(AWKWARD_FILE), json!("failure")]);
    assert!(read[1][2][3].as_str().unwrap().contains(AWKWARD_NAME));

    let rendered = scratch.shell("cmark-gfm --unsafe -e table -e strikethrough -e autolink r.md");
    let as_html = |text: &str| {
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    };
    rendered.succeeds().prints(&format!("<td>{}</td>", as_html(name))).prints(&as_html(AWKWARD_NAME));
    assert_eq!(rendered.stdout.matches("<td>").count(), 3 * 4);
    scratch.kerf(&format!("check --junit {FILE}")).exits(2).says("will not replace");
}

#[test]
fn a_bad_rule_is_refused_with_the_line() {
    let scratch = Scratch::new();
    let module = "version = 1\n[[module]]\nname = 'm'\ninputs = 'a.c'\npasses = 'idem'\n";
    let rules = [
        "pas = 'idem'",
        "name = 'Cuts'",
        "pass = 'gvn'",
        "name = 'cuts'\npass = 'idem'",
        "kind = 'failed'\npass = 'idem'",
        "at = 'a.c:1:2'\npass = 'idem'",
        "warning = 1\npass = 'idem'",
        "args = { cuts = '< few' }\npass = 'idem'",
        "pass = 'idem'\nexcept = [{}]",
        "pass = 'idem'\ncount = 'many'",
    ];
    let files = rules.map(|keys| format!("{module}[[module.expect]]\n{keys}\n")).into_iter().chain([
        format!("{module}forbid = {{ pass = 'idem', count = 1 }}\n"),
        format!("{module}forbid = ['idem']\n"),
        format!("{module}forbid = {{ pass = 'reduec' }}\n"),
        format!("{module}machine = 'vliw5'\n"),
        format!("{module}machine = 'mcu'\nset = ['latency.lod=3']\n"),
        format!("{}vary = 'cores=1,999'\n", module.replace("module", "comparison")),
        format!("{module}stdin = 'in'\n"),
        format!("{module}whole-program = 'yes'\n"),
        "version = 1\n[[build]]\nname = 'b'\npasses = 'reduce'\n".to_owned(),
        "version = 1\n[[build]]\nname = 'b'\nfiles = 'a.out'\n".to_owned(),
    ]);
    let message = |text| {
        scratch.write(FILE, text);
        scratch.kerf("check").exits(2).stderr.clone()
    };
    assert_snapshot("check_bad_rules", &files.map(message).collect::<String>());
}

#[test]
fn what_the_pass_never_says_is_refused() {
    let scratch = Scratch::new();
    for (keys, message) in [
        ("name = 'Isolate'", "name: idem has no remark 'Isolate'; the nearest is 'Isolated'"),
        ("name = 'cuts'", "the nearest is 'Cuts'"),
        ("except = { name = 'Unroled' }", "the nearest is 'Unrolled'"),
        ("name = 'Rewritten'", "its remarks are Clustered, Coarsened"),
        ("args = { caus = 'atomic' }", "args: idem has no argument 'caus'; the nearest is 'cause'"),
        ("args = { cause = 'atomic' }\nname = 'Cuts'", "Cuts has no argument 'cause'; it has cuts, cost"),
        ("args = { cause = 'volatil' }", "idem never has cause = volatil; the nearest is 'volatile'"),
        ("args = { cause = 'clobber' }\nname = 'Isolated'", "it is one of volatile, atomic"),
        ("args = { optimal = 'no' }", "it is one of true, false"),
        ("args = { cuts = 'many' }", "it is a number"),
        ("except = { args = { variables = '> 1' } }", "it is not a number"),
    ] {
        let entry = "[[module]]\nname = 'm'\ninputs = 'a.c'\npasses = 'idem'";
        scratch.write(FILE, format!("version = 1\n{entry}\n[[module.forbid]]\npass = 'idem'\n{keys}"));
        scratch.kerf("check").exits(2).says(".toml:8: ").says(message);
    }
}

#[test]
fn a_forbid_of_a_place_with_no_code_fails() {
    let scratch = Scratch::new();
    scratch.write(
        "work.c",
        "static int helper(int n) {\n  return n / 2;\n}\n\n\nint main(int n) {\n  return helper(n) / 4;\n}\n",
    );
    let rules = [
        ("reduce", "function = 'helper'", "matches no remark"),
        ("reduce", "function = 'ma*', at = 'work.c:7'", "matches no remark"),
        ("reduce", "function = 'helpr'", "may have been inlined; the nearest is 'helper'"),
        ("idem", "function = 'helper'", "may have been inlined; there are main"),
        ("idem", "at = 'wrok.c'", "is from 'wrok.c'; the nearest is 'work.c'"),
        ("idem", "at = 'work.c:70'", "no code is there; the nearest is at work.c:7"),
    ];
    let list =
        rules.map(|(pass, keys, _)| format!("{{ pass = '{pass}', kind = 'missed', {keys} }}")).join(",");
    let entry = format!("inputs = 'work.c'\nmachine = 'mcu'\npasses = ['reduce', 'idem']\nforbid = [{list}]");
    scratch.write(
        FILE,
        format!("version = 1\n[[module]]\nname = 'm'\n{entry}\n[[comparison]]\nname = 'c'\n{entry}"),
    );
    scratch.kerf("check --report r.json").exits(1);
    let report = scratch.json("r.json");
    let cases =
        report["cases"].as_array().unwrap().iter().filter(|case| case["name"].to_string().contains("forbid"));
    for (case, (.., message)) in cases.zip_eq([rules; 2].concat()) {
        assert!(case["message"].as_str().unwrap().ends_with(message), "{case}");
        assert_eq!(case["fails"], message != "matches no remark");
    }
}
