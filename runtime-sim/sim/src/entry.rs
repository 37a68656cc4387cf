//! The function at which a program starts, and its arguments.

use std::ffi::OsString;

use kerf_ir::llvm::{Handles, Module};
use kerf_ir::{FuncId, ParamId, Program, TypeKind};

use crate::Error;
use crate::engine::{START, StartWord};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parameter {
    Integer { bits: u32 },
    Float,
    Double,
    Pointer,
}

/// `argc`, `argv` and `envp`.
const OF_MAIN: [Parameter; 3] = [Parameter::Integer { bits: 32 }, Parameter::Pointer, Parameter::Pointer];

pub struct Entry {
    function: FuncId,
    name: String,
    parameters: Vec<Parameter>,
}

impl Entry {
    pub fn find(program: &Program, name: &str) -> Result<Self, Error> {
        let refuse = |reason: &str| Error::Entry { name: name.into(), reason: reason.into() };
        let function = program.function_named(name).filter(|&function| program[function].has_body());
        let function = function.ok_or_else(|| refuse("the program defines no such function"))?;
        let parameter = |id: ParamId| match program[program[id].ty].kind {
            _ if program[id].attributes.byval.is_some() => None,
            TypeKind::Int { bits: bits @ ..=64 } => Some(Parameter::Integer { bits }),
            TypeKind::Float { bits: 32 } => Some(Parameter::Float),
            TypeKind::Float { bits: 64 } => Some(Parameter::Double),
            TypeKind::Pointer { .. } => Some(Parameter::Pointer),
            _ => None,
        };
        let parameters: Option<_> = program[function].params.iter().map(parameter).collect();
        let parameters = parameters.ok_or_else(|| refuse("its parameters must be numbers or pointers"))?;
        let is_used = |param: ParamId| {
            program[function]
                .insts
                .iter()
                .any(|inst| program[inst].operands.contains(&kerf_ir::Operand::Param(param)))
        };
        let mut pointers =
            program[function].params.iter().filter(|&param| program[program[param].ty].is_pointer());
        if program.pointer_bytes < 8 && !program[function].attributes.optnone && pointers.any(is_used) {
            return Err(refuse("32-bit firmware can be given only numbers"));
        }
        Ok(Self { function, name: name.into(), parameters })
    }

    /// Defines [`START`], which passes its words to the entry and returns the exit status.
    pub fn add_start<'c>(&self, module: &Module<'c>, program: &Program, handles: &Handles<'c>) {
        let context = module.context();
        let (status, word, builder) = (context.int_type(32), context.int_type(64), context.builder());
        let start = module.add_function(START, status.function(&[context.pointer_type()]));
        builder.position_at_end(start.append_block(""));
        let entry = handles.functions[self.function];
        let arguments: Vec<_> = (0..)
            .zip(entry.params())
            .map(|(at, param)| {
                builder.load(param.ty(), builder.element(word, start.params()[0], word.int(at)))
            })
            .collect();
        let result = builder.call(entry, &arguments);
        let returns_integer = program[program[self.function].returns].int_bits().is_some();
        builder.ret(Some(if returns_integer { builder.resize(result, status) } else { status.zero() }));
    }

    /// A function shaped like `main` is called like it. Any other takes one argument for each parameter.
    pub fn words(&self, argv: &[OsString]) -> Result<Vec<StartWord>, Error> {
        let count = self.parameters.len();
        if OF_MAIN.starts_with(&self.parameters) && (count != 1 || self.name == "main") {
            return Ok(vec![StartWord::Bits(argv.len() as u64), StartWord::Argv, StartWord::Environment]);
        }
        let refuse = |reason| Error::Entry { name: self.name.clone(), reason };
        let given = argv.len().saturating_sub(1);
        if given != count {
            return Err(refuse(format!(
                "it needs one argument for each of its {count} parameters, not {given}"
            )));
        }
        let word = |(position, parameter): (usize, &Parameter)| {
            let text = argv[position].to_string_lossy();
            let (bits, wanted) = match *parameter {
                Parameter::Pointer => return Ok(StartWord::Argument(position)),
                Parameter::Integer { bits } => {
                    (parse_integer(&text, bits), format!("an integer of {bits} bits"))
                }
                Parameter::Float => (text.parse().ok().map(|x: f32| x.to_bits().into()), "a number".into()),
                Parameter::Double => (text.parse().ok().map(f64::to_bits), "a number".into()),
            };
            bits.map(StartWord::Bits)
                .ok_or_else(|| refuse(format!("argument {position}, `{text}`, is not {wanted}")))
        };
        (1..).zip(&self.parameters).map(word).collect()
    }
}

/// Signed or unsigned, since the IR does not say.
fn parse_integer(text: &str, bits: u32) -> Option<u64> {
    let value = text.parse::<i128>().ok().filter(|value| (-1 << (bits - 1)..1 << bits).contains(value))?;
    Some((value & ((1 << bits) - 1)) as u64)
}
