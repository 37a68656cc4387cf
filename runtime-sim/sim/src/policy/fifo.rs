//! One queue for all cores: a core takes the oldest task that it may run.

use kerf_machine::Machine;

use super::{Choice, Core, Offer, Policy, Queue, Ready};

struct Fifo(Queue);

pub fn new(machine: &Machine) -> Box<dyn Policy> {
    Box::new(Fifo(Queue::new(machine)))
}

impl Policy for Fifo {
    fn queued(&mut self, core: &Core, _: &Ready) {
        self.0.update(core);
    }

    fn choose(&mut self, core: &Core, offer: &dyn Offer) -> Choice {
        self.0.update(core);
        Choice::Take(offer.oldest())
    }
}
