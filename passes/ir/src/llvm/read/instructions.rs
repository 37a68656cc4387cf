//! Reads instructions.

use llvm_sys::core::*;
use llvm_sys::{LLVMGEPFlagNUSW, LLVMGEPFlagNUW, LLVMOpcode, LLVMTailCallKind};

use super::Reader;
use crate::llvm::builder::PREDICATES;
use crate::llvm::{Position, Value};
use crate::{BinaryOp, BlockId, Call, CastOp, Flags, Inst, Op, Operand};

impl Reader {
    pub(super) fn instruction(&mut self, value: Value, block: BlockId) -> Inst {
        let (op, operands) = if value.opcode() == LLVMOpcode::LLVMGetElementPtr {
            let (gep, operands) = self.gep(value);
            let (id, member) = (crate::InstId(self.program.insts.len() as u32), self.member(value));
            self.program.members.extend(member.map(|member| (id, member)));
            (Op::Gep(Box::new(gep)), operands)
        } else {
            let values = value.operands().into_iter().filter(|operand| !operand.is(LLVMIsABasicBlock));
            let operands = values.map(|operand| self.operand(operand.raw)).collect();
            (self.op(value), operands)
        };
        let tested = matches!(op, Op::Load(_) | Op::Store(_) | Op::Phi(_)) && self.is_tested(value);
        Inst {
            op,
            name: value.name().into(),
            ty: self.ty(value.ty().raw),
            operands,
            flags: Flags { tested, ..flags(value) },
            block,
            location: self.library_call_location(value).or_else(|| self.location(value)),
        }
    }

    fn op(&mut self, value: Value) -> Op {
        use LLVMOpcode::*;
        let raw = value.raw;
        let indices = || {
            unsafe { std::slice::from_raw_parts(LLVMGetIndices(raw), LLVMGetNumIndices(raw) as usize) }.into()
        };
        match value.opcode() {
            LLVMAdd => Op::Binary(BinaryOp::Add),
            LLVMSub => Op::Binary(BinaryOp::Sub),
            LLVMMul => Op::Binary(BinaryOp::Mul),
            LLVMUDiv => Op::Binary(BinaryOp::UDiv),
            LLVMSDiv => Op::Binary(BinaryOp::SDiv),
            LLVMURem => Op::Binary(BinaryOp::URem),
            LLVMSRem => Op::Binary(BinaryOp::SRem),
            LLVMShl => Op::Binary(BinaryOp::Shl),
            LLVMLShr => Op::Binary(BinaryOp::LShr),
            LLVMAShr => Op::Binary(BinaryOp::AShr),
            LLVMAnd => Op::Binary(BinaryOp::And),
            LLVMOr => Op::Binary(BinaryOp::Or),
            LLVMXor => Op::Binary(BinaryOp::Xor),
            LLVMFAdd => Op::Binary(BinaryOp::FAdd),
            LLVMFSub => Op::Binary(BinaryOp::FSub),
            LLVMFMul => Op::Binary(BinaryOp::FMul),
            LLVMFDiv => Op::Binary(BinaryOp::FDiv),
            LLVMFRem => Op::Binary(BinaryOp::FRem),
            LLVMTrunc => Op::Cast(CastOp::Trunc),
            LLVMZExt => Op::Cast(CastOp::ZExt),
            LLVMSExt => Op::Cast(CastOp::SExt),
            LLVMFPToUI => Op::Cast(CastOp::FpToUi),
            LLVMFPToSI => Op::Cast(CastOp::FpToSi),
            LLVMUIToFP => Op::Cast(CastOp::UiToFp),
            LLVMSIToFP => Op::Cast(CastOp::SiToFp),
            LLVMFPTrunc => Op::Cast(CastOp::FpTrunc),
            LLVMFPExt => Op::Cast(CastOp::FpExt),
            LLVMPtrToInt | LLVMPtrToAddr => Op::Cast(CastOp::PtrToInt),
            LLVMIntToPtr => Op::Cast(CastOp::IntToPtr),
            LLVMBitCast => Op::Cast(CastOp::BitCast),
            LLVMAddrSpaceCast => Op::Cast(CastOp::AddrSpaceCast),
            LLVMFNeg => Op::FNeg,
            LLVMICmp => {
                let predicate = unsafe { LLVMGetICmpPredicate(raw) };
                Op::ICmp(PREDICATES.iter().find(|pair| pair.0 == predicate).expect("all ten are listed").1)
            }
            LLVMFCmp => Op::FCmp,
            LLVMSelect => Op::Select,
            LLVMFreeze => Op::Freeze,
            LLVMPHI => Op::Phi(unsafe {
                (0..LLVMCountIncoming(raw)).map(|at| self.blocks[&LLVMGetIncomingBlock(raw, at)]).collect()
            }),
            LLVMAlloca => {
                let element = unsafe { LLVMGetAllocatedType(raw) };
                let (id, ty) = (crate::InstId(self.program.insts.len() as u32), self.ty(element));
                self.program.local_types.insert(id, ty);
                Op::Alloca { element_bytes: self.stride(element) }
            }
            LLVMLoad => Op::Load(Box::new(self.alias_tags(value))),
            LLVMStore => Op::Store(Box::new(self.alias_tags(value))),
            LLVMAtomicRMW => Op::AtomicRmw,
            LLVMAtomicCmpXchg => Op::CmpXchg,
            LLVMFence => Op::Fence,
            LLVMVAArg => Op::VaArg,
            LLVMCall | LLVMInvoke | LLVMCallBr => Op::Call(Box::new(self.call(value))),
            LLVMExtractElement => Op::ExtractElement,
            LLVMInsertElement => Op::InsertElement,
            LLVMShuffleVector => Op::ShuffleVector,
            LLVMExtractValue => Op::ExtractValue(indices()),
            LLVMInsertValue => Op::InsertValue(indices()),
            LLVMLandingPad => Op::LandingPad,
            LLVMCleanupRet | LLVMCatchRet | LLVMCatchPad | LLVMCleanupPad | LLVMCatchSwitch => Op::Funclet,
            LLVMRet => Op::Ret,
            LLVMBr => Op::Br,
            LLVMSwitch => Op::Switch(unsafe {
                (1..LLVMGetNumSuccessors(raw))
                    .map(|at| self.operand(LLVMGetSwitchCaseValue(raw, at)))
                    .collect()
            }),
            LLVMIndirectBr => Op::IndirectBr,
            LLVMResume => Op::Resume,
            LLVMUnreachable => Op::Unreachable,
            LLVMGetElementPtr | LLVMUserOp1 | LLVMUserOp2 => {
                unreachable!("read elsewhere, or internal to LLVM")
            }
        }
    }

    fn call(&mut self, value: Value) -> Call {
        let raw = value.raw;
        let callee = match self.operand(unsafe { LLVMGetCalledValue(raw) }) {
            Operand::Function(callee) => Some(&self.program[callee]),
            _ => None,
        };
        let declares_scope =
            callee.is_some_and(|callee| callee.is_intrinsic("experimental.noalias.scope.decl"));
        let (known, params) = (callee.map(|callee| callee.attributes), callee.map(|callee| callee.params));
        let tail_kind = value.is(LLVMIsACallInst).then(|| unsafe { LLVMGetTailCallKind(raw) });
        let must_tail = tail_kind == Some(LLVMTailCallKind::LLVMTailCallKindMustTail);
        Call {
            attributes: self.function_attributes(value, known.unwrap_or_default()),
            arguments: (0..unsafe { LLVMGetNumArgOperands(raw) } as usize)
                .map(|at| {
                    let known =
                        params.and_then(|params| params.get(at)).map(|param| self.program[param].attributes);
                    self.param_attributes(value, Position::Param(at), known.unwrap_or_default())
                })
                .collect(),
            fixed_arguments: unsafe { LLVMCountParamTypes(LLVMGetCalledFunctionType(raw)) } as usize,
            tail: must_tail || tail_kind == Some(LLVMTailCallKind::LLVMTailCallKindTail),
            must_tail,
            tags: self.alias_tags(value),
            declared_scope: declares_scope.then(|| self.scope_list(unsafe { LLVMGetOperand(raw, 0) })),
        }
    }
}

fn flags(value: Value) -> Flags {
    use LLVMOpcode::*;
    let (raw, mut flags) = (value.raw, Flags::default());
    unsafe {
        match value.opcode() {
            // The getters cast to `Instruction`, which answers for `trunc` too.
            LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMTrunc => {
                flags.no_signed_wrap = LLVMGetNSW(raw) != 0;
                flags.no_unsigned_wrap = LLVMGetNUW(raw) != 0;
            }
            LLVMGetElementPtr => {
                let bits = LLVMGEPGetNoWrapFlags(raw);
                flags.no_signed_wrap = bits & LLVMGEPFlagNUSW != 0;
                flags.no_unsigned_wrap = bits & LLVMGEPFlagNUW != 0;
            }
            LLVMUDiv | LLVMSDiv | LLVMLShr | LLVMAShr => flags.exact = LLVMGetExact(raw) != 0,
            LLVMOr => flags.disjoint = LLVMGetIsDisjoint(raw) != 0,
            LLVMZExt | LLVMUIToFP => flags.non_negative = LLVMGetNNeg(raw) != 0,
            LLVMICmp => flags.same_sign = LLVMGetICmpSameSign(raw) != 0,
            LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg => {
                flags.volatile = LLVMGetVolatile(raw) != 0;
                flags.atomic = LLVMIsAtomic(raw) != 0;
                // The largest alignment, 2^32, reads as 0.
                flags.alignment_log2 = LLVMGetAlignment(raw).trailing_zeros() as u8;
            }
            LLVMAlloca => flags.alignment_log2 = LLVMGetAlignment(raw).trailing_zeros() as u8,
            _ => {}
        }
    }
    flags
}
