//! Drops the operations that folding has left unused, and settles each loop's exit test.

use kerf_ir::Table;
use smallvec::SmallVec;

use crate::code::{Code, Input, NodeId, Reg, Role};

pub fn prune(code: &mut Code) {
    let tests = std::mem::take(&mut code.exit_tests);
    let compared: Vec<_> = tests.iter().map(|test| std::mem::take(exit_uses(code, test.node))).collect();

    let mut needs = Needs::new(code);
    for (test, uses) in tests.iter().zip(compared) {
        let other =
            test.others.iter().find(|&&other| needs.used[other]).filter(|_| !needs.used[test.counter]);
        let uses = other.map_or(uses, |&other| SmallVec::from_slice(&[other, test.end]));
        needs.mark(uses.to_vec());
        *exit_uses(code, test.node) = uses;
    }

    code.phis.retain(|phi| needs.used[phi.def]);
    for node in code.nodes.ids() {
        code.nodes[node].operations.retain(|operation| {
            !is_removable(operation.role) || operation.def.is_some_and(|def| needs.used[def])
        });
    }
}

fn exit_uses(code: &mut Code, node: NodeId) -> &mut SmallVec<[Reg; 3]> {
    &mut code.nodes[node].operations.last_mut().expect("the node ends in its test").uses
}

fn is_removable(role: Role) -> bool {
    matches!(role, Role::Pure | Role::Receive(_))
}

struct Needs {
    inputs: Table<Reg, SmallVec<[Reg; 3]>>,
    used: Table<Reg, bool>,
}

impl Needs {
    fn new(code: &Code) -> Self {
        let ids = code.registers.ids();
        let mut needs = Self { inputs: Table::filled(ids, SmallVec::new()), used: Table::filled(ids, false) };
        let mut roots = Vec::new();
        for operation in code.nodes.values().flat_map(|node| &node.operations) {
            match operation.def {
                Some(def) if is_removable(operation.role) => needs.inputs[def] = operation.uses.clone(),
                _ => roots.extend(&operation.uses),
            }
        }
        for phi in &code.phis {
            needs.inputs[phi.def].extend(phi.inputs.iter().filter_map(|input| match input.1 {
                Input::Reg(reg) => Some(reg),
                Input::Constant(_) => None,
            }));
        }
        needs.mark(roots);
        needs
    }

    fn mark(&mut self, mut pending: Vec<Reg>) {
        while let Some(reg) = pending.pop() {
            if !std::mem::replace(&mut self.used[reg], true) {
                pending.extend(&self.inputs[reg]);
            }
        }
    }
}
