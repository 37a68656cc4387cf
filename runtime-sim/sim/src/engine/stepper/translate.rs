//! Decodes library code, and copies it in pieces that end by returning to the stepper.

use std::io;
use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderOptions, Encoder, FlowControl, IcedError, Instruction, InstructionInfoFactory,
    MemoryOperand, Mnemonic, Register, UsedMemory,
};
use rustc_hash::FxHashMap;

use super::registers::{BORROWED_REGISTER, NEXT_ADDRESS, kerf_stepper_trampoline};
use super::routines::{self, Routine};
use crate::engine::libraries::each_loaded;
use crate::engine::memory;
use crate::layout::{STEPPED_CODE, STEPPER_WORDS};

const LONGEST_INSTRUCTION: usize = 15;
/// Holds the trampoline's address, which is too far for a jump to hold.
const TRAMPOLINE: u64 = STEPPED_CODE.start;
/// The length of what [`Translator::emit_exit`] writes, and of a short branch.
const EXIT_BYTES: u64 = 29;
const BRANCH_BYTES: u64 = 2;

pub struct Step {
    pub first: Instruction,
    /// What `first` accesses. The instructions after it in the step access nothing of interest.
    pub memory: Vec<UsedMemory>,
    pub action: Action,
}

pub enum Action {
    /// Resume in the copy at this address.
    Run(u64),
    Jump,
    Call,
    Return,
    SystemCall,
    Routine(Routine),
}

pub struct Translator {
    encoder: Encoder,
    facts: InstructionInfoFactory,
    routines: FxHashMap<u64, Routine>,
    /// Binding a symbol on first use is no part of what a call does.
    dynamic_loader: Range<u64>,
    free: u64,
    /// The address of each copied instruction, and of its original.
    origins: Vec<(u64, u64)>,
}

impl Translator {
    pub fn new() -> io::Result<Self> {
        memory::map(STEPPER_WORDS)?;
        memory::map(STEPPED_CODE)?;
        memory::protect(STEPPED_CODE, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)?;
        unsafe { *(TRAMPOLINE as *mut u64) = kerf_stepper_trampoline as *const () as u64 };
        Ok(Self {
            encoder: Encoder::new(64),
            facts: InstructionInfoFactory::new(),
            routines: routines::by_address(),
            dynamic_loader: dynamic_loader(),
            free: TRAMPOLINE + 8,
            origins: Vec::new(),
        })
    }

    /// Code that starts stepping at `address`.
    pub fn stub(&mut self, address: u64) -> u64 {
        let stub = self.free;
        self.emit_exit(address).expect("an exit can be encoded");
        stub
    }

    pub fn original_address(&self, copy: u64) -> u64 {
        let after = self.origins.partition_point(|&(start, _)| start <= copy);
        self.origins[..after].last().map_or(copy, |&(_, original)| original)
    }

    pub fn translate(&mut self, address: u64) -> Step {
        let first = decode(address);
        if let Some(&routine) = self.routines.get(&address) {
            return Step { first, memory: Vec::new(), action: Action::Routine(routine) };
        }
        let action = emulation(&first).unwrap_or_else(|| {
            let copy = self.free;
            self.copy_from(first).expect("what was decoded can be encoded");
            Action::Run(copy)
        });
        Step { first, memory: self.memory_of(&first), action }
    }

    /// Leaves out the library's own frames, and the tables through which it finds functions.
    fn memory_of(&mut self, instruction: &Instruction) -> Vec<UsedMemory> {
        let finds_function = emulation(instruction).is_some() && instruction.is_ip_rel_memory_operand();
        if finds_function || self.dynamic_loader.contains(&instruction.ip()) {
            return Vec::new();
        }
        let memory = self.facts.info(instruction).used_memory();
        memory.iter().filter(|used| used.base() != Register::RSP).copied().collect()
    }

    fn copy_from(&mut self, mut instruction: Instruction) -> Result<(), IcedError> {
        loop {
            self.origins.push((self.free, instruction.ip()));
            if instruction.is_invalid() {
                return self.emit(Instruction::with(Code::Ud2));
            }
            let next = instruction.next_ip();
            if instruction.flow_control() == FlowControl::ConditionalBranch {
                let taken = instruction.near_branch64();
                instruction.as_short_branch();
                instruction.set_segment_prefix(Register::None);
                instruction.set_has_repne_prefix(false);
                instruction.set_near_branch64(self.free + BRANCH_BYTES + EXIT_BYTES);
                self.emit(instruction)?;
                self.emit_exit(next)?;
                return self.emit_exit(taken);
            }
            self.emit_moved(instruction)?;
            if instruction.flow_control() != FlowControl::Next || self.routines.contains_key(&next) {
                return self.emit_exit(next);
            }
            instruction = decode(next);
            if emulation(&instruction).is_some() || !self.memory_of(&instruction).is_empty() {
                return self.emit_exit(next);
            }
        }
    }

    /// The copy is too far away for an address relative to the instruction, so a register holds that.
    fn emit_moved(&mut self, mut instruction: Instruction) -> Result<(), IcedError> {
        if !instruction.is_ip_rel_memory_operand() {
            return self.emit(instruction);
        }
        let used = self.facts.info(&instruction).used_registers();
        let spare = [Register::RSI, Register::RDI, Register::R8, Register::R9]
            .into_iter()
            .find(|&spare| used.iter().all(|used| used.register().full_register() != spare))
            .expect("no instruction uses all four");
        self.emit(Instruction::with2(Code::Mov_rm64_r64, at(BORROWED_REGISTER), spare)?)?;
        self.emit(Instruction::with2(Code::Mov_r64_imm64, spare, instruction.ip_rel_memory_address())?)?;
        instruction.set_memory_base(spare);
        instruction.set_memory_displacement64(0);
        instruction.set_memory_displ_size(0);
        self.emit(instruction)?;
        self.emit(Instruction::with2(Code::Mov_r64_rm64, spare, at(BORROWED_REGISTER))?)
    }

    fn emit_exit(&mut self, next: u64) -> Result<(), IcedError> {
        self.emit(Instruction::with2(Code::Mov_rm32_imm32, at(NEXT_ADDRESS), next as u32)?)?;
        self.emit(Instruction::with2(Code::Mov_rm32_imm32, at(NEXT_ADDRESS + 4), (next >> 32) as u32)?)?;
        self.emit(Instruction::with1(Code::Jmp_rm64, at(TRAMPOLINE))?)
    }

    fn emit(&mut self, instruction: Instruction) -> Result<(), IcedError> {
        let length = self.encoder.encode(&instruction, self.free)?;
        assert!(self.free + length as u64 <= STEPPED_CODE.end, "the stepped code fits its region");
        let bytes = self.encoder.take_buffer();
        unsafe { bytes.as_ptr().copy_to_nonoverlapping(self.free as *mut u8, length) };
        self.free += length as u64;
        Ok(())
    }
}

fn at(address: u64) -> MemoryOperand {
    MemoryOperand::with_displ(address, 8)
}

fn decode(address: u64) -> Instruction {
    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, LONGEST_INSTRUCTION) };
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

/// What the stepper does in place of an instruction that cannot run from a copy.
fn emulation(instruction: &Instruction) -> Option<Action> {
    match instruction.mnemonic() {
        Mnemonic::Jmp => Some(Action::Jump),
        Mnemonic::Call => Some(Action::Call),
        Mnemonic::Ret => Some(Action::Return),
        Mnemonic::Syscall => Some(Action::SystemCall),
        _ => None,
    }
}

fn dynamic_loader() -> Range<u64> {
    let base = unsafe { libc::getauxval(libc::AT_BASE) };
    let mut range = base..base;
    each_loaded(|library, headers| {
        if library.dlpi_addr == base {
            range.end += headers.iter().map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(0);
        }
    });
    range
}
