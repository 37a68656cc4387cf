//! How a sum that is covered gets its terms.

use kerf_ir::control::LoopId;
use kerf_ir::{BinaryOp, InstId, Op, Operand};

use super::effects::only_computes;
use super::variation::{Cause, Kind};
use super::{Home, Planner, Sum, Supply};
use crate::reduce::Mode;
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Add, Dealing};

/// Terms in a buffer: for a loop with few sums, so that all stay in the first cache for one with many, and so
/// that little stack is needed where calls may recur.
/// None is a power of two, or LLVM would test two counts at once in a way that it then cannot count.
const CAPACITIES: [u64; 3] = [768, 192, 48];

impl Planner<'_, '_> {
    /// Adds a sum whose tree would have the iterations of `leaves`, and returns its number.
    pub(super) fn add_sum(
        &mut self,
        home: Home,
        adds: Vec<Add>,
        narrow: bool,
        mode: Mode,
        leaves: Option<(LoopId, Option<Dealing>)>,
    ) -> usize {
        let (code, loops) = (self.code, &self.code.control.loops);
        let (mode, leaves) = match (mode, leaves) {
            (Mode::Tree, Some(_)) => (mode, leaves),
            (Mode::Tree, None) => (Mode::Exact, None),
            _ => (mode, None),
        };
        let is_guarded = matches!(&home, Home::Memory(cell) if cell.may_move || !cell.guards.is_empty());
        let slots = match leaves {
            Some((id, _)) => vec![(id, (0..adds.len()).collect())],
            // Only an innermost loop can be vectorised, which is what slots are for.
            None => (adds.iter().enumerate())
                .filter_map(|(at, add)| Some((code.loops_around(add.inst).next()?, vec![at])))
                .filter(|&(id, _)| {
                    !is_guarded
                        && loops.is_innermost(id)
                        && code.preheader(id).is_some()
                        && !self.calls_out(id)
                })
                .collect(),
        };
        let supply = self.arrays(&home, &adds).unwrap_or_else(|| {
            let calls =
                adds.iter().filter_map(|add| code.loops_around(add.inst).next()).any(|id| self.calls_out(id));
            let size = match self.survey.webs.len() {
                _ if calls || self.may_recur => 2,
                0..=3 => 0,
                _ => 1,
            };
            Supply::Buffer { capacity: CAPACITIES[size], slots }
        });
        let dealing = leaves.and_then(|(_, dealing)| dealing);
        self.edits.sums.push(Sum { home, adds, narrow, mode, supply, dealing });
        self.edits.sums.len() - 1
    }

    /// Whether the loop calls something other than an intrinsic or a function of numbers alone.
    fn calls_out(&self, id: LoopId) -> bool {
        let code = self.code;
        code.loop_insts(id).any(|inst| {
            let is_pure = self.known.is_some_and(|(facts, _)| only_computes(facts.analysis, inst))
                || code.program[inst].call().is_some_and(|call| !call.attributes.memory.other().any());
            code.program[inst].call().is_some() && !code.callee(inst).starts_with("llvm.") && !is_pure
        })
    }

    fn arrays(&self, home: &Home, adds: &[Add]) -> Option<Supply> {
        let (code, program) = (self.code, self.code.program);
        let (Home::Values(web) | Home::Partial(web), &[add]) = (home, adds) else { return None };
        let id = code.loops_around(add.inst).next().filter(|&id| web.loops == [id])?;
        let latch = program.terminator(code.control.loops[id].latches[0]);
        let is_simple =
            code.control.loops.is_innermost(id) && code.precedes(add.inst, latch) && !add.term.negated;
        (is_simple && !code.loop_insts(id).any(|inst| code.may_write(inst))).then_some(())?;
        let element = |value| match value {
            Operand::Inst(load)
                if code.is_plain_load(load)
                    && code.in_loop(id, load)
                    && code.real_bits(value) == Some(64) =>
            {
                let pointer = program[load].operands[0];
                (program.type_of(pointer).is_flat_pointer()
                    && code.handles.insts[load].alignment() >= 8
                    && code.stride(pointer, id) == Some(8))
                .then_some(load)
            }
            _ => None,
        };
        let loads = match add.term.value {
            Operand::Inst(product) if matches!(program[product].op, Op::Binary(BinaryOp::FMul)) => {
                program[product].operands.iter().map(|&factor| element(factor)).collect::<Option<_>>()?
            }
            value => vec![element(value)?],
        };
        // A sanitizer checks the loop's loads, and not the runtime's.
        let function = code.handles.functions[code.id];
        let mut sanitizers = ["address", "hwaddress", "memory", "thread", "type"].iter();
        let is_checked = sanitizers.any(|name| {
            function.has_attribute(kerf_ir::llvm::Position::Function, &format!("sanitize_{name}"))
        });
        (!is_checked).then_some(Supply::Arrays { id, loads })
    }

    /// Why the terms of these additions, or the other values, may vary. Only the branches within `loops` count
    /// for a serial sum, whose result is not shared.
    pub(super) fn doubt(
        &self,
        adds: &[Add],
        others: &[Operand],
        serial_loops: Option<&[LoopId]>,
    ) -> Option<Cause> {
        let (code, variation) = (self.code, &self.known?.0.variation);
        let loops = &code.control.loops;
        let decides = |add: InstId| {
            variation.deciding(code.program, code.program[add].block).filter(move |&(branch, cause)| {
                match serial_loops {
                    Some(own) => own.iter().any(|&id| loops.contains(id, branch)),
                    None => {
                        cause.kind == Kind::Thread
                            || code.loops_around(add).any(|id| loops.contains(id, branch))
                    }
                }
            })
        };
        let values = adds.iter().map(|add| add.term.value).chain(others.iter().copied());
        // The bounds of a loop that the runtime deals out reach its branches only through the runtime.
        let bounds = adds.iter().filter(|_| serial_loops.is_none()).flat_map(|add| {
            match self.survey.constructs.loop_around(code, add.inst).map(|shared| shared.dealing) {
                Some(Dealing::Dynamic { init, .. }) => &code.program[init].operands[3..5],
                _ => &[],
            }
        });
        let causes = values.chain(bounds.copied()).filter_map(|value| variation.of(value));
        let cause = causes.chain(adds.iter().flat_map(|add| decides(add.inst)).map(|(_, cause)| cause)).max();
        cause.filter(|cause| serial_loops.is_none() || cause.kind == Kind::Thread)
    }

    /// The same for the terms of a sum that threads share, each of which the team must add just once.
    pub(super) fn shared_doubt(&self, adds: &[Add], others: &[Operand]) -> Option<Refusal> {
        let is_repeated = adds.iter().any(|add| {
            !self.survey.constructs.is_divided(self.code, add.inst) && !self.code.is_zero(add.term.value)
        });
        match self.doubt(adds, others, None) {
            Some(cause) if cause.kind == Kind::Thread || !is_repeated => Some(cause.into()),
            _ => is_repeated.then_some(Refusal::EveryThread),
        }
    }
}
