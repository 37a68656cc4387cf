//! The analyses against known answers, brute force and naive versions.

mod budgets;
mod copies;
mod foreign;
mod graphs;
mod nests;
mod sets;
mod shapes;

use std::path::{Path, PathBuf};
use std::process::Command;

use kerf_ir::Program;
use kerf_ir::llvm::Context;

fn testdata(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata").join(path)
}

/// Reads IR after LLVM's `passes`, as a whole program if `closed`.
fn read_after(ir: &[u8], passes: &str, closed: bool) -> Program {
    let context = Context::default();
    let parsed = context.parse(ir, "test.ll").and_then(|module| module.verify().map(|()| module));
    let mut module = parsed.unwrap_or_else(|error| panic!("{error}\n{}", String::from_utf8_lossy(ir)));
    if !passes.is_empty() {
        module.run_passes(passes, Default::default()).unwrap();
    }
    if closed {
        module.close(|name| name == "main");
    }
    module.read().0
}

fn read(ir: &str) -> Program {
    read_after(ir.as_bytes(), "", false)
}

/// What the words of `line` print when given `file`.
fn output_of(line: &str, file: Option<&Path>) -> Vec<u8> {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).args(file).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
    assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
