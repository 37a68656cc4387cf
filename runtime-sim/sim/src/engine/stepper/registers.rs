//! The processor's state while the stepper has control, and the code that saves and restores it.

use iced_x86::Register;

use crate::layout;

/// Three words through which copied code and the trampoline pass values without using a register.
pub const NEXT_ADDRESS: u64 = layout::STEPPER_WORDS.start;
pub const RESUME_ADDRESS: u64 = NEXT_ADDRESS + 8;
pub const BORROWED_REGISTER: u64 = NEXT_ADDRESS + 16;

/// The x87, SSE, AVX and AVX-512 registers, and room for them.
const VECTOR_STATE: u32 = 0xe7;
const VECTOR_STATE_BYTES: u32 = 3072;
/// Left alone below the stack pointer: the red zone, and what emulated calls push.
const GAP: u32 = 256;

#[repr(C)]
pub struct Registers {
    /// In the order of their encodings.
    general: [u64; 16],
    flags: u64,
    /// The address of the next instruction.
    pub next: u64,
}

unsafe extern "C" {
    /// Jumped to with the next instruction's address in [`NEXT_ADDRESS`].
    pub fn kerf_stepper_trampoline();
}

// The unwind rules describe the library's frame as the caller, so a crash within still has its backtrace.
std::arch::global_asm!(
    ".globl kerf_stepper_trampoline",
    ".hidden kerf_stepper_trampoline",
    "kerf_stepper_trampoline:",
    ".cfi_startproc",
    ".cfi_signal_frame",
    "lea rsp, [rsp - {gap}]",
    "push qword ptr [{next}]",
    "pushfq",
    ".irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax",
    "push \\name",
    ".endr",
    "lea rax, [rsp + 144 + {gap}]",
    "mov [rsp + 32], rax",
    "mov rbx, rsp",
    ".cfi_def_cfa rbx, 0",
    ".cfi_offset rbx, 24",
    ".cfi_offset rsp, 32",
    ".cfi_offset rip, 136",
    "sub rsp, {bytes}",
    "and rsp, -64",
    "xor edx, edx",
    ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
    "mov [rsp + \\offset], rdx",
    ".endr",
    "mov eax, {state}",
    "xsave64 [rsp]",
    "cld",
    "mov rdi, rbx",
    "call {dispatch}",
    "mov qword ptr [{resume}], rax",
    "xor edx, edx",
    "mov eax, {state}",
    "xrstor64 [rsp]",
    "mov rsp, rbx",
    ".irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
    "pop \\name",
    ".endr",
    "popfq",
    "mov rsp, [rsp - 104]",
    "jmp qword ptr [{resume}]",
    ".cfi_endproc",
    gap = const GAP,
    next = const NEXT_ADDRESS,
    resume = const RESUME_ADDRESS,
    state = const VECTOR_STATE,
    bytes = const VECTOR_STATE_BYTES,
    dispatch = sym super::dispatch,
);

impl Registers {
    fn get(&self, register: Register) -> u64 {
        self.general[register.number()]
    }

    fn set(&mut self, register: Register, value: u64) {
        self.general[register.number()] = value;
    }

    /// A register's part in an address: its value, or a segment's base. `None` for a vector.
    pub fn value(&self, register: Register) -> Option<u64> {
        match register {
            // The thread's control block is where the segment begins.
            Register::FS => Some(unsafe { libc::pthread_self() }),
            _ if register.is_segment_register() => Some(0),
            _ if register.is_gpr() => {
                Some(self.get(register.full_register()) & u64::MAX >> (64 - 8 * register.size()))
            }
            _ => None,
        }
    }

    pub fn stack(&self) -> u64 {
        self.get(Register::RSP)
    }

    /// How many elements an instruction with `rep` works on.
    pub fn repeats(&self) -> u64 {
        self.get(Register::RCX)
    }

    pub fn arguments(&self) -> [u64; 6] {
        use Register::*;
        [RDI, RSI, RDX, RCX, R8, R9].map(|register| self.get(register))
    }

    /// The number of a system call, and its arguments.
    pub fn system_call(&self) -> (i64, [u64; 6]) {
        use Register::*;
        (self.get(RAX) as i64, [RDI, RSI, RDX, R10, R8, R9].map(|register| self.get(register)))
    }

    pub fn set_result(&mut self, result: u64) {
        self.set(Register::RAX, result);
    }

    pub fn push(&mut self, value: u64) {
        self.set(Register::RSP, self.stack() - 8);
        unsafe { *(self.stack() as *mut u64) = value };
    }

    pub fn pop(&mut self) -> u64 {
        let value = unsafe { *(self.stack() as *const u64) };
        self.set(Register::RSP, self.stack() + 8);
        value
    }
}
