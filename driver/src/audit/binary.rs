//! What the audit needs from an ELF file or an archive of them.

use anyhow::{Context, Result, bail};
use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, ElfFile, FileHeader};
use object::{Endianness, FileKind, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};

use crate::cc::record::{self, Record};

/// A program, a shared library or one object.
pub struct Binary {
    pub records: Vec<Record>,
    /// In the order of their addresses; `None` once the symbols are stripped.
    pub functions: Option<Vec<Function>>,
    pub libraries: Vec<String>,
}

pub struct Function {
    pub name: String,
    pub binding: Binding,
    /// Symbol tables name the source only of local symbols, and of those of a single object.
    pub source: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Global,
    Weak,
    Local,
}

pub fn read(bytes: &[u8]) -> Result<Vec<Binary>> {
    match FileKind::parse(bytes) {
        Ok(FileKind::Elf32) => Ok(vec![read_elf::<elf::FileHeader32<Endianness>>(bytes)?]),
        Ok(FileKind::Elf64) => Ok(vec![read_elf::<elf::FileHeader64<Endianness>>(bytes)?]),
        Ok(FileKind::Archive) => read_archive(bytes),
        _ if kerf_ir::llvm::Context::is_bitcode(bytes) => {
            bail!("it is bitcode; audit what the linker makes of it")
        }
        _ => bail!("it is not an ELF program, library or object, nor an archive of them"),
    }
}

fn read_archive(bytes: &[u8]) -> Result<Vec<Binary>> {
    let mut binaries = Vec::new();
    for member in ArchiveFile::parse(bytes)?.members() {
        let member = member?;
        let contents = member.data(bytes)?;
        if member.is_thin() || FileKind::parse(contents) == Ok(FileKind::Archive) {
            bail!("it refers to other files or archives; audit those");
        }
        binaries.extend(read(contents).with_context(|| format!("its member {}", text(member.name())))?);
    }
    Ok(binaries)
}

fn read_elf<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Result<Binary> {
    let file = ElfFile::<Header>::parse(bytes)?;
    let mut records = Vec::new();
    for section in file.sections().filter(|section| section.name() == Ok(record::SECTION)) {
        records.extend(record::parse(section.data()?)?);
    }
    let sources = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File).count();
    let (mut functions, mut source) = (Vec::new(), None);
    for symbol in file.symbols() {
        let name = text(symbol.name_bytes()?);
        if symbol.kind() == SymbolKind::File {
            source = name.rsplit('/').next().filter(|name| !name.is_empty()).map(str::to_owned);
        } else if symbol.kind() == SymbolKind::Text && !symbol.is_undefined() {
            let binding = match (symbol.is_local(), symbol.is_weak()) {
                (true, _) => Binding::Local,
                (_, true) => Binding::Weak,
                _ => Binding::Global,
            };
            let source = source.clone().filter(|_| binding == Binding::Local || sources == 1);
            functions.push((symbol.address(), Function { name, binding, source }));
        }
    }
    functions.sort_by_key(|&(address, _)| address);
    let functions =
        file.symbol_table().map(|_| functions.into_iter().map(|(_, function)| function).collect());

    let (endian, sections, mut libraries) = (file.endian(), file.elf_section_table(), Vec::new());
    if let Some((entries, names)) = sections.dynamic(endian, bytes)? {
        let names = sections.strings(endian, bytes, names)?;
        for entry in entries.iter().filter(|entry| entry.tag(endian) == elf::DT_NEEDED) {
            libraries.push(text(entry.string(endian, names)?));
        }
    }
    Ok(Binary { records, functions, libraries })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
