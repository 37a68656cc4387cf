//! A queue for each core. A core takes its own newest task, or else another's oldest. It tries the core
//! that it last stole from, and then the following ones.

use kerf_machine::Machine;

use super::{Choice, Core, Group, Offer, Policy, Queue, Ready};

struct Steal {
    queues: Vec<Queue>,
    victims: Vec<usize>,
}

pub fn new(machine: &Machine) -> Box<dyn Policy> {
    let cores = 0..machine.cores as usize;
    Box::new(Steal { queues: cores.clone().map(|_| Queue::new(machine)).collect(), victims: cores.collect() })
}

impl Policy for Steal {
    fn queued(&mut self, core: &Core, _: &Ready) {
        self.queues[core.number].update(core);
    }

    fn choose(&mut self, core: &Core, offer: &dyn Offer) -> Choice {
        let task = offer.newest_in(Group::QueuedBy(core.number)).unwrap_or_else(|| {
            self.queues[core.number].peek();
            let (first, cores) = (self.victims[core.number], self.queues.len());
            let others = (first..cores).chain(0..first).filter(|&victim| victim != core.number);
            let stolen = others
                .inspect(|&victim| self.queues[victim].peek())
                .find_map(|victim| offer.oldest_in(Group::QueuedBy(victim)))
                .expect("some core queued what is offered");
            self.victims[core.number] = stolen.origin;
            stolen
        });
        self.queues[task.origin].update(core);
        Choice::Take(task)
    }
}
