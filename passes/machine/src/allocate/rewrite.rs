//! Turns the allocator's decisions into moves and spill code.

use std::collections::BTreeMap;

use kerf_ir::{BlockId, Table};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Allocation, Allocator, Home};
use crate::code::{Code, Input, NodeId, Operation, Recipe, Reg, Role};
use crate::{Class, Cost, CutCost};

pub struct Rewrite {
    inserted: Vec<(NodeId, usize, Operation)>,
    removed: FxHashSet<(NodeId, usize)>,
    edges: BTreeMap<(BlockId, BlockId), Cost>,
    stack_writes: Table<NodeId, u64>,
    frame_users: Vec<NodeId>,
    allocation: Allocation,
}

impl Allocator<'_> {
    pub(super) fn reload(&self, reg: Reg) -> Operation {
        let Recipe { class, count } =
            self.code.registers[reg].recipe.unwrap_or(Recipe { class: Class::Load, count: 1 });
        Operation { def: Some(reg), role: Role::Pure, ..Operation::effect(class, count, []) }
    }

    /// `None` for a constant, which is rebuilt instead.
    pub(super) fn spill(&self, reg: Reg) -> Option<Operation> {
        self.code.registers[reg].recipe.is_none().then(|| Operation::effect(Class::Store, 1, [reg]))
    }

    pub(super) fn in_register(&self, reg: Reg, slot: usize) -> bool {
        match &self.homes[self.webs.of[reg]] {
            Home::Register => true,
            Home::Memory(stretches) => stretches
                .get(stretches.partition_point(|stretch| stretch.end <= slot))
                .is_some_and(|stretch| stretch.start <= slot),
        }
    }

    pub(super) fn finish(mut self, spilled: &[Reg]) -> Rewrite {
        let mut rewrite = Rewrite {
            inserted: Vec::new(),
            removed: FxHashSet::default(),
            edges: BTreeMap::new(),
            stack_writes: Table::filled(self.code.nodes.ids(), 0),
            frame_users: Vec::new(),
            allocation: Allocation { cuts: Vec::new(), saved_registers: 0, spill_slots: 0 },
        };
        spilled.iter().for_each(|&reg| self.access_memory(reg, &mut rewrite));
        let kept = if self.reexecutes { self.keep_inputs() } else { FxHashSet::default() };
        self.drop_argument_moves(&kept, &mut rewrite);
        self.move_phi_inputs(&mut rewrite);
        self.count_saves(&mut rewrite);
        let mut stored = FxHashSet::default();
        for (node, _, store) in self.inserted.iter().filter(|inserted| inserted.2.class == Class::Store) {
            stored.extend(store.uses.iter().map(|&reg| self.webs.of[reg]));
            rewrite.stack_writes[*node] += 1;
            rewrite.frame_users.push(*node);
        }
        rewrite.allocation.spill_slots = stored.len() as u64;
        Rewrite { inserted: self.inserted, ..rewrite }
    }

    /// Stores after each write of a web in memory, and loads before each read that finds it in no register.
    fn access_memory(&mut self, web: Reg, rewrite: &mut Rewrite) {
        let bank = self.bank(web);
        let mut previous: Option<(NodeId, usize)> = None;
        for mention in &self.webs.webs[web].mentions {
            let (slot, place) = (self.slot(mention), (mention.node, mention.index));
            if self.in_register(web, slot) {
                continue;
            }
            let role = self.code.nodes[mention.node].operations[mention.index].role;
            let since =
                previous.filter(|previous| previous.0 == mention.node).map(|previous| previous.1..slot + 1);
            previous = Some((mention.node, if mention.writes { slot } else { slot + 1 }));
            if mention.writes {
                let store = self.spill(mention.reg);
                if store.is_none() || matches!(role, Role::Receive(_)) {
                    rewrite.removed.insert(place);
                    previous = previous.filter(|_| store.is_some());
                }
                self.inserted.extend(store.map(|store| (mention.node, mention.index + 1, store)));
            } else if let Some(since) = since.filter(|since| {
                self.pressure[bank].has_room(since) && !self.pressure[bank].crosses_call(since)
            }) {
                self.pressure[bank].take(&since);
            } else {
                self.inserted.push((mention.node, mention.index, self.reload(mention.reg)));
                if matches!(role, Role::Pass(_)) {
                    rewrite.removed.insert(place);
                }
            }
        }
    }

    /// A web that no call interrupts can stay in one argument register: the one that it meets most often.
    /// Those that are `kept` outlive a call as inputs of a region.
    fn drop_argument_moves(&self, kept: &FxHashSet<Reg>, rewrite: &mut Rewrite) {
        for (reg, web) in self.webs.webs.iter().filter(|&(reg, _)| matches!(self.homes[reg], Home::Register))
        {
            let moves = || {
                web.mentions.iter().filter_map(|mention| {
                    match self.code.nodes[mention.node].operations[mention.index].role {
                        Role::Pass(position) | Role::Receive(position) => Some((position, mention)),
                        _ => None,
                    }
                })
            };
            let mut saved = FxHashMap::<u32, f64>::default();
            moves().for_each(|(position, mention)| {
                *saved.entry(position).or_default() += self.code.nodes[mention.node].frequency
            });
            let Some((&best, _)) =
                saved.iter().max_by(|first, second| first.1.total_cmp(second.1).then(second.0.cmp(first.0)))
            else {
                continue;
            };
            if !kept.contains(&reg)
                && !web
                    .segments
                    .iter()
                    .flatten()
                    .any(|segment| self.pressure[self.bank(reg)].crosses_call(segment))
            {
                rewrite.removed.extend(
                    moves().filter(|found| found.0 == best).map(|(_, mention)| (mention.node, mention.index)),
                );
            }
        }
    }

    fn move_phi_inputs(&mut self, rewrite: &mut Rewrite) {
        for phi in &self.code.phis {
            let target = self.code.registers[phi.def].node;
            for &(from, input) in &phi.inputs {
                let end = self.slots.of_node(from).end - 1;
                let stores = !self.in_register(phi.def, self.slots.of_node(target).start);
                let fetch = match input {
                    Input::Reg(source) if self.webs.of[source] == self.webs.of[phi.def] => continue,
                    Input::Reg(source) if !self.in_register(source, end) => Some(self.reload(source)),
                    Input::Reg(_) => (!stores).then(|| Operation::effect(Class::Alu, 1, [])),
                    Input::Constant(recipe) => Some(Operation::effect(recipe.class, recipe.count, [])),
                };
                let node = &self.code.nodes[from];
                for operation in fetch.into_iter().chain(self.spill(phi.def).filter(|_| stores)) {
                    if node.is_preheader {
                        self.inserted.push((from, node.operations.len(), operation));
                    } else {
                        let cost = self.machine.sequence(operation.class, operation.count);
                        *rewrite.edges.entry((node.block, self.code.nodes[target].block)).or_default() +=
                            cost;
                        rewrite.stack_writes[from] += u64::from(operation.class == Class::Store);
                    }
                }
            }
        }
        rewrite.edges.values_mut().for_each(|moves| *moves = self.machine.side_by_side(*moves));
    }

    /// Finds what the prologue and each cut must save.
    fn count_saves(&self, rewrite: &mut Rewrite) {
        let mut saved = [0, 0];
        for (id, node) in self.code.nodes.iter() {
            let needed = self.pressure.each_ref().map(|pressure| pressure.saved_in(self.slots.of_node(id)));
            saved = [0, 1].map(|bank| needed[bank].max(saved[bank]));
            if needed != [0, 0] {
                rewrite.frame_users.push(id);
            }
            for (index, operation) in node.operations.iter().enumerate() {
                let across = self.slots.of_operation(id, index) + 1;
                let registers = self.pressure.iter().map(|pressure| u64::from(pressure.at(across))).sum();
                match operation.role {
                    Role::Cut(inst) if self.reexecutes => {
                        rewrite.allocation.cuts.push(CutCost {
                            inst,
                            registers,
                            cost: self.machine.cut.boundary,
                        });
                    }
                    Role::Cut(inst) => {
                        let cost = self.machine.cut.fixed + self.machine.cut.register * registers;
                        rewrite.allocation.cuts.push(CutCost { inst, registers, cost });
                    }
                    Role::Call => {
                        rewrite.stack_writes[id] += registers;
                        rewrite.frame_users.push(id);
                    }
                    _ => {}
                }
            }
        }
        rewrite.allocation.saved_registers = saved[0] + saved[1];
        rewrite.allocation.cuts.sort_by_key(|cut| cut.inst);
    }
}

impl Rewrite {
    pub fn apply(mut self, code: &mut Code) -> Allocation {
        self.inserted
            .sort_by_key(|(node, index, operation)| (*node, *index, operation.class != Class::Store));
        let mut inserted = self.inserted.into_iter().peekable();
        for id in code.nodes.ids() {
            let node = &mut code.nodes[id];
            node.stack_writes += self.stack_writes[id];
            let originals = std::mem::take(&mut node.operations).into_iter().map(Some).chain([None]);
            for (index, original) in originals.enumerate() {
                while let Some((.., operation)) = inserted.next_if(|next| (next.0, next.1) == (id, index)) {
                    node.operations.push(operation);
                }
                node.operations.extend(original.filter(|_| !self.removed.contains(&(id, index))));
            }
        }
        self.edges.into_iter().for_each(|((from, to), cost)| code.charge_edge(from, to, cost));
        code.frame_users.extend(self.frame_users);
        code.phis.clear();
        self.allocation
    }
}
