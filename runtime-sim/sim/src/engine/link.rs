//! Links the object into the child with LLVM's ORC, at the addresses of the layout.

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use llvm_sys::error::{LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::orc2::ee::LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks;
use llvm_sys::orc2::lljit::*;
use llvm_sys::orc2::*;
use llvm_sys::prelude::LLVMBool;

use super::memory::{self, Region};
use super::symbols::Symbols;
use super::{ChildState, START};
use crate::layout;

pub struct Linked {
    pub start: u64,
    /// In the order in which they run.
    pub constructors: Vec<u64>,
    /// The last runs first.
    pub destructors: Vec<u64>,
    pub code: Vec<(String, u64)>,
    /// The part of the code that did not come from archives.
    pub own_code: Range<u64>,
    pub data_bytes: u64,
}

struct Loader {
    code: Region,
    constants: Region,
    data: Region,
    l1_constants: Region,
    l1_data: Region,
    sections: Vec<(String, Range<u64>)>,
    /// The code as it was when the first undefined symbol was looked up.
    own_code: Option<Range<u64>>,
    errors: Vec<String>,
}

static LOADER: ChildState<Loader> = ChildState::new();

/// Nothing is ever freed: the code is needed until the child ends.
pub fn link(object: &[u8], archives: &[CString], symbols: &mut Symbols, has_l1: bool) -> io::Result<Linked> {
    let middle = layout::DATA.start;
    let l1 = if has_l1 { layout::L1_GLOBALS } else { middle..middle };
    let [code, constants, l1_constants, l1_data, data] = [
        layout::CODE,
        layout::CONSTANTS.start..l1.start,
        l1.start..middle,
        middle..l1.end,
        l1.end..layout::DATA.end,
    ]
    .map(Region::new);
    LOADER.set(Loader {
        code,
        constants,
        data,
        l1_constants,
        l1_data,
        sections: Vec::new(),
        own_code: None,
        errors: Vec::new(),
    });
    let mut jit = null_mut();
    let start = unsafe {
        let builder = LLVMOrcCreateLLJITBuilder();
        LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, null_mut());
        outcome(LLVMOrcCreateLLJIT(&mut jit, builder))?;
        let session = LLVMOrcLLJITGetExecutionSession(jit);
        LLVMOrcExecutionSessionSetErrorReporter(session, note_error, null_mut());

        // The JIT's main library would bring an `atexit` of its own.
        let library = LLVMOrcExecutionSessionCreateBareJITDylib(session, c"program".as_ptr());
        let symbols = std::ptr::from_mut(symbols).cast();
        let add_generator = |generate| {
            let generator = LLVMOrcCreateCustomCAPIDefinitionGenerator(generate, symbols, do_nothing);
            LLVMOrcJITDylibAddGenerator(library, generator);
        };
        add_generator(generate::<false>);
        for archive in archives {
            let (mut generator, layer) = (null_mut(), LLVMOrcLLJITGetObjLinkingLayer(jit));
            outcome(LLVMOrcCreateStaticLibrarySearchGeneratorForPath(
                &mut generator,
                layer,
                archive.as_ptr(),
            ))?;
            LLVMOrcJITDylibAddGenerator(library, generator);
        }
        add_generator(generate::<true>);

        let buffer =
            LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), c"".as_ptr());
        outcome(LLVMOrcLLJITAddObjectFile(jit, library, buffer))?;
        find_start(session, library)?
    };
    LOADER.with(|loader| {
        memory::protect(loader.code.used(), libc::PROT_READ | libc::PROT_EXEC)?;
        memory::protect(loader.constants.used(), libc::PROT_READ)?;
        memory::protect(loader.l1_constants.used(), libc::PROT_READ)?;
        let code = loader.sections.iter().filter(|(_, range)| layout::CODE.contains(&range.start));
        Ok(Linked {
            start,
            constructors: loader.functions_in(".init_array", ".ctors"),
            destructors: loader.functions_in(".fini_array", ".dtors"),
            code: code.map(|(name, range)| (name.clone(), range.start)).collect(),
            own_code: loader.own_code.clone().unwrap_or(loader.code.used()),
            data_bytes: [&loader.l1_data, &loader.data]
                .map(Region::used)
                .iter()
                .map(|used| used.end - used.start)
                .sum(),
        })
    })
}

/// Where a section of the object that is being linked has been put.
pub fn section(name: &str) -> Option<Range<u64>> {
    LOADER.with(|loader| {
        loader.sections.iter().find(|section| section.0 == name).map(|section| section.1.clone())
    })
}

/// Looking a symbol up is what links its object.
unsafe fn find_start(session: LLVMOrcExecutionSessionRef, library: LLVMOrcJITDylibRef) -> io::Result<u64> {
    extern "C" fn receive(error: LLVMErrorRef, found: LLVMOrcCSymbolMapPairs, _: usize, result: *mut c_void) {
        unsafe { *result.cast::<io::Result<u64>>() = outcome(error).map(|()| (*found).Sym.Address) };
    }
    let mut order = LLVMOrcCJITDylibSearchOrderElement {
        JD: library,
        JDLookupFlags: LLVMOrcJITDylibLookupFlags::LLVMOrcJITDylibLookupFlagsMatchAllSymbols,
    };
    let mut wanted = LLVMOrcCLookupSetElement {
        Name: unsafe { LLVMOrcExecutionSessionIntern(session, CString::new(START)?.as_ptr()) },
        LookupFlags: LLVMOrcSymbolLookupFlags::LLVMOrcSymbolLookupFlagsRequiredSymbol,
    };
    let mut result: io::Result<u64> = Err(io::Error::other("the linker gave no answer"));
    let (kind, sink) = (LLVMOrcLookupKind::LLVMOrcLookupKindStatic, (&raw mut result).cast());
    unsafe { LLVMOrcExecutionSessionLookup(session, kind, &mut order, 1, &mut wanted, 1, receive, sink) };
    result
}

impl Loader {
    /// The pointers that a linker would gather into `array`: those of the sections `array.PRIORITY` by
    /// priority, then those of `array`. In the older `reversed` sections, both orders are backwards.
    fn functions_in(&self, array: &str, reversed: &str) -> Vec<u64> {
        let mut functions = Vec::new();
        for (name, range) in &self.sections {
            let Some(suffix) = name.strip_prefix(array).or(name.strip_prefix(reversed)) else { continue };
            let mut priority = suffix.strip_prefix('.').and_then(|number| number.parse::<u16>().ok());
            let mut words = unsafe {
                std::slice::from_raw_parts(range.start as *const u64, (range.end - range.start) as usize / 8)
            }
            .to_vec();
            if name.starts_with(reversed) {
                priority = priority.map(|priority| u16::MAX - priority);
                words.reverse();
            }
            // RuntimeDyld pads each section with zeros.
            let words = words.into_iter().filter(|&function| function != 0);
            functions.extend(words.map(|function| (priority.unwrap_or(u16::MAX), function)));
        }
        functions.sort_by_key(|&(priority, _)| priority);
        functions.into_iter().map(|(_, function)| function).collect()
    }

    fn place(
        &mut self,
        region: fn(&mut Self) -> &mut Region,
        bytes: usize,
        alignment: c_uint,
        name: *const c_char,
    ) -> *mut u8 {
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
        match region(self).take(bytes as u64, alignment.into()) {
            Ok(start) => {
                self.sections.push((name, start..start + bytes as u64));
                start as *mut u8
            }
            // RuntimeDyld cannot be told.
            Err(error) => super::child::give_up(format!("section {name} takes {bytes} bytes: {error}")),
        }
    }
}

fn message(error: LLVMErrorRef) -> String {
    unsafe { CStr::from_ptr(LLVMGetErrorMessage(error)) }.to_string_lossy().into_owned()
}

/// What the session reported on the way says more than the error that a call returns.
fn outcome(error: LLVMErrorRef) -> io::Result<()> {
    if error.is_null() {
        return Ok(());
    }
    let first = LOADER.with(|loader| loader.errors.first().cloned());
    Err(io::Error::other(first.unwrap_or_else(|| message(error))))
}

extern "C" fn note_error(_: *mut c_void, error: LLVMErrorRef) {
    LOADER.with(|loader| loader.errors.push(message(error)));
}

extern "C" fn do_nothing(_: *mut c_void) {}

extern "C" fn create_layer(
    _: *mut c_void,
    session: LLVMOrcExecutionSessionRef,
    _: *const c_char,
) -> LLVMOrcObjectLayerRef {
    extern "C" fn no_context(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    extern "C" fn place_code(
        _: *mut c_void,
        bytes: usize,
        alignment: c_uint,
        _: c_uint,
        name: *const c_char,
    ) -> *mut u8 {
        LOADER.with(|loader| loader.place(|loader| &mut loader.code, bytes, alignment, name))
    }
    extern "C" fn place_data(
        _: *mut c_void,
        bytes: usize,
        alignment: c_uint,
        _: c_uint,
        name: *const c_char,
        read_only: LLVMBool,
    ) -> *mut u8 {
        let is = |section: &str| unsafe { CStr::from_ptr(name) }.to_bytes() == section.as_bytes();
        // The other threads' variables are in L1 with their stacks. Half the region is spare.
        let has_room =
            || LOADER.with(|loader| loader.l1_data.room()) >= bytes as u64 + kerf_machine::MOST_L1_BYTES;
        let in_l1 = is(layout::L1_SECTION) || is(layout::THREAD_LOCALS_SECTION) && has_room();
        let region: fn(&mut Loader) -> &mut Region = match (read_only, in_l1) {
            (0, false) => |loader| &mut loader.data,
            (0, true) => |loader| &mut loader.l1_data,
            (_, false) => |loader| &mut loader.constants,
            (_, true) => |loader| &mut loader.l1_constants,
        };
        LOADER.with(|loader| loader.place(region, bytes, alignment, name))
    }
    extern "C" fn finalize(_: *mut c_void, _: *mut *mut c_char) -> LLVMBool {
        0
    }
    unsafe {
        LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
            session,
            null_mut(),
            no_context,
            do_nothing,
            place_code,
            place_data,
            finalize,
            Some(do_nothing),
        )
    }
}

/// Defines those of the wanted symbols that have a definition, or as the `LAST_RESORT` all of them.
extern "C" fn generate<const LAST_RESORT: bool>(
    _: LLVMOrcDefinitionGeneratorRef,
    symbols: *mut c_void,
    _: *mut LLVMOrcLookupStateRef,
    _: LLVMOrcLookupKind,
    library: LLVMOrcJITDylibRef,
    _: LLVMOrcJITDylibLookupFlags,
    wanted: LLVMOrcCLookupSet,
    count: usize,
) -> LLVMErrorRef {
    LOADER.with(|loader| _ = loader.own_code.get_or_insert(loader.code.used()));
    let symbols = unsafe { &mut *symbols.cast::<Symbols>() };
    let mut wanted: Vec<_> = unsafe { std::slice::from_raw_parts(wanted, count) }
        .iter()
        .map(|symbol| (unsafe { CStr::from_ptr(LLVMOrcSymbolStringPoolEntryStr(symbol.Name)) }, symbol.Name))
        .collect();
    wanted.sort_unstable();
    let mut definitions = Vec::new();
    for (name, entry) in wanted {
        let address = if LAST_RESORT { Some(symbols.missing(name)) } else { symbols.defined(name) };
        if let Some(address) = address {
            let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
            let flags = LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 };
            unsafe { LLVMOrcRetainSymbolStringPoolEntry(entry) };
            definitions.push(LLVMOrcCSymbolMapPair {
                Name: entry,
                Sym: LLVMJITEvaluatedSymbol { Address: address, Flags: flags },
            });
        }
    }
    if definitions.is_empty() {
        return null_mut();
    }
    unsafe {
        LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(definitions.as_mut_ptr(), definitions.len()))
    }
}
