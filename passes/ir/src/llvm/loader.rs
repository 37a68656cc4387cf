//! Loads LLVM's shared library before `main`, so that its absence gets advice where the system's loader
//! would give a riddle. `build.rs` has written a stub for each function, which jumps through a slot.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;

use super::{borrowed_text, c_string};

const RELEASE: &str = env!("KERF_LLVM_RELEASE");
/// Where the build found it, for an LLVM outside the loader's folders.
const BUILT_WITH: &str = env!("KERF_LLVM_LIBRARY");

/// The status with which the system's loader gives up.
const NOT_LOADED: i32 = 127;

std::arch::global_asm!(
    include_str!(concat!(env!("OUT_DIR"), "/stubs.s")),
    ".pushsection .init_array,\"aw\",@init_array\n.p2align 3\n.quad {load}\n.popsection",
    load = sym load,
);

unsafe extern "C" {
    static mut __start_kerf_llvm_slots: *const c_char;
    static mut __stop_kerf_llvm_slots: *const c_char;
}

// Simulated programs share this library. Loaded with LLVM, it would put its thread-local variables on their heap.
#[link(name = "stdc++")]
unsafe extern "C" {
    fn __cxa_get_globals() -> *mut c_void;
}

extern "C" fn load() {
    std::hint::black_box(unsafe { __cxa_get_globals() });
    // In a program that never calls LLVM, the linker would drop the slots' section and its bounds.
    std::hint::black_box(llvm_sys::core::LLVMGetVersion as *const ());
    if let Err(cause) = fill_slots() {
        let advice = "install libllvm22 (or your system's equivalent)";
        let _ = writeln!(std::io::stderr(), "kerf: error: kerf needs LLVM {RELEASE}, but {cause}: {advice}");
        unsafe { libc::_exit(NOT_LOADED) }
    }
}

fn fill_slots() -> Result<(), String> {
    let name = format!("libLLVM.so.{RELEASE}");
    let open = |path: &str| match unsafe { libc::dlopen(c_string(path).as_ptr(), libc::RTLD_LAZY) } {
        library if library.is_null() => Err(unsafe { borrowed_text(libc::dlerror()) }),
        library => Ok(library),
    };
    let library = open(&name).or_else(|cause| open(BUILT_WITH).map_err(|_| cause));
    let library = library.map_err(|cause| format!("cannot load it ({cause})"))?;
    let mut slot = &raw mut __start_kerf_llvm_slots;
    while slot < &raw mut __stop_kerf_llvm_slots {
        unsafe {
            let function = libc::dlsym(library, *slot);
            if function.is_null() {
                return Err(format!(
                    "the {name} that it found lacks {}",
                    CStr::from_ptr(*slot).to_string_lossy()
                ));
            }
            *slot = function.cast();
            slot = slot.add(1);
        }
    }
    Ok(())
}
