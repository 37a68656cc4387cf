//! The parts of a buffer, such as the fields of a struct, that different stages write.
//!
//! A small input touches only the beginning of each, so a part reaches to where the next begins.

use std::collections::BTreeSet;

use super::{Buffer, Dependence, Point};
use crate::graph::Kind;

pub struct Part<'a> {
    /// The last part ends at `u64::MAX`.
    pub span: [u64; 2],
    pub writers: BTreeSet<usize>,
    pub dependences: Vec<&'a Dependence>,
}

impl Part<'_> {
    /// Whether a dependence may lie in it. What is read after the loop is known only roughly, but was written in it.
    pub fn may_hold(&self, dependence: &Dependence) -> bool {
        let is_written = dependence.from.stage().is_none_or(|stage| self.writers.contains(&stage));
        dependence.span[0] < self.span[1]
            && self.span[0] < dependence.span[1]
            && (dependence.to.stage().is_some() || is_written)
    }
}

fn writers(dependence: &Dependence) -> impl Iterator<Item = usize> {
    let ends = [(dependence.from, Kind::Anti), (dependence.to, Kind::Flow)];
    ends.into_iter().filter(|end| end.1 != dependence.kind).filter_map(|end| end.0.stage())
}

impl Buffer {
    /// In order, and covering every offset.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut within, beyond): (Vec<_>, Vec<_>) =
            self.dependences.iter().partition(|each| matches!(each.to, Point::Stage(_)));
        within.sort_by_key(|each| each.span);
        let mut pieces = Vec::<Part>::new();
        for each in within {
            if pieces.last().is_none_or(|last| last.span[1] <= each.span[0]) {
                pieces.push(Part { span: each.span, writers: BTreeSet::new(), dependences: Vec::new() });
            }
            let last = pieces.last_mut().expect("one was just made");
            last.span[1] = last.span[1].max(each.span[1]);
            last.writers.extend(writers(each));
            last.dependences.push(each);
        }
        let mut parts = vec![Part { span: [0, u64::MAX], writers: BTreeSet::new(), dependences: Vec::new() }];
        for piece in pieces {
            let last = parts.last_mut().expect("there is always one");
            if last.writers.is_empty() || piece.writers.is_empty() || last.writers == piece.writers {
                last.writers.extend(piece.writers);
                last.dependences.extend(piece.dependences);
            } else {
                last.span[1] = piece.span[0];
                parts.push(Part { span: [piece.span[0], u64::MAX], ..piece });
            }
        }
        for part in &mut parts {
            let held: Vec<_> = beyond.iter().copied().filter(|each| part.may_hold(each)).collect();
            part.dependences.extend(held);
        }
        parts
    }

    /// Whether a stage may have to note which bytes it writes, because they last and it cannot write the original.
    pub fn may_need_marks(&self, parallel: &[bool]) -> bool {
        self.parts().iter().any(|part| {
            let lasts = |each: &&Dependence| {
                each.kind == Kind::Flow
                    && (each.carried || each.to == Point::After)
                    && !self.is_warming(each, parallel)
            };
            let has_no_sole_home =
                part.writers.len() > 1 || part.writers.iter().any(|&stage| parallel[stage]);
            part.dependences.iter().any(lasts) && has_no_sole_home
                || self.pinned.keys().any(|stage| part.writers.first().is_some_and(|first| first < stage))
        })
    }

    /// Leaves one dependence of each route in each part.
    pub(super) fn condense(&mut self) {
        let mut condensed = Vec::<Dependence>::new();
        let mut counted = BTreeSet::new();
        for part in self.parts() {
            let start = condensed.len();
            for each in part.dependences {
                let span = [each.span[0].max(part.span[0]), each.span[1].min(part.span[1])];
                let bytes = if counted.insert(std::ptr::from_ref(each)) { each.bytes } else { 0 };
                match condensed[start..].iter_mut().find(|known| known.route() == each.route()) {
                    Some(known) => {
                        known.span = [known.span[0].min(span[0]), known.span[1].max(span[1])];
                        known.bytes = known.bytes.saturating_add(bytes);
                        known.first_only &= each.first_only;
                    }
                    None => condensed.push(Dependence { span, bytes, ..each.clone() }),
                }
            }
            condensed[start..].sort_by_key(Dependence::route);
        }
        self.dependences = condensed;
    }
}
