//! From an address in the child to a function and a source line, through the object's own tables.

use gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian};
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SymbolKind};

pub struct Place {
    pub function: String,
    pub location: Option<String>,
}

/// The first of `frames` that is in one of the program's own functions. `code` has the address at which
/// each section was loaded.
pub fn locate(object: &[u8], code: &[(String, u64)], frames: &[u64]) -> Option<Place> {
    find(object, code, frames, |_| true)
}

/// Like [`locate`], but passes over the code of the standard libraries' headers, inlined or not.
pub fn locate_in_own_source(object: &[u8], code: &[(String, u64)], frames: &[u64]) -> Option<Place> {
    let is_own = |line: &str| !["/usr/", "/rustc/"].iter().any(|folder| line.starts_with(folder));
    find(object, code, frames, is_own).or_else(|| locate(object, code, frames))
}

fn find(
    object: &[u8],
    code: &[(String, u64)],
    frames: &[u64],
    accept: impl Fn(&str) -> bool,
) -> Option<Place> {
    let file = File::parse(object).ok()?;
    let base = |section: SectionIndex| {
        let name = file.section_by_index(section).ok()?.name().ok()?;
        code.iter().find(|loaded| loaded.0 == name).map(|loaded| loaded.1)
    };
    frames.iter().find_map(|&address| {
        let (function, start) =
            file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).find_map(|symbol| {
                let start = base(symbol.section_index()?)? + symbol.address();
                let name = symbol.name().ok().filter(|name| !name.starts_with("kerf."))?;
                (start..start + symbol.size()).contains(&address).then(|| (name.to_owned(), start))
            })?;
        let lines = source_lines(&file, &base, start, address).unwrap_or_default();
        let location = lines.iter().rfind(|line| accept(line)).cloned();
        (location.is_some() || lines.is_empty()).then_some(Place { function, location })
    })
}

/// The contents of a debug section, as a linker would have written them.
fn relocated(file: &File, name: &str, base: &dyn Fn(SectionIndex) -> Option<u64>) -> Option<Vec<u8>> {
    let section = file.section_by_name(name)?;
    let mut bytes = section.data().ok()?.to_vec();
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(index).ok()?;
        let address = symbol.section_index().and_then(base).unwrap_or(0) + symbol.address();
        let value = address.wrapping_add_signed(relocation.addend()).to_le_bytes();
        let width = usize::from(relocation.size() / 8);
        bytes.get_mut(offset as usize..offset as usize + width)?.copy_from_slice(&value[..width]);
    }
    Some(bytes)
}

/// The line of `address`, or else the nearest before it within the function that begins at `start`. It comes
/// last, after those of the calls that were inlined there.
fn source_lines(
    file: &File,
    base: &dyn Fn(SectionIndex) -> Option<u64>,
    start: u64,
    address: u64,
) -> gimli::Result<Vec<String>> {
    let sections =
        DwarfSections::load(|id| gimli::Result::Ok(relocated(file, id.name(), base).unwrap_or_default()))?;
    let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let (mut units, mut calls, mut innermost) = (dwarf.units(), Vec::new(), None);
    while let Some(header) = units.next()? {
        let unit = dwarf.unit(header)?;
        let Some(program) = &unit.line_program else { continue };
        let show = |file: u64, line: u64, column: u64| {
            let (header, file) = (program.header(), program.header().file(file)?);
            // Folder 0 is where the compiler ran, which the IR's own locations leave out too.
            let mut path = std::path::PathBuf::new();
            let folder = file.directory(header).filter(|_| file.directory_index() != 0);
            for part in folder.into_iter().chain([file.path_name()]) {
                path.push(&*dwarf.attr_string(&unit, part).ok()?.to_string_lossy());
            }
            let column = if column == 0 { String::new() } else { format!(":{column}") };
            Some(format!("{}:{line}{column}", path.display()))
        };
        let mut rows = program.clone().rows();
        while let Some((_, row)) = rows.next_row()? {
            if let Some(line) =
                row.line().filter(|_| !row.end_sequence() && (start..=address).contains(&row.address()))
            {
                let column =
                    if let gimli::ColumnType::Column(column) = row.column() { column.get() } else { 0 };
                innermost = show(row.file_index(), line.get(), column).or(innermost);
            }
        }
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let number = |name| match entry.attr_value(name)? {
                gimli::AttributeValue::FileIndex(index) => Some(index),
                value => value.udata_value(),
            };
            let (Some(file), Some(line @ 1..)) =
                (number(gimli::DW_AT_call_file), number(gimli::DW_AT_call_line))
            else {
                continue;
            };
            let mut ranges = dwarf.die_ranges(&unit, entry)?;
            while let Some(range) = ranges.next()? {
                if (range.begin..range.end).contains(&address) {
                    calls.extend(show(file, line, number(gimli::DW_AT_call_column).unwrap_or(0)));
                }
            }
        }
    }
    calls.extend(innermost);
    Ok(calls)
}
