//! `alias`: what each instruction touches.

use itertools::Itertools;
use kerf_ir::memory::{Access, Mode, Precision};
use serde::Serialize;

use super::picture::{Picture, Style};
use super::places::{Instruction, stretch};
use super::{Subject, View};
use crate::text::first_few;

/// With more accesses than this, they are not compared in pairs.
const MOST_ACCESSES: usize = 2000;
/// Text and pictures name no more targets of one access than this.
const MOST_TARGETS_SHOWN: usize = 6;

#[derive(Serialize)]
pub struct Accesses {
    accesses: Vec<Described>,
}

#[derive(Serialize)]
struct Described {
    #[serde(flatten)]
    instruction: Instruction,
    writes: bool,
    /// In terms of the function's own values, and loop counters.
    address: Option<String>,
    targets: Vec<String>,
    /// The other instructions that may touch the same bytes, in any iteration, where one of the two writes.
    may_conflict: Option<Others>,
    /// Those that do so for certain, in the same iteration.
    must_conflict: Option<Others>,
}

#[derive(Serialize)]
struct Others {
    positions: Vec<usize>,
    source: String,
}

impl Accesses {
    pub(super) fn new(subject: &Subject) -> Self {
        let (program, memory) = (subject.program, &subject.memory);
        let all: Vec<_> = subject.insts().flat_map(|inst| memory.accesses(inst)).collect();
        let describe = |&access: &&Access| {
            let others = |meets: &dyn Fn(&Access) -> bool| {
                let rivals = all.iter().filter(|other| {
                    other.inst != access.inst && [access.mode, other.mode].contains(&Mode::Write)
                });
                let insts = (all.len() <= MOST_ACCESSES).then(|| {
                    rivals.filter(|other| meets(other)).map(|other| other.inst).unique().collect_vec()
                })?;
                let positions = insts.iter().map(|&inst| subject.position(inst)).collect();
                Some(Others { positions, source: stretch(program, insts) })
            };
            Described {
                instruction: subject.instruction(access.inst),
                writes: access.mode == Mode::Write,
                address: access
                    .place
                    .as_ref()
                    .map(|place| memory.evolution.show_pointer(&place.bytes.pointer)),
                targets: memory.analysis.points_to.describe(program, &access.targets),
                may_conflict: others(&|other| {
                    [(access, other), (other, access)]
                        .iter()
                        .any(|&(first, second)| !memory.conflicts(first, second, Precision::Full).is_empty())
                }),
                must_conflict: others(&|other| memory.must_overlap(access, other)),
            }
        };
        Self { accesses: all.iter().map(describe).collect() }
    }
}

impl Described {
    fn verb(&self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }

    fn shown_targets(&self) -> Vec<String> {
        first_few(self.targets.iter().cloned(), MOST_TARGETS_SHOWN, |more| format!("{more} more"))
    }
}

impl View for Accesses {
    fn text(&self) -> Vec<String> {
        let text = |access: &Described| {
            let address = access.address.as_ref().map_or(String::new(), |address| format!(" {address}, in"));
            let mut text = format!(
                "{} {}{address} {}",
                access.instruction,
                access.verb(),
                access.shown_targets().join(" or ")
            );
            for (certainty, others) in [("must", &access.must_conflict), ("may", &access.may_conflict)] {
                if let Some(others) = others.as_ref().filter(|others| !others.positions.is_empty()) {
                    text += &format!("\n  {certainty} conflict with {}", others.source);
                }
            }
            text
        };
        self.accesses.iter().map(text).collect()
    }

    fn draw(&self, picture: &mut Picture) {
        for access in &self.accesses {
            for target in access.shown_targets() {
                picture.node(&target, &target, Style::Dashed);
                let style = if access.writes { Style::Strong } else { Style::Plain };
                picture.edge(&access.instruction.line.to_string(), &target, access.verb(), style);
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        let note = format!(
            "there are more than {MOST_ACCESSES} accesses, so their conflicts are not listed; try --loop"
        );
        Vec::from_iter((self.accesses.len() > MOST_ACCESSES).then_some(note))
    }
}
