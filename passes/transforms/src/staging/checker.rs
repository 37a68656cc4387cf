//! Checks a partition against the dependences and the limits of the runtime, whoever chose it.

use super::{Body, Cargo, Dependences, Layout, MOST_STAGES, Partition};

pub fn check(
    body: &Body,
    dependences: &Dependences,
    partition: &Partition,
    layout: &Layout,
) -> Result<(), String> {
    let (replicated, stage_of) = (&partition.replicated, &partition.stage_of);
    let describe = |node: usize| body.program.describe(body.nodes[node].inst);
    let demand = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
    demand((2..=MOST_STAGES).contains(&replicated.len()), "it has too few or too many stages")?;
    let is_whole =
        stage_of.len() == body.nodes.len() && stage_of.iter().all(|&stage| stage < replicated.len());
    demand(is_whole, "an instruction has no stage")?;
    let decides_first =
        body.exit_branches().chain([body.branch(body.latch)]).all(|branch| stage_of[branch] == 0);
    let decides_first = decides_first || partition.leaves_late() && replicated.last() == Some(&false);
    demand(decides_first && !replicated[0], "a sequential first stage does not decide when the loop ends")?;
    demand(replicated.windows(2).all(|pair| pair != [true, true]), "two replicated stages are adjacent")?;
    let replicas = replicated.iter().filter(|&&replicated| replicated).count();
    demand(partition.lanes.is_none() || replicas <= 1, "hardware queues feed only one replicated stage")?;
    demand(
        !partition.copies_out() || replicated.last() == Some(&false),
        "a replicated stage would copy scratch storage back",
    )?;
    let in_replicas = partition.reductions.iter().all(|reduction| replicated[stage_of[reduction.chain[0]]]);
    demand(in_replicas, "a reduction is split outside a replicated stage")?;

    for dependence in &dependences.all {
        let (from, to) = (stage_of[dependence.from], stage_of[dependence.to]);
        let fault = match from.cmp(&to) {
            std::cmp::Ordering::Greater => "runs backwards",
            std::cmp::Ordering::Equal if dependence.carried && replicated[from] => {
                "is carried within a replicated stage"
            }
            _ => continue,
        };
        if !partition.relieves(dependences, dependence) {
            return Err(format!(
                "the dependence of the {} on the {} {fault}",
                describe(dependence.to),
                describe(dependence.from)
            ));
        }
    }
    for flow in layout.flows.iter().chain(&layout.seeds) {
        let node = &body.nodes[flow.node];
        let is_sent =
            flow.cargo != Cargo::Value || node.bytes.is_some() && layout.runs[flow.from].contains(flow.node);
        if flow.from >= flow.to || !is_sent || partition.lanes.is_none() && body.repeats(node.inner).is_none()
        {
            return Err(format!(
                "the {} cannot be sent from stage {} to stage {}",
                describe(flow.node),
                flow.from,
                flow.to
            ));
        }
    }
    Ok(())
}
