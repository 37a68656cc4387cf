//! What the pass says of each sum.

use kerf_ir::{InstId, Program};

use super::Mode;
use crate::{Remark, RemarkKind};

const FROM_SOURCE: &str = "build the source with kerf cc, or give kerf the front end's IR";

/// Why a sum is not covered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Read(InstId),
    Restarted(InstId),
    OldValue,
    Type(u32),
    Vector,
    Reassociated,
    Unrolled,
    Strict,
    Fused(InstId),
    Irregular,
    /// This may touch the variable, in a way that cannot be tested at run time.
    Touched(InstId),
    ManyAliases(usize),
    SourceOrder,
    OutOfScope,
    Target,
    /// A thread's partial sum is used here, and not just added to a shared variable.
    NotFolded(InstId),
    ThreadSlot,
    NoBarrier,
    Cancelled(InstId),
    Threads,
    Teams,
    TaskModifier,
    Cleared,
    /// Threads round into it in the turns that begin here.
    InTurn(InstId),
    NotASum,
    Choice,
    Library(InstId),
    NoLoop,
    /// The terms come from here.
    ThreadDependent(InstId),
    Carried(InstId),
    Unseen(InstId),
    EveryThread,
    Nested,
}

impl Refusal {
    fn explain(self, program: &Program) -> (&'static str, String) {
        let what = |inst| program.describe(inst);
        match self {
            Self::Read(reader) => ("RunningSumRead", format!("the {} uses the running sum", what(reader))),
            Self::Restarted(inst) => {
                ("Restarted", format!("the loop may replace the sum with another value at {}", program.show_place(inst)))
            }
            Self::OldValue => ("RunningSumRead", "an earlier value of the sum is used after a later one is made".into()),
            Self::Type(bits) => ("UnsupportedType", format!("it is made in {bits} bits; only float and double are covered")),
            Self::Vector => (
                "VectorSum",
                "it is kept in the lanes of a vector, whose width decides the order; write a scalar sum".into(),
            ),
            Self::Reassociated => ("Reassociated", format!("LLVM has already been free to regroup its terms; {FROM_SOURCE}")),
            Self::Unrolled => ("Unrolled", format!("LLVM has unrolled its additions out of their loop; {FROM_SOURCE}")),
            Self::Strict => ("StrictFloatingPoint", "its function is compiled with strict floating-point semantics".into()),
            Self::Fused(call) => {
                ("FusedTerm", format!("the {} asks for a product that is not rounded; write a * b + s", what(call)))
            }
            Self::Irregular => ("IrregularLoop", "its loop is entered or left by a jump that cannot be redirected".into()),
            Self::Touched(inst) => (
                "MayBeTouched",
                format!("the {} may read, write or free it before it is rounded; sum into a variable that nothing else can reach", what(inst)),
            ),
            Self::ManyAliases(count) => (
                "MayBeTouched",
                format!("over {count} accesses in its loop may touch it; sum into a local variable, or use restrict"),
            ),
            Self::SourceOrder => (
                "SourceOrder",
                "it starts and ends within one iteration of a parallel loop, where that order is reproducible".into(),
            ),
            Self::OutOfScope => ("OutOfScope", "it is outside the chosen scope".into()),
            Self::Target => ("UnsupportedTarget", format!("kerf's runtime does not exist for {}", program.triple)),
            Self::NotFolded(user) => (
                "PartialSumUsed",
                format!("the {} uses one thread's partial sum; add it straight to a shared variable, by a reduction clause or in a critical section", what(user)),
            ),
            Self::ThreadSlot => ("ThreadSlot", "each thread sums into a place of its own; use a reduction clause".into()),
            Self::NoBarrier => {
                ("NoBarrier", "no barrier or end of a parallel region follows in its function, at which to round it".into())
            }
            Self::Cancelled(call) => ("Cancellable", format!("the {} lets threads leave early", what(call))),
            Self::Threads => ("NotOpenMP", "its threads are not OpenMP's, so kerf cannot tell when all terms are in".into()),
            Self::Teams => ("UnsupportedConstruct", "it is a reduction across teams, or of a form that kerf does not know".into()),
            Self::TaskModifier => (
                "UnsupportedConstruct",
                "its tasks may belong to a reduction clause with the task modifier; use a taskgroup with task_reduction".into(),
            ),
            Self::Cleared => ("SignOfZero", format!("LLVM clears its tasks' copies as bytes, so it is +0 where -0 is due; {FROM_SOURCE}")),
            Self::InTurn(enter) => (
                "RoundedInTurn",
                format!("threads round into shared reals in turn, from {} on; use a reduction clause, or write plain additions in a critical section", program.show_place(enter)),
            ),
            Self::NotASum => ("NotASum", "threads update it in turn, with something other than plain additions".into()),
            Self::Choice => ("NotASum", "threads choose it in turn by comparing reals, so their order decides a tie".into()),
            Self::Library(call) => ("LibrarySum", format!("the {} chooses its own order of additions", what(call))),
            Self::NoLoop => ("NothingMarked", "KERF_PRECISE_REDUCTION stands before no loop that adds reals".into()),
            Self::ThreadDependent(origin) => {
                ("ThreadDependent", format!("its terms depend on the {}, which varies with the threads", what(origin)))
            }
            Self::Carried(origin) => (
                "ThreadDependent",
                format!("its terms depend on what one thread carries from one iteration to another, at {}", program.show_place(origin)),
            ),
            Self::Unseen(call) => (
                "UnseenTerms",
                format!("its terms come from the {}, whose code is elsewhere and may depend on the thread; declare it const, or let kerf see its body", what(call)),
            ),
            Self::EveryThread => {
                ("ThreadDependent", "every thread adds a term of its own, so their number decides the result".into())
            }
            Self::Nested => ("NestedTeams", "several teams may round into the same place, in any order".into()),
        }
    }
}

/// What became of a sum.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Covered(Mode),
    /// Rewritten, which makes the sum of its terms reproducible but not the terms.
    Doubtful(Mode, Refusal),
    Left(Refusal),
}

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub at: InstId,
    /// How the sum is written.
    pub shape: &'static str,
    pub outcome: Outcome,
    /// The user counts on it being covered, because threads share it or it is marked.
    pub matters: bool,
}

impl Finding {
    pub fn warns(&self) -> bool {
        match self.outcome {
            Outcome::Covered(_) | Outcome::Left(Refusal::SourceOrder | Refusal::OutOfScope) => false,
            Outcome::Doubtful(..)
            | Outcome::Left(Refusal::Vector | Refusal::Reassociated | Refusal::Library(_)) => true,
            Outcome::Left(_) => self.matters,
        }
    }

    pub fn remark(&self, program: &Program, asked: Mode, is_optimised: bool) -> Remark {
        let remark = |kind, name, message| {
            Remark::on_inst(super::REDUCE.name, kind, name, program, self.at, message)
                .arg("shape", self.shape)
        };
        let (mode, refusal) = match self.outcome {
            Outcome::Covered(mode) => {
                let message = match mode {
                    Mode::Exact if asked == Mode::Exact => "the sum is exact, and rounded once",
                    Mode::Exact => "the sum has no one order of iterations, so it is exact instead",
                    Mode::Tree => "the sum is a fixed tree over its iterations",
                    Mode::Quad => {
                        "the sum is kept in two doubles, which is more accurate but not reproducible"
                    }
                };
                return remark(RemarkKind::Passed, "Rewritten", message.into()).arg("mode", mode.name());
            }
            Outcome::Doubtful(mode, refusal) => (Some(mode), refusal),
            Outcome::Left(refusal) => (None, refusal),
        };
        let (name, mut cause) = refusal.explain(program);
        let may_be_llvms = matches!(
            refusal,
            Refusal::Read(_)
                | Refusal::Restarted(_)
                | Refusal::OldValue
                | Refusal::NotFolded(_)
                | Refusal::NotASum
                | Refusal::Vector
        );
        if is_optimised && may_be_llvms {
            cause += &format!("; if that is LLVM's doing, {FROM_SOURCE}");
        }
        let warns = self.warns();
        let verdict = match mode {
            Some(_) => "the sum is rewritten, but may not be reproducible",
            None if warns => "the sum is not covered",
            None => "the sum keeps its source order",
        };
        let mut remark = remark(RemarkKind::Missed, name, format!("{verdict}: {cause}"));
        if let Some(mode) = mode {
            remark = remark.arg("rewritten_as", mode.name());
        }
        if warns { remark.unasked() } else { remark }
    }
}
