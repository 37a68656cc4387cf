//! Bad files and bad command lines: a message that names the cause, and no harm done.

use crate::opt::with_sum;

#[test]
fn a_bad_file_is_named_and_the_output_survives() {
    let scratch = with_sum();
    scratch.shell("llvm-as-22 sum.ll").succeeds();
    scratch.write("out.ll", "precious");
    for (make, cause) in [
        ("true", "No such file"),
        ("mkdir in", "Is a directory"),
        ("touch in", "it is empty"),
        ("ln -s /dev/zero in", "binary data"),
        ("clang-22 -c sum.c -o in", "an ELF file"),
        ("gzip < sum.ll > in", "gzip"),
        ("iconv -t utf-16 sum.ll > in", "UTF-16"),
        ("tail -c 1000 sum.bc | tr -d '\\0' > in", "binary data"),
        ("cp sum.c in", "source code"),
        ("echo hello > in", "in:1:1: error: expected top-level entity"),
        ("head -c 2000 sum.ll > in", "not valid LLVM IR"),
        ("head -c 2000 sum.bc > in", "truncated"),
        (
            "echo 'define i8 @f() { %a = add i8 %a, 1 ret i8 %a }' > in",
            "Only PHI nodes may reference their own",
        ),
        // With debug information the reader verifies by itself, and gives up with a fatal error.
        ("sed 's/^  ret i32 0/  %a = add i8 %a, 1\\n&/' sum.ll > in", "Broken module found"),
        ("{ echo '@g = global'; yes '{' | head -n 1000000; } > in", "brackets nest more than 1000 deep"),
    ] {
        scratch.shell(&format!("rm -rf in; {make}")).succeeds();
        scratch.kerf("opt in -o out.ll").exits(2).says(cause).says("kerf: error: ");
        assert_eq!(scratch.read("out.ll"), "precious");
    }
}

#[test]
fn damaged_bitcode_never_crashes_kerf() {
    let scratch = with_sum();
    scratch.shell("llvm-as-22 sum.ll").succeeds();
    let bitcode = std::fs::read(scratch.path("sum.bc")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..60 {
        let mut damaged = bitcode.clone();
        damaged[random.usize(4..bitcode.len())] ^= random.u8(1..);
        scratch.write("damaged.bc", damaged);
        let result = scratch.shell("ulimit -v 4000000; kerf opt -S damaged.bc");
        if result.status != Some(0) {
            result.exits(2).says("damaged.bc");
            refused += 1;
        }
    }
    assert!(refused > 10);
}

#[test]
fn a_bad_command_line_is_named() {
    let scratch = with_sum();
    for (options, cause) in [
        ("-pases=sroa", "'--passes'"),
        ("-frobnicate", "'--frobnicate'"),
        ("-Z", "'-Z'"),
        ("-O7", "'7'"),
        ("-O2 -passes=sroa", "cannot be used with"),
        ("-passes=instcombin", "did you mean 'instcombine'?"),
        ("-pass-remarks=(", "--pass-remarks"),
        ("-pass-remarks=(?i)x", "Invalid regular expression"),
        ("-mtriple=z80", "no target for the triple 'z80'"),
        ("--machine mcx", "mcx"),
        ("--set coers=2", "coers"),
        ("-passes=loop(licm)", "cannot run 'loop(licm)': LICM requires MemorySSA"),
    ] {
        scratch.kerf(&format!("opt sum.ll -o out {options}")).exits(2).says(cause);
        assert!(!scratch.path("out").exists());
    }
}
