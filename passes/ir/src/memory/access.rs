//! The memory accesses of a function's instructions.

use std::cell::OnceCell;
use std::rc::Rc;

use super::fresh::Older;
use super::kills::Kills;
use super::objects::Spans;
use super::roots::{RootList, Roots};
use super::tags::Scopes;
use super::{Analysis, Behaviour, Effects, Footprint, Object, Targets};
use crate::address::{Bytes, Evolution, Interval, Span, View};
use crate::control::{Control, Order};
use crate::{AliasTags, ConstantKind, FuncId, InstId, Op, Operand, Program, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Read,
    Write,
}

/// One thing that an instruction may read or write. A call can have many.
#[derive(Clone, Debug)]
pub struct Access {
    pub inst: InstId,
    pub mode: Mode,
    pub targets: Rc<Targets>,
    /// `None` for what a call reaches other than through an argument.
    pub place: Option<Place>,
    pub(super) tags: AliasTags,
}

/// An access in terms of one of the function's own pointers.
#[derive(Clone, Debug)]
pub struct Place {
    pub pointer: Operand,
    pub bytes: Bytes,
    /// Every byte of `bytes.extent` is touched whenever the instruction runs.
    pub certain: bool,
    pub(super) roots: RootList,
    pub(super) from_base: Spans,
}

pub struct FunctionMemory<'a> {
    pub analysis: &'a Analysis<'a>,
    pub program: &'a Program,
    pub function: FuncId,
    pub evolution: &'a Evolution<'a>,
    pub control: &'a Control,
    /// It calls something like `setjmp`, so control can go back in ways that its graph does not show.
    pub jumps_back: bool,
    pub(super) roots: Roots,
    pub(super) scopes: Scopes,
    pub(super) kills: Kills,
    pub(super) older: Older,
    accesses: Table<InstId, OnceCell<Vec<Access>>>,
    order: OnceCell<Order>,
}

impl<'a> FunctionMemory<'a> {
    pub(super) fn new(analysis: &'a Analysis<'a>, function: FuncId) -> Self {
        let (program, evolution) = (analysis.program, analysis.evolution(function));
        let insts = program[function].insts;
        Self {
            analysis,
            program,
            function,
            evolution,
            control: &evolution.control,
            jumps_back: insts
                .iter()
                .any(|inst| program[inst].call().is_some_and(|call| call.attributes.returns_twice)),
            roots: Roots::new(analysis, evolution),
            kills: Kills::default(),
            older: Default::default(),
            scopes: Scopes::new(program, function),
            accesses: Table::from_fn(insts, |_| OnceCell::new()),
            order: OnceCell::new(),
        }
    }

    /// The instructions that can run, in reverse postorder.
    pub fn insts(&self) -> impl Iterator<Item = InstId> + use<'a> {
        self.evolution.insts()
    }

    /// Whether `second` can run after `first` in the same iteration of every loop that holds both.
    pub fn can_follow(&self, first: InstId, second: InstId) -> bool {
        let order = self.order.get_or_init(|| Order::new(self.control));
        self.jumps_back || order.can_follow(self.program, self.control, first, second)
    }

    /// All that a reachable instruction may touch, with whatever it calls. Constants are left out.
    pub fn accesses(&self, inst: InstId) -> &[Access] {
        self.accesses[inst].get_or_init(|| {
            let mut accesses = self.own_accesses(inst);
            if let Some(callee) = self.analysis.bodies_called(inst) {
                accesses.extend(self.accesses_of(inst, self.analysis.effects(callee)));
            }
            accesses
        })
    }

    /// What an instruction touches, leaving out the bodies that it calls directly.
    pub fn own_accesses(&self, id: InstId) -> Vec<Access> {
        let (program, inst) = (self.program, &self.program[id]);
        let value = |mode, pointer, value, tags| {
            let bytes = program.type_of(value).bytes;
            let mut access = self.through(id, mode, pointer, &Spans::of(Span::first(bytes)), None, tags);
            access.place.iter_mut().for_each(|place| place.certain = bytes.is_some());
            access
        };
        let whole = |mode, pointer| {
            self.through(id, mode, pointer, &Spans::of(Span::ONWARDS), None, AliasTags::default())
        };
        let mut accesses = match (&inst.op, &inst.operands[..]) {
            (Op::Load(tags), &[pointer]) => vec![value(Mode::Read, pointer, Operand::Inst(id), **tags)],
            (Op::Store(tags), &[stored, pointer]) => vec![value(Mode::Write, pointer, stored, **tags)],
            (Op::AtomicRmw | Op::CmpXchg, &[pointer, .., stored]) => {
                let mut both =
                    [Mode::Read, Mode::Write].map(|mode| value(mode, pointer, stored, AliasTags::default()));
                both[1].place.iter_mut().for_each(|place| place.certain = false);
                both.into()
            }
            (Op::VaArg, &[list]) => vec![whole(Mode::Read, list), whole(Mode::Write, list)],
            (Op::Call(_), _) => self.accesses_of(id, &self.analysis.effects_without_body(id)),
            _ => return Vec::new(),
        };
        // An allocator may fill what it returns, and nothing may touch it sooner.
        if program[inst.ty].is_pointer() && self.analysis.points_to.names_result(id) {
            accesses.push(whole(Mode::Write, Operand::Inst(id)));
        }
        let fills = program.calls_intrinsic(id, &["memset", "memcpy"]);
        if fills && program.int(inst.operands[2]).is_some_and(|bytes| u32::try_from(bytes).is_ok()) {
            accesses
                .iter_mut()
                .filter_map(|access| access.place.as_mut())
                .for_each(|place| place.certain = true);
        }
        accesses.retain(|access| {
            !access.targets.is_empty()
                && access.place.as_ref().is_none_or(|place| !place.bytes.extent.is_empty())
        });
        accesses
    }

    /// A write by `inst` of anything from `pointer` on.
    pub fn write_through(&self, inst: InstId, pointer: Operand) -> Access {
        self.through(inst, Mode::Write, pointer, &Spans::of(Span::ONWARDS), None, AliasTags::default())
    }

    /// The accesses of a call that has these effects.
    pub fn accesses_of(&self, site: InstId, effects: &Effects) -> Vec<Access> {
        let inst = &self.program[site];
        // A call's type tag speaks of errno or of a whole aggregate, not of each access.
        // The scopes on a call of a body are ignored too, since `idem` must remove them.
        let call = inst.call().filter(|_| self.analysis.bodies_called(site).is_none());
        let tags = AliasTags { tbaa: None, ..call.map(|call| call.tags).unwrap_or_default() };
        let mut accesses = Vec::new();
        for mode in [Mode::Read, Mode::Write] {
            let footprint = effects.side(mode);
            for through in &footprint.arguments {
                let Some(&pointer) = inst.arguments().get(through.position) else { continue };
                if self.program[self.function].attributes.null_is_valid
                    || !matches!(
                        self.program.constant(pointer),
                        Some(ConstantKind::Zero | ConstantKind::Undefined)
                    )
                {
                    let length = through.length.and_then(|at| inst.arguments().get(at).copied());
                    accesses.push(self.through(site, mode, pointer, &through.spans, length, tags));
                }
            }
            accesses.push(Access {
                inst: site,
                mode,
                targets: footprint.elsewhere.clone(),
                place: None,
                tags,
            });
        }
        accesses.retain(|access| !access.targets.is_empty());
        accesses
    }

    fn through(
        &self,
        inst: InstId,
        mode: Mode,
        pointer: Operand,
        spans: &Spans,
        length: Option<Operand>,
        tags: AliasTags,
    ) -> Access {
        let (program, evolution, block) = (self.program, self.evolution, self.program[inst].block);
        let length = length.and_then(|length| evolution.form(length, View::Unsigned));
        let longest = length
            .as_ref()
            .and_then(|length| u64::try_from(evolution.range_at(length, block).max.max(1)).ok());
        let spans = &longest.map_or_else(|| spans.clone(), |bytes| Spans::of(Span::first(Some(bytes))));
        let form = evolution.pointer(pointer);
        let offsets = evolution.offsets(&form, block);
        let from_base = spans.iter().map(|span| offsets.plus(span)).collect();
        let extent = spans.iter().map(Span::extent).reduce(Interval::join).unwrap_or(Interval::ALL);

        let typed_int = tags.tbaa.is_none_or(|tag| {
            ["int", "omnipotent char"].contains(&&*program.metadata.tbaa_types[tag.access].name)
        });
        let may_be_errno = typed_int && spans.iter().any(|span| span.bytes() <= 4);
        let points_to = &self.analysis.points_to;
        // From the base, the guards of this very block narrow the offsets.
        let (start, spans) =
            if points_to.knows(form.base) { (form.base, &from_base) } else { (pointer, spans) };
        let targets = Rc::new(points_to.targets(start, spans, may_be_errno));
        let bytes = Bytes { pointer: form, block, extent, length };
        let place =
            Place { pointer, bytes, certain: false, roots: self.roots.of(program, pointer), from_base };
        Access { inst, mode, targets, place: Some(place), tags }
    }

    /// Adds an access to what callers see of this function.
    pub fn record(&self, access: &Access, footprint: &mut Footprint) {
        let program = self.program;
        let Some(place) = access.place.as_ref().filter(|place| !place.roots.is_empty()) else {
            return footprint.add_elsewhere(&access.targets);
        };
        for &root in &place.roots {
            match root {
                _ if self.is_in_frame(root) => {}
                Operand::Param(param) => {
                    let position = program[self.function].params.position(param);
                    if place.bytes.pointer.base == root {
                        place.from_base.iter().for_each(|span| footprint.add_argument(position, span, None));
                    } else {
                        footprint.add_argument(position, Span::EVERYTHING, None);
                    }
                }
                _ if self.is_allocation(root) && !self.roots.captured.contains(&root) => {}
                _ => footprint.add_elsewhere(&access.targets),
            }
        }
    }

    /// Whether a root is a local of this very call.
    pub(super) fn is_in_frame(&self, root: Operand) -> bool {
        match root {
            Operand::Inst(inst) => matches!(self.program[inst].op, Op::Alloca { .. }),
            Operand::Param(param) => self.program[param].attributes.byval.is_some(),
            _ => false,
        }
    }

    pub(super) fn is_allocation(&self, root: Operand) -> bool {
        matches!(root, Operand::Inst(inst) if self.analysis.behaviours.allocates(self.program, inst))
    }

    /// Whether the access plainly goes to this call's own locals.
    pub fn is_to_own_frame(&self, access: &Access) -> bool {
        access.place.as_ref().is_some_and(|place| {
            !place.roots.is_empty() && place.roots.iter().all(|&root| self.is_in_frame(root))
        })
    }

    /// The access without the part on the stack that no other thread can reach, if any is left.
    pub fn off_private_stack(&self, mut access: Access) -> Option<Access> {
        let points_to = &self.analysis.points_to;
        let uncaptured = |place: &Place| place.roots.iter().all(|root| !self.roots.captured.contains(root));
        if self.is_to_own_frame(&access) && access.place.as_ref().is_some_and(uncaptured) {
            return None;
        }
        let private = |object| points_to.is_private_stack(self.program, object);
        if access.targets.iter().any(|(object, _)| private(object)) {
            Rc::make_mut(&mut access.targets).retain(|object| !private(object));
        }
        (!access.targets.is_empty()).then_some(access)
    }

    /// The access without the part that a hook saves where only some sections persist, if any is left.
    pub fn unsaved(&self, mut access: Access) -> Option<Access> {
        let (program, analysis) = (self.program, self.analysis);
        let is_saved = |object| match analysis.points_to.objects[object].object {
            Object::Global(global) => program.is_saved(global),
            // The program's own allocator may carve up a persistent array.
            Object::Heap(call) => program
                .callee(call)
                .is_some_and(|callee| matches!(analysis.behaviour(callee), Behaviour::Library(_))),
            Object::Fixed | Object::Streams => false,
            _ => true,
        };
        if !program.persistent_sections.is_empty() {
            Rc::make_mut(&mut access.targets).retain(|object| !is_saved(object));
        }
        (!access.targets.is_empty()).then_some(access)
    }

    /// The one object that an access goes to.
    pub(super) fn sole_object(&self, access: &Access) -> Option<Object> {
        let mut objects =
            access.targets.iter().map(|(object, _)| self.analysis.points_to.objects[object].object);
        objects.next().filter(|_| objects.next().is_none() && access.targets.is_complete())
    }
}
