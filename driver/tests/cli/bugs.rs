//! An internal error says whose it is, and leaves a reproducer.

use crate::support::Scratch;

const ADMISSION: &str = "this is a bug in kerf";

#[test]
fn a_reproducer_fails_in_the_same_way_without_the_users_files() {
    for (command, status, cause) in [
        (
            "opt loops.ll -o out -passes=trigger-crash-module",
            70,
            "cannot run 'trigger-crash-module': aborted",
        ),
        ("sim loops.c -passes=trigger-verifier-error --machine c6x", 125, "left invalid IR"),
        ("cc -c loops.c -passes=reduce,trigger-crash-module", 70, "aborted"),
        ("sweep loops.ll -passes=trigger-crash-module --seeds 2 --vary cores=1,2 -j1", 1, "aborted"),
    ] {
        let scratch = Scratch::with(&["fuzz/loops.c"]);
        scratch.shell("mkdir 'the tmp'; clang-22 -O1 -S -emit-llvm loops.c").succeeds();
        let with_tmp = |line: &str| scratch.shell(&format!("export TMPDIR=$PWD/'the tmp'; {line}"));
        with_tmp(&format!("kerf {command}"))
            .exits(status)
            .says(cause)
            .says(ADMISSION)
            .says("the tmp/kerf-bug-");
        with_tmp("mv \"$TMPDIR\"/kerf-bug-* bug && rm loops.*").succeeds();
        with_tmp("sh bug/reproduce.sh").exits(70).says(cause);
        assert!(scratch.read("bug/failure.txt").contains(cause));
        assert!(scratch.read("bug/command.sh").contains(&format!("kerf {}", &command[..10])), "{command}");
    }
}

#[test]
fn a_crash_outside_llvm_is_a_bug_too() {
    let scratch = Scratch::new();
    // Opening the pipe's other end shows that kerf has reached its machine file.
    let crash =
        "mkfifo m.toml; TMPDIR=$PWD kerf opt --machine m.toml & exec 3> m.toml; kill -SEGV $!; wait $!";
    scratch.shell(crash).exits(70).says("internal error: crashed on an invalid address").says(ADMISSION);
    scratch.shell("cat kerf-bug-*/command.sh").prints("kerf opt --machine m.toml");
}
