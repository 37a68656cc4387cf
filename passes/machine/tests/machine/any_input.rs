//! Any valid IR lowers, on any valid machine.

use std::fmt::Write;

use kerf_ir::Program;
use kerf_machine::{Machine, lower};

use crate::{mcu, read};

const MACHINES: [&str; 5] = [
    "",
    "vliw.clusters=4 vliw.registers=4 vliw.buses=1 vliw.bus_latency=3",
    "vliw.clusters=2 vliw.registers=8 vliw.cross_paths=1 vliw.occupancy.alu=2",
    "registers.integer.count=4 registers.integer.saved=0 registers.integer.arguments=0 isa.immediate_bits=2 isa.upper_immediate_bits=0 isa.jump_table_cases=0",
    "registers.integer.count=4 registers.integer.saved=4 registers.integer.arguments=0 isa.immediate_bits=32 isa.upper_immediate_bits=32",
];

/// Checks what holds of all costs, and returns the instructions of all blocks.
fn lower_all(machine: &Machine, program: &Program) -> u64 {
    let mut instructions = 0;
    for function in program.functions.ids() {
        let costs = lower(machine, program, function);
        assert_eq!(costs, lower(machine, program, function));
        assert_eq!(costs.blocks.len(), program[function].blocks.len());
        let width = if machine.is_vliw() { 16 } else { 1 };
        assert!(costs.blocks.values().all(|block| width * block.cost.cycles >= block.cost.instructions));
        assert!(costs.edges.iter().all(|edge| program[edge.from].successors.contains(&edge.to)));
        let registers = machine.registers.integer.count + machine.registers.float.count;
        assert!(costs.cuts.iter().all(|cut| cut.registers <= registers.into()));
        instructions += costs.blocks.values().map(|block| block.cost.instructions).sum::<u64>();
    }
    instructions
}

#[test]
fn unusual_instructions() {
    let text = include_str!("../../../../testdata/machine/unusual.ll");
    for layout in ["p:64:64", "p:32:32", "p:16:16"] {
        let program = read(&format!("target datalayout = \"{layout}\"\n{text}"));
        for machine in MACHINES {
            assert!(lower_all(&mcu(machine), &program) > 100);
        }
    }
}

/// Arithmetic of one type on a few variables in memory, in blocks that branch anywhere.
fn random_function(random: &mut fastrand::Rng) -> String {
    const OPERATIONS: [&str; 13] =
        ["add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"];
    const CONSTANTS: [i64; 9] = [0, 1, -1, 3, 64, 4096, 0xffff_ffff, i64::MAX, i64::MIN];
    let bits = random.choice([1, 7, 8, 32, 33, 64, 128, 200]).unwrap();
    let (ty, blocks) = (format!("i{bits}"), random.usize(1..9));
    let mut ir = format!(
        "declare void @kerf_checkpoint()\ndeclare void @g({ty})\ndefine void @f(ptr %p, {ty} %a) {{\n"
    );
    (0..6).for_each(|variable| {
        writeln!(ir, "%m{variable} = alloca {ty}\nstore {ty} %a, ptr %m{variable}").unwrap()
    });
    ir += "br label %b0\n";
    for block in 0..blocks {
        writeln!(ir, "b{block}:").unwrap();
        for step in 0..3 {
            let (name, mut variable) = (format!("{block}.{step}"), || format!("ptr %m{}", random.usize(..6)));
            let (left, right, result) = (variable(), variable(), variable());
            let constant = random.choice(CONSTANTS).unwrap() << (64 - bits.min(64)) >> (64 - bits.min(64));
            let operand = if random.bool() { format!("%y{name}") } else { constant.to_string() };
            let operation = random.choice(OPERATIONS).unwrap();
            writeln!(ir, "%x{name} = load {ty}, {left}\n%y{name} = load {ty}, {right}").unwrap();
            writeln!(ir, "%z{name} = {operation} {ty} %x{name}, {operand}\nstore {ty} %z{name}, {result}")
                .unwrap();
            ir += &match random.u8(..4) {
                0 => "call void @kerf_checkpoint()\n".to_owned(),
                1 => format!("call void @g({ty} %z{name})\n"),
                _ => format!(
                    "%q{name} = getelementptr i32, ptr %p, {ty} %z{name}\nstore {ty} %y{name}, ptr %q{name}\n"
                ),
            };
        }
        let (yes, no) = (random.usize(..=blocks), random.usize(..=blocks));
        writeln!(
            ir,
            "%c{block} = icmp ult {ty} %z{block}.2, %a\nbr i1 %c{block}, label %b{yes}, label %b{no}"
        )
        .unwrap();
    }
    ir + &format!("b{blocks}: ret void\n}}")
}

#[test]
fn random_control_flow() {
    let mut random = fastrand::Rng::with_seed(1);
    let machines = MACHINES.map(mcu);
    for _ in 0..400 {
        let context = kerf_ir::llvm::Context::default();
        let mut module = context.parse(random_function(&mut random).as_bytes(), "random.ll").unwrap();
        module.run_passes("mem2reg", Default::default()).unwrap();
        let program = module.read().0;
        assert!(machines.iter().all(|machine| lower_all(machine, &program) > 0));
    }
}

/// Liveness in full would take 3,000 × 3,000 steps. Past the budget, values are stored and loaded.
#[test]
fn many_values_across_many_blocks() {
    let mut ir = "define void @f(ptr %p) {\n".to_owned();
    (0..3000).for_each(|at| writeln!(ir, "%v{at} = load volatile i64, ptr %p, align 8").unwrap());
    (0..3000).for_each(|at| writeln!(ir, "br label %b{at}\nb{at}:").unwrap());
    (0..3000).for_each(|at| writeln!(ir, "store volatile i64 %v{at}, ptr %p, align 8").unwrap());
    let instructions = lower_all(&mcu(""), &read(&(ir + "ret void\n}")));
    assert!((4 * 2970..4 * 3030).contains(&instructions), "{instructions}");
}
