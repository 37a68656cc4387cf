//! Sums that the threads of a team share: the folds of reduction clauses, updates under a lock, and atomic ones.
//!
//! No thread adds to the shared place. Each keeps its terms, or the partial sum that it would have folded, until
//! the team meets, and one thread then rounds them all with the place's old value.

use std::collections::BTreeMap;

use kerf_ir::{CastOp, InstId, Op, Operand};

use super::phases::Wait;
use super::pointers::adds_of;
use super::private::Private;
use super::variation::Kind;
use super::{Addend, Deferral, Home, Meeting, Planner, Step};
use crate::reduce::Mode;
use crate::reduce::remarks::{Outcome, Refusal};
use crate::reduce::survey::{Add, Dealing, Section, Term, Update, Web};

/// What a term of a shared update is.
enum Part<'a> {
    Term,
    /// The web with this position in the survey.
    Partial(usize),
    Element(InstId, Private<'a>),
}

struct Shared<'a> {
    update: &'a Update,
    parts: Vec<Part<'a>>,
    wait: Wait,
}

/// The tables and accumulators that several updates may have in common.
#[derive(Default)]
struct Made {
    barrier_table: Option<usize>,
    partials: BTreeMap<usize, usize>,
    /// By the first load that folds it.
    privates: BTreeMap<InstId, usize>,
}

impl<'a> Planner<'a, '_> {
    pub(super) fn plan_team(&mut self) {
        let is_shared = |update: &&Update| match self.section(update) {
            Some(section) => {
                section.is_clause || !self.target(update).is_some_and(|target| self.is_private(target))
            }
            None => update.is_atomic,
        };
        let mut waiting: Vec<_> = self.open.iter().copied().filter(is_shared).collect();
        waiting.iter().for_each(|update| self.close(update));
        // One that is refused is in the way of the others.
        let mut refused = Vec::new();
        let accepted = loop {
            let (mut accepted, before) = (Vec::new(), refused.len());
            for &update in &waiting {
                match self.examine(update, &waiting) {
                    Ok(shared) => accepted.push(shared),
                    Err(refusal) => refused.push((update, refusal)),
                }
            }
            if refused.len() == before {
                break accepted;
            }
            waiting = accepted.iter().map(|shared| shared.update).collect();
        };
        for (update, refusal) in refused {
            let partials = update.terms.iter().filter_map(|term| self.web_ending_in(term.value));
            let partials: Vec<_> =
                partials.filter(|&web| self.is_thread_wide(&self.survey.webs[web])).collect();
            // A partial sum that is refused for its own sake has its own remark.
            let is_told = matches!(refusal, Refusal::Carried(origin) if self.survey.refused.iter().any(|cycle| cycle.1 == origin)
                || self.survey.webs.iter().any(|web| web.values.contains(&origin)));
            if !is_told {
                self.leave(
                    self.place_of(update),
                    self.shape(update),
                    true,
                    self.is_fold_marked(update),
                    refusal,
                );
                self.decided.extend(partials);
            }
        }
        let mut made = Made::default();
        accepted.into_iter().for_each(|shared| self.accept(shared, &mut made));
        self.drop_idle_locks();
    }

    fn section(&self, update: &Update) -> Option<&'a Section> {
        self.survey
            .constructs
            .section_around(update.store)
            .filter(|section| section.inside.contains(&update.load))
    }

    fn clause(&self, update: &Update) -> Option<&'a Section> {
        self.section(update).filter(|section| section.is_clause)
    }

    fn shape(&self, update: &Update) -> &'static str {
        match self.section(update) {
            Some(section) if section.is_clause => "clause",
            Some(_) => "critical",
            None => "atomic",
        }
    }

    /// A value before it was widened.
    fn unwidened(&self, value: Operand) -> Option<InstId> {
        let Operand::Inst(inst) = value else { return None };
        match self.code.program[inst].op {
            Op::Cast(CastOp::FpExt) if self.code.users(inst).len() == 1 => {
                self.unwidened(self.code.program[inst].operands[0])
            }
            _ => Some(inst),
        }
    }

    fn web_ending_in(&self, value: Operand) -> Option<usize> {
        let end = self.unwidened(value)?;
        self.survey.webs.iter().position(|web| web.ends.contains(&end))
    }

    fn is_thread_wide(&self, web: &Web) -> bool {
        web.loops.iter().any(|&id| self.survey.constructs.is_shared(self.code, id))
    }

    /// Where the source has the sum: at its first term, since a clause's fold has no line of its own.
    fn place_of(&self, update: &Update) -> InstId {
        let web = update.terms.iter().find_map(|term| self.web_ending_in(term.value));
        web.filter(|_| self.clause(update).is_some())
            .map_or(update.store, |web| self.survey.webs[web].adds[0].inst)
    }

    /// The mark may be on the loop that made what the update folds.
    fn is_fold_marked(&self, update: &Update) -> bool {
        let code = self.code;
        let made_by = |term: &Term| match (self.web_ending_in(term.value), self.unwidened(term.value)) {
            (Some(web), _) => self.survey.webs[web].adds.iter().any(|add| self.marks.has(code, add.inst)),
            (_, Some(load)) if self.reads_private(load) => self.survey.updates.iter().any(|other| {
                self.marks.has(code, other.store)
                    && self.target(other).is_some_and(|target| {
                        self.memory().accesses(load)[0].targets.may_meet(&target.targets)
                    })
            }),
            _ => false,
        };
        self.marks.has(code, update.store) || update.terms.iter().any(made_by)
    }

    fn examine(&self, update: &'a Update, waiting: &[&'a Update]) -> Result<Shared<'a>, Refusal> {
        let code = self.code;
        self.veto(true, self.is_fold_marked(update)).map_or(Ok(()), Err)?;
        let is_posix = self.section(update).is_some_and(|section| {
            ["pthread_", "mtx_"].iter().any(|family| code.callee(section.enter).starts_with(family))
        });
        if is_posix || self.regions.ident.is_none() {
            return Err(Refusal::Threads);
        }
        let parts =
            update.terms.iter().map(|&term| self.part(update, term, waiting)).collect::<Result<_, _>>()?;
        let wait = match self.clause(update) {
            Some(clause) if clause.leaves.len() == 1 => Wait::default(),
            Some(_) => return Err(Refusal::Teams),
            None => self.wait_for_barrier(update, waiting)?,
        };
        Ok(Shared { update, parts, wait })
    }

    fn part(&self, update: &Update, term: Term, waiting: &[&'a Update]) -> Result<Part<'a>, Refusal> {
        let (code, constructs) = (self.code, &self.survey.constructs);
        // Every use of a partial sum must be a term of a fold, which all threads run.
        let folds = || waiting.iter().filter(|fold| !constructs.is_divided(code, fold.store));
        let folded = || {
            folds().flat_map(|fold| {
                fold.terms.iter().filter_map(|term| Some((self.unwidened(term.value)?, fold.store)))
            })
        };
        if !constructs.is_divided(code, update.store) {
            if let Some(at) = self.web_ending_in(term.value) {
                let web = &self.survey.webs[at];
                let uses: Vec<_> = folded().filter(|(end, _)| web.ends.contains(end)).collect();
                let is_only_folded = web
                    .ends
                    .iter()
                    .all(|&end| code.users(end).len() == uses.iter().filter(|used| used.0 == end).count());
                if is_only_folded
                    && web.starts.iter().all(|start| code.is_zero(start.value))
                    && web.uses_only_latest(code, &uses)
                {
                    return Ok(Part::Partial(at));
                }
            }
            let is_element = |&load: &InstId| self.reads_private(load) && code.users(load).len() == 1;
            if let Some(load) = self.unwidened(term.value).filter(is_element) {
                let loads: Vec<_> = folded().map(|(load, _)| load).filter(is_element).collect();
                let between = code.between(load, update.store).ok_or(Refusal::NotFolded(load))?;
                let changes = |&&inst: &&InstId| {
                    code.may_write(inst)
                        && !waiting.iter().any(|other| other.owns(inst))
                        && !code.is_modest(inst)
                };
                between.iter().find(changes).map_or(Ok(()), |&write| Err(Refusal::NotFolded(write)))?;
                return Ok(Part::Element(load, self.private(load, &loads)?));
            }
        }
        match self.facts().variation.of(term.value) {
            Some(cause)
                if cause.kind == Kind::Carried
                    || self
                        .web_ending_in(term.value)
                        .is_some_and(|web| self.is_thread_wide(&self.survey.webs[web])) =>
            {
                Err(cause.into())
            }
            _ => Ok(Part::Term),
        }
    }

    fn accept(&mut self, Shared { update, parts, wait }: Shared<'a>, made: &mut Made) {
        let (code, program, clause) = (self.code, self.code.program, self.clause(update));
        // A scalar of a clause is the same place for all threads, so their accumulators merge as they are.
        let is_scalar = clause.is_some_and(|clause| {
            code.precedes(update.store, clause.leaves[0])
                && code.loops_around(update.store).next() == code.loops_around(clause.enter).next()
        });
        let outer = Some(code.address(update.pointer).base)
            .filter(|base| matches!(base, Operand::Param(param) if self.relayed.contains(param)));
        let mut is_repeated = false;
        let is_whole = is_scalar
            && outer.is_none()
            && matches!(parts[..], [Part::Partial(web)] if !update.terms[0].negated && self.is_folded_once(web));
        let (mut adds, mut varying, mut addends) = (Vec::new(), vec![update.pointer], Vec::new());
        let mut at = self.place_of(update);
        for (part, &term) in parts.into_iter().zip(&update.terms) {
            addends.push(match part {
                Part::Term => {
                    adds.push(Add { inst: update.store, term });
                    Addend::Term(term)
                }
                Part::Partial(web) => {
                    adds.extend(&self.survey.webs[web].adds);
                    let sum = *made.partials.entry(web).or_insert_with(|| self.add_partial(web, is_whole));
                    Addend::Partial { sum, negated: term.negated }
                }
                Part::Element(load, private) => {
                    adds.extend(adds_of(private.updates.iter().copied()));
                    is_repeated |= private
                        .inner_teams
                        .iter()
                        .any(|team| !self.survey.constructs.is_divided(code, team.0));
                    varying.extend(private.updates.iter().map(|update| update.pointer));
                    at = private.updates.first().filter(|_| clause.is_some()).map_or(at, |first| first.store);
                    let table =
                        *made.privates.entry(private.folds[0]).or_insert_with(|| self.add_private(&private));
                    Addend::Element { load, table, negated: term.negated }
                }
            });
        }
        // A branch round the fold decides whether a thread's terms count.
        let deciding = self.facts().variation.deciding(program, program[update.store].block);
        let skipped = deciding.map(|(_, cause)| cause).filter(|cause| cause.kind != Kind::Unseen).max();
        let is_nested = clause.is_none()
            && self.regions.forks.iter().any(|&(fork, region)| {
                region == code.id && self.facts().parallel.contains(&program.function_of(fork))
            });
        let doubt = self
            .shared_doubt(&adds, &varying)
            .or(skipped.map(Into::into))
            .or(is_nested.then_some(Refusal::Nested))
            .or(is_repeated.then_some(Refusal::EveryThread));

        let mut mode = Mode::Exact;
        match (clause, &addends[..]) {
            (Some(clause), &[Addend::Partial { sum, .. }]) if is_whole => {
                mode = self.edits.sums[sum].mode;
                self.meeting_after(clause).folds.push((sum, update.clone()));
            }
            (Some(clause), _) => {
                let known = self
                    .meeting_after(clause)
                    .tables
                    .iter()
                    .find(|table| table.1 == outer)
                    .map(|table| table.0);
                let table = known.unwrap_or_else(|| {
                    let table = self.new_table();
                    self.meeting_after(clause).tables.push((table, outer));
                    table
                });
                self.edits.deferrals.push(Deferral { update: update.clone(), table, addends });
            }
            (None, _) => {
                let table = *made.barrier_table.get_or_insert_with(|| self.new_table());
                self.edits.deferrals.push(Deferral { update: update.clone(), table, addends });
                self.wait(wait, table);
            }
        }
        if doubt.is_some() || adds.iter().any(|add| !code.is_zero(add.term.value)) {
            self.cover(at, self.shape(update), mode, doubt);
        }
    }

    fn is_folded_once(&self, web: usize) -> bool {
        matches!(self.survey.webs[web].ends[..], [end] if self.code.users(end).len() == 1)
    }

    fn wait(&mut self, wait: Wait, table: usize) {
        for before in wait.ends {
            if !self.edits.meetings.iter().any(|meeting| meeting.before == before && meeting.lock.is_none()) {
                self.edits.meetings.push(Meeting {
                    before,
                    tables: vec![(table, None)],
                    folds: Vec::new(),
                    lock: None,
                });
            }
        }
        for bytes in wait.guards {
            if !self.edits.steps.iter().any(|step| matches!(step, Step::Touch { table: own, bytes: known } if (*own, *known) == (table, bytes))) {
                self.edits.steps.push(Step::Touch { table, bytes });
            }
        }
    }

    fn meeting_after(&mut self, clause: &Section) -> &mut Meeting {
        let meetings = &mut self.edits.meetings;
        let at =
            meetings.iter().position(|meeting| meeting.lock == Some(clause.enter)).unwrap_or_else(|| {
                let before = InstId(clause.leaves[0].0 + 1);
                meetings.push(Meeting {
                    before,
                    tables: Vec::new(),
                    folds: Vec::new(),
                    lock: Some(clause.enter),
                });
                meetings.len() - 1
            });
        &mut meetings[at]
    }

    /// Only a sum that is merged whole can be other than exact.
    fn add_partial(&mut self, at: usize, is_whole: bool) -> usize {
        let web = &self.survey.webs[at];
        self.decided.insert(at);
        let mode = if is_whole { self.options.mode } else { Mode::Exact };
        self.add_sum(Home::Partial(web.clone()), web.adds.clone(), web.narrow, mode, self.iterations(web))
    }

    /// The loop each of whose rounds is one iteration of the source's parallel loop, if all terms come from there.
    fn iterations(&self, web: &Web) -> Option<(kerf_ir::control::LoopId, Option<Dealing>)> {
        let (code, outer) =
            (self.code, self.sole_loop(&web.loops, &web.adds).filter(|_| !self.input.optimised)?);
        let shared = self.survey.constructs.loops.iter().find(|shared| shared.id == outer)?;
        let id = match shared.dealing {
            Dealing::Static { is_chunked: false, .. } => outer,
            Dealing::Static { .. } | Dealing::Dynamic { .. } => {
                let inner = code.loops_around(web.adds[0].inst).take_while(|&id| id != outer).last()?;
                self.sole_loop(&[inner], &web.adds)?
            }
            Dealing::Unknown => return None,
        };
        code.preheader(id).map(|_| (id, Some(shared.dealing)))
    }

    /// A clause all of whose folds are gone needs no lock.
    fn drop_idle_locks(&mut self) {
        let (code, edits) = (self.code, &mut self.edits);
        let gone: Vec<_> = edits.waiting_updates().map(|update| update.store).collect();
        for clause in self.survey.constructs.sections.iter().filter(|section| section.is_clause) {
            let is_kept = |&inst: &InstId| {
                code.may_write(inst) && !gone.contains(&inst) && !clause.leaves.contains(&inst)
            };
            if edits.meetings.iter().any(|meeting| meeting.lock == Some(clause.enter))
                && !clause.inside.iter().any(is_kept)
            {
                edits.idle_locks.extend([clause.enter, clause.leaves[0]]);
            }
        }
    }

    /// Whether a warning has been given for this function.
    pub(super) fn has_warned(&self) -> bool {
        self.findings.iter().any(|finding| finding.matters && matches!(finding.outcome, Outcome::Left(_)))
    }
}
