//! What the pass says of each marked loop. A programmer asked for these pipelines, so what falls short is a warning.

use kerf_ir::Program;
use kerf_ir::control::Control;
use kerf_ir::stream::MarkedLoop;

use super::graph::StreamGraph;
use crate::{Remark, RemarkKind};

pub const PASS: &str = "stages";
/// A refusal names no more causes than this; the stream graph has them all.
const MOST_CAUSES: usize = 3;

pub struct Voice<'a> {
    pub program: &'a Program,
    pub control: &'a Control,
    pub marked: &'a MarkedLoop,
}

impl Voice<'_> {
    fn remark(&self, kind: RemarkKind, name: &'static str, message: String) -> Remark {
        let (program, loops, id) = (self.program, &self.control.loops, self.marked.id);
        Remark::new(PASS, kind, name, &program[self.marked.function].name, message)
            .at(program, loops.location(program, id))
    }

    pub fn warning(&self, name: &'static str, message: String) -> Remark {
        self.remark(RemarkKind::Missed, name, message).unasked()
    }

    fn verdict(&self, remark: Remark) -> Remark {
        remark.arg("header", self.program.block_label(self.control.loops[self.marked.id].header))
    }

    pub fn refusal(&self, name: &'static str, message: &str) -> Remark {
        self.verdict(self.warning(name, format!("not pipelined: {message}")))
    }

    /// For a loop that is left with one stage.
    pub fn sequential(&self, graph: &StreamGraph) -> Remark {
        if graph.obstacles.is_empty() {
            return self.refusal("OneStage", "it has one stage; add a marker where the next is to begin");
        }
        let causes = graph.obstacles[..graph.obstacles.len().min(MOST_CAUSES)].join("; ");
        let advice = if graph.assumptions.is_empty() {
            ""
        } else {
            "; `stages<flows=FILE>` can trust a training instead"
        };
        self.refusal("Cycle", &format!("{causes}{advice}")).arg("assumptions", graph.assumptions.clone())
    }

    pub fn success(&self, graph: &StreamGraph, versions: Vec<String>, reads_ahead: bool) -> Remark {
        let running = graph.running();
        let kinds: Vec<_> =
            running.iter().map(|stage| if stage.replicated { "replicated" } else { "sequential" }).collect();
        let means = [
            (!versions.is_empty()).then(|| format!("versions of {}", versions.join(" and "))),
            reads_ahead.then(|| "input read ahead of output, which must be another file".into()),
            graph.trained.then(|| "trusting the training".into()),
        ];
        let means: String = means.into_iter().flatten().map(|means| format!("; {means}")).collect();
        let (count, speedup, cores) = (kinds.len(), graph.speedup, graph.cores);
        let message = format!(
            "pipelined in {count} stages ({}), about {speedup:.1} times as fast on {cores} cores{means}",
            kinds.join(", ")
        );
        self.verdict(self.remark(RemarkKind::Passed, "Pipelined", message))
            .arg("stages", count)
            .arg("replicated", Vec::from_iter(running.iter().map(|stage| stage.replicated)))
            .arg("stage_locations", Vec::from_iter(running.iter().map(|stage| stage.location.clone())))
            .arg("speedup", speedup)
            .arg("versions", versions)
            .arg("trained", graph.trained)
            .arg("assumptions", graph.assumptions.clone())
    }

    /// Those that follow the verdict.
    pub fn details(&self, graph: &StreamGraph, is_pipelined: bool) -> Vec<Remark> {
        let obstacles = graph
            .obstacles
            .iter()
            .filter(|_| is_pipelined)
            .map(|obstacle| self.warning("Synchronised", obstacle.clone()));
        let assume = |assumption| {
            self.remark(RemarkKind::Analysis, "Assumption", format!("would need to assume that {assumption}"))
        };
        obstacles.chain(graph.assumptions.iter().map(assume)).collect()
    }
}
