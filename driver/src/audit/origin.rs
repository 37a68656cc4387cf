//! Which object each function of a linked program came from, judged by the names that objects record.

use std::collections::HashMap;

use super::binary::{Binding, Function};
use crate::cc::record::Record;

/// What the compiler and the C library add to every program, separated by spaces.
const START_UP: &str = "_start _init _fini frame_dummy register_tm_clones deregister_tm_clones \
    __do_global_dtors_aux _dl_relocate_static_pie __libc_csu_init __libc_csu_fini call_weak_fn load_gp __wrap_main";

/// The beginnings of the names in kerf's runtime, and of what instrumentation adds.
const SUPPORT: [&str; 7] = ["kerf_v", "__llvm_gcov_", "asan.", "hwasan.", "msan.", "sancov.", "tsan."];

/// The sources that tools name when they do not know.
const NO_SOURCE: [&str; 2] = ["ld-temp.o", "FIRModule"];

pub struct Origins<'a> {
    records: &'a [Record],
    definitions: HashMap<&'a str, Vec<(usize, Binding)>>,
}

impl<'a> Origins<'a> {
    pub fn new(records: &'a [Record]) -> Self {
        let mut definitions: HashMap<_, Vec<_>> = HashMap::new();
        for (position, Record { functions, .. }) in records.iter().enumerate() {
            let lists = [&functions.global, &functions.weak, &functions.local];
            for (names, binding) in lists.into_iter().zip([Binding::Global, Binding::Weak, Binding::Local]) {
                names
                    .iter()
                    .for_each(|name| definitions.entry(name.as_str()).or_default().push((position, binding)));
            }
        }
        Self { records, definitions }
    }

    /// The records that may have supplied `function`, and whether it is a definition that objects share.
    pub fn of(&self, function: &Function) -> (Vec<&'a Record>, bool) {
        let source = function.source.as_deref().filter(|source| !NO_SOURCE.contains(source));
        // LLVM names a function's copies and pieces after it, such as `f.specialized.1` and `f.llvm.123`.
        let mut names =
            std::iter::successors(Some(function.name.as_str()), |name| Some(name.rsplit_once('.')?.0));
        let found = names.find_map(|name| {
            let fits = |&&(record, binding): &&(usize, Binding)| match function.binding {
                Binding::Local => source.is_none_or(|source| source == self.records[record].source),
                _ => binding == function.binding || name != function.name,
            };
            let found: Vec<_> = self.definitions.get(name)?.iter().filter(fits).collect();
            (!found.is_empty()).then_some(found)
        });
        let found = found.unwrap_or_default();
        let is_shared = found.iter().any(|(_, binding)| *binding == Binding::Weak) && source.is_none();
        (found.iter().map(|&&(record, _)| &self.records[record]).collect(), is_shared)
    }
}

/// Whether `function` is no part of anybody's program.
pub fn is_support(function: &Function) -> bool {
    function.source.as_deref() == Some(kerf_transforms::runtime::SOURCE_NAME)
        || SUPPORT.iter().any(|start| function.name.starts_with(start))
        || START_UP.split(' ').any(|name| name == function.name)
}
