//! The components and stages of a loop as plain data, for people to look at.

use kerf_ir::Operand;
use serde::{Deserialize, Serialize};

use super::Method;
use super::division::{Divider, Division, Form};
use crate::remark::rounded;
use crate::staging::{Cargo, Flow};

/// The argument `graph` of a loop's remark, when details are asked for.
#[derive(Default, Serialize, Deserialize)]
pub struct Explanation {
    /// Estimated, as all cycles here, for one iteration.
    pub cycles: f64,
    /// Each after those that it depends on.
    pub components: Vec<Component>,
    /// Of the best partition, also if that was not good enough.
    pub stages: Vec<Stage>,
}

#[derive(Serialize, Deserialize)]
pub struct Component {
    pub cycles: f64,
    /// It carries something from one iteration to the next.
    pub sequential: bool,
    pub stage: Option<usize>,
    pub instructions: usize,
    /// The one that costs the most.
    pub heaviest: String,
    /// Files and lines.
    pub lines: Vec<(String, u32)>,
    /// Without the first component, on which all depend.
    pub depends_on: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub replicated: bool,
    /// With its sends and receives.
    pub cycles: f64,
    pub sends: Vec<String>,
}

impl Explanation {
    pub(super) fn new(divider: &Divider, division: Option<&Division>, method: Method) -> Self {
        let (body, program, cycles) = (divider.body, divider.body.program, &divider.load.cycles);
        let problem = divider.problem(division.map_or(Form::freest(method), |division| division.form));
        let component = |component: &super::problem::Component| {
            let locations =
                component.nodes.iter().filter_map(|&node| program[body.nodes[node].inst].location);
            let mut lines: Vec<_> =
                locations.map(|at| (program.metadata.files[at.file].clone(), at.line)).collect();
            lines.sort_unstable();
            lines.dedup();
            let heaviest = component
                .nodes
                .iter()
                .copied()
                .max_by(|&left, &right| cycles[left].total_cmp(&cycles[right]));
            Component {
                cycles: rounded(component.weight),
                sequential: component.sequential,
                stage: division.map(|division| division.partition.stage_of[component.nodes[0]]),
                instructions: component.nodes.len(),
                heaviest: heaviest.map(|node| program.name_of(body.nodes[node].inst)).unwrap_or_default(),
                lines,
                depends_on: component
                    .predecessors
                    .iter()
                    .map(|edge| edge.0)
                    .filter(|&from| from != 0)
                    .collect(),
            }
        };
        let stages = division.into_iter().flat_map(|Division { partition, estimate, .. }| {
            let layout = crate::staging::Layout::new(body, divider.dependences, partition);
            (0..partition.stages()).map(move |stage| {
                let sent =
                    layout.flows.iter().filter(|flow| flow.from == stage && flow.cargo != Cargo::Token);
                let name = |flow: &Flow| match flow.cargo {
                    Cargo::Exit(inner) => {
                        format!("the exit of the loop at {}", body.memory.control.loops.place(program, inner))
                    }
                    _ => program.show_operand(Operand::Inst(body.nodes[flow.node].inst)),
                };
                let sends = sent.map(|flow| format!("{} to stage {}", name(flow), flow.to)).collect();
                Stage {
                    replicated: partition.replicated[stage],
                    cycles: rounded(estimate.stages[stage]),
                    sends,
                }
            })
        });
        Self {
            cycles: rounded(divider.load.total),
            components: problem.components.iter().map(component).collect(),
            stages: stages.collect(),
        }
    }
}
