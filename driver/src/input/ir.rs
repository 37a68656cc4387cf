//! Files of IR, and the reasons why a file is not one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use kerf_ir::llvm::{Context, Module};

use super::is_source_name;
use crate::LLVM_MAJOR;
use crate::exit::{guard_llvm, warn};

const MAX_BYTES: u64 = 2 << 30;
/// Enough to tell what kind of file it is, so that a foreign one is refused unread.
const HEAD_BYTES: u64 = 4096;

pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

const FOREIGN: [(&[u8], &str); 8] = [
    (b"\x7FELF", "an ELF file of machine code; compile with -emit-llvm"),
    (b"\xCF\xFA\xED\xFE", "a Mach-O file of machine code; compile with -emit-llvm"),
    (b"!<arch>\n", "an archive; give its members, compiled with -emit-llvm"),
    (b"\0asm", "a WebAssembly module; compile with -emit-llvm"),
    (b"\x1F\x8B", "compressed with gzip"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd"),
    (b"\xFF\xFE", "UTF-16 text; convert it to UTF-8"),
    (b"\xFE\xFF", "UTF-16 text; convert it to UTF-8"),
];

/// Reads and verifies text or bitcode, from standard input for `-`. `triple` overrides the module's.
pub fn read_ir<'c>(llvm: &'c Context, path: &Path, triple: Option<&str>) -> Result<Module<'c>> {
    let (name, bytes) = read_bytes(path)?;
    parse(llvm, &bytes, name, triple)
}

/// The name of an input in messages, and its contents.
pub(super) fn read_bytes(path: &Path) -> Result<(&Path, Vec<u8>)> {
    let (name, bytes) = if path == "-" {
        (Path::new("<stdin>"), read(io::stdin()))
    } else {
        (path, File::open(path).map_err(Into::into).and_then(read))
    };
    Ok((name, bytes.with_context(|| format!("cannot read {}", name.display()))?))
}

fn read(mut file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty");
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        bail!("it is not LLVM IR but {what}");
    }
    // LLVM would read NULs as spaces.
    ensure!(Context::is_bitcode(&bytes) || !bytes.contains(&0), "it is not LLVM IR but binary data");
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} GiB", MAX_BYTES >> 30);
    Ok(bytes)
}

pub(super) fn parse<'c>(
    llvm: &'c Context,
    bytes: &[u8],
    path: &Path,
    triple: Option<&str>,
) -> Result<Module<'c>> {
    let (name, bytes) = (path.to_string_lossy(), bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes));
    let failure = if Context::is_bitcode(bytes) {
        format!("cannot read {name}: the bitcode is truncated, damaged or newer than LLVM {LLVM_MAJOR}")
    } else {
        format!("cannot read {name}: it is not valid LLVM IR")
    };
    let _guard = guard_llvm(&failure);
    let module = llvm.load(bytes, &name, triple).map_err(|error| match mistaken_kind(bytes, path) {
        Some(what) => anyhow!("cannot read {name}: it is not LLVM IR but {what}"),
        None => anyhow!("{failure}\n{}", excerpt(&error.0)),
    })?;
    llvm.take_warnings().iter().for_each(warn);
    module
        .verify()
        .map_err(|error| anyhow!("{name} does not pass LLVM's verifier\n{}", excerpt(&error.0)))?;
    Ok(module)
}

/// What a file that failed to parse seems to be, if not IR.
fn mistaken_kind(bytes: &[u8], path: &Path) -> Option<&'static str> {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    if Context::is_bitcode(bytes) {
        None
    } else if is_source_name(path) || lines.any(|line| line.starts_with(b"#include")) {
        Some("source code; compile it with -emit-llvm")
    } else {
        bytes
            .iter()
            .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
            .then_some("binary data")
    }
}

/// The start of a message from LLVM, which quotes input of any length and content.
fn excerpt(message: &str) -> String {
    const LINES: usize = 12;
    const COLUMNS: usize = 400;
    let printable = |c: char| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
    let lines = message.lines().take(LINES).map(|line| line.chars().take(COLUMNS).map(printable).collect());
    lines.collect::<Vec<String>>().join("\n").trim_end().to_owned()
}
