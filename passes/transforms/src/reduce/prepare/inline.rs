//! Inlines the small functions through which a sum may pass, such as `operator+=`, and puts locals in registers.
//!
//! `noinline` is not heeded, since a front end adds it to everything at `-O0`. A function that has a sum of
//! its own is never inlined, so that a sum stays with its function of the source.

use kerf_ir::llvm::{Linkage, Module, Position, Value};
use rustc_hash::FxHashMap;

use super::{run_on, summing_functions};
use crate::Error;
use crate::edit::run_passes;
use crate::reduce::linkage::is_inline;
use crate::reduce::operations::{callee_name, is_addition, is_order_sensitive, may_loop, uses_threads};
use crate::reduce::survey::is_combiner;

/// The most calls and floating-point operations that one call may bring in.
const MOST_WEIGHT: usize = 96;
const MOST_DEPTH: usize = 16;

/// Code moves only between functions that agree in these.
const SETTINGS: [&str; 6] = [
    "target-features",
    "strictfp",
    "sanitize_address",
    "sanitize_memory",
    "sanitize_thread",
    "null_pointer_is_valid",
];

/// A function with all that would be inlined into it.
#[derive(Clone, Copy, Default)]
struct Bulk {
    weight: usize,
    depth: usize,
    adds: bool,
    /// It holds part of a parallel reduction.
    shares: bool,
    inlinable: bool,
}

#[derive(Default)]
struct Bulks(FxHashMap<String, Bulk>);

impl Bulks {
    fn of(&mut self, function: Value, nesting: usize) -> Bulk {
        let name = function.name();
        if let Some(&bulk) = self.0.get(&name) {
            return bulk;
        }
        let is_final = matches!(
            function.linkage(),
            Linkage::LLVMExternalLinkage | Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage
        );
        // Long before this, a chain of calls is too deep to be inlined.
        if function.is_declaration() || !(is_final || is_inline(function)) || nesting > 8 * MOST_DEPTH {
            return Bulk::default();
        }
        // A call back to it, from what it calls, stays a call.
        self.0.insert(name.clone(), Bulk::default());
        let (mut bulk, mut is_construct, mut is_recursive) = (Bulk::default(), false, false);
        for inst in function.instructions() {
            let called = callee_name(inst);
            bulk.adds |= is_addition(inst);
            bulk.shares |= uses_threads(inst);
            is_construct |= called.starts_with("__kmpc_")
                && !called.contains("critical")
                && !called.ends_with("thread_num");
            is_recursive |= called == name;
            bulk.weight += usize::from(is_order_sensitive(inst));
            if let Some(callee) = inst.named_callee().filter(|_| !called.starts_with("llvm.")) {
                let inner = self.of(callee, nesting + 1);
                bulk.weight += 1;
                if is_wanted(callee, inner) {
                    bulk.weight += inner.weight;
                    bulk.depth = bulk.depth.max(inner.depth + 1);
                    bulk.adds |= inner.adds;
                    bulk.shares |= inner.shares;
                }
            }
        }
        let has_sum = bulk.adds && may_loop(function) && !is_retry_loop(function);
        bulk.inlinable = bulk.weight <= MOST_WEIGHT
            && bulk.depth < MOST_DEPTH
            && !(has_sum
                || is_construct
                || is_recursive
                || function.has_attribute(Position::Function, "naked"));
        self.0.insert(name, bulk);
        bulk
    }
}

/// Whether the function has an atomic update, whose loop only tries again.
fn is_retry_loop(function: Value) -> bool {
    let retries = |inst: Value| inst.opcode() == kerf_ir::llvm::Opcode::LLVMAtomicCmpXchg;
    function.blocks().len() <= 3 && function.instructions().any(retries)
}

fn is_wanted(callee: Value, bulk: Bulk) -> bool {
    bulk.inlinable && (bulk.adds || is_inline(callee) || is_combiner(&callee.name()))
}

/// With `-g`, clang puts the body of a parallel region in a second function.
fn is_region_body(callee: Value) -> bool {
    !callee.is_declaration()
        && callee.name().rsplit_once(".omp_outlined").is_some_and(|(_, rest)| {
            rest.strip_prefix("_debug__")
                .is_some_and(|number| number.chars().all(|c| c == '.' || c.is_ascii_digit()))
        })
}

pub fn expose(module: &mut Module) -> Result<(), Error> {
    super::borrowed::withhold(module);
    let mut bulks = Bulks::default();
    let mut hosts = Vec::new();
    for function in module.functions() {
        let bulk = bulks.of(function, 0);
        let wraps = || function.instructions().filter_map(Value::named_callee).any(is_region_body);
        if !function.is_declaration()
            && !is_region_body(function)
            && (bulk.adds && may_loop(function) || bulk.shares && has_reals(function, bulk) || wraps())
        {
            hosts.push(function.name());
        }
    }
    let mut has_inlined = false;
    for _ in 0..=MOST_DEPTH {
        let mut marked = false;
        for host in hosts.iter().filter_map(|name| module.function(name)) {
            for (site, callee) in host.instructions().filter_map(|inst| Some((inst, inst.named_callee()?))) {
                let agree = |name: &&str| setting(host, name) == setting(callee, name);
                let wanted = is_region_body(callee)
                    || is_wanted(callee, bulks.of(callee, 0)) && SETTINGS.iter().all(agree);
                if wanted && callee != host && !site.has_attribute(Position::Function, "alwaysinline") {
                    site.remove_attribute(Position::Function, "noinline");
                    site.add_attribute(Position::Function, "alwaysinline");
                    marked = true;
                }
            }
        }
        if !marked {
            break;
        }
        has_inlined = true;
        run_passes(module, "always-inline")?;
    }
    if has_inlined {
        run_passes(module, "globaldce")?;
    }
    let names = summing_functions(module);
    // With `-Og` these keep variables alive, which would look like reading a sum.
    for inst in names.iter().filter_map(|name| module.function(name)).flat_map(Value::instructions) {
        if callee_name(inst) == "llvm.fake.use" {
            inst.erase();
        }
    }
    run_on(module, &names, "sroa")
}

fn has_reals(function: Value, bulk: Bulk) -> bool {
    bulk.adds || function.instructions().any(|inst| is_combiner(&callee_name(inst)))
}

fn setting(function: Value, name: &str) -> (bool, Option<String>) {
    (function.has_attribute(Position::Function, name), function.string_attribute(Position::Function, name))
}
