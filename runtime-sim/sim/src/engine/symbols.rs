//! The address of each symbol that the program leaves undefined.

use std::ffi::CStr;

use object::{Object, ObjectSection};

use super::libraries::Libraries;
use super::{
    Image, entropy, fatal, heap, link, mappings, process, processors, support, temporary, threads, time,
};
use crate::layout::refused_address;
use crate::openmp;

/// RuntimeDyld takes this to mean that references to the symbol are to stay zero.
const LEAVE_NULL: u64 = u64::MAX;

const ONE_THREAD: &str = "the tracer follows one thread";

/// What the program and its libraries get instead of the C library's `name`. The addresses of
/// [`process::refused`] begin at index `first_refusal`.
pub fn replacement(name: &str, first_refusal: usize) -> Option<u64> {
    if crate::threads::are_simulated()
        && let Some(address) = threads::stand_in(name)
    {
        return Some(address);
    }
    let stand_ins = [
        heap::stand_in,
        mappings::stand_in,
        time::stand_in,
        entropy::stand_in,
        temporary::stand_in,
        process::stand_in,
        processors::stand_in,
        fatal::stand_in,
    ];
    stand_ins.iter().find_map(|stand_in| stand_in(name)).or_else(|| {
        let position = process::refused().position(|(refused, _)| refused == name)?;
        Some(refused_address(first_refusal + position))
    })
}

pub struct Symbols<'a> {
    image: &'a Image,
    libraries: &'a Libraries,
    refusals: Vec<String>,
}

impl<'a> Symbols<'a> {
    pub fn new(image: &'a Image, libraries: &'a Libraries) -> Self {
        let functions = process::refused().map(|(name, why)| match why {
            process::STARTS_THREAD if image.watches_libraries => {
                format!("cannot trace `{name}`: {ONE_THREAD}")
            }
            _ => format!("cannot simulate `{name}`: {why}"),
        });
        Self { image, libraries, refusals: image.refusals.iter().cloned().chain(functions).collect() }
    }

    pub fn defined(&self, name: &CStr) -> Option<u64> {
        let text = name.to_string_lossy();
        if openmp::owns(&text) {
            return openmp::stand_in(&text).filter(|_| self.image.is_threaded);
        }
        support::symbol(&text)
            .or_else(|| super::cores::symbol(&text))
            .or_else(|| super::rewind::symbol(&text))
            .or_else(|| super::firmware::symbol(&text))
            .or_else(|| crate::pipelines::stand_in(&text))
            .or_else(|| replacement(&text, self.image.refusals.len()))
            .or_else(|| self.section_bound(&text))
            .or_else(|| self.libraries.symbol(name))
    }

    /// `__start_NAME` and `__stop_NAME`, which a linker defines around the section `NAME`.
    fn section_bound(&self, symbol: &str) -> Option<u64> {
        if let Some(name) = symbol.strip_prefix("__start_") {
            return link::section(name).map(|section| section.start);
        }
        let name = symbol.strip_prefix("__stop_")?;
        let file = object::File::parse(&self.image.object[..]).ok()?;
        Some(link::section(name)?.start + file.section_by_name(name)?.size())
    }

    /// An address for what nothing defines. That is an error only if the program comes to use it.
    pub fn missing(&mut self, name: &CStr) -> u64 {
        let name = name.to_string_lossy();
        if self.image.weak_symbols.iter().any(|weak| *weak == name) {
            return LEAVE_NULL;
        }
        self.refusals.push(match openmp::owns(&name) {
            false => format!("`{name}` is undefined; {}", remedy(&name)),
            true if self.image.is_narrow => format!("cannot simulate `{name}`: OpenMP needs 64-bit IR"),
            true if self.image.is_threaded => {
                format!("cannot simulate `{name}`: the OpenMP runtime lacks it")
            }
            true => format!("cannot trace `{name}`: {ONE_THREAD}; compile the program with -fno-openmp"),
        });
        refused_address(self.refusals.len() - 1)
    }

    pub fn into_refusals(self) -> Vec<String> {
        self.refusals
    }
}

fn remedy(undefined: &str) -> &'static str {
    if undefined.contains("lang_start_internal") {
        "have the rustc that wrote the IR on the PATH, or put Rust's standard library into the IR with \
         `rustc -C lto=fat --emit=llvm-ir,link`"
    } else {
        "add its source, or its library with -l"
    }
}
