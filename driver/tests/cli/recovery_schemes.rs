//! `undo-log`, `dmr` and `tmr`.

use crate::idem::{compiled, cut, native, pitfalls, snippet};
use crate::support::{Scratch, assert_snapshot};

#[test]
fn each_scheme_changes_no_result() {
    let scratch = pitfalls("-O2 -g");
    let expected = native(&scratch);
    for passes in ["undo-log,dmr", "tmr", "idem:model=reexecute,dmr"] {
        cut(&scratch, passes);
        assert_eq!(scratch.kerf("sim --machine mcu cut.ll").succeeds().stdout, expected, "{passes}");
    }
    let scratch = compiled(Scratch::with(&["idem/unwinding.cpp"]), "unwinding.cpp", "-O2");
    scratch.write("hook.c", "void kerf_checkpoint(void) {}");
    cut(&scratch, "undo-log,tmr");
    assert_eq!(
        scratch.shell("clang++-22 -w -O1 cut.ll -x c hook.c -o cut && ./cut").succeeds().stdout,
        native(&scratch)
    );
}

#[test]
fn the_log_leads_back_to_the_checkpoint() {
    let scratch = Scratch::with(&["idem/undo.c"]);
    scratch.write(
        "in.c",
        "#include <string.h>
         _Alignas(8) char state[4096]; extern int checkpoints, undone; __attribute__((pure)) int roll_back(int);
         __attribute__((noinline)) void change(int i) {
             state[i * 7 & 4095] ^= i;
             ((long *)state)[i * 3 & 511] += i;
             if (i % 5 == 0) memcpy((long *)state + (i & 63), (long *)state + 100, 40);
             if (i % 700 == 0) memset(state, i, i / 2);
         }
         __attribute__((noinline)) int check(int i) { return roll_back(i); }
         int main(void) {
             int wrong = 0;
             for (int i = 1; i < 3000; i++) change(i), wrong += check(i);
             return wrong || checkpoints < 10 || checkpoints > 40 || undone < 100000;
         }",
    );
    let scratch = compiled(scratch, "in.c", "-O2");
    cut(&scratch, "undo-log");
    scratch.shell("clang-22 -w cut.ll undo.c -o cut && ./cut").succeeds();
}

#[test]
fn the_log_stays_whole_where_calls_rejoin_and_around_code_that_keeps_none() {
    let scratch = compiled(Scratch::with(&["idem/undo.c", "idem/undo_calls.cpp"]), "undo_calls.cpp", "-O2");
    cut(&scratch, "undo-log");
    scratch.shell("clang++-22 -w cut.ll -x c undo.c -o cut && ./cut").succeeds();
}

#[test]
fn a_fault_in_one_copy_is_outvoted_or_detected() {
    let scratch = snippet("int main(int n, char **v) { return n * 12345 % 100; }");
    for (passes, copies) in [("tmr", 3), ("dmr", 2)] {
        cut(&scratch, passes);
        let ir = scratch.read("cut.ll");
        scratch.kerf("sim --machine mcu cut.ll").exits(45);
        assert_eq!(ir.matches(", 12345").count(), copies);
        for (at, _) in ir.match_indices(", 12345") {
            scratch.write("faulty.ll", [&ir[..at], ", 12346", &ir[at + 7..]].concat());
            match passes {
                "tmr" => scratch.kerf("sim --machine mcu faulty.ll").exits(45),
                _ => scratch.kerf("sim --machine mcu faulty.ll").exits(125).says("kerf_fault_detected"),
            };
        }
    }
}

#[test]
fn a_logged_and_voted_store() {
    let scratch = Scratch::new();
    scratch.write(
        "in.ll",
        "define void @f(ptr %p, i32 %n) {\n%m = add i32 %n, 1\nstore i32 %m, ptr %p\nret void\n}\n",
    );
    for passes in ["undo-log", "tmr"] {
        let output = scratch.kerf(&format!("opt -S -passes={passes} -pass-remarks=.* in.ll"));
        assert_snapshot(&format!("scheme_{passes}"), &(output.succeeds().stderr.clone() + &output.stdout));
    }
}
