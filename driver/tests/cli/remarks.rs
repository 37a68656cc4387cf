//! Choosing, printing and storing the remarks of kerf's passes.

use crate::support::Scratch;

/// Twenty calls that cannot be replayed, in a file whose name needs quoting.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let calls: String = (0..20).map(|n| format!("    unknown{n}();\n")).collect();
    scratch.write("it's: a.c", format!("void f(void) {{\n{calls}}}\n"));
    scratch.shell("clang-22 -std=c89 -w -S -emit-llvm -O1 -g *.c -o in.ll").succeeds();
    scratch
}

fn count(text: &str, start: &str) -> usize {
    text.lines().filter(|line| line.starts_with(start)).count()
}

#[test]
fn unasked_remarks_do_not_flood() {
    let scratch = scratch();
    let unasked = scratch.kerf("opt in.ll -passes=idem -disable-output --no-excerpts");
    unasked
        .succeeds()
        .says("warning: it's: a.c:2:5: in f: ")
        .says("15 more from idem; -pass-remarks-missed='idem'");
    assert_eq!(unasked.stderr.lines().count(), 6);
    let asked = scratch.kerf("opt in.ll -passes=idem -disable-output -pass-remarks-missed=idem");
    assert_eq!((count(&asked.succeeds().stderr, "remark: "), asked.stderr.lines().count()), (20, 60));
    asked.says("[idem: Isolated]\n   21 |     unknown19();\n      |     ^\n");
}

#[test]
fn expressions_select_passes_within_a_kind() {
    let scratch = scratch();
    for (pattern, expected) in [("^id", 1), ("inline|idem", 1), ("inline", 0)] {
        let run = scratch.kerf(&format!("opt in.ll -passes=idem -disable-output -pass-remarks={pattern}"));
        assert_eq!(count(&run.succeeds().stderr, "remark: "), expected, "{pattern}");
    }
}

#[test]
fn llvms_tools_read_the_yaml() {
    let scratch = scratch();
    let opt = "opt in.ll -passes=idem -disable-output --report r.json -pass-remarks-output=r.yaml";
    scratch.kerf(opt).succeeds();
    let again = scratch.shell(
        "llvm-remarkutil-22 yaml2bitstream r.yaml -o r.bin && llvm-remarkutil-22 bitstream2yaml r.bin",
    );
    again.succeeds().prints("a.c', Line: 21").prints("Cuts");
    assert!(scratch.read("r.yaml").contains("File: 'it''s: a.c'"));
    assert_eq!(count(&again.stdout, "--- !"), scratch.json("r.json")["remarks"].as_array().unwrap().len());

    scratch.kerf(&format!("{opt} -pass-remarks-filter=inline")).succeeds();
    assert_eq!(scratch.read("r.yaml"), "");
    scratch
        .kerf("opt in.ll -O2 -disable-output -pass-remarks-output=r.yaml")
        .succeeds()
        .says("only the remarks of kerf");
}

#[test]
fn llvms_tools_see_messages_and_arguments_as_they_are() {
    let scratch = Scratch::with(&["modsched/small.c", "cc/total.c"]);
    scratch.kerf("analyze schedule small.c --machine vliw2 -pass-remarks-output=r.yaml").succeeds();
    let count =
        |options: &str| scratch.shell(&format!("llvm-remarkutil-22 count --parser=yaml r.yaml {options}"));
    count("--group-by=function --count-by=arg --args=ii").succeeds().prints("count_until,5\n");
    // One message has several lines.
    count("--group-by=function --rfilter-arg-by='^  recurrence  *5 \\* $'")
        .succeeds()
        .prints("count_until,1\n");
    scratch.kerf("cc -passes=reduce -c total.c -pass-remarks-output=r.yaml").succeeds();
    count("--group-by=function-with-loc --remark-type=passed").succeeds().prints("total.c:total,1\n");
}

#[test]
fn passes_are_listed_with_their_options() {
    let listing = Scratch::new().kerf("opt --print-passes");
    listing.succeeds().prints("idem ").prints("  solver=ilp|greedy ").prints("(default: kerf_checkpoint)");
}
