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
        Some(Place { function, location: source_line(&file, &base, start, address).ok().flatten() })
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

/// The line of `address`, or else the nearest before it within the function that begins at `start`.
fn source_line(
    file: &File,
    base: &dyn Fn(SectionIndex) -> Option<u64>,
    start: u64,
    address: u64,
) -> gimli::Result<Option<String>> {
    let sections =
        DwarfSections::load(|id| gimli::Result::Ok(relocated(file, id.name(), base).unwrap_or_default()))?;
    let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let (mut units, mut location) = (dwarf.units(), None);
    while let Some(header) = units.next()? {
        let unit = dwarf.unit(header)?;
        let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { continue };
        while let Some((header, row)) = rows.next_row()? {
            let (Some(line), Some(file)) = (row.line(), row.file(header)) else { continue };
            if row.end_sequence() || !(start..=address).contains(&row.address()) {
                continue;
            }
            // Folder 0 is where the compiler ran, which the IR's own locations leave out too.
            let mut path = std::path::PathBuf::new();
            let folder = file.directory(header).filter(|_| file.directory_index() != 0);
            for part in folder.into_iter().chain([file.path_name()]) {
                path.push(&*dwarf.attr_string(&unit, part)?.to_string_lossy());
            }
            location = Some(match row.column() {
                gimli::ColumnType::Column(column) => format!("{}:{line}:{column}", path.display()),
                gimli::ColumnType::LeftEdge => format!("{}:{line}", path.display()),
            });
        }
    }
    Ok(location)
}
