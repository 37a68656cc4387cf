//! How values get to their readers: over a link, through memory, or by a move that frees a register.

use smallvec::SmallVec;

use super::draft::{Draft, Life, Port, Spot};
use crate::modsched::graph::Role;

type Ports = SmallVec<[Port; 8]>;

/// What to do when a copy finds no free slot in time.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Fail,
    /// Place it all the same, late or on a unit that is taken, for the caller to mend.
    Force,
}

impl Draft<'_> {
    /// Adds a copy in the first free slot from `from` towards `to`, if that is the right way round.
    fn copy(
        &mut self,
        role: Role,
        source: Result<usize, usize>,
        cluster: usize,
        [from, to]: [i32; 2],
        mode: Mode,
    ) -> Option<usize> {
        let value = source.map_or_else(|invariant| invariant, |node| self.spot(node).value);
        let (timing, forwards) = (self.problem.timing(role, value), role != Role::Reload);
        self.work += 1 + self.ii as u64 / 8;
        let in_time = (from == to || (from < to) == forwards)
            .then(|| self.table.seek(cluster, timing, from, to))
            .flatten();
        let forced = || (mode == Mode::Force).then(|| self.table.nearest(cluster, timing, from, forwards));
        let (time, unit) = in_time.or_else(forced)?;
        let node = self.add(Spot { role, value, cluster, unit, time });
        self.wire((node, 0), source.ok());
        Some(node)
    }

    fn first_instance(&self, value: usize) -> usize {
        self.instances(value).min_by_key(|&node| self.ready(node)).expect("the operation is placed")
    }

    /// The carriers that can be read in a cluster without a link.
    fn local(&self, value: usize, cluster: usize) -> impl Iterator<Item = usize> {
        self.carriers[value].iter().copied().filter(move |&node| match self.spot(node) {
            Spot { role: Role::Spill, .. } => false,
            spot => (spot.cluster == cluster) != (spot.role == Role::Transfer),
        })
    }

    /// Wires an input whose operation is placed: to a register of its cluster, over a link, or through memory.
    pub fn route(&mut self, port: Port, mode: Mode) -> bool {
        let (want, cluster, needed) = (self.want(port), self.spot(port.0).cluster, self.needed(port));
        let in_time = self.local(want.value, cluster).filter(|&node| self.ready(node) <= needed);
        let supplier = match in_time.max_by_key(|&node| self.ready(node)) {
            _ if want.kept => {
                self.with_role(want.value, Role::Spill).next().or(Some(self.first_instance(want.value)))
            }
            _ if want.value == self.spot(port.0).value && self.ready(port.0) <= needed => Some(port.0),
            Some(node) => Some(node),
            None if self.instances(want.value).any(|node| self.spot(node).cluster == cluster) => None,
            None => self.link(port, Mode::Fail).or_else(|| self.reload(port, i32::MIN / 2, Mode::Fail)),
        };
        let supplier = supplier.or_else(|| {
            (mode == Mode::Force).then_some(())?;
            let late = self.local(want.value, cluster).min_by_key(|&node| self.ready(node));
            late.or_else(|| self.link(port, mode))
        });
        self.wire(port, supplier);
        supplier.is_some()
    }

    /// What to read so that a value comes from another cluster over a cross path or a bus.
    pub fn link(&mut self, port: Port, mode: Mode) -> Option<usize> {
        let (vliw, reader, needed) = (self.problem.vliw, self.spot(port.0), self.needed(port));
        let source = self.first_instance(self.want(port).value);
        let (ready, path) = (self.ready(source), self.table.cross_path(reader.cluster));
        let crossed = ready + vliw.cross_path_delay as i32;
        if vliw.cross_paths > 0
            && self.table.room(path, reader.time) > 0
            && (crossed <= needed || mode == Mode::Force)
        {
            return Some(source);
        }
        if vliw.buses > 0 {
            let window = [ready, needed - vliw.bus_latency as i32];
            return self.copy(Role::Transfer, Ok(source), self.spot(source).cluster, window, mode);
        }
        let last = needed - self.problem.copy_latency(Role::Move);
        let mut times =
            (crossed..=last.min(crossed + self.ii)).filter(|&time| self.table.room(path, time) > 0);
        let timing = self.problem.timing(Role::Move, 0);
        let time = times.find(|&time| self.table.free_unit(reader.cluster, timing, time).is_some());
        let time = time.or((mode == Mode::Force).then_some(crossed))?;
        self.copy(Role::Move, Ok(source), reader.cluster, [time, time], mode)
    }

    fn spill(&mut self, value: usize, last: i32, mode: Mode) -> Option<usize> {
        let source = self.first_instance(value);
        let known = self.with_role(value, Role::Spill).next();
        known.or_else(|| {
            self.copy(Role::Spill, Ok(source), self.spot(source).cluster, [self.ready(source), last], mode)
        })
    }

    /// A load from memory just before an input needs it, which arrives after `after`.
    pub fn reload(&mut self, port: Port, after: i32, mode: Mode) -> Option<usize> {
        let (want, cluster, mark) = (self.want(port), self.spot(port.0).cluster, self.mark());
        let [store, load] = [Role::Spill, Role::Reload].map(|role| self.problem.copy_latency(role));
        let (mut first, last) = (after + 1 - load, self.needed(port) - load);
        let mut source = Err(want.value);
        if !self.problem.is_invariant(want.value) {
            let spill = self.spill(want.value, last - store, mode)?;
            if want.kept {
                return Some(spill);
            }
            (source, first) = (Ok(spill), first.max(self.ready(spill)));
        }
        let reload = self.copy(Role::Reload, source, cluster, [last, first], mode);
        if reload.is_none() {
            self.undo(mark);
        }
        reload
    }

    /// The operations in one cluster that read a node, the earliest first.
    pub fn reads(&self, node: usize, cluster: usize) -> Ports {
        let anywhere = self.spot(node).role != Role::Transfer;
        let readers = self.nodes[node].readers.iter().copied();
        let mut ports: Ports =
            readers.filter(|port| anywhere || self.spot(port.0).cluster == cluster).collect();
        ports.retain(|port| self.spot(port.0).role == Role::Compute);
        ports.sort_by_key(|&port| self.needed(port));
        ports
    }

    /// Gives inputs that are in order of time a reload, one for each cluster, in place of what they read.
    pub fn read_from_memory(&mut self, ports: &[Port], after: i32, mode: Mode) -> bool {
        let mut reloads = SmallVec::<[(usize, usize); 2]>::new();
        let suppliers: SmallVec<[_; 8]> =
            ports.iter().filter_map(|port| self.nodes[port.0].inputs[port.1]).collect();
        for &port in ports {
            let (cluster, kept) = (self.spot(port.0).cluster, self.want(port).kept);
            let shared = reloads.iter().find(|known| known.0 == cluster && !kept).map(|known| known.1);
            let Some(reload) = shared.or_else(|| self.reload(port, after, mode)) else { return false };
            reloads.extend((!kept).then_some((cluster, reload)));
            self.wire(port, Some(reload));
        }
        suppliers.into_iter().for_each(|supplier| self.prune(supplier));
        true
    }

    /// The inputs of a cluster that read an invariant from its register.
    pub fn invariant_reads(&self, value: usize, cluster: usize) -> Ports {
        let ports = self.problem.users[value]
            .iter()
            .flat_map(|&(user, input)| self.instances(user).map(move |node| (node, input)));
        ports
            .filter(|&(node, input)| {
                self.spot(node).cluster == cluster && self.nodes[node].inputs[input].is_none()
            })
            .collect()
    }

    /// Frees the register of an invariant: each reader loads it, unless another just has.
    pub fn reload_invariant(&mut self, value: usize, cluster: usize, mode: Mode) -> bool {
        let mut ports = self.invariant_reads(value, cluster);
        ports.sort_by_key(|&port| self.needed(port));
        let near = (self.ii / 4).max(1);
        let times: SmallVec<[_; 8]> = ports.iter().map(|&port| (port, self.needed(port))).collect();
        times.chunk_by(|first, second| second.1 - first.1 <= near).all(|group| {
            let ports: Ports = group.iter().map(|read| read.0).collect();
            self.read_from_memory(&ports, group[0].1 - self.ii, mode)
        })
    }

    /// Moves a value to another register before the next iteration overwrites it.
    pub fn split(&mut self, node: usize, life: Life, mode: Mode) -> bool {
        let (timing, value) = (self.problem.timing(Role::Move, 0), self.spot(node).value);
        let anywhere = self.spot(node).role != Role::Transfer;
        let mut late: Ports = self.nodes[node].readers.iter().copied().collect();
        late.retain(|&mut port| {
            self.needed(port) >= life.start + self.ii
                && (anywhere || self.spot(port.0).cluster == life.cluster)
        });
        let Some(first) = late.iter().map(|&port| self.needed(port)).min() else { return false };
        let crosses = late.iter().any(|&port| self.crosses(port, node));
        let delay =
            timing.latency as i32 + if crosses { self.problem.vliw.cross_path_delay as i32 } else { 0 };
        let last = (first - delay).min(life.start + self.ii - 1);
        let free =
            (last >= life.start).then(|| self.table.seek(life.cluster, timing, last, life.start)).flatten();
        let forced = (mode == Mode::Force).then_some((last.max(life.start), timing.each_kind().next()));
        let Some((time, unit)) = free.or(forced) else { return false };
        let moved = self.add(Spot { role: Role::Move, value, cluster: life.cluster, unit, time });
        late.into_iter().for_each(|port| self.wire(port, Some(moved)));
        self.wire((moved, 0), Some(node));
        true
    }

    /// Wires an input, and drops whatever that leaves unread.
    pub fn rewire(&mut self, port: Port, supplier: Option<usize>) {
        let before = self.nodes[port.0].inputs[port.1];
        self.wire(port, supplier);
        before.into_iter().for_each(|node| self.prune(node));
    }

    /// Drops a copy or a replica that nothing else reads, and so on upstream.
    pub fn prune(&mut self, node: usize) {
        let entry = &self.nodes[node];
        let spare = entry.spot.role != Role::Compute || self.instances(entry.spot.value).nth(1).is_some();
        if entry.alive && spare && entry.readers.iter().all(|port| port.0 == node) {
            let suppliers = entry.inputs.clone();
            self.remove(node);
            suppliers.into_iter().flatten().for_each(|supplier| self.prune(supplier));
        }
    }
}
