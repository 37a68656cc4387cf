//! Makes the shared libraries call the engine's stand-ins too, so that what `strdup` or `operator new`
//! allocates is in the simulated heap, and `std::chrono` reads the simulated clock.
//!
//! A library reaches another's functions, and glibc even its own `malloc`, through a table of addresses
//! that the dynamic loader fills. This rewrites those tables. kerf's own table is left alone, so the
//! engine and observers keep the host's heap and the real functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};
use object::elf;

use super::libraries::each_loaded;
use super::{Cause, ChildState, fatal, memory, symbols};

#[cfg(target_arch = "x86_64")]
const ADDRESS_ENTRIES: [elf::RelocationType; 2] = [elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT];
#[cfg(target_arch = "aarch64")]
const ADDRESS_ENTRIES: [elf::RelocationType; 2] = [elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_JUMP_SLOT];

static FIRST_REFUSAL: ChildState<usize> = ChildState::new();

pub fn start(first_refusal: usize) -> io::Result<()> {
    FIRST_REFUSAL.set(first_refusal);
    redirect_all()
}

pub fn replacement(name: &str) -> Option<u64> {
    symbols::replacement(name, FIRST_REFUSAL.with(|first| *first))
}

/// Ends the run as a call of the refused function `name` does.
pub fn refuse(name: &str) -> ! {
    let address = replacement(name).expect("it is refused");
    fatal::stop(Cause::Signal { number: libc::SIGSEGV, address })
}

/// `dlopen`, for a program that loads libraries of its own.
pub extern "C" fn open_library(path: *const c_char, flags: c_int) -> *mut c_void {
    let handle = unsafe { libc::dlopen(path, flags) };
    if redirect_all().is_ok() { handle } else { std::ptr::null_mut() }
}

fn redirect_all() -> io::Result<()> {
    let mut result = Ok(());
    each_loaded(|library, headers| {
        if result.is_ok() {
            result = unsafe { redirect(library, headers) };
        }
    });
    result
}

unsafe fn redirect(library: &dl_phdr_info, headers: &[Elf64_Phdr]) -> io::Result<()> {
    // kerf itself and the kernel's vDSO have no path.
    let path = unsafe { CStr::from_ptr(library.dlpi_name) }.to_string_lossy();
    if !path.contains('/') {
        return Ok(());
    }
    // The unwinder also works for the engine, and runs none of the program's code under its lock.
    let is_kept = |name: &str| path.contains("/libgcc_s.") && name.contains("pthread_");
    let Some(dynamic) = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC) else {
        return Ok(());
    };
    let start = (library.dlpi_addr + dynamic.p_vaddr) as *const [u64; 2];
    let entries = unsafe { std::slice::from_raw_parts(start, dynamic.p_memsz as usize / 16) };
    let value = |tag: elf::DynamicTag| {
        entries.iter().find(|entry| entry[0] == tag.0 as u64).map_or(0, |entry| entry[1])
    };

    let (names, symbols) = (value(elf::DT_STRTAB), value(elf::DT_SYMTAB) as *const Elf64_Sym);
    // The relocations that name no symbol come first, and LLVM has hundreds of thousands.
    let tables =
        [(elf::DT_RELA, elf::DT_RELASZ, value(elf::DT_RELACOUNT)), (elf::DT_JMPREL, elf::DT_PLTRELSZ, 0)];
    for (table, bytes, unnamed) in tables {
        for index in unnamed as usize..value(bytes) as usize / size_of::<Elf64_Rela>() {
            let relocation = unsafe { &*(value(table) as *const Elf64_Rela).add(index) };
            if !ADDRESS_ENTRIES.iter().any(|kind| kind.0 == relocation.r_info as u32) {
                continue;
            }
            let symbol = unsafe { &*symbols.add((relocation.r_info >> 32) as usize) };
            let name = unsafe { CStr::from_ptr((names + u64::from(symbol.st_name)) as *const c_char) };
            let name = name.to_string_lossy();
            if let Some(address) = replacement(&name).filter(|_| !is_kept(&name)) {
                let entry = library.dlpi_addr + relocation.r_offset;
                memory::protect(entry..entry + 8, libc::PROT_READ | libc::PROT_WRITE)?;
                unsafe { *(entry as *mut u64) = address };
            }
        }
    }
    Ok(())
}
