//! Goes through a module's marked loops, and makes a pipeline of each that can be one.

use kerf_ir::llvm::{Linkage, Module};
use kerf_ir::memory::{Analysis, Conduct, FunctionMemory, Object};
use kerf_ir::stream::flows::{Flows, LoopFlows};
use kerf_ir::stream::{MarkedLoop, functions_within};
use kerf_ir::{FuncId, Program};

use super::graph::StreamGraph;
use super::proof::Proof;
use super::registry::Registry;
use super::remarks::Voice;
use super::shape::marked_functions;
use super::staged::{Decision, Staged};
use super::trust::{self, Share, Table};
use crate::dswp::costs::{Costs, Load};
use crate::dswp::refusal::Refusal;
use crate::staging::{Body, Launch, Rewriter, Version};
use crate::{Error, PassContext, Remark};

/// A pipeline of heavy iterations that is to gain this much is not timed against the sequential loop.
const SURE_GAIN: f64 = 1.2;
/// They change the state of their thread, where no training sees it.
const OF_THE_THREAD: [&str; 9] = [
    "feclearexcept",
    "feholdexcept",
    "fesetenv",
    "fesetround",
    "fetestexcept",
    "feupdateenv",
    "pthread_exit",
    "pthread_setspecific",
    "uselocale",
];

pub struct Pipeliner<'a, 'c> {
    pub module: &'a Module<'c>,
    pub flows: Option<&'a Flows>,
    pub share: &'a mut Share,
    pub force: bool,
    pub context: &'a PassContext<'a>,
    pub remarks: Vec<Remark>,
    /// The objects that a proof has given versions, each with the name of its record.
    pub proved: Vec<(Object, String)>,
}

/// What is known of a loop that has been pipelined.
struct Outcome {
    verdict: Remark,
    graph: Option<StreamGraph>,
}

impl<'a, 'c> Pipeliner<'a, 'c> {
    /// Says whether any loop became a pipeline.
    pub fn run(&mut self) -> Result<bool, Error> {
        let (module, machine) = (self.module, self.context.machine);
        let (program, handles) = module.read();
        let analysis = Analysis::for_threads(&program, true);
        let costs = Costs::of_all(&analysis, machine);
        let (mut rewriter, mut any) = (Rewriter::new(module, &handles, &analysis, machine), false);
        for function in marked_functions(&program) {
            let (memory, weights) = (analysis.function(function), costs.weigh(function));
            let all = MarkedLoop::all(&program, function, memory.control);
            for (marked, ordinal) in all.iter().zip(0..) {
                let voice = Voice { program: &program, control: memory.control, marked };
                let is_outer = |outer: &MarkedLoop| {
                    outer.id != marked.id && memory.control.loops.encloses(outer.id, marked.id)
                };
                let Outcome { mut verdict, graph } = match all.iter().any(is_outer) {
                    true => Outcome {
                        verdict: voice.refusal("Nested", "it has been inlined into another marked loop"),
                        graph: None,
                    },
                    false => {
                        let trained = self.training(&voice, ordinal);
                        self.pipeline(
                            &memory,
                            &voice,
                            trained,
                            &|body| Load::new(body, &weights).cycles,
                            &mut rewriter,
                        )?
                    }
                };
                let is_pipelined = verdict.name == "Pipelined";
                let details =
                    graph.iter().flat_map(|graph| voice.details(graph, is_pipelined)).collect::<Vec<_>>();
                if self.context.explains {
                    verdict.details = Some(serde_json::json!({ "stream": graph.unwrap_or_default() }));
                }
                self.remarks.extend([verdict].into_iter().chain(details));
                any |= is_pipelined;
            }
        }
        let registry = Registry { module, program: &program, handles: &handles, shares: false };
        for (object, record) in &self.proved {
            let record = module.global(record).expect("it was declared");
            match *object {
                Object::Global(global) => registry.global(global, record),
                Object::Local(local) => registry.local(local, record),
                Object::Heap(site) => registry.allocation(site, &[], record),
                _ => unreachable!("nothing else has versions"),
            }
        }
        rewriter.finish().map(|()| any)
    }

    fn training(&mut self, voice: &Voice, ordinal: u32) -> Option<&'a LoopFlows> {
        let key = self.share.keys.get(&voice.program[voice.marked.function].name);
        let trained = key
            .and_then(|key| self.flows?.find(key, ordinal))
            .filter(|trained| trained.parallel() == voice.marked.parallel);
        let doubt = self.flows.and(trained.map_or(Some("the flows do not have it"), LoopFlows::doubt));
        self.remarks.extend(doubt.map(|doubt| {
            voice.warning("Untrained", format!("only what is proved is used, because {doubt}"))
        }));
        trained.filter(|_| doubt.is_none())
    }

    fn pipeline(
        &mut self,
        memory: &FunctionMemory,
        voice: &Voice,
        trained: Option<&LoopFlows>,
        weigh: &dyn Fn(&Body) -> Vec<f64>,
        rewriter: &mut Rewriter<'_, 'c>,
    ) -> Result<Outcome, Error> {
        let (program, marked, machine) = (memory.program, voice.marked, self.context.machine);
        let refuse = |refusal: Refusal, advice: &str| Outcome {
            verdict: voice.refusal(refusal.name(), &(refusal.message() + advice)),
            graph: None,
        };
        if !crate::runtime::supports(&program.triple) {
            return Ok(refuse(Refusal::Target, ""));
        }
        let by_proof = match Body::new(memory, marked.id) {
            Ok(body) => Ok(Staged::new(&body, marked)
                .by_proof(&body, &weigh(&body), machine)
                .map(|decided| (body, decided))?),
            Err(obstacle) => Err(obstacle),
        };
        let (body, mut decision, versions) = match (trained, by_proof) {
            (None, Err(obstacle)) => {
                let is_doubt = matches!(
                    obstacle,
                    crate::staging::Obstacle::Conduct(_, Conduct::UNKNOWN | Conduct::SYNCHRONISES)
                );
                let mut outcome = refuse(
                    Refusal::obstacle(memory, obstacle),
                    if is_doubt { "; or trust a training, with `stages<flows=FILE>`" } else { "" },
                );
                if let crate::staging::Obstacle::Conduct(inst, _) = obstacle
                    && is_doubt
                {
                    let assumption =
                        format!("the {} touches only what a training has seen", program.describe(inst));
                    outcome.verdict = outcome.verdict.arg("assumptions", vec![assumption.clone()]);
                    outcome.graph =
                        Some(StreamGraph { assumptions: vec![assumption], ..StreamGraph::default() });
                }
                return Ok(outcome);
            }
            (None, Ok((body, (mut decision, proof)))) => {
                let versions = self.link_proved(program, &mut decision, &proof);
                (body, decision, versions)
            }
            (Some(trained), by_proof) => {
                let mut body = match Body::refusing(memory, marked.id, &[Conduct::JUMPS, Conduct::THROWS]) {
                    Ok(body) => body,
                    Err(obstacle) => return Ok(refuse(Refusal::obstacle(memory, obstacle), "")),
                };
                if let Some(cause) = uses_its_thread(&body) {
                    return Ok(Outcome { verdict: voice.refusal("ThreadState", &cause), graph: None });
                }
                let staged = Staged::new(&body, marked);
                if let Some(local) = staged.unmoved_local(&body) {
                    let local = Object::Local(local).describe(program);
                    let cause =
                        format!("{local} cannot be made each iteration's own; declare it before the loop");
                    return Ok(Outcome { verdict: voice.refusal("Immovable", &cause), graph: None });
                }
                let proved = by_proof.ok().map(|(_, (decision, _))| decision.graph);
                let is_proved = |label: &str| proved.as_ref().is_some_and(|graph| graph.accounts_for(label));
                let mut decision = staged.by_trust(&mut body, trained, machine, is_proved)?;
                let versions = self.link_trusted(program, &mut decision, trained);
                (body, decision, versions)
            }
        };
        if decision.graph.running().len() < 2 {
            return Ok(Outcome { verdict: voice.sequential(&decision.graph), graph: Some(decision.graph) });
        }
        let launch = self.launch(&mut decision);
        rewriter.rewrite(&body, &decision.dependences, &decision.partition, launch)?;
        Ok(Outcome {
            verdict: voice.success(&decision.graph, versions, decision.partition.reads_ahead),
            graph: Some(decision.graph),
        })
    }

    fn launch(&self, decision: &mut Decision) -> Launch {
        let (graph, batch_cycles) = (&decision.graph, f64::from(self.context.machine.queue.batch_cycles));
        let cycles = graph.stages.iter().map(|stage| stage.cycles).sum::<f64>().max(1.0);
        let is_sure = cycles >= batch_cycles && graph.speedup >= SURE_GAIN;
        decision.partition.marked.iter_mut().for_each(|marked| marked.needs_help = !self.force);
        match self.force || is_sure {
            true => Launch::Always { batch: (batch_cycles / cycles).clamp(1.0, 3.0) as u64 },
            false => Launch::IfFaster { cycles, is_guess: true, least: 0 },
        }
    }

    /// Gives the partition its versions, and the module their table. Returns their labels.
    fn link_proved(&mut self, program: &Program, decision: &mut Decision, proof: &Proof) -> Vec<String> {
        let Some(marked) = decision.partition.marked.as_mut().filter(|_| !decision.plan.versions.is_empty())
        else {
            return Vec::new();
        };
        marked.table = format!("kerf.versions.{}", self.module.globals().len());
        trust::declare_table(self.module, &marked.table, decision.plan.versions.len(), false);
        marked.libraries = self.libraries(program);
        for (number, each) in decision.plan.versions.iter().enumerate() {
            let (buffer, (object, functions)) = (&proof.buffers[each.buffer], &proof.objects[each.buffer]);
            let entry = trust::entry_for(number, buffer, each.uses.iter().any(|used| used.marks));
            let known = self.proved.iter().find(|known| known.0 == *object).map(|known| known.1.clone());
            let record = known.unwrap_or_else(|| {
                let record = trust::declare_record(self.module, &buffer.name, false);
                record.set_name(&format!("kerf.buffer.{}", self.module.globals().len()));
                self.proved.push((*object, record.name()));
                record.name()
            });
            functions.iter().for_each(|&function| {
                self.share.duties.redirect(&program[function].name, &marked.table, &entry)
            });
            marked.versions.push(Version {
                entry,
                record: (record, 0),
                seeds: each.seeds.clone(),
                uses: each.uses.clone(),
            });
        }
        decision.plan.versions.iter().map(|each| proof.buffers[each.buffer].label.clone()).collect()
    }

    fn link_trusted(
        &mut self,
        program: &Program,
        decision: &mut Decision,
        trained: &LoopFlows,
    ) -> Vec<String> {
        let (table, shares) = (Table::of(trained), !self.context.whole_program);
        let is_used =
            |number: usize| decision.plan.versions.iter().any(|each| each.buffer == table.entries[number].0);
        for entries in self.share.duties.redirects.values_mut() {
            entries.retain(|(symbol, entry)| *symbol != table.symbol || is_used(entry.number));
        }
        let Some(marked) = decision.partition.marked.as_mut().filter(|_| !decision.plan.versions.is_empty())
        else {
            return Vec::new();
        };
        trust::declare_table(self.module, &table.symbol, table.entries.len(), shares);
        (marked.table, marked.libraries) = (table.symbol.clone(), self.libraries(program));
        for each in &decision.plan.versions {
            let (_, buffer, entry) = table
                .entries
                .iter()
                .find(|entry| entry.0 == each.buffer)
                .expect("only candidates get versions");
            trust::declare_record(self.module, &buffer.name, shares);
            marked.versions.push(Version {
                entry: entry.clone(),
                record: trust::record_of(&buffer.name),
                seeds: each.seeds.clone(),
                uses: each.uses.clone(),
            });
            for symbol in table
                .requirements(buffer)
                .into_iter()
                .filter(|symbol| shares && self.module.global(symbol).is_none())
            {
                let declared = self.module.add_global(&symbol, self.module.context().int_type(8));
                declared.set_linkage(Linkage::LLVMExternalWeakLinkage);
                marked.required.push(symbol);
            }
        }
        decision.plan.versions.iter().map(|each| trained.buffers[each.buffer].label.clone()).collect()
    }

    fn libraries(&self, program: &Program) -> rustc_hash::FxHashSet<FuncId> {
        program.functions.ids().iter().filter(|&id| super::is_library(self.flows, program, id)).collect()
    }
}

fn uses_its_thread(body: &Body) -> Option<String> {
    let (program, own) = (body.program, body.nodes.iter().map(|node| node.inst));
    let within = functions_within(body.memory.analysis, own.clone());
    let mut insts = own.chain(within.into_iter().flat_map(|function| program[function].insts));
    let found = insts.find(|&inst| {
        program.callee(inst).is_some_and(|callee| OF_THE_THREAD.contains(&program[callee].name.as_str()))
    });
    found
        .map(|inst| format!("the {} acts on its own thread; take it out of the loop", program.describe(inst)))
}
