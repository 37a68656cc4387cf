//! Calls: conventions, variable arguments, the host's C library, and instructions that only a processor feels.

use kerf_ir::llvm::{Opcode, Position, Value};
use kerf_ir::{FuncId, InstId, Operand};

use super::{Narrowing, Outcome};
use crate::engine::{NARROW_FORMAT, ROUTE};
use crate::instrument::call_named;

/// Where a caller leaves the address of its variable arguments.
const ARGUMENTS: &str = "kerf.arguments";

/// The library functions that take or return pointers, and follow them only to bytes and numbers of one size
/// on every target.
const PORTABLE: &str = "
    aligned_alloc atof atoi atol bcmp bzero calloc free frexp frexpf frexpl malloc memchr memcmp memcpy memmove
    memset modf modff modfl puts realloc strcasecmp strcat strchr strcmp strcpy strcspn strdup strlen strncasecmp
    strncat strncmp strncpy strnlen strpbrk strrchr strspn strstr";

/// The functions of libm that have a twin for `long double`, whose name ends in `l`.
const MATHEMATICS: &str = "
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim
    floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround
    modf nearbyint nextafter pow remainder rint round scalbln scalbn sin sinh sqrt tan tanh tgamma trunc";

/// The position of the format of each function that prints by one.
fn format_position(name: &str) -> Option<usize> {
    ["printf", "sprintf", "snprintf"].iter().position(|&known| known == name)
}

/// Whether the assembly only orders accesses or masks interrupts, of which the simulator has none.
pub fn is_idle_assembly(text: &str) -> bool {
    const IDLE: [&str; 8] = ["cpsid", "cpsie", "dmb", "dsb", "fence", "fence.i", "isb", "nop"];
    const MASKS: [&str; 6] = ["basepri", "faultmask", "ipsr", "mie", "mstatus", "primask"];
    text.to_lowercase().split(['\n', ';']).all(|statement| {
        let mut words = statement.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        words.next().is_none_or(|first| {
            let moves = ["mrs", "msr"].contains(&first) || first.starts_with("csr");
            IDLE.contains(&first) || moves && words.any(|word| MASKS.contains(&word))
        })
    })
}

impl<'c> Narrowing<'_, 'c> {
    pub(super) fn function(&self, id: FuncId) {
        let (function, handle) = (&self.program[id], self.handles.functions[id]);
        if function.intrinsic().is_none() {
            handle.use_c_convention();
            ["interrupt", "use-soft-float"]
                .iter()
                .for_each(|name| handle.remove_attribute(Position::Function, name));
            self.copy_bytes(handle, function.params.iter().map(|param| self.program[param].attributes.byval));
        }
        // Arm's `long double` is a `double`, which the host's function for one would misread.
        let is_mathematics = |stem: &&str| MATHEMATICS.split_whitespace().any(|known| known == *stem);
        if let Some(twin) = function.name.strip_suffix('l').filter(is_mathematics)
            && !function.has_body()
            && !self.has_quads()
        {
            handle.replace_uses_with(self.module.declare(twin, handle.symbol_type()));
        }
    }

    /// Whether a `long double` has 128 bits.
    fn has_quads(&self) -> bool {
        self.program.triple.starts_with("riscv")
    }

    fn copy_bytes(&self, owner: Value<'c>, sizes: impl Iterator<Item = Option<u64>>) {
        for (position, bytes) in sizes.enumerate() {
            bytes.inspect(|&bytes| {
                owner.pass_by_value(position, self.module.context().int_type(8).array(bytes))
            });
        }
    }

    pub(super) fn call(&self, id: InstId) -> Outcome {
        let (program, builder, inst) = (self.program, &self.builder, &self.program[id]);
        let handle = self.handles.insts[id];
        let (operands, is_plain) = (handle.operands(), handle.opcode() == Opcode::LLVMCall);
        let called = inst.called().expect("the instruction is a call");
        let nothing = || self.replace(id, handle.is_used().then(|| handle.ty().zero()));
        builder.position_before(handle);
        if let Some(text) = program.assembly(id) {
            return if is_plain && is_idle_assembly(text) { nothing() } else { Outcome::Kept };
        }
        let callee = program.callee(id).map(|callee| &program[callee]);
        let is = |family| callee.is_some_and(|callee| callee.is_intrinsic(family));
        let is_nop = is("arm.hint") && program.int(inst.operands[0]) == Some(0);
        if is_nop || ["arm.dmb", "arm.dsb", "arm.isb", "va_end"].into_iter().any(is) {
            return nothing();
        }
        if is("ptrmask") {
            return self.replace(
                id,
                Some(self.widen(builder.binary(Opcode::LLVMAnd, self.narrow(operands[0]), operands[1]))),
            );
        }
        if is("va_start") || is("va_copy") {
            let list = match is("va_start") {
                true => self.received_arguments(handle),
                false => builder.load(self.half, operands[1]),
            };
            builder.position_before(handle);
            builder.store(list, operands[0]);
            return nothing();
        }
        match callee {
            Some(callee) if callee.intrinsic().is_some() => Outcome::Kept,
            Some(callee) if !callee.has_body() && !callee.is_hook() => self.library_call(id, &callee.name),
            _ => {
                let passing = &inst.call().expect("the instruction is a call").arguments;
                handle.use_c_convention();
                self.copy_bytes(handle, passing.iter().map(|passing| passing.byval));
                self.leave_arguments(id);
                if matches!(called, Operand::Inst(_) | Operand::Param(_)) {
                    self.call_code(handle);
                }
                Outcome::Kept
            }
        }
    }

    /// Makes an indirect call's pointer one to code, before the tracer is asked where it leads.
    fn call_code(&self, call: Value<'c>) {
        let last = call.operands().len() - 1;
        let called = call.operands()[last];
        let is_routed = called.named_callee().is_some_and(|callee| callee.name() == ROUTE);
        let (user, position) = if is_routed { (called, 0) } else { (call, last) };
        self.builder.position_before(user);
        user.set_operand(position, self.as_code(user.operands()[position]));
    }

    fn argument_slot(&self) -> Value<'c> {
        self.module.global(ARGUMENTS).unwrap_or_else(|| {
            let slot = self.module.add_global(ARGUMENTS, self.half);
            slot.set_initializer(self.half.zero());
            slot
        })
    }

    fn at_entry(&self, inst: Value<'c>) {
        self.builder.position_before(inst.block().function().blocks()[0].first_insertion_point());
    }

    fn received_arguments(&self, start: Value<'c>) -> Value<'c> {
        self.at_entry(start);
        self.builder.load(self.half, self.argument_slot())
    }

    /// Lays a call's variable arguments out as both targets do: in words, from an even one if they take two.
    fn leave_arguments(&self, id: InstId) {
        let (program, builder, inst) = (self.program, &self.builder, &self.program[id]);
        let handle = self.handles.insts[id];
        let Some(fixed) = handle.fixed_arguments() else { return };
        let (mut end, mut places) = (0u64, Vec::new());
        for (&argument, passing) in
            inst.arguments().iter().zip(&inst.call().expect("it is a call").arguments).skip(fixed)
        {
            let ty = program.type_of(argument);
            let scalar = match ty.kind {
                kerf_ir::TypeKind::Array { element, .. } => &program[element],
                _ => ty,
            };
            let is_wide =
                if passing.byval.is_some() { passing.alignment_log2 >= 3 } else { scalar.bytes >= Some(8) };
            let start = end.next_multiple_of(if is_wide { 8 } else { 4 });
            end = start + passing.byval.or(ty.bytes).unwrap_or(0);
            places.push((ty, passing.byval, start));
        }
        self.at_entry(handle);
        let buffer = builder.alloca(self.word.array(end.div_ceil(8))).aligned(8);
        builder.position_before(handle);
        for (value, (ty, byval, start)) in handle.operands().into_iter().skip(fixed).zip(places) {
            let place = builder.moved(buffer, self.word.int(start));
            match byval {
                Some(bytes) => _ = builder.memcpy(place, value, self.word.int(bytes)),
                None => self.store(ty, value, place),
            }
        }
        builder.store(self.narrow(buffer), self.argument_slot());
        if handle.opcode() == Opcode::LLVMCall {
            handle.set_must_tail(false);
        }
    }

    /// The host's function takes 64 bits where the target has `long` or `size_t`, and ignores them for `int`.
    fn library_call(&self, id: InstId, name: &str) -> Outcome {
        let (program, builder, inst) = (self.program, &self.builder, &self.program[id]);
        let handle = self.handles.insts[id];
        let mut types =
            inst.arguments().iter().map(|&argument| program.type_of(argument)).chain([&program[inst.ty]]);
        let only_numbers = types.all(|ty| {
            ty.is_void()
                || ty.int_bits().is_some()
                || matches!(ty.kind, kerf_ir::TypeKind::Float { bits: ..=64 })
        });
        let format = format_position(name).filter(|&position| position < inst.arguments().len());
        let is_portable =
            only_numbers || format.is_some() || PORTABLE.split_whitespace().any(|known| known == name);
        if !is_portable || handle.opcode() != Opcode::LLVMCall {
            return Outcome::Refused(format!(
                "`{name}` is undefined, and the host's cannot stand in for it in IR for {}; add its source",
                program.triple
            ));
        }
        let operands = handle.operands();
        let widened = |&value: &Value<'c>| {
            if value.ty() == self.half { builder.resize_signed(value, self.word) } else { value }
        };
        let mut arguments: Vec<_> = operands[..inst.arguments().len()].iter().map(widened).collect();
        if let Some(position) = format {
            let given = [arguments[position], self.word.int(self.has_quads().into())];
            arguments[position] = call_named(self.module, builder, NARROW_FORMAT, given[0].ty(), &given);
        }
        let signature = match format {
            Some(_) => handle.ty().variadic_function(),
            None => handle.ty().function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>()),
        };
        let result = builder.call_pointer(signature, operands[operands.len() - 1], &arguments);
        self.replace(id, handle.is_used().then_some(result))
    }
}
