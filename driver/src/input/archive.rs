//! The bitcode in archives and in objects.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kerf_ir::llvm::Context;
use object::read::archive::{ArchiveFile, ArchiveMember};
use object::{Object, ObjectKind, ObjectSection};

use super::ir::read_bytes;
use crate::exit::warn;

const ARCHIVE: &[u8] = b"!<arch>\n";
const THIN_ARCHIVE: &[u8] = b"!<thin>\n";
pub const ELF: &[u8] = b"\x7FELF";
pub const CONTAINERS: [&[u8]; 3] = [ARCHIVE, THIN_ARCHIVE, ELF];

/// Where `-ffat-lto-objects` leaves bitcode, and where `-fembed-bitcode` and rustc do.
const SECTIONS: [&str; 2] = [".llvm.lto", ".llvmbc"];

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(ARCHIVE) || bytes.starts_with(THIN_ARCHIVE)
}

/// The bitcode that a file is, or that an object carries beside its machine code.
pub fn bitcode_in(bytes: &[u8]) -> Option<&[u8]> {
    if Context::is_bitcode(bytes) {
        return Some(bytes);
    }
    let file = object::File::parse(bytes).ok().filter(|file| file.kind() == ObjectKind::Relocatable)?;
    let mut sections = SECTIONS.iter().filter_map(|name| file.section_by_name(name)?.data().ok());
    sections.find(|data| Context::is_bitcode(data))
}

/// Whether the file is an archive with a member that has no machine code to fall back on.
pub fn has_bare_bitcode(path: &Path) -> bool {
    let Ok((_, bytes)) = read_bytes(path, &[ARCHIVE, THIN_ARCHIVE]) else { return false };
    let Ok(archive) = ArchiveFile::parse(&*bytes) else { return false };
    let mut members = archive.members().map_while(Result::ok);
    members.any(|member| contents(&member, path, &bytes).is_ok_and(|it| Context::is_bitcode(&it)))
}

fn contents<'a>(member: &ArchiveMember<'a>, path: &Path, archive: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    Ok(match member.is_thin() {
        true => read_bytes(&path.with_file_name("").join(OsStr::from_bytes(member.name())), &[ELF])?.1.into(),
        false => member.data(archive)?.into(),
    })
}

/// The name and the bitcode of each member of the archive at `path`.
pub fn members(path: &Path, bytes: &[u8]) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let (mut members, mut machine_code) = (Vec::new(), Vec::new());
    for member in ArchiveFile::parse(bytes)?.members() {
        let member = member?;
        let (name, contents) = (OsStr::from_bytes(member.name()), contents(&member, path, bytes)?);
        if let Some(bitcode) = bitcode_in(&contents) {
            let name = OsString::from_iter([path.as_os_str(), "(".as_ref(), name, ")".as_ref()]);
            members.push((name.into(), bitcode.to_vec()));
        } else if contents.starts_with(ELF) && !member.name().ends_with(b".rmeta") {
            machine_code.push(name.display().to_string());
        }
    }
    if let Some(first) = machine_code.first() {
        ensure!(
            !members.is_empty(),
            "it is an archive of machine code; compile its members with -flto, or link it with -l"
        );
        let (path, count) = (path.display(), machine_code.len());
        warn(format_args!("{path}: members with no bitcode are left out ({count}, such as {first})"));
    }
    Ok(members)
}
