//! Propositional formulas, with sums and with times in the order encoding, and a solver on a budget.

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};

/// The work of a clause, and of a conflict in the smallest formula. One in a larger formula takes longer.
const CLAUSE_WORK: u64 = 3;
const CONFLICT_WORK: u64 = 100;
const CLAUSES_PER_EXTRA_WORK: u64 = 24;

#[derive(Default)]
struct Conflicts {
    seen: u64,
    allowed: u64,
}

impl Callbacks for Conflicts {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        self.seen += u64::from(matches!(kind, ClauseKind::Learnt));
    }

    fn stop(&self) -> bool {
        self.seen >= self.allowed
    }
}

/// A whole number from `least` on, as the literals "at least `least + 1`", "at least `least + 2`" and so on.
#[derive(Clone)]
pub struct Number {
    pub least: i32,
    at_least: Vec<Lit>,
}

impl Number {
    pub fn greatest(&self) -> i32 {
        self.least + self.at_least.len() as i32
    }
}

pub struct Formula {
    solver: Solver<Conflicts>,
    pub truth: Lit,
    clauses: u64,
    budget: u64,
    buffer: Vec<Lit>,
}

impl Formula {
    pub fn new(budget: u64) -> Self {
        let mut solver = Solver::new(SolverOpts::default(), Conflicts::default());
        let truth = Lit::new(solver.new_var_default(), true);
        solver.add_clause_reuse(&mut vec![truth]);
        Self { solver, truth, clauses: 0, budget, buffer: Vec::new() }
    }

    /// Whether writing it has used half of the budget, so that it is not worth finishing.
    pub fn is_too_large(&self) -> bool {
        2 * CLAUSE_WORK * self.clauses > self.budget
    }

    pub fn variable(&mut self) -> Lit {
        Lit::new(self.solver.new_var_default(), true)
    }

    pub fn any(&mut self, literals: &[Lit]) {
        if !literals.contains(&self.truth) {
            self.clauses += 1;
            self.buffer.clear();
            self.buffer.extend(literals);
            self.solver.add_clause_reuse(&mut self.buffer);
        }
    }

    /// A literal that holds at least when both do.
    pub fn both(&mut self, first: Lit, second: Lit) -> Lit {
        if first == self.truth || second == self.truth {
            return if first == self.truth { second } else { first };
        }
        let both = self.variable();
        self.any(&[!first, !second, both]);
        both
    }

    /// The weights of the literals that hold add up to at most `limit` (Sinz's sequential counter).
    pub fn at_most(&mut self, terms: &[(Lit, i32)], limit: i32) {
        let mut left: i32 = terms.iter().map(|term| term.1).sum();
        // `reached[n]`: those so far add up to at least `n`. Sums that the rest cannot take past the limit are left out.
        let mut reached = vec![self.truth];
        for &(literal, weight) in terms {
            if self.is_too_large() || reached.len() as i32 - 1 + left <= limit {
                return;
            }
            left -= weight;
            let before = |sum: i32| reached.get(sum.max(0) as usize).copied();
            before(limit + 1 - weight).into_iter().for_each(|full| self.any(&[!literal, !full]));
            let mut next = vec![self.truth];
            for sum in 1..=limit.min(reached.len() as i32 - 1 + weight) {
                if sum + left <= limit {
                    next.push(!self.truth);
                    continue;
                }
                let now = self.variable();
                before(sum).into_iter().for_each(|already| self.any(&[!already, now]));
                before(sum - weight).into_iter().for_each(|nearly| self.any(&[!literal, !nearly, now]));
                next.push(now);
            }
            reached = next;
        }
    }

    pub fn number(&mut self, least: i32, greatest: i32) -> Number {
        let at_least: Vec<_> = (least..greatest).map(|_| self.variable()).collect();
        at_least.windows(2).for_each(|pair| self.any(&[pair[0], !pair[1]]));
        Number { least, at_least }
    }

    pub fn at_least(&self, number: &Number, value: i32) -> Lit {
        match usize::try_from(value - number.least - 1) {
            Ok(at) => number.at_least.get(at).copied().unwrap_or(!self.truth),
            Err(_) => self.truth,
        }
    }

    /// If `condition` holds, `later` exceeds `earlier` by at least `gap`.
    pub fn separate(&mut self, condition: Lit, earlier: &Number, later: &Number, gap: i32) {
        for value in earlier.least..=earlier.greatest() {
            self.any(&[!condition, !self.at_least(earlier, value), self.at_least(later, value + gap)]);
        }
    }

    /// `None` if the budget ran out. Adds what it spent to `work`.
    pub fn solve(&mut self, work: &mut u64) -> Option<bool> {
        let (written, each) =
            (CLAUSE_WORK * self.clauses, CONFLICT_WORK + self.clauses / CLAUSES_PER_EXTRA_WORK);
        *work += written;
        (!self.is_too_large()).then_some(())?;
        self.solver.cb_mut().allowed = 1 + (self.budget - written) / each;
        let answer = self.solver.solve_limited(&[]);
        *work += self.solver.cb().seen * each;
        (answer != lbool::UNDEF).then_some(answer == lbool::TRUE)
    }

    pub fn holds(&self, literal: Lit) -> bool {
        self.solver.value_lit(literal) == lbool::TRUE
    }

    pub fn value(&self, number: &Number) -> i32 {
        number.least + number.at_least.iter().filter(|&&literal| self.holds(literal)).count() as i32
    }
}
