//! Runs library code a few instructions at a time, and tells the observer what memory it touches.
//!
//! The program calls a library through a stub that enters [`dispatch`] with every register saved. That
//! works out the addresses which the next instruction will use, and resumes in a copy of the instructions
//! up to the next access or branch. Calls and returns are emulated with the original return addresses, so
//! exceptions, `longjmp` and backtraces work as ever. The registers are saved on the program's stack and
//! no state is borrowed while foreign code runs, so callbacks and signal handlers may enter again.

mod files;
mod kernel;
mod registers;
mod routines;
mod translate;

use std::io;
use std::ops::Range;

use iced_x86::{Instruction, OpAccess, OpKind, UsedMemory};
use rustc_hash::FxHashMap;

use super::{ChildState, keeping_errno, support};
use crate::layout;
use registers::Registers;
use translate::{Action, Step, Translator};

pub const SEES_LIBRARIES: bool = true;

struct Stepper {
    translator: Translator,
    steps: FxHashMap<u64, &'static Step>,
    stubs: FxHashMap<u64, u64>,
    /// The program's own code, which reports its accesses itself.
    own_code: Range<u64>,
    /// For each callback in progress, where its return address is and what it is.
    callbacks: Vec<(u64, u64)>,
}

static STEPPER: ChildState<Stepper> = ChildState::new();

pub fn start(own_code: Range<u64>) -> io::Result<()> {
    let (steps, stubs, callbacks) = Default::default();
    STEPPER.set(Stepper { translator: Translator::new()?, steps, stubs, own_code, callbacks });
    Ok(())
}

impl Stepper {
    /// Whether to jump to `address` as it is. A bad one must fault as it does when nobody watches.
    fn lets_go(&self, address: u64) -> bool {
        self.own_code.contains(&address) || address < layout::SLOTS || layout::REFUSED.contains(&address)
    }

    fn stub(&mut self, address: u64) -> u64 {
        *self.stubs.entry(address).or_insert_with(|| self.translator.stub(address))
    }

    /// Control passes to the program: by a return, a jump, or a call that will come back.
    fn leave(&mut self, stack: u64) {
        let return_address = unsafe { *(stack as *const u64) };
        self.callbacks.truncate(self.callbacks.partition_point(|&(slot, _)| slot > stack));
        self.callbacks.push((stack, return_address));
    }
}

/// Uses the state without the program's `errno` showing it.
fn with_stepper<R>(action: impl FnOnce(&mut Stepper) -> R) -> R {
    keeping_errno(|| STEPPER.with(action))
}

/// What the program is to call in place of `callee`.
pub extern "C" fn route(callee: u64) -> u64 {
    with_stepper(|stepper| if stepper.lets_go(callee) { callee } else { stepper.stub(callee) })
}

/// Makes a callback that is about to return go back to being stepped.
pub extern "C" fn before_return(slot: &mut u64) {
    let call = (std::ptr::from_mut(slot) as u64, *slot);
    with_stepper(|stepper| {
        if !stepper.lets_go(call.1) && stepper.callbacks.iter().rev().any(|&callback| callback == call) {
            *slot = stepper.stub(call.1);
        }
    });
}

/// The library's own address for one in a copy of its code.
pub fn original_address(address: u64) -> u64 {
    match layout::STEPPED_CODE.contains(&address) {
        true => STEPPER.with(|stepper| stepper.translator.original_address(address)),
        false => address,
    }
}

fn read(address: u64, bytes: u64) {
    support::observe(|observer| observer.library_read(address, bytes));
}

fn wrote(address: u64, bytes: u64) {
    support::observe(|observer| observer.library_wrote(address, bytes));
}

/// Carries on from `registers`, and returns the address at which the processor is to take over.
extern "C" fn dispatch(registers: &mut Registers) -> u64 {
    loop {
        let address = registers.next;
        let step = with_stepper(|stepper| {
            if stepper.lets_go(address) {
                stepper.leave(registers.stack());
                return None;
            }
            let translate = || &*Box::leak(Box::new(stepper.translator.translate(address)));
            Some(*stepper.steps.entry(address).or_insert_with(translate))
        });
        let Some(step) = step else { return address };
        report(&step.first, &step.memory, registers);
        match step.action {
            Action::Run(code) => return code,
            Action::Jump => registers.next = target(&step.first, registers),
            Action::Call => {
                registers.next = target(&step.first, registers);
                registers.push(step.first.next_ip());
            }
            Action::Return => registers.next = registers.pop(),
            Action::SystemCall => {
                kernel::call(registers);
                registers.next = step.first.next_ip();
            }
            Action::Routine(routine) => {
                let result = routine.call(address, registers.arguments());
                registers.set_result(result);
                registers.next = registers.pop();
            }
        }
    }
}

fn report(instruction: &Instruction, memory: &[UsedMemory], registers: &Registers) {
    for used in memory {
        let Some(address) = used.virtual_address(0, |register, _, _| registers.value(register)) else {
            support::observe(|observer| observer.missed("a gather or scatter in a library"));
            continue;
        };
        let bytes = match instruction.is_string_instruction() && instruction.has_rep_prefix() {
            true => registers.repeats() * instruction.memory_size().size() as u64,
            false => used.memory_size().size() as u64,
        };
        if !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite) {
            read(address, bytes);
        }
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            wrote(address, bytes);
        }
    }
}

fn target(branch: &Instruction, registers: &Registers) -> u64 {
    let known = match branch.op0_kind() {
        OpKind::Register => registers.value(branch.op0_register()),
        OpKind::Memory => branch
            .virtual_address(0, 0, |register, _, _| registers.value(register))
            .map(|address| unsafe { (address as *const u64).read_unaligned() }),
        _ => Some(branch.near_branch64()),
    };
    known.expect("a branch uses general registers only")
}
