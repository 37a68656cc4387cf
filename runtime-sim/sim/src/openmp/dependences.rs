//! The order that `depend` clauses put on sibling tasks.
//!
//! The unfinished tasks that name an address form a queue of phases. A task joins the last phase if both
//! only read, or both are of one kind of set, and otherwise begins a new one. It is ready when all its phases
//! are at the front. An address that no unfinished task names is forgotten.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::task::Task;
use crate::engine::program;

/// The program's record of one dependence: an address, a length and a byte of flags.
const RECORD_BYTES: u64 = 24;
const FLAGS: u64 = 16;
/// Stands for `omp_all_memory`. Every task with dependences reads it.
const ALL_MEMORY: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read,
    Write,
    /// In any order, but one at a time.
    MutexSet,
    Set,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    address: u64,
    access: Access,
}

/// Reads the program's lists, each a count and an address. An address appears once in the result.
pub fn read_claims(lists: [(i32, u64); 2]) -> Vec<Claim> {
    let records =
        lists.into_iter().flat_map(|(count, list)| (0..count as u64).map(move |at| list + at * RECORD_BYTES));
    let claim = |record| {
        let address = program::read::<u64>(record);
        Some(match program::read::<u8>(record + FLAGS) {
            0x80.. => Claim { address: ALL_MEMORY, access: Access::Write },
            _ if address == ALL_MEMORY => return None,
            1 => Claim { address, access: Access::Read },
            4 => Claim { address, access: Access::MutexSet },
            8 => Claim { address, access: Access::Set },
            _ => Claim { address, access: Access::Write },
        })
    };
    let mut claims: Vec<_> = records.filter_map(claim).collect();
    if !claims.is_empty() {
        claims.push(Claim { address: ALL_MEMORY, access: Access::Read });
    }
    claims.sort_unstable();
    claims.dedup_by(|next, kept| {
        if next.address == kept.address && next.access != kept.access {
            kept.access = Access::Write;
        }
        next.address == kept.address
    });
    claims
}

/// For a task whose code runs only after its claims have ended, so that it cannot hold a set's mutex.
pub fn without_mutexes(mut claims: Vec<Claim>) -> Vec<Claim> {
    claims
        .iter_mut()
        .filter(|claim| claim.access == Access::MutexSet)
        .for_each(|claim| claim.access = Access::Write);
    claims
}

struct Phase {
    access: Access,
    unfinished: usize,
    /// Empty once the phase is at the front.
    blocked: Vec<Rc<Task>>,
}

#[derive(Default)]
struct Line {
    phases: VecDeque<Phase>,
    /// A task of the front phase, a [`Access::MutexSet`], is ready or running.
    is_held: bool,
    contenders: VecDeque<Rc<Task>>,
}

#[derive(Default)]
pub struct Dependences(FxHashMap<(u64, u64), Line>);

impl Dependences {
    /// Returns whether the task is ready.
    pub fn add(&mut self, task: &Rc<Task>) -> bool {
        for &Claim { address, access } in task.claims.borrow().iter() {
            let phases = &mut self.0.entry((task.family(), address)).or_default().phases;
            if access == Access::Write || phases.back().is_none_or(|last| last.access != access) {
                phases.push_back(Phase { access, unfinished: 0, blocked: Vec::new() });
            }
            let last = phases.len() - 1;
            phases[last].unfinished += 1;
            if last > 0 {
                phases[last].blocked.push(task.clone());
                task.blockers.update(|count| count + 1);
            }
        }
        task.blockers.get() == 0 && self.take_mutexes(task)
    }

    /// Takes all that the task needs or, so that no two tasks wait for each other, none.
    fn take_mutexes(&mut self, task: &Rc<Task>) -> bool {
        let claims = task.claims.borrow();
        let keys =
            claims.iter().filter(|it| it.access == Access::MutexSet).map(|it| (task.family(), it.address));
        if let Some(held) = keys.clone().find(|key| self.0[key].is_held) {
            self.line(held).contenders.push_back(task.clone());
            return false;
        }
        keys.for_each(|key| self.line(key).is_held = true);
        true
    }

    fn line(&mut self, key: (u64, u64)) -> &mut Line {
        self.0.get_mut(&key).expect("an unfinished task claims it")
    }

    /// Returns the tasks that become ready, oldest first.
    pub fn remove(&mut self, task: &Task) -> Vec<Rc<Task>> {
        let keys: Vec<_> = task.claims.take().iter().map(|claim| (task.family(), claim.address)).collect();
        let mut ready = Vec::new();
        for &key in &keys {
            let line = self.line(key);
            line.is_held = false;
            line.phases[0].unfinished -= 1;
            if line.phases[0].unfinished == 0 {
                line.phases.pop_front();
                let blocked = line.phases.front_mut().map(|next| std::mem::take(&mut next.blocked));
                ready.extend(
                    blocked
                        .into_iter()
                        .flatten()
                        .filter(|it| it.blockers.replace(it.blockers.get() - 1) == 1),
                );
            }
        }
        ready.retain(|task| self.take_mutexes(task));
        for key in keys {
            while !self.line(key).is_held
                && let Some(contender) = self.line(key).contenders.pop_front()
            {
                ready.extend(self.take_mutexes(&contender).then_some(contender));
            }
            if self.line(key).phases.is_empty() {
                self.0.remove(&key);
            }
        }
        ready.sort_unstable_by_key(|task| task.number);
        ready
    }
}
