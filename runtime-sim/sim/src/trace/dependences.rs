//! Compares the dependences that a run had with those that the graph allows.

use std::fmt;

use kerf_ir::address::{Interval, Level};
use kerf_ir::control::{LoopForest, LoopId};
use kerf_ir::graph::{Edge, Kind};
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{InstId, Program, Table};
use serde::Serialize;

use super::observations::{Dependence, Occurrences};
use super::{Instruction, Trace};

/// In a loop where more calls and accesses than this ran, the edges that never occurred are not looked for.
const MOST_INSTRUCTIONS: usize = 1000;

/// The memory edges from one instruction to another, as [`FunctionMemory::memory_edges`] gives them.
pub type GraphFunction<'a> = &'a dyn Fn(&FunctionMemory, InstId, InstId) -> Vec<Edge>;

#[derive(Debug, Default, Serialize)]
pub struct Dependences {
    /// How many different ones the run had, in loops or not.
    pub observed: usize,
    pub missing: Vec<Missing>,
    /// Those in which a call or an access ran, in the module's order.
    pub loops: Vec<LoopRecord>,
}

/// A dependence that the run had and the graph lacks.
#[derive(Debug, Serialize)]
pub struct Missing {
    pub from: Instruction,
    pub to: Instruction,
    pub kind: Kind,
    /// Where the loop that carried it begins; `None` within one iteration.
    pub carried_by: Option<String>,
    /// The least and the greatest seen, for that loop and each loop inside it that holds both.
    pub distances: Vec<[i64; 2]>,
    /// Those of the graph, if it has the edge but for them. `None` is no bound.
    pub graph_distances: Option<Vec<[Option<i64>; 2]>>,
    /// Where it was first seen.
    pub storage: String,
    pub count: u64,
}

/// A loop's edges are those that it carries, and those within an iteration that no inner loop holds.
#[derive(Debug, Serialize)]
pub struct LoopRecord {
    pub function: String,
    pub header: String,
    pub location: Option<String>,
    pub depth: u32,
    /// The calls and accesses that ran in it, inner loops included.
    pub executed: Vec<Instruction>,
    pub observed: Vec<EdgeRecord>,
    /// The graph's other edges between instructions that ran; `None` if there are too many pairs to ask about.
    pub never_seen: Option<Vec<EdgeRecord>>,
}

#[derive(Debug, Serialize)]
pub struct EdgeRecord {
    /// Positions in the function.
    pub from: usize,
    pub to: usize,
    pub kind: Kind,
    pub carried: bool,
    /// As seen, or for an edge that was not, as in the graph.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub distances: Vec<[Option<i64>; 2]>,
}

type Seen = (Dependence, Occurrences);

impl Trace<'_> {
    pub fn dependences(&self, graph: GraphFunction) -> Dependences {
        let program = &self.subject.program;
        let analysis = Analysis::new(program);
        let mut result = Dependences { observed: self.seen.dependences.len(), ..Dependences::default() };
        let mut rest = &self.seen.dependences[..];
        let same_function =
            |&left: &InstId, &right: &InstId| program.function_of(left) == program.function_of(right);
        for executed in self.seen.executed.chunk_by(same_function) {
            let seen;
            (seen, rest) =
                rest.split_at(rest.partition_point(|(seen, _)| same_function(&seen.from, &executed[0])));
            let memory = analysis.function(program.function_of(executed[0]));
            let function = Function { program, loops: &memory.control.loops, memory: &memory, graph, seen };
            result.missing.extend(seen.iter().filter_map(|seen| function.missing(seen)));
            result.loops.extend(function.loop_records(executed));
        }
        result
    }
}

struct Function<'a> {
    program: &'a Program,
    loops: &'a LoopForest,
    memory: &'a FunctionMemory<'a>,
    graph: GraphFunction<'a>,
    /// Sorted.
    seen: &'a [Seen],
}

impl Function<'_> {
    fn missing(&self, (dependence, seen): &Seen) -> Option<Missing> {
        let (program, Dependence { from, to, kind, level }) = (self.program, *dependence);
        let edges = (self.graph)(self.memory, from, to);
        let edge = edges.iter().find(|edge| (edge.kind, edge.level) == (kind, level));
        let allows =
            |(allowed, seen): (&Interval, &[i64; 2])| seen.iter().all(|&end| allowed.contains(end.into()));
        if edge.is_some_and(|edge| edge.distances.iter().zip(&seen.distances).all(allows)) {
            return None;
        }
        Some(Missing {
            from: Instruction::new(program, from),
            to: Instruction::new(program, to),
            kind,
            carried_by: match level {
                Level::SameIteration => None,
                Level::CarriedBy(id) => {
                    Some(self.location(id).unwrap_or_else(|| format!("%{}", self.header(id))))
                }
            },
            distances: seen.distances.clone(),
            graph_distances: edge.map(bounds),
            storage: seen.storage.describe(program),
            count: seen.count,
        })
    }

    fn location(&self, id: LoopId) -> Option<String> {
        self.loops.location(self.program, id).map(|location| self.program.show_location(location))
    }

    fn header(&self, id: LoopId) -> String {
        self.program.block_label(self.loops[id].header)
    }

    fn loop_records(&self, executed: &[InstId]) -> Vec<LoopRecord> {
        let (program, loops) = (self.program, self.loops);
        let mut members = Table::filled(loops.loops.ids(), Vec::new());
        for &inst in executed {
            loops.outwards(loops.innermost(program[inst].block)).for_each(|id| members[id].push(inst));
        }
        let mut observed = Table::from_fn(members.ids(), |_| Vec::new());
        for (dependence, seen) in self.seen {
            if let Some(id) = self.owner(dependence) {
                observed[id].push(
                    self.record(dependence, seen.distances.iter().map(|ends| ends.map(Some)).collect()),
                );
            }
        }
        let is_small = |id: LoopId| members[id].len() <= MOST_INSTRUCTIONS;
        let mut never_seen = Table::from_fn(members.ids(), |id| is_small(id).then(Vec::new));
        for id in members.ids().iter().filter(|&id| is_small(id) && !loops[id].parent.is_some_and(is_small)) {
            self.find_never_seen(&members[id], &mut never_seen);
        }
        let records =
            members.iter().filter(|(_, members)| !members.is_empty()).map(|(id, members)| LoopRecord {
                function: program[self.memory.function].name.clone(),
                header: self.header(id),
                location: self.location(id),
                depth: loops[id].depth,
                executed: members.iter().map(|&inst| Instruction::new(program, inst)).collect(),
                observed: std::mem::take(&mut observed[id]),
                never_seen: never_seen[id].take(),
            });
        records.collect()
    }

    fn find_never_seen(&self, insts: &[InstId], lists: &mut Table<LoopId, Option<Vec<EdgeRecord>>>) {
        let pairs = insts.iter().flat_map(|&from| insts.iter().map(move |&to| (from, to)));
        for edge in pairs.flat_map(|(from, to)| (self.graph)(self.memory, from, to)) {
            let dependence = Dependence { from: edge.from, to: edge.to, kind: edge.kind, level: edge.level };
            if self.seen.binary_search_by_key(&dependence, |seen| seen.0).is_err()
                && let Some(list) = self.owner(&dependence).and_then(|id| lists[id].as_mut())
            {
                list.push(self.record(&dependence, bounds(&edge)));
            }
        }
    }

    /// The loop whose record the dependence belongs in.
    fn owner(&self, dependence: &Dependence) -> Option<LoopId> {
        match dependence.level {
            Level::CarriedBy(id) => Some(id),
            Level::SameIteration => {
                self.loops.common(self.program[dependence.from].block, self.program[dependence.to].block)
            }
        }
    }

    fn record(&self, dependence: &Dependence, distances: Vec<[Option<i64>; 2]>) -> EdgeRecord {
        let insts = self.program[self.memory.function].insts;
        EdgeRecord {
            from: insts.position(dependence.from),
            to: insts.position(dependence.to),
            kind: dependence.kind,
            carried: dependence.level != Level::SameIteration,
            distances,
        }
    }
}

fn bounds(edge: &Edge) -> Vec<[Option<i64>; 2]> {
    edge.distances.iter().map(|range| [range.min, range.max].map(|end| i64::try_from(end).ok())).collect()
}

/// `1`, `1..4`, or for a nest `(1.., -2..2)`.
pub fn show_distances(distances: &[[Option<i64>; 2]]) -> String {
    let end = |end: Option<i64>| end.map_or(String::new(), |end| end.to_string());
    let range = |&[least, greatest]: &[Option<i64>; 2]| match least {
        Some(only) if least == greatest => only.to_string(),
        _ => format!("{}..{}", end(least), end(greatest)),
    };
    match distances {
        [only] => range(only),
        _ => format!("({})", distances.iter().map(range).collect::<Vec<_>>().join(", ")),
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { from, to, storage, .. } = self;
        let (kind, function) = (self.kind.name(), &from.function);
        write!(
            f,
            "in {function}: {kind} dependence from the {} to the {}",
            from.description, to.description
        )?;
        write!(f, ", through {storage}, ")?;
        let Some(carrier) = &self.carried_by else { return f.write_str("not carried by a loop") };
        let distances: Vec<_> = self.distances.iter().map(|ends| ends.map(Some)).collect();
        write!(f, "carried by the loop at {carrier} at distance {}", show_distances(&distances))?;
        self.graph_distances
            .iter()
            .try_for_each(|allowed| write!(f, "; the graph has {}", show_distances(allowed)))
    }
}
