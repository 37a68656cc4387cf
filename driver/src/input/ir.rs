//! Files of IR, and the reasons why a file is not one.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kerf_ir::llvm::{Context, Module};

use super::producer;
use crate::exit::{guard_llvm, warn};
use crate::file_names::is_source_name;
use crate::reading::{read_rest, without_byte_order_mark};
use crate::text::shortened;
use crate::toolchain::{LLVM_MAJOR, llvm_version};

const MAX_BYTES: u64 = 2 << 30;
/// LLVM's parser recurses, and so does all that walks its types and constants.
const MAX_NESTING: usize = 1000;
/// Enough to tell what kind of file it is, so that a foreign one is refused unread.
const HEAD_BYTES: u64 = 4096;

const FOREIGN: [(&[u8], &str); 8] = [
    (b"\x7FELF", "an ELF file of machine code; compile with -emit-llvm"),
    (b"\xCF\xFA\xED\xFE", "a Mach-O file of machine code; compile with -emit-llvm"),
    (b"!<arch>\n", "an archive, which only the commands that link a program take"),
    (b"\0asm", "a WebAssembly module; compile with -emit-llvm"),
    (b"\x1F\x8B", "compressed with gzip"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd"),
    (b"\xFF\xFE", "UTF-16 text; convert it to UTF-8"),
    (b"\xFE\xFF", "UTF-16 text; convert it to UTF-8"),
];

/// Reads and verifies text or bitcode, from standard input for `-`. `triple` overrides the module's.
pub fn read_ir<'c>(llvm: &'c Context, path: &Path, triple: Option<&str>) -> Result<Module<'c>> {
    let (name, bytes) = read_bytes(path, &[])?;
    parse(llvm, &bytes, name, triple)
}

/// The name of an input in messages, and its contents: IR, or what begins with one of `containers`.
pub(super) fn read_bytes<'p>(path: &'p Path, containers: &[&[u8]]) -> Result<(&'p Path, Vec<u8>)> {
    let (name, file) = match path == "-" {
        true => (Path::new("<stdin>"), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        false => (path, File::open(path)),
    };
    let bytes = file.map_err(Into::into).and_then(|file| read(file, containers));
    Ok((name, bytes.with_context(|| format!("cannot read {}", name.display()))?))
}

fn read(file: File, containers: &[&[u8]]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (&file).take(HEAD_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty");
    if !containers.iter().any(|magic| bytes.starts_with(magic)) {
        refuse_foreign(&bytes)?;
    }
    read_rest(file, bytes, MAX_BYTES)
}

pub(super) fn refuse_foreign(head: &[u8]) -> Result<()> {
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("it is not LLVM IR but {what}");
    }
    // LLVM would read NULs as spaces.
    ensure!(Context::is_bitcode(head) || !head.contains(&0), "it is not LLVM IR but binary data");
    Ok(())
}

pub(super) fn parse<'c>(
    llvm: &'c Context,
    bytes: &[u8],
    path: &Path,
    triple: Option<&str>,
) -> Result<Module<'c>> {
    let (name, bytes) = (path.to_string_lossy(), without_byte_order_mark(bytes));
    let failure = if Context::is_bitcode(bytes) {
        refuse_newer(producer::of_bitcode(bytes), &name)?;
        format!("cannot read {name}: the bitcode is truncated or damaged")
    } else {
        if let Some(line) = too_deep(bytes) {
            bail!("cannot read {name}: at line {line} brackets nest more than {MAX_NESTING} deep");
        }
        format!("cannot read {name}: it is not valid LLVM IR")
    };
    let _guard = guard_llvm(&failure);
    let module = llvm.load(bytes, &name, triple).or_else(|error| {
        refuse_newer(producer::of_text(bytes), &name)?;
        match mistaken_kind(bytes, path) {
            Some(what) => bail!("cannot read {name}: it is not LLVM IR but {what}"),
            None => bail!("{failure}\n{}", excerpt(&error.0)),
        }
    })?;
    llvm.take_warnings().iter().for_each(warn);
    module
        .verify()
        .map_err(|error| anyhow!("{name} does not pass LLVM's verifier\n{}", excerpt(&error.0)))?;
    Ok(module)
}

/// LLVM promises nothing for a later release's IR, and may misread it.
fn refuse_newer(producer: Option<String>, name: &str) -> Result<()> {
    let is_newer = |version: &String| {
        version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .is_some_and(|major: u32| major > LLVM_MAJOR)
    };
    let Some(version) = producer.filter(is_newer) else { return Ok(()) };
    let own = llvm_version();
    bail!(
        "cannot read {name}: it was written by LLVM {version}, which is newer than kerf's LLVM {own}; \
         compile it with LLVM {LLVM_MAJOR} or earlier"
    )
}

/// The line at which the brackets of a text exceed [`MAX_NESTING`].
fn too_deep(text: &[u8]) -> Option<usize> {
    let (mut depth, mut skipping_to) = (0usize, None);
    let at = text.iter().position(|&byte| {
        match (skipping_to, byte) {
            (Some(end), _) if byte == end => skipping_to = None,
            (Some(_), _) => {}
            (None, b'"') => skipping_to = Some(b'"'),
            (None, b';') => skipping_to = Some(b'\n'),
            (None, b'(' | b'[' | b'{' | b'<') => depth += 1,
            (None, b')' | b']' | b'}' | b'>') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        depth > MAX_NESTING
    })?;
    Some(text[..at].iter().filter(|&&byte| byte == b'\n').count() + 1)
}

/// What a file that failed to parse seems to be, if not IR.
fn mistaken_kind(bytes: &[u8], path: &Path) -> Option<&'static str> {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    if Context::is_bitcode(bytes) {
        None
    } else if is_source_name(path) || lines.any(|line| line.starts_with(b"#include")) {
        let is_rust = path.extension().is_some_and(|extension| extension == "rs");
        Some(match is_rust {
            true => "source code; compile it with rustc --emit=llvm-bc",
            false => "source code; compile it with -emit-llvm",
        })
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
    let mut lines = message.lines().take(LINES).map(|line| shortened(line, COLUMNS));
    lines.join("\n").trim_end().to_owned()
}
