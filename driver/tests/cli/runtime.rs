//! `kerf runtime`, the native library and `kerf.h`.

use crate::support::{Scratch, repository};

#[test]
fn the_committed_ir_is_that_of_the_sources() {
    Scratch::new().run(repository("scripts/runtime").to_str().unwrap(), ["--check"], b"").succeeds();
}

#[test]
fn defines_only_its_own_symbols() {
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu"] {
        let script =
            format!("set -- $(kerf runtime --libs --target {target}); llvm-nm-22 -gjU ${{1#-L}}/libkerf.a");
        let listing = Scratch::new().shell(&script);
        let symbols: Vec<_> =
            listing.succeeds().stdout.lines().filter(|l| !l.is_empty() && !l.ends_with(':')).collect();
        assert!(!symbols.is_empty() && symbols.iter().all(|name| name.starts_with("kerf_")), "{symbols:?}");
    }
    Scratch::new().kerf("runtime --libs --target thumbv7m-none-eabi").exits(2).says("64-bit");
}

#[test]
fn leaves_libm_alone() {
    let scratch = Scratch::with(&["cc/libm.c"]);
    let theirs = scratch.shell("clang-22 libm.c -lm && ./a.out");
    let whole = "set -- $(kerf runtime --libs); clang-22 libm.c $1 -Wl,--whole-archive $2 -Wl,--no-whole-archive ${@:3}";
    let ours = scratch.shell(&format!("{whole} && nm a.out | grep -q ' T kerf_' && ./a.out"));
    assert_eq!(ours.succeeds().stdout, theirs.succeeds().prints("libm.so").stdout);
}

#[test]
fn the_header_suits_any_compiler() {
    let scratch = Scratch::new();
    scratch.write("empty.c", "#include <kerf.h>\n#include <kerf.h>\nint main(void) { return 0; }\n");
    for compiler in
        ["cc -std=c89", "c++ -std=c++98 -x c++", "clang-22 -std=c89 -D__KERF__", "clang++-22 -x c++"]
    {
        let flags = "-Wall -Wextra -pedantic -Werror $(kerf runtime --cflags)";
        scratch.shell(&format!("{compiler} {flags} empty.c")).succeeds();
    }
}

#[test]
fn links_transformed_ir_by_hand() {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c"]);
    let script = r#"set -e; export XDG_CACHE_HOME="$PWD/my cache"
        for racer in 1 2; do kerf runtime --cflags --libs >flags$racer & done; wait; cmp flags1 flags2
        clang-22 -O2 -Xclang -disable-llvm-passes -emit-llvm -c total.c
        kerf opt -passes=reduce,default:O2 total.bc -o exact.bc
        eval clang-22 main.c exact.bc "$(<flags1)"; ./a.out; ls -A "my cache/kerf" | wc -l"#;
    assert_eq!(scratch.shell(script).succeeds().stdout, "1\n2\n");
}

#[test]
fn compiling_needs_no_cache() {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c"]);
    let without = |command: &str| scratch.shell(&format!("export XDG_CACHE_HOME=/dev/null; {command}"));
    assert_eq!(without("kerf sim -passes=reduce main.c total.c").succeeds().stdout, "1\n");
    without("kerf cc -passes=reduce -c main.c").succeeds();
    without("kerf runtime --cflags").exits(2).says("XDG_CACHE_HOME");
}
