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
    let unasked = scratch.kerf("opt in.ll -passes=idem -disable-output");
    unasked
        .succeeds()
        .says("warning: it's: a.c:2:5: in f: ")
        .says("15 more from idem; -pass-remarks-missed='idem'");
    assert_eq!(unasked.stderr.lines().count(), 6);
    let asked = scratch.kerf("opt in.ll -passes=idem -disable-output -pass-remarks-missed=idem");
    assert_eq!((count(&asked.succeeds().stderr, "remark: "), asked.stderr.lines().count()), (20, 20));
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
fn passes_are_listed_with_their_options() {
    let listing = Scratch::new().kerf("opt --print-passes");
    listing.succeeds().prints("idem ").prints("  solver=ilp|greedy ").prints("(default: kerf_checkpoint)");
}
