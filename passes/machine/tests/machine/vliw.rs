//! Ordinary code on clustered machines. On these presets a load takes 2 cycles, and the return issues beside
//! the last cycle of the work.

use kerf_machine::{Cost, Machine, lower};

use crate::read;

fn cost(machine: &str, body: &str) -> Cost {
    let mut words = machine.split(' ');
    let machine = Machine::load(words.next().unwrap(), &words.map(String::from).collect::<Vec<_>>()).unwrap();
    let program = read(&format!("define void @f(ptr %p) {{\n{}\nret void\n}}", body.replace("; ", "\n")));
    lower(&machine, &program, program.function_named("f").unwrap())
        .blocks
        .values()
        .map(|block| block.cost)
        .sum()
}

fn loads(count: usize) -> String {
    let load = |at| {
        format!("%p{at} = getelementptr i64, ptr %p, i64 {at}; %v{at} = load volatile i64, ptr %p{at}; ")
    };
    (0..count).map(load).collect()
}

#[test]
fn units_and_links_set_the_time() {
    for (machine, expected) in [
        // Four loads a cycle.
        ("vliw1", (9, 3)),
        // One, and then four, since the pointer is broadcast.
        ("vliw4", (10, 4)),
        // Five loads are done before the pointer would have arrived.
        ("vliw4 vliw.bus_latency=20", (9, 9)),
        // A unit that is held.
        ("vliw1 vliw.occupancy.load=3", (9, 5)),
    ] {
        let Cost { instructions, cycles } = cost(machine, &loads(8));
        assert_eq!((instructions, cycles), expected, "{machine}");
    }
}

#[test]
fn values_that_find_no_register_are_spilled() {
    let stores: String = (0..24).map(|at| format!("store volatile i64 %v{at}, ptr %p; ")).collect();
    let body = loads(24) + &stores;
    let [roomy, cramped] = ["vliw2", "vliw2 vliw.registers=4"].map(|machine| cost(machine, &body));
    assert!(cramped.instructions >= roomy.instructions + 2 * (24 - 8) && cramped.cycles > roomy.cycles);
}
