//! Abstract objects, and sets of bytes within them.

use smallvec::SmallVec;

use crate::address::Span;
use crate::{FuncId, GlobalId, InstId, Operand, ParamId, Program, ids};

ids! {
    pub ObjectId;
}

/// Past this many spans in one object, neighbours are joined.
const MOST_SPANS: usize = 24;
/// Past this many objects, a set stands for all memory.
const MOST_OBJECTS: usize = 768;

/// All the memory that one place in the program makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Global(GlobalId),
    Function(FuncId),
    Local(InstId),
    /// The copy that a `byval` parameter points to.
    Copy(ParamId),
    /// The variadic arguments of a function.
    Variadic(FuncId),
    Heap(InstId),
    /// Every constant that holds no pointer.
    Constants,
    /// The arguments and environment of `main`.
    Arguments,
    Errno,
    /// Every stream, file and device, since two names may mean one file.
    Streams,
    /// The hidden state of the C library and of unseen code.
    Library,
    Locale,
    /// Memory at addresses that the program makes up, such as a device's registers.
    Fixed,
}

impl Object {
    /// The function in whose frame it lies.
    pub fn frame(self, program: &Program) -> Option<FuncId> {
        match self {
            Self::Local(inst) => Some(program.function_of(inst)),
            Self::Copy(param) => Some(program[param].function),
            Self::Variadic(function) => Some(function),
            _ => None,
        }
    }

    pub fn describe(self, program: &Program) -> String {
        match self {
            Self::Global(global) => program.show_operand(Operand::Global(global)),
            Self::Function(function) => program.show_operand(Operand::Function(function)),
            Self::Local(inst) => {
                format!(
                    "local {} of {}",
                    program.show_operand(Operand::Inst(inst)),
                    program[program.function_of(inst)].name
                )
            }
            Self::Copy(param) => format!("argument {}", program.show_operand(Operand::Param(param))),
            Self::Variadic(function) => format!("the variadic arguments of {}", program[function].name),
            Self::Heap(inst) => format!("memory from the {}", program.describe(inst)),
            Self::Constants => "a constant".into(),
            Self::Arguments => "the program's arguments".into(),
            Self::Errno => "errno".into(),
            Self::Streams => "a stream".into(),
            Self::Library => "the library's state".into(),
            Self::Locale => "the locale".into(),
            Self::Fixed => "memory at a fixed address".into(),
        }
    }
}

/// A few spans. Adding to a full set loses precision, never bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spans(SmallVec<[Span; 1]>);

impl Spans {
    pub fn of(span: Span) -> Self {
        Self(SmallVec::from_buf([span]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> + Clone {
        self.0.iter().copied()
    }

    /// Says whether the set grew.
    pub fn insert(&mut self, mut span: Span) -> bool {
        if self.0.iter().any(|known| known.covers(span)) {
            return false;
        }
        if self.0.len() >= MOST_SPANS {
            let distance = |known: &&Span| known.starts().min.abs_diff(span.starts().min);
            span = self.0.iter().min_by_key(distance).map_or(span, |nearest| nearest.join(span));
        }
        self.0.retain(|known| !span.covers(*known));
        self.0.push(span);
        true
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|own| other.iter().any(|theirs| own.overlaps(theirs)))
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<T: IntoIterator<Item = Span>>(spans: T) -> Self {
        let mut set = Self::default();
        spans.into_iter().for_each(|span| _ = set.insert(span));
        set
    }
}

/// How far a set reaches beyond the objects that it lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beyond {
    #[default]
    Nothing,
    /// Any object that has escaped, and memory that the module does not know.
    Escaped,
    /// Anything: the list grew too long.
    Everything,
}

/// The bytes that something may touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    pub(super) beyond: Beyond,
    /// In order of object.
    entries: SmallVec<[Entry; 1]>,
    /// A bit for each listed object, by its number, to tell most disjoint sets apart at once.
    signature: u64,
    lists_escaped: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    object: ObjectId,
    escaped: bool,
    spans: Spans,
}

/// Why two sets may share a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shared {
    Object(ObjectId),
    Beyond(Beyond),
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.beyond == Beyond::Nothing && self.entries.is_empty()
    }

    /// Whether it lists every object that it stands for.
    pub fn is_complete(&self) -> bool {
        self.beyond == Beyond::Nothing
    }

    pub fn may_include(&self, object: ObjectId, escaped: bool) -> bool {
        self.beyond == Beyond::Everything
            || escaped && self.beyond == Beyond::Escaped
            || self.entries.binary_search_by_key(&object, |entry| entry.object).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ObjectId, &Spans)> {
        self.entries.iter().map(|entry| (entry.object, &entry.spans))
    }

    pub(super) fn reach(&mut self, beyond: Beyond) {
        if beyond > self.beyond {
            self.beyond = beyond;
            self.retain_entries(|entry| beyond == Beyond::Escaped && !entry.escaped);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(ObjectId) -> bool) {
        self.retain_entries(|entry| keep(entry.object));
    }

    fn retain_entries(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.entries.retain(|entry| keep(entry));
        self.signature = self.entries.iter().fold(0, |bits, entry| bits | 1 << (entry.object.0 % 64));
        self.lists_escaped = self.entries.iter().any(|entry| entry.escaped);
    }

    pub(super) fn insert(&mut self, object: ObjectId, escaped: bool, span: Span) {
        if self.beyond == Beyond::Everything || escaped && self.beyond == Beyond::Escaped {
            return;
        }
        match self.entries.binary_search_by_key(&object, |entry| entry.object) {
            Ok(at) => _ = self.entries[at].spans.insert(span),
            Err(_) if self.entries.len() >= MOST_OBJECTS => self.reach(Beyond::Everything),
            Err(at) => {
                self.entries.insert(at, Entry { object, escaped, spans: Spans::of(span) });
                self.signature |= 1 << (object.0 % 64);
                self.lists_escaped |= escaped;
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.reach(other.beyond);
        for entry in &other.entries {
            entry.spans.iter().for_each(|span| self.insert(entry.object, entry.escaped, span));
        }
    }

    /// The objects that both list, with the spans of each side.
    pub(super) fn common<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (ObjectId, [&'a Spans; 2])> {
        let (few, many) =
            if self.entries.len() <= other.entries.len() { (self, other) } else { (other, self) };
        let candidates = if self.signature & other.signature == 0 { &[] } else { &few.entries[..] };
        candidates.iter().filter_map(move |entry| {
            let at = many.entries.binary_search_by_key(&entry.object, |other| other.object).ok()?;
            Some((entry.object, [&entry.spans, &many.entries[at].spans]))
        })
    }

    pub fn may_meet(&self, other: &Self) -> bool {
        self.shared_with(other).is_some()
    }

    /// Whether every byte that both may touch is in an object that `accept` takes.
    pub(crate) fn shares_only(&self, other: &Self, accept: impl Fn(ObjectId) -> bool) -> bool {
        !self.meets_unlisted(other)
            && self.common(other).all(|(object, [left, right])| !left.overlaps(right) || accept(object))
    }

    fn meets_unlisted(&self, other: &Self) -> bool {
        let meets = |wide: &Self, other: &Self| match wide.beyond {
            Beyond::Nothing => false,
            Beyond::Escaped => other.beyond != Beyond::Nothing || other.lists_escaped,
            Beyond::Everything => !other.is_empty(),
        };
        meets(self, other) || meets(other, self)
    }

    pub(super) fn shared_with(&self, other: &Self) -> Option<Shared> {
        if self.meets_unlisted(other) {
            return Some(Shared::Beyond(self.beyond.max(other.beyond)));
        }
        self.common(other)
            .find(|(_, [left, right])| left.overlaps(right))
            .map(|(object, _)| Shared::Object(object))
    }
}
