//! Watching a run from inside.

use kerf_ir::llvm::{Module, Value};

use crate::engine;

/// Lives in the child process, so only what [`Observer::finish`] returns reaches the caller. It may
/// allocate freely: its memory is the host's, not the program's.
pub trait Observer {
    /// The program has called [`event_function`] with these arguments.
    fn event(&mut self, site: u64, first: u64, second: u64);

    /// The program or a library has been given a block of the heap.
    fn allocated(&mut self, address: u64, bytes: u64);

    /// `realloc` frees and then allocates, even when the block stays where it is.
    fn freed(&mut self, address: u64, bytes: u64);

    /// The library call in progress has read these bytes. Its own frames may be left out.
    fn library_read(&mut self, address: u64, bytes: u64);

    fn library_wrote(&mut self, address: u64, bytes: u64);

    /// A system call has used a file.
    fn used(&mut self, _resource: Resource, _how: Use) {}

    /// A library has done something whose accesses cannot be reported.
    fn missed(&mut self, what: &str);

    /// Called when the program exits, and not when it fails.
    fn finish(&mut self) -> serde_json::Value;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Resource {
    /// Standard output and error, which may be one file.
    Output,
    /// The position in an open file.
    Descriptor(u64),
    /// The contents of a file, by its device and number.
    File(u64, u64),
    Path(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Look,
    Read,
    Write,
    /// A position moves, and whether for input.
    Advance(bool),
    /// A descriptor now stands for another file.
    Renew,
}

/// The function `void (i64, i64, i64)` through which added code calls [`Observer::event`].
pub fn event_function<'c>(module: &Module<'c>) -> Value<'c> {
    let context = module.context();
    module.declare(engine::EVENT, context.void_type().function(&[context.int_type(64); 3]))
}

#[cfg(test)]
mod tests {
    use kerf_ir::Op;
    use kerf_ir::llvm::{Context, Opcode};
    use kerf_machine::Machine;
    use serde_json::json;

    use super::*;
    use crate::{Launch, Options, prepare, prepare_with};

    struct Log(Vec<serde_json::Value>);

    impl Observer for Log {
        fn event(&mut self, _: u64, address: u64, _: u64) {
            self.0.push(json!(["store", address]));
        }

        fn allocated(&mut self, address: u64, bytes: u64) {
            self.0.push(json!(["allocated", address, bytes]));
        }

        fn freed(&mut self, address: u64, bytes: u64) {
            self.0.push(json!(["freed", address, bytes]));
        }

        fn library_read(&mut self, _: u64, _: u64) {}

        fn library_wrote(&mut self, _: u64, _: u64) {}

        fn missed(&mut self, what: &str) {
            self.0.push(json!(["missed", what]));
        }

        fn finish(&mut self) -> serde_json::Value {
            json!(self.0)
        }
    }

    const PROGRAM: &str = r#"
        @text = constant [4 x i8] c"abc\00"
        declare ptr @strdup(ptr)
        declare void @free(ptr)
        define i32 @main() {
          %copy = call ptr @strdup(ptr @text)
          store i8 0, ptr %copy
          call void @free(ptr %copy)
          ret i32 0
        }"#;

    #[test]
    fn sees_added_code_and_the_heap_at_no_cost() {
        let (context, options, launch) = (Context::default(), Options::default(), Launch::default());
        let machine = Machine::load("mcu", &[]).unwrap();
        let module = context.parse(PROGRAM.as_bytes(), "test").unwrap();
        let plain = prepare(module.clone(), &machine, &options).unwrap().run(&launch).unwrap();
        let watched = prepare_with(module, &machine, &options, |module, program, handles| {
            let (builder, word) = (context.builder(), context.int_type(64));
            let store = program.insts.iter().find(|(_, inst)| matches!(inst.op, Op::Store(_))).unwrap().0;
            builder.position_before(handles.insts[store]);
            let address = builder.cast(Opcode::LLVMPtrToInt, handles.insts[store].operands()[1], word);
            builder.call(event_function(module), &[word.zero(), address, word.zero()]);
        });
        let (run, log) = watched.unwrap().run_observed(&launch, &mut Log(Vec::new())).unwrap();
        let log = log.unwrap();
        let block = &log[0][1];
        assert_eq!(log, json!([["allocated", block, 4], ["store", block], ["freed", block, 4]]));
        assert_eq!(run.cycles, plain.cycles);
    }
}
