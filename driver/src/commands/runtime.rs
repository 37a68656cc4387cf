//! `kerf runtime`: the flags with which another compiler finds `kerf.h` and the runtime.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use kerf_ir::llvm::TargetMachine;

use crate::exit::SUCCESS;
use crate::output::print;
use crate::runtime::{self, Lifetime, Sanitizer};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("flags").required(true).multiple(true))]
pub struct Args {
    /// Print the flags for compiling against kerf.h
    #[arg(long, group = "flags")]
    cflags: bool,

    /// Print the flags for linking transformed code; they go after the objects
    #[arg(long, group = "flags")]
    libs: bool,

    /// The target to link for [default: the host]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,

    /// Instrument the runtime for the sanitizer that the program is linked with
    #[arg(long, value_name = "NAME")]
    sanitize: Option<Sanitizer>,
}

pub fn run(args: Args) -> Result<u8> {
    let mut flags = Vec::new();
    if args.cflags {
        flags.push(flag("-I", runtime::headers(Lifetime::Lasting)?.path()));
    }
    if args.libs {
        let triple = args.target.unwrap_or_else(TargetMachine::host_triple);
        flags.push(flag("-L", runtime::library(&triple, args.sanitize, Lifetime::Lasting)?.path()));
        flags.extend(["-lkerf"].into_iter().chain(runtime::SYSTEM_LIBRARIES).map(Vec::from));
    }
    print([flags.join(&b' '), b"\n".into()].concat()).map(|()| SUCCESS)
}

/// Escaped for a shell, as `pkg-config` does it.
fn flag(option: &str, folder: &Path) -> Vec<u8> {
    let mut flag = Vec::from(option);
    for &byte in folder.as_os_str().as_bytes() {
        if byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"/._-+:=,@%".contains(&byte) {
            flag.push(b'\\');
        }
        flag.push(byte);
    }
    flag
}
