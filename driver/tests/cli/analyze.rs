//! `kerf analyze`.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_snapshot};

const VIEWS: [&str; 6] = ["cfg", "loops", "alias", "deps", "sccs", "regions"];

fn smooth() -> Scratch {
    Scratch::with(&["analysis/smooth.c"])
}

fn document(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.kerf(&format!("analyze {arguments} --format json")).succeeds().stdout)
        .unwrap()
}

#[test]
fn every_view_in_every_format() {
    let scratch = smooth();
    for view in VIEWS {
        let passes = if view == "regions" {
            "-passes=idem<hook=save;ids;no-version;no-unroll> -fno-unroll-loops --machine mcu"
        } else {
            ""
        };
        let formats = ["--format text", "--format dot --function smooth", "--format json --loop smooth.c:7"];
        let outputs = formats.map(|format| {
            scratch.kerf(&format!("analyze {view} smooth.c {passes} {format}")).succeeds().stdout.clone()
        });
        let json: Value = serde_json::from_str(&outputs[2]).unwrap();
        assert_snapshot(&format!("analyze_{view}"), &format!("{}\n{}\n{json}\n", outputs[0], outputs[1]));
    }
}

#[test]
fn a_whole_program_has_fewer_edges() {
    let scratch = smooth();
    scratch.write(
        "main.c",
        "void smooth(float *, const float *, int);\nfloat x[9], y[9];\nint main() { smooth(x, y, 9); }\n",
    );
    let carried = |flags: &str| {
        let document = document(&scratch, &format!("deps smooth.c main.c --loop smooth.c:7 {flags}"));
        let edges = document["functions"][0]["edges"].as_array().unwrap().iter();
        let through_memory = edges.filter(|edge| edge["carried_by"] == 0 && edge["reason"].is_string());
        through_memory.map(|edge| json!([edge["kind"], edge["distances"][0][0]])).collect::<Vec<_>>()
    };
    assert_eq!(carried("").len(), 3);
    assert_eq!(carried("--whole-program"), [json!(["flow", 2])]);
}

#[test]
fn the_name_of_the_output_picks_the_format() {
    let scratch = smooth();
    scratch.kerf("analyze loops smooth.c -o loops.json").succeeds();
    assert_eq!(scratch.json("loops.json")["functions"][1]["loops"][1]["most_trips"], 40);
    scratch.kerf("analyze loops smooth.c -o loops.dot").succeeds();
    assert!(scratch.read("loops.dot").starts_with("digraph"));
}

#[test]
fn names_stay_text_in_pictures() {
    let scratch = Scratch::new();
    scratch.write("odd.ll", "define void @\"a\\22]<b>\\5CN&lt;\"() {\n\"x\\22 -> y\\0A\": ret void\n}");
    let drawn = scratch.kerf("analyze cfg odd.ll --format dot");
    drawn.succeeds().prints(r#"label="function a\"]<b>\\N&amp;lt;""#).prints(r#"n0_0 [label="x\" -> y\n"#);
}

#[test]
fn loops_with_no_cut_on_some_path() {
    let scratch = Scratch::new();
    let function = |name: &str, always: &str, sometimes: &str| {
        format!(
            "define void @{name}(i1 %c) {{\nbr label %head\nhead: {always}\nbr i1 %c, label %arm, label %latch\n\
             arm: {sometimes}\nbr label %latch\nlatch: br i1 %c, label %head, label %exit\nexit: ret void\n}}\n"
        )
    };
    let cut = "call void @kerf_checkpoint()";
    let functions = [
        function("always", cut, ""),
        function("sometimes", "", cut),
        function("calls_always", "call void @always(i1 %c)", ""),
        function("calls_sometimes", "call void @sometimes(i1 %c)", ""),
    ];
    scratch.write("cut.ll", functions.concat() + "declare void @kerf_checkpoint()");
    let document = document(&scratch, "regions cut.ll");
    let uncut = document["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| each["uncut_loops"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(uncut), [0, 1, 0, 1]);
    scratch
        .kerf("analyze regions cut.ll --function sometimes --loop %head")
        .succeeds()
        .prints("can go round with no cut");
}

#[test]
fn a_coarser_answer_says_so() {
    let scratch = Scratch::new();
    let stores = "store i8 0, ptr %p\n".repeat(2500);
    scratch.write(
        "large.ll",
        format!("define void @f(ptr %p) {{\nbr label %body\nbody: {stores}br label %body\n}}"),
    );
    for view in ["deps", "sccs"] {
        scratch.kerf(&format!("analyze {view} large.ll")).succeeds().prints("too many pairs to compare");
    }
    scratch.kerf("analyze alias large.ll").succeeds().prints("their conflicts are not listed");
}

#[test]
fn mistakes_are_named() {
    let scratch = smooth();
    let mistakes = [
        ("dependencies smooth.c", "possible values: cfg, loops"),
        ("deps smooth.c --function smoth", "there are smooth, count"),
        ("deps smooth.c --loop smooth.c:8", "there are smooth.c:7, smooth.c:12, smooth.c:14"),
        ("deps smooth.c --whole-program", "does not define 'main'"),
        ("deps smooth.c -o smooth.c", "will not replace"),
        ("deps absent.ll", "absent.ll"),
    ];
    for (arguments, message) in mistakes {
        scratch.kerf(&format!("analyze {arguments}")).exits(2).says(message);
    }
}
