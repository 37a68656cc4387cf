//! Decides which marked stages must run as one, and which buffers get versions. No LLVM is in sight.
//!
//! A version removes anti and output dependences. A value that outlasts its iteration still has to reach later ones,
//! so the part of the buffer that holds it gets a *home*: the one sequential stage that uses the original. Stages
//! before the home mark what they write, for it to merge; stages after it get a copy of what it leaves.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::graph::Kind;
use kerf_ir::stream::flows::{Buffer, Dependence, Name, Part, Point, why_pinned};

use crate::staging::{MOST_STAGES, Move, Use};

/// A part that one stage writes is copied even if no value is known to last, so that one that does is kept. That
/// is given up if it is larger than this, and more than so many times what an iteration writes.
const CHEAP_COPY_BYTES: u64 = 1 << 16;
const CHEAP_COPY_FACTOR: u64 = 4;

const UNTIE: &str =
    "; `std::cin` flushes `std::cout` whenever it reads, unless you first call `std::cin.tie(nullptr)`";

/// Marked stages that must be one sequential stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Tie {
    pub first: usize,
    pub last: usize,
    pub cause: String,
    /// What would have to be assumed to do without it, unless it is certain.
    pub assumption: Option<String>,
}

#[derive(Default)]
pub struct Problem<'a> {
    pub parallel: Vec<bool>,
    /// Of each stage, for one iteration.
    pub cycles: Vec<f64>,
    pub ties: Vec<Tie>,
    pub buffers: &'a [Buffer],
    /// Those over which the buffers' bytes were counted. 0 if their dependences are only possible.
    pub iterations: u64,
}

/// The stages that run, each of them a run of marked ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Groups {
    pub of: Vec<usize>,
    pub replicated: Vec<bool>,
}

pub struct Versioned {
    /// By position in the problem.
    pub buffer: usize,
    pub seeds: Vec<[u64; 2]>,
    pub uses: Vec<Use>,
}

pub struct Plan {
    pub groups: Groups,
    pub ties: Vec<Tie>,
    pub versions: Vec<Versioned>,
    pub warms_up: bool,
}

impl Tie {
    /// Keeps a dependence between two stages. One that runs forwards only needs its end to be sequential.
    pub fn keeping(from: usize, to: usize, cause: String, assumption: Option<String>) -> Self {
        Self { first: to, last: from.max(to), cause, assumption }
    }
}

impl Groups {
    fn new(parallel: &[bool], ties: &[Tie]) -> Self {
        let is_tied = |stage: usize| ties.iter().any(|tie| (tie.first..=tie.last).contains(&stage));
        let mut groups = Self { of: Vec::new(), replicated: Vec::new() };
        for (stage, &parallel) in parallel.iter().enumerate() {
            let replicated = parallel && !is_tied(stage);
            let joins = ties.iter().any(|tie| tie.first < stage && stage <= tie.last);
            if !(joins || (replicated && groups.replicated.last() == Some(&true))) {
                groups.replicated.push(replicated);
            }
            groups.of.push(groups.replicated.len() - 1);
        }
        groups
    }

    pub fn count(&self) -> usize {
        self.replicated.len()
    }

    pub fn collide(&self, dependence: &Dependence) -> bool {
        let group = |point| match point {
            Point::Stage(stage) => Point::Stage(self.of[stage]),
            Point::Ending(stage) => Point::Ending(self.of[stage]),
            other => other,
        };
        Dependence {
            from: group(dependence.from),
            to: group(dependence.to),
            places: Default::default(),
            ..*dependence
        }
        .collides(&self.replicated)
    }

    pub fn cycles(&self, stages: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.count()];
        self.of.iter().zip(stages).for_each(|(&group, cycles)| sums[group] += cycles);
        sums
    }
}

impl Problem<'_> {
    fn tie(&self, buffer: &Buffer, dependence: &Dependence, why: &str) -> Option<Tie> {
        let text = dependence.describe(&buffer.label);
        let assumption = (self.iterations == 0).then(|| format!("there is no {text}"));
        let advice = if is_tied_stream(buffer, dependence) { UNTIE } else { "" };
        let cause =
            format!("{} {text}{why}{advice}", if assumption.is_some() { "a possible" } else { "the" });
        match (dependence.from, dependence.to) {
            (Point::Stage(from), Point::Stage(to)) => Some(Tie::keeping(from, to, cause, assumption)),
            (Point::Stage(first), Point::Ending(last)) => Some(Tie { first, last, cause, assumption }),
            _ => None,
        }
    }

    /// Adds a tie for each dependence that `wanted` takes and the stages do not keep yet.
    fn keep(&self, ties: &mut Vec<Tie>, buffer: &Buffer, why: &str, wanted: impl Fn(&Dependence) -> bool) {
        // Flows say most about the cause, and the widest tie makes the others needless.
        let mut all: Vec<_> = buffer
            .dependences
            .iter()
            .filter(|each| wanted(each) && !buffer.is_warming(each, &self.parallel))
            .collect();
        all.sort_by_key(|each| (each.kind, each.to, std::cmp::Reverse(each.from)));
        for each in all {
            ties.extend(
                self.tie(buffer, each, why).filter(|_| Groups::new(&self.parallel, ties).collide(each)),
            );
        }
    }

    pub fn solve(&self) -> Plan {
        let mut ties = Vec::new();
        for tie in &self.ties {
            let before = Groups::new(&self.parallel, &ties);
            ties.push(tie.clone());
            if Groups::new(&self.parallel, &ties) == before {
                ties.pop();
            }
        }
        for buffer in self.buffers {
            match buffer.is_candidate(&self.parallel) {
                true => self.keep(&mut ties, buffer, "", |each| each.kind == Kind::Flow),
                false => self.keep(&mut ties, buffer, &why_fixed(buffer), |_| true),
            }
        }
        let is_warming =
            |buffer: &Buffer| buffer.dependences.iter().any(|each| buffer.is_warming(each, &self.parallel));
        loop {
            let groups = Groups::new(&self.parallel, &ties);
            if groups.count() > MOST_STAGES {
                ties.push(self.lightest_pair(&groups));
                continue;
            }
            let collides = |buffer: &Buffer| {
                buffer
                    .dependences
                    .iter()
                    .any(|each| groups.collide(each) && !buffer.is_warming(each, &self.parallel))
            };
            let wanted = self.buffers.iter().enumerate().filter(|(_, buffer)| collides(buffer));
            match wanted
                .map(|(at, buffer)| self.version(at, &groups).map_err(|cause| (buffer, cause)))
                .collect()
            {
                Ok(versions) => {
                    return Plan { groups, ties, versions, warms_up: self.buffers.iter().any(is_warming) };
                }
                Err((buffer, cause)) => self.keep(
                    &mut ties,
                    buffer,
                    &format!(", which can have no versions since {cause}"),
                    |_| true,
                ),
            }
        }
    }

    fn lightest_pair(&self, groups: &Groups) -> Tie {
        let cycles = groups.cycles(&self.cycles);
        let weight = |group: &usize| cycles[*group] + cycles[group + 1];
        let group =
            (0..groups.count() - 1).min_by(|left, right| weight(left).total_cmp(&weight(right))).unwrap_or(0);
        let (first, end) =
            (groups.of.partition_point(|&of| of < group), groups.of.partition_point(|&of| of <= group + 1));
        Tie { first, last: end - 1, cause: format!("the limit of {MOST_STAGES} stages"), assumption: None }
    }

    fn version(&self, at: usize, groups: &Groups) -> Result<Versioned, String> {
        let buffer = &self.buffers[at];
        let pinned: BTreeMap<_, _> =
            buffer.pinned.iter().map(|(&stage, place)| (groups.of[stage], place)).collect();
        let cause = |place: &&String| why_pinned(place);
        if let Some((_, place)) =
            pinned.iter().find(|(group, _)| pinned.len() > 1 || groups.replicated[**group])
        {
            return Err(cause(place));
        }
        let parts = buffer.parts();
        let layouts =
            parts.iter().map(|part| self.lay_out(buffer, part, groups, pinned.keys().next().copied()));
        let layouts: Vec<_> =
            layouts.collect::<Result<_, _>>().map_err(|own| pinned.values().next().map_or(own, cause))?;
        let in_place =
            layouts[0].home.filter(|_| layouts.iter().all(|layout| layout.home == layouts[0].home));
        let mut versioned =
            Versioned { buffer: at, seeds: Vec::new(), uses: vec![Use::default(); groups.count()] };
        for (part, layout) in parts.iter().zip(&layouts) {
            layout.add_to(&mut versioned, part.span, in_place);
        }
        Ok(versioned)
    }

    fn lay_out(
        &self,
        buffer: &Buffer,
        part: &Part,
        groups: &Groups,
        forced: Option<usize>,
    ) -> Result<Layout, String> {
        let writers: BTreeSet<_> = part.writers.iter().map(|&stage| groups.of[stage]).collect();
        let ends = part.dependences.iter().flat_map(|each| [each.from, each.to]);
        let users: BTreeSet<_> = ends.filter_map(Point::stage).map(|stage| groups.of[stage]).collect();
        let (mut lasting, mut first_readers) = (None::<[usize; 2]>, BTreeSet::new());
        for each in part.dependences.iter().filter(|each| each.kind == Kind::Flow) {
            let reader = each.to.stage().map_or(groups.count() - 1, |stage| groups.of[stage]);
            match each.from.stage().filter(|_| !buffer.is_warming(each, &self.parallel)) {
                _ if matches!(each.to, Point::Ending(_)) => {
                    return Err(format!("the {} reads it as the program ends", each.places[1]));
                }
                None => _ = first_readers.insert(reader),
                Some(writer) if each.carried || each.to == Point::After => {
                    let [least, most] = lasting.unwrap_or([0, usize::MAX]);
                    lasting = Some([least.max(groups.of[writer]), most.min(reader)]);
                }
                Some(_) => {}
            }
        }
        let home = match (lasting, forced) {
            (Some([least, most]), _) => {
                let fits = |group: &usize| {
                    !groups.replicated[*group] && forced.is_none_or(|forced| forced == *group)
                };
                Some(
                    (least..=most)
                        .find(fits)
                        .ok_or("a stage reads what it or a later one left in an earlier iteration")?,
                )
            }
            (None, Some(forced)) => Some(forced),
            (None, None) => users.first().copied().filter(|&first| {
                writers.iter().eq([&first])
                    && !groups.replicated[first]
                    && self.is_cheap_to_copy(buffer, part)
            }),
        };
        let is_early = |group: usize| home.is_some_and(|home| group < home);
        let marks: Vec<_> = writers.iter().copied().filter(|&group| is_early(group)).collect();
        if let Some((_, place)) =
            buffer.untracked.iter().find(|(stage, _)| marks.contains(&groups.of[**stage]))
        {
            return Err(format!(
                "its bytes outlast their iteration, and it is not known which of them the {place} writes"
            ));
        }
        if !marks.is_empty() && !buffer.may_need_marks(&self.parallel) {
            return Err("its bytes outlast their iteration".into());
        }
        let is_seeded = first_readers.first().is_some_and(|&reader| home.is_none() || is_early(reader));
        Ok(Layout { home, writers, users, marks, is_seeded })
    }

    fn is_cheap_to_copy(&self, buffer: &Buffer, part: &Part) -> bool {
        let written: u64 =
            part.dependences.iter().filter(|each| each.kind == Kind::Output).map(|each| each.bytes).sum();
        let bytes = part.span[1].min(buffer.bytes).saturating_sub(part.span[0]);
        bytes <= CHEAP_COPY_BYTES.max((written / self.iterations.max(1)).saturating_mul(CHEAP_COPY_FACTOR))
    }
}

/// Whether it runs through the library's state, between C++'s input and its output.
fn is_tied_stream(buffer: &Buffer, dependence: &Dependence) -> bool {
    let calls = |names: &[&str]| {
        let mut callees = dependence.places.iter().filter_map(|place| place.strip_prefix("call of std::"));
        callees.any(|callee| names.iter().any(|name| callee.contains(name)))
    };
    matches!(buffer.name, Name::Other(_))
        && calls(&["istream", "getline", "operator>>"])
        && calls(&["ostream", "endl", "operator<<"])
}

fn why_fixed(buffer: &Buffer) -> String {
    match (&buffer.fixed, &buffer.name) {
        (Some(cause), _) => format!(", which can have no versions since {cause}"),
        (_, Name::Allocated(_)) => {
            ", which the loop allocates and keeps; allocate it before the loop, or for each iteration".into()
        }
        _ => String::new(),
    }
}

/// How the stages use one part of a buffer.
struct Layout {
    home: Option<usize>,
    writers: BTreeSet<usize>,
    users: BTreeSet<usize>,
    marks: Vec<usize>,
    is_seeded: bool,
}

impl Layout {
    /// The stage `in_place` works on the original.
    fn add_to(&self, versioned: &mut Versioned, span: [u64; 2], in_place: Option<usize>) {
        let uses = &mut versioned.uses;
        self.users.iter().for_each(|&user| uses[user].redirected = in_place != Some(user));
        self.marks.iter().for_each(|&writer| uses[writer].marks = true);
        versioned.seeds.extend(self.is_seeded.then_some(span));
        let Some(home) = self.home else { return };
        if let Some(&first) = self.marks.first() {
            uses[first].before.push((Move::ClearMarks, span));
            uses[home].before.push((Move::Merge, span));
        }
        if in_place.is_none() && self.users.contains(&home) {
            uses[home].before.push((Move::Load, span));
            uses[home].after.extend(self.writers.contains(&home).then_some((Move::Store, span)));
        } else if self.users.last() > Some(&home) {
            uses[home].after.push((Move::Load, span));
        }
    }
}
