//! The memory of a batch: an area for the copies of each scratch object, and one for each pair of stages.

use kerf_ir::memory::Scratch;
use kerf_runtime::pipeline::ALIGNMENT;

use crate::staging::{Body, Layout, Partition, Repeats};

/// So much scratch storage may lie on the stack of a worker, which may be a caller with little to spare.
const MOST_LOCAL_BYTES: u64 = 1 << 13;
const _: () = assert!(ALIGNMENT >= Scratch::MOST_ALIGNMENT);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// By position in the partition's list.
    Scratch(usize),
    /// Its size is known only when the loop starts.
    Version(usize),
    Channel {
        from: usize,
        to: usize,
    },
}

pub struct Area {
    pub purpose: Purpose,
    /// Its bytes for one iteration are the sum of these products.
    pub sizes: Vec<(u64, Repeats)>,
}

/// Scratch storage and versions come first, since they need the most alignment.
pub struct Storage(pub Vec<Area>);

pub fn copy_bytes(scratch: &Scratch) -> u64 {
    (scratch.offset + scratch.bytes).next_multiple_of(ALIGNMENT)
}

impl Storage {
    pub fn new(body: &Body, partition: &Partition, layout: &Layout) -> Self {
        let mut storage = Self(Vec::new());
        let mut room = MOST_LOCAL_BYTES;
        for (at, scratch) in partition.scratch.iter().enumerate() {
            match room.checked_sub(copy_bytes(scratch)).filter(|_| is_local(body, partition, scratch)) {
                Some(left) => room = left,
                None => storage.add(Purpose::Scratch(at), copy_bytes(scratch), body.repeats(None)),
            }
        }
        let versions = partition.marked.iter().flat_map(|marked| 0..marked.versions.len());
        storage.0.extend(versions.map(|at| Area { purpose: Purpose::Version(at), sizes: Vec::new() }));
        for flow in layout.seeds.iter().chain(&layout.flows).filter(|_| partition.lanes.is_none()) {
            let node = &body.nodes[flow.node];
            storage.add(
                Purpose::Channel { from: flow.from, to: flow.to },
                8 * flow.words(body),
                body.repeats(node.inner),
            );
        }
        storage
    }

    fn add(&mut self, purpose: Purpose, bytes: u64, repeats: Option<Repeats>) {
        let size = (bytes, repeats.expect("the checker saw that flows are bounded"));
        match self.0.iter_mut().find(|area| area.purpose == purpose) {
            Some(area) => area.sizes.push(size),
            None => self.0.push(Area { purpose, sizes: vec![size] }),
        }
    }

    pub fn area(&self, purpose: Purpose) -> Option<usize> {
        self.0.iter().position(|area| area.purpose == purpose)
    }
}

/// Whether one stage alone has to do with the object, so that one copy for each worker will do.
fn is_local(body: &Body, partition: &Partition, scratch: &Scratch) -> bool {
    let (memory, program) = (body.memory, body.program);
    let accesses = || body.nodes.iter().flat_map(|node| memory.accesses(node.inst));
    let mut named = kerf_ir::memory::Targets::default();
    accesses()
        .filter(|access| memory.named_object(access) == Some(scratch.object))
        .for_each(|access| named.add(&access.targets));
    let concerned = body.nodes.iter().zip(&partition.stage_of).filter(|(node, _)| {
        let points = program[node.inst].operands.iter().any(|&value| memory.points_into(value, scratch.base));
        !node.is_marker && points
            || memory.accesses(node.inst).iter().any(|access| access.targets.may_meet(&named))
    });
    let mut stages = concerned.map(|(_, stage)| stage);
    let first = stages.next();
    !scratch.outlives && scratch.written_at.is_empty() && stages.all(|stage| Some(stage) == first)
}
