//! Why a loop is left alone, and what would change that.

use kerf_ir::memory::{Conduct, FunctionMemory};

use super::Method;
use super::cycle::{Cycle, through};
use super::division::Divider;
use super::plan::{LEAST_GAIN, MOST_INSTRUCTIONS};
use crate::staging::Obstacle;

pub enum Refusal {
    Target,
    Optnone,
    OneCore,
    Cold,
    TooLarge(usize),
    /// The cycles of an iteration.
    TooLight(f64),
    /// The cycles of the loop.
    TooShort(f64),
    Vectorisable,
    InnerIsBetter,
    OuterIsBetter,
    Obstacle {
        name: &'static str,
        cause: String,
        remedy: &'static str,
    },
    Cycle(Cycle),
    /// The best speed-up.
    Unprofitable(f64),
}

impl Refusal {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Target => "Target",
            Self::Optnone => "Optnone",
            Self::OneCore => "OneCore",
            Self::Cold => "Cold",
            Self::TooLarge(_) => "TooLarge",
            Self::TooLight(_) => "TooLight",
            Self::TooShort(_) => "TooShort",
            Self::Vectorisable => "Vectorisable",
            Self::InnerIsBetter => "InnerLoopChosen",
            Self::OuterIsBetter => "OuterLoopChosen",
            Self::Obstacle { name, .. } => name,
            Self::Cycle(_) => "Cycle",
            Self::Unprofitable(_) => "Unprofitable",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Target => "the runtime needs 64-bit little-endian Linux".into(),
            Self::Optnone => "the function is optnone; compile with -O1 or more".into(),
            Self::OneCore => "the machine has one core; set `cores`, or use `force`".into(),
            Self::Cold => "the profile never enters the function".into(),
            Self::TooLarge(size) => format!(
                "it has {size} instructions, and the limit is {MOST_INSTRUCTIONS}; move some into functions"
            ),
            Self::TooLight(cycles) => {
                format!("an iteration takes about {cycles:.0} cycles, too few to share out")
            }
            Self::TooShort(cycles) => {
                format!("the whole loop takes about {cycles:.0} cycles, too few for `queue.start_cycles`")
            }
            Self::Vectorisable => {
                "its iterations are independent and call nothing, so it is left for the vectoriser".into()
            }
            Self::InnerIsBetter => "the pipelines inside it save more".into(),
            Self::OuterIsBetter => "a loop around it is pipelined instead".into(),
            Self::Obstacle { cause, remedy, .. } => format!("{cause}; {remedy}"),
            Self::Cycle(Cycle { share, cause, remedy, .. }) => {
                format!(
                    "one cycle holds {:.0}% of an iteration, closed because {cause}; {remedy}",
                    100.0 * share
                )
            }
            Self::Unprofitable(gain) => format!(
                "with the cost of its queues the best partition would be {gain:.2} times as fast, and {LEAST_GAIN} is needed; \
                 more work in an iteration, or fewer values between its parts, would help"
            ),
        }
    }

    pub fn obstacle(memory: &FunctionMemory, obstacle: Obstacle) -> Self {
        let program = memory.program;
        let (name, cause, remedy) = match obstacle {
            Obstacle::Shape => {
                ("Shape", "it, or a loop in it, has several ways in".into(), "remove the jump into the loop")
            }
            Obstacle::Immovable(inst) if program.calls_intrinsic(inst, &["stacksave"]) => (
                "Immovable",
                format!(
                    "the variable-length array declared at {} cannot move to another function",
                    program.show_place(inst)
                ),
                "give it a fixed size, or put it in a function of its own",
            ),
            Obstacle::Immovable(inst) => (
                "Immovable",
                format!("the {} cannot move to another function", program.describe(inst)),
                "put it in a function of its own",
            ),
            Obstacle::Conduct(inst, conduct) => {
                let (name, does, remedy) = match conduct {
                    Conduct::JUMPS => (
                        "Jumps",
                        "may return twice or jump out",
                        "keep setjmp and longjmp away from the loop",
                    ),
                    Conduct::THROWS => {
                        ("MayThrow", "may throw", "declare it noexcept, or compile with -fno-exceptions")
                    }
                    Conduct::SYNCHRONISES => {
                        ("Synchronises", "may synchronise with another thread", "take it out of the loop")
                    }
                    _ => (
                        "UnknownCall",
                        "runs code that kerf cannot see",
                        "link that code in first, or declare it const or pure",
                    ),
                };
                (name, format!("the {} {does}", through(memory, inst, conduct)), remedy)
            }
        };
        Self::Obstacle { name, cause, remedy }
    }

    /// For a loop whose best partition gains only `gain`.
    pub fn indivisible(divider: &Divider, method: Method, gain: f64) -> Self {
        Cycle::to_blame(divider, method).map_or(Self::Unprofitable(gain), Self::Cycle)
    }
}
