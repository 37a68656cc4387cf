//! What the machine charges, in cycles, for a cut and for the ways to avoid one.

use kerf_machine::Machine;

use super::liveness::Registers;

/// A cut that saves nothing costs about one copy, and another for this many live values.
const INPUTS_PER_COPY: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// A cut saves the registers and the stack.
    Checkpoint,
    /// A cut saves nothing.
    Reexecute,
}

#[derive(Clone, Copy)]
pub struct Prices<'a> {
    pub machine: &'a Machine,
    pub model: Model,
}

impl Prices<'_> {
    fn files(&self) -> Registers {
        [self.machine.registers.integer.count, self.machine.registers.float.count]
    }

    pub fn cut(&self, live: Registers) -> f64 {
        let (cut, files) = (&self.machine.cut, self.files());
        let registers = f64::from(live[0].min(files[0]) + live[1].min(files[1]));
        match self.model {
            Model::Checkpoint => cut.fixed.cycles as f64 + registers * cut.register.cycles as f64,
            Model::Reexecute => cut.boundary.cycles as f64 + self.alu() * (1.0 + registers / INPUTS_PER_COPY),
        }
    }

    /// A cut in a loop, which needs a second one if it saves nothing.
    pub fn cut_in_loop(&self, live: Registers) -> f64 {
        self.cut(live) * if self.model == Model::Reexecute { 2.0 } else { 1.0 }
    }

    /// Keeping `held` values until after a cut, besides those that are `live`.
    pub fn holding(&self, live: Registers, held: Registers) -> f64 {
        let (cut, latency, files) = (&self.machine.cut, &self.machine.latency, self.files());
        let (register, word) = match self.model {
            Model::Checkpoint => (cut.register.cycles as f64, cut.stack_word.cycles as f64),
            Model::Reexecute => (0.0, 0.0),
        };
        let in_bank = |bank: usize| {
            let kept = held[bank].min(files[bank].saturating_sub(live[bank]));
            f64::from(kept) * register
                + f64::from(held[bank] - kept) * (f64::from(latency.store + latency.load) + word)
        };
        in_bank(0) + in_bank(1)
    }

    pub fn alu(&self) -> f64 {
        self.machine.latency.alu.into()
    }

    /// Comparing two addresses to choose between two values.
    pub fn select(&self) -> f64 {
        f64::from(self.machine.latency.branch)
            + f64::from(self.machine.pipeline.taken_branch) / 2.0
            + self.alu()
    }

    /// A branch on whether two accesses overlap.
    pub fn guard(&self) -> f64 {
        f64::from(self.machine.latency.branch) + 2.0 * self.alu()
    }
}
