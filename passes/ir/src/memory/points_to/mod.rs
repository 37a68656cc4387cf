//! Which bytes of which objects each pointer may point to: an inclusion-based analysis of the whole module
//! that tells fields apart, and not calls or points in time.
//!
//! One extra pointee, "unknown", stands for every object that has escaped. An object escapes when unseen
//! code may get its address; then it may hold unknown pointers, and those that it holds escape too. A set
//! that outgrows its budget is handled the same way: its objects escape and it becomes unknown. So each set
//! changes a bounded number of times, and the work is linear.
//!
//! Integers as wide as a pointer carry pointers too, through arithmetic, since memory may hand them back as
//! pointers. A pointer cast from an integer may point to anything that was ever cast to one. Narrower values and
//! floating point are not followed, for a program can do anything with them: a store of one may write a piece of any
//! pointer that was taken apart.

mod constraints;
mod solver;

use std::cell::OnceCell;

pub(super) use constraints::is_standard_stream;
use fixedbitset::FixedBitSet;
use solver::Solver;

use super::behaviour::Behaviours;
use super::objects::{Beyond, Spans};
use super::{Object, ObjectId, Targets};
use crate::address::{Evolution, Span};
use crate::{FuncId, Id, InstId, Operand, Program, Table};

pub struct PointsTo {
    pub objects: Table<ObjectId, ObjectFacts>,
    /// Code that kerf cannot see, beyond the C library, may run.
    pub open: bool,
    /// The functions that the library or unseen code may call through a pointer.
    pub callbacks: Vec<FuncId>,
    /// How many pointers had more targets than the budget allows.
    pub coarsened: usize,
    values: constraints::Values,
    sets: Table<solver::NodeId, solver::Set>,
    /// The nodes of the pointers that each object holds.
    contents: Table<ObjectId, Vec<solver::NodeId>>,
    /// The nodes of the pointers that plain numbers may stand for.
    disguised: Vec<solver::NodeId>,
    lasting: OnceCell<FixedBitSet>,
    errno_escaped: bool,
    allocation_sites: rustc_hash::FxHashSet<InstId>,
}

pub struct ObjectFacts {
    pub object: Object,
    pub bytes: Option<u64>,
    pub escaped: bool,
    pub constant: bool,
}

/// The objects that every module has, by number.
const STANDARD: [Object; 7] = [
    Object::Errno,
    Object::Streams,
    Object::Library,
    Object::Locale,
    Object::Arguments,
    Object::Constants,
    Object::Fixed,
];

fn standard(object: Object) -> ObjectId {
    ObjectId(STANDARD.iter().position(|&known| known == object).expect("a standard object") as u32)
}

impl ObjectFacts {
    fn new(program: &Program, object: Object) -> Self {
        let bytes = match object {
            // A declared size means little: the definition may be larger.
            Object::Global(global) if program[global].definition == crate::Definition::Exact => {
                program[global].bytes
            }
            Object::Local(inst) => program.local_bytes(inst),
            Object::Copy(param) => program[param].attributes.byval,
            _ => None,
        };
        let constant = match object {
            Object::Global(global) => program[global].constant,
            other => matches!(other, Object::Constants | Object::Function(_)),
        };
        Self { object, bytes: bytes.filter(|&bytes| bytes > 0), escaped: false, constant }
    }
}

impl PointsTo {
    pub(super) fn new(
        program: &Program,
        behaviours: &Behaviours,
        evolutions: &Table<FuncId, Option<Evolution>>,
        trusts_members: bool,
    ) -> Self {
        let mut builder = constraints::Builder::new(program, behaviours, evolutions, trusts_members);
        builder.solve();
        let callbacks = builder.callbacks();
        let (disguised, contents) = (builder.disguised(), builder.solver.contents());
        let constraints::Builder { solver, values, open, .. } = builder;
        let Solver { mut objects, sets, coarsened, .. } = solver;
        // Only an access that could be to an `int` is taken to reach errno through an unknown pointer.
        let errno_escaped = std::mem::take(&mut objects[standard(Object::Errno)].escaped);
        let sites = objects
            .values()
            .filter_map(|facts| if let Object::Heap(site) = facts.object { Some(site) } else { None });
        let allocation_sites = sites.collect();
        Self {
            objects,
            open,
            callbacks,
            coarsened,
            values,
            sets,
            contents,
            disguised,
            lasting: OnceCell::new(),
            errno_escaped,
            allocation_sites,
        }
    }

    /// The bytes at `spans` from where `pointer` points, leaving out constants, which nothing changes.
    pub(super) fn targets(&self, pointer: Operand, spans: &Spans, may_be_errno: bool) -> Targets {
        let mut targets = Targets::default();
        let set = self.values.node(pointer).map(|node| &self.sets[node]);
        // With no target it is null or dead, unless address 0 is memory on this machine.
        if set.is_some_and(|set| !set.unknown && set.entries.is_empty()) {
            self.add_standard(&mut targets, Object::Fixed);
        }
        if set.is_none_or(|set| set.unknown) {
            targets.reach(Beyond::Escaped);
            if may_be_errno && self.errno_escaped {
                self.add_standard(&mut targets, Object::Errno);
            }
        }
        for entry in set.iter().flat_map(|set| &set.entries) {
            let facts = &self.objects[entry.object];
            for span in spans.iter().filter(|_| !facts.constant) {
                if let Some(span) = entry.offsets.plus(span).clipped(facts.bytes) {
                    targets.insert(entry.object, facts.escaped, span);
                }
            }
        }
        targets
    }

    /// Whether a pointer's set lists the object.
    pub(super) fn names(&self, pointer: Operand, object: Object) -> bool {
        self.values
            .node(pointer)
            .is_some_and(|node| self.pointees(node).any(|id| self.objects[id].object == object))
    }

    /// Whether a pointer leads only to constants, and to locals that are not [lasting](Self::lasting).
    pub(super) fn is_to_unshared_locals(&self, program: &Program, pointer: Operand) -> bool {
        let is_unshared = |id: ObjectId| {
            self.objects[id].constant
                || self.objects[id].object.frame(program).is_some() && !self.lasting().contains(id.index())
        };
        self.values.node(pointer).is_some_and(|node| {
            !self.sets[node].unknown
                && !self.sets[node].entries.is_empty()
                && self.pointees(node).all(is_unshared)
        })
    }

    fn pointees(&self, node: solver::NodeId) -> impl Iterator<Item = ObjectId> {
        self.sets[node].entries.iter().map(|entry| entry.object)
    }

    /// The objects that any code may reach without being handed a pointer.
    pub(super) fn lasting(&self) -> &FixedBitSet {
        self.lasting.get_or_init(|| {
            let is_made = |object| {
                matches!(object, Object::Heap(_) | Object::Local(_) | Object::Copy(_) | Object::Variadic(_))
            };
            let named = self.objects.iter().filter(|(_, facts)| facts.escaped || !is_made(facts.object));
            let disguised = self.disguised.iter().flat_map(|&node| self.pointees(node));
            self.close(
                FixedBitSet::with_capacity(self.objects.len()),
                named.map(|(id, _)| id).chain(disguised).collect(),
                |_| false,
            )
        })
    }

    /// The [lasting](Self::lasting) objects, and those that these values lead to through any chain of pointers.
    /// Objects that are `emptied` hold none.
    pub(super) fn reachable_from(
        &self,
        values: impl Iterator<Item = Operand>,
        emptied: impl Fn(Object) -> bool,
    ) -> FixedBitSet {
        let nodes = values.filter_map(|value| self.values.node(value));
        self.close(self.lasting().clone(), nodes.flat_map(|node| self.pointees(node)).collect(), emptied)
    }

    fn close(
        &self,
        mut reached: FixedBitSet,
        mut pending: Vec<ObjectId>,
        emptied: impl Fn(Object) -> bool,
    ) -> FixedBitSet {
        while let Some(object) = pending.pop() {
            if !reached.put(object.index()) && !emptied(self.objects[object].object) {
                pending.extend(self.contents[object].iter().flat_map(|&node| self.pointees(node)));
            }
        }
        reached
    }

    pub(super) fn knows(&self, pointer: Operand) -> bool {
        self.values.node(pointer).is_some()
    }

    /// Whether an object is named after this call, which may return it.
    pub(super) fn names_result(&self, site: InstId) -> bool {
        self.allocation_sites.contains(&site)
    }

    pub(super) fn add_standard(&self, targets: &mut Targets, object: Object) {
        let id = standard(object);
        targets.insert(id, self.objects[id].escaped, Span::EVERYTHING);
    }

    /// The functions that a pointer names, and whether it may also be unknown.
    pub fn functions(&self, pointer: Operand) -> (Vec<FuncId>, bool) {
        let Some(set) = self.values.node(pointer).map(|node| &self.sets[node]) else {
            return (Vec::new(), true);
        };
        let objects = set.entries.iter().map(|entry| self.objects[entry.object].object);
        let mut functions: Vec<_> = objects
            .filter_map(|object| if let Object::Function(id) = object { Some(id) } else { None })
            .collect();
        functions.sort_unstable();
        functions.dedup();
        (functions, set.unknown)
    }

    /// The functions that an unknown pointer may name.
    pub(super) fn escaped_functions(&self) -> Vec<FuncId> {
        escaped_functions(&self.objects)
    }

    /// Whether the object is on the stack, out of reach of any other thread.
    pub(super) fn is_private_stack(&self, program: &Program, object: ObjectId) -> bool {
        let facts = &self.objects[object];
        facts.object.frame(program).is_some() && !(facts.escaped && self.open)
    }

    pub fn describe(&self, program: &Program, targets: &Targets) -> Vec<String> {
        let listed = targets.iter().map(|(object, spans)| {
            let spans = spans.iter().filter(|&span| !span.covers(Span::ONWARDS)).map(|span| span.to_string());
            self.objects[object].object.describe(program) + &spans.collect::<String>()
        });
        let beyond = match targets.beyond {
            Beyond::Nothing => None,
            Beyond::Escaped => Some("any escaped memory".to_owned()),
            Beyond::Everything => Some("any memory".to_owned()),
        };
        listed.chain(beyond).collect()
    }
}

fn escaped_functions(objects: &Table<ObjectId, ObjectFacts>) -> Vec<FuncId> {
    let escaped = objects.values().filter(|facts| facts.escaped);
    escaped
        .filter_map(|facts| if let Object::Function(id) = facts.object { Some(id) } else { None })
        .collect()
}

/// Whether a call could be meant for `callee`. Passing more than it takes is common, and works.
pub(super) fn signatures_agree(program: &Program, site: InstId, callee: FuncId) -> bool {
    let (call, callee) = (&program[site], &program[callee]);
    let mut pairs = call.arguments().iter().zip(callee.params);
    callee.params.len() <= call.arguments().len()
        && pairs.all(|(&argument, param)| {
            program.type_of(argument).is_float() == program[program[param].ty].is_float()
        })
}
