//! What a run did that the training had not seen, and that a pipeline which trusts it could get wrong.
//!
//! A pipeline keeps every dependence that runs forwards through a buffer with no versions, and has been made to keep
//! the trained ones that do not. In a buffer with versions it relies on knowing where each value comes from. So a
//! run with nothing to report gives the sequential result, whichever buffers got versions in the end.

use std::fmt;

use serde::Serialize;

use super::{Buffer, Dependence, Flows, LoopFlows, Name, Point, why_pinned};
use crate::graph::Kind;

#[derive(Clone, Debug, Serialize)]
pub struct Missed {
    /// Of the loop.
    pub location: String,
    /// `flow`, `anti`, `output`, `control`, or `storage` for what keeps a buffer from having versions.
    pub kind: &'static str,
    pub from: String,
    pub to: String,
    pub message: String,
    /// Whether the pass would have relied on the training for this loop.
    pub trusted: bool,
}

impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in the loop at {}: {}", self.location, self.message)
    }
}

impl Flows {
    /// `seen` is of one run of the same program.
    pub fn missed(&self, seen: &Self) -> Vec<Missed> {
        let mut all = Vec::<Missed>::new();
        for new in &seen.loops {
            let Some(trained) = self.find(&new.function, new.ordinal) else { continue };
            let mut add = |kind, [from, to]: [&String; 2], message: String| {
                let (location, trusted) = (new.place.clone(), trained.doubt().is_none());
                if !all.iter().any(|known| known.location == location && known.message == message) {
                    all.push(Missed { location, kind, from: from.clone(), to: to.clone(), message, trusted });
                }
            };
            for buffer in &new.buffers {
                let blank = Buffer::new(buffer.name.clone(), String::new(), 0);
                let known = trained.buffers.iter().find(|known| known.name == buffer.name).unwrap_or(&blank);
                for each in buffer.dependences.iter().filter(|each| !covers(trained, known, each)) {
                    add(each.kind.name(), each.places.each_ref(), each.describe(&buffer.label));
                }
                for (place, message) in new_obstacles(known, buffer, &trained.parallel()) {
                    add("storage", [place, place], message);
                }
            }
            for (place, message) in new_ways_out(trained, new) {
                add("control", [&place, &new.place], message);
            }
        }
        all
    }
}

fn covers(trained: &LoopFlows, known: &Buffer, new: &Dependence) -> bool {
    let parallel = trained.parallel();
    let is_like = |each: &Dependence| {
        each.route() == new.route() && (new.first_only || !known.is_warming(each, &parallel))
    };
    let is_known = known.dependences.iter().any(is_like);
    let crosses =
        new.kind == Kind::Flow && new.from.stage().zip(new.to.stage()).is_some_and(|(from, to)| from != to);
    match known.name {
        Name::Scoped { .. } => true,
        Name::Allocated(_) if !new.carried => true,
        Name::ThreadLocal(_) | Name::Errno => {
            is_known || new.to == Point::After && !trained.uses_errno && known.name == Name::Errno
        }
        _ if known.is_candidate(&parallel) => {
            let parts = known.parts();
            let is_within = |part: &super::Part| {
                let only_writes = new.kind != Kind::Flow && !new.collides(&parallel);
                part.dependences.iter().copied().any(is_like)
                    || only_writes && new.to.stage().is_some_and(|stage| part.writers.contains(&stage))
            };
            parts.iter().filter(|part| part.may_hold(new)).all(is_within)
        }
        _ => is_known || !new.collides(&parallel) && !crosses,
    }
}

fn new_obstacles<'a>(known: &Buffer, seen: &'a Buffer, parallel: &[bool]) -> Vec<(&'a String, String)> {
    if !known.is_candidate(parallel) {
        return Vec::new();
    }
    let label = &seen.label;
    let pinned = seen.pinned.iter().filter(|new| !known.pinned.contains_key(new.0));
    let untracked = seen
        .untracked
        .iter()
        .filter(|new| !known.untracked.contains_key(new.0) && known.may_need_marks(parallel));
    (seen.fixed.iter().map(|cause| (label, format!("{label} can have no versions, since {cause}"))))
        .chain(pinned.map(|(stage, at)| {
            (at, format!("{label} can have no versions in stage {stage}, since {}", why_pinned(at)))
        }))
        .chain(seen.redirected.difference(&known.redirected).map(|key| {
            let function = super::file::name_in(key);
            (label, format!("`{function}` may now touch {label}, which has versions"))
        }))
        .chain(untracked.map(|(stage, at)| (at, format!("in stage {stage}, the {at} writes {label}"))))
        .collect()
}

fn new_ways_out(trained: &LoopFlows, seen: &LoopFlows) -> Vec<(String, String)> {
    let mut found = Vec::new();
    if seen.nested && !trained.nested {
        found.push((seen.place.clone(), "it ran within a marked loop".to_owned()));
    }
    for (number, (known, stage)) in trained.stages.iter().zip(&seen.stages).enumerate() {
        if let Some(at) = stage.leaves.as_ref().filter(|_| number > 0 && known.leaves.is_none()) {
            let message = format!(
                "control dependence from the exit at {at}, in stage {number}, to the next iteration at {}, which the \
                 stages before it have begun",
                seen.place
            );
            found.push((at.clone(), message));
        }
        let Some((at, ahead)) = stage.ends.as_ref().zip(seen.output_ahead_of(number)) else { continue };
        if known.ends.is_none() || trained.output_ahead_of(number).is_none_or(|trained| trained > ahead) {
            let output = seen.stages[ahead].writes.as_deref().unwrap_or_default();
            let message = format!(
                "control dependence from the end of the program at {at}, in stage {number}, to the {output} in stage {ahead}"
            );
            found.push((at.clone(), message));
        }
    }
    found
}

impl Dependence {
    pub fn describe(&self, label: &str) -> String {
        let [from, to] =
            [(self.from, &self.places[0]), (self.to, &self.places[1])].map(|(point, place)| match point {
                Point::Before => "before the loop".to_owned(),
                Point::Stage(stage) => format!("the {place} in stage {stage}"),
                Point::Ending(stage) => format!("the {place}, where stage {stage} ends the program"),
                Point::After => format!("the {place} after the loop"),
            });
        let later = if self.carried && self.to.stage().is_some() { " of a later iteration" } else { "" };
        format!("{} dependence from {from} to {to}{later}, through {label}", self.kind.name())
    }
}
