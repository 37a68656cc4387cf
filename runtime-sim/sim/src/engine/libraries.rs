//! The libraries in which a program's undefined symbols are looked up.
//!
//! Each is searched by its handle. Searching the whole process would also find what LLVM links.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Options;

const STANDARD: [&CStr; 4] = [c"libc.so.6", c"libm.so.6", c"libstdc++.so.6", c"libgcc_s.so.1"];

/// Whether `-lNAME` asks for something that every program already has.
pub fn is_built_in(name: &OsStr) -> bool {
    ["c", "m", "dl", "rt", "util", "pthread", "stdc++", "gcc", "gcc_s"].iter().any(|known| name == *known)
}

pub struct Libraries {
    /// In the order in which they are searched.
    handles: Vec<*mut c_void>,
    pub archives: Vec<CString>,
}

impl Libraries {
    pub fn open(options: &Options) -> io::Result<Self> {
        let mut libraries = Self { handles: Vec::new(), archives: Vec::new() };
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
        Ok(libraries)
    }

    pub fn symbol(&self, name: &CStr) -> Option<u64> {
        let found = self.handles.iter().map(|&handle| unsafe { libc::dlsym(handle, name.as_ptr()) } as u64);
        found.into_iter().find(|&address| address != 0)
    }

    /// Does what the libraries do when a process exits.
    pub fn close(&mut self) {
        // libstdc++ flushes its streams when their last user goes, and LLVM is one for ever.
        if let Some(flush) = self.symbol(c"_ZNSo5flushEv") {
            let flush = unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(flush) };
            [c"_ZSt4cout", c"_ZSt4clog"].iter().filter_map(|name| self.symbol(name)).for_each(|at| flush(at));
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
    } else if name == "atomic" {
        // Its unversioned name is known only to the compiler.
        return "libatomic.so.1".into();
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
