//! The libraries in which a program's undefined symbols are looked up.
//!
//! Each is searched by its handle. Searching the whole process would also find what LLVM links.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{Elf64_Phdr, dl_phdr_info};

use crate::Options;

const STANDARD: [&CStr; 4] = [c"libc.so.6", c"libm.so.6", c"libstdc++.so.6", c"libgcc_s.so.1"];

const ATOMICS: &CStr = c"libatomic.so.1";

/// Whether `-lNAME` asks for something that every program already has.
pub fn is_built_in(name: &OsStr) -> bool {
    ["c", "m", "dl", "rt", "util", "pthread", "stdc++", "gcc", "gcc_s", "atomic", "omp", "gomp"]
        .iter()
        .any(|known| name == *known)
}

pub struct Libraries {
    /// In the order in which they are searched.
    handles: Vec<*mut c_void>,
    /// `flush` with each buffered C++ stream. libstdc++ flushes them when their last user goes, and LLVM
    /// is one for ever.
    streams: Vec<(u64, u64)>,
    pub archives: Vec<CString>,
}

impl Libraries {
    pub fn open(options: &Options) -> io::Result<Self> {
        let mut libraries = Self { handles: Vec::new(), streams: Vec::new(), archives: Vec::new() };
        for name in options.libraries.iter().filter(|name| !is_built_in(name)) {
            let path = find(name, &options.library_paths);
            let text = CString::new(path.as_os_str().as_bytes())?;
            if path.extension().is_some_and(|extension| extension == "a") {
                libraries.archives.push(text);
            } else {
                libraries.handles.push(load(&text)?);
            }
        }
        for name in STANDARD {
            libraries.handles.push(load(name)?);
        }
        let stream = |name| libraries.symbol(c"_ZNSo5flushEv").zip(libraries.symbol(name));
        libraries.streams = [c"_ZSt4cout", c"_ZSt4clog"].into_iter().filter_map(stream).collect();
        Ok(libraries)
    }

    pub fn symbol(&self, name: &CStr) -> Option<u64> {
        // Atomics that are too wide for the processor, as of a `long double`, need no `-latomic`.
        let atomics = name.to_bytes().starts_with(b"__atomic_").then(|| load(ATOMICS).ok()).flatten();
        let mut found = self
            .handles
            .iter()
            .chain(&atomics)
            .map(|&handle| unsafe { libc::dlsym(handle, name.as_ptr()) } as u64);
        let address = found.find(|&address| address != 0);
        // The program must not find this search's error waiting.
        unsafe { libc::dlerror() };
        address
    }

    /// The loader's numbers for those whose thread-local variables are the program's. The C library's are also
    /// kerf's.
    pub fn with_thread_locals(&self) -> Vec<usize> {
        let c_library = self.handles[self.handles.len() - STANDARD.len()];
        let number = |&handle: &*mut c_void| {
            let mut number = 0usize;
            unsafe { libc::dlinfo(handle, libc::RTLD_DI_TLS_MODID, (&raw mut number).cast()) };
            number
        };
        self.handles.iter().filter(|&&handle| handle != c_library).map(number).collect()
    }

    /// Does what the libraries do when a process exits.
    pub fn close(&mut self) {
        for (flush, stream) in self.streams.drain(..) {
            unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(flush)(stream) };
        }
        for handle in self.handles.drain(..) {
            unsafe { libc::dlclose(handle) };
        }
    }
}

/// A library's path, or else the file name for the dynamic loader to search for.
fn find(name: &OsStr, folders: &[PathBuf]) -> PathBuf {
    if name.as_bytes().contains(&b'/') {
        return name.into();
    }
    let file = |suffix: &str| PathBuf::from(["lib".as_ref(), name, suffix.as_ref()].join(OsStr::new("")));
    let candidates = |folder| [".so", ".a"].map(|suffix| Path::join(folder, file(suffix)));
    let found = folders.iter().flat_map(|folder| candidates(folder)).find(|path| path.is_file());
    found.unwrap_or_else(|| file(".so"))
}

fn load(path: &CStr) -> io::Result<*mut c_void> {
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
    if handle.is_null() {
        return Err(io::Error::other(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy()));
    }
    Ok(handle)
}

/// Visits everything that the dynamic loader has loaded, with its program headers.
pub fn each_loaded<F: FnMut(&dl_phdr_info, &[Elf64_Phdr])>(mut visit: F) {
    unsafe extern "C" fn next<F: FnMut(&dl_phdr_info, &[Elf64_Phdr])>(
        library: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        let (library, visit) = unsafe { (&*library, &mut *visit.cast::<F>()) };
        visit(library, unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) });
        0
    }
    unsafe { libc::dl_iterate_phdr(Some(next::<F>), (&raw mut visit).cast()) };
}
