//! Chooses the stores that share a cut within one block: `a++; b++;` needs one cut if both loads come first.

use kerf_ir::{BlockId, InstId, Op};

use super::Planner;
use super::delay::{Action, Place, Policy, State, Walk};
use super::window::{Item, Kind, Window, kind};

/// How many accesses are looked at together, and how far past its best end a cluster is followed.
const WINDOW: usize = 128;
const PATIENCE: usize = 48;

/// The actions end in the one that releases the stores.
pub struct Cluster {
    pub actions: Vec<Action>,
}

impl Planner<'_> {
    pub(super) fn clusters(&self, block: BlockId) -> Vec<Cluster> {
        let (memory, program) = (self.classifier.memory, self.classifier.memory.program);
        let is_store = |&inst: &InstId| matches!(program[inst].op, Op::Store(_));
        let mut runs = vec![Vec::new()];
        for inst in program[block].insts {
            match kind(memory, inst) {
                Kind::Plain => runs.last_mut().expect("there is one").push(inst),
                Kind::Barrier => runs.push(Vec::new()),
                Kind::Harmless => {}
            }
        }
        // Two cuts take a load, a store, a load and a store.
        let is_promising =
            |run: &&[InstId]| run.chunk_by(|one, other| is_store(one) == is_store(other)).count() >= 4;
        let runs = runs.iter().flat_map(|run| run.chunks(WINDOW)).filter(is_promising);
        runs.filter_map(|run| self.items(run))
            .flat_map(|items| self.clusters_in(&Window::new(memory, None, items)))
            .collect()
    }

    /// `None` if a store goes nowhere that the analysis knows.
    pub(super) fn items(&self, insts: &[InstId]) -> Option<Vec<Item>> {
        let is_store = |inst: InstId| matches!(self.classifier.memory.program[inst].op, Op::Store(_));
        let items = insts.iter().map(|&inst| (inst, Item::new(self.classifier, inst)));
        items.filter(|(inst, item)| item.is_some() || is_store(*inst)).map(|(_, item)| item).collect()
    }

    fn clusters_in(&self, window: &Window) -> Vec<Cluster> {
        let (mut clusters, mut start) = (Vec::new(), 0);
        while start < window.items.len() {
            let (cluster, next) = self.cluster_from(window, start);
            clusters.extend(cluster);
            start = next;
        }
        clusters
    }

    /// The best cluster that opens with the first cut from `start` on, and the item after it or after that cut.
    fn cluster_from(&self, window: &Window, start: usize) -> (Option<Cluster>, usize) {
        let live = self.live()[window.inst(start)];
        let walk = |policy| self.walk(window, &[], policy, live, self.prices.cut(live));
        let (mut plain, mut delayed) = (walk(Policy::InPlace), walk(self.policy()));
        let (mut plain_state, mut state) = (State::new(false), State::new(false));
        let mut best: Option<(f64, usize, Walk, State)> = None;
        for item in start..window.items.len() {
            plain.step(&mut plain_state, item, 0);
            delayed.step(&mut state, item, 0);
            if best.as_ref().is_some_and(|best| state.held.is_empty() || item > best.1 + PATIENCE) {
                break;
            }
            let gain = plain.cost - delayed.cost - delayed.price(&state);
            if state.held.last().is_some_and(|held| held.item == item)
                && best.as_ref().is_none_or(|best| gain > best.0.max(0.0))
            {
                best = Some((gain, item, delayed.clone(), state.clone()));
            }
        }
        let Some((gain, last, mut walk, mut state)) = best else { return (None, window.items.len()) };
        walk.release(&mut state, Place::Before((InstId(window.inst(last).0 + 1), 0)));
        ((gain > 0.0).then_some(Cluster { actions: walk.actions }), last + 1)
    }
}
