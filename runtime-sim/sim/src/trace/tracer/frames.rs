//! The stack of activations, and the position of each.
//!
//! Exceptions and `longjmp` end activations without a word. So whatever resumes one names it by its slot,
//! and those above it are ended then. A caller that made a `musttail` call stays until its callee leaves.

use std::ops::Range;
use std::rc::Rc;

use kerf_ir::control::LoopForest;
use kerf_ir::{BlockId, FuncId, InstId};

use crate::layout;
use crate::trace::Subject;
use crate::trace::history::History;
use crate::trace::observations::Storage;
use crate::trace::position::{Activation, Iteration, Position};
use crate::trace::shadow::Shadow;

pub struct Frame {
    /// Of the access or call that it is making.
    pub position: Position,
    /// It is the hook, or was called from it.
    pub in_hook: bool,
    /// The time of the outermost library call that it is a callback of.
    pub library_call: Option<u64>,
    pub locals: Vec<(Range<u64>, Storage)>,
    born: u64,
    /// The address of its return address.
    slot: u64,
    /// Its part of the stack, `byval` copies included. The start is 0 unless it is making a call.
    memory: Range<u64>,
}

pub struct Frames<'a> {
    subject: &'a Subject,
    /// The first stands for the engine, which calls the constructors and the entry.
    stack: Vec<Frame>,
    clock: u64,
}

impl Frame {
    fn new(depth: usize, slot: u64, born: u64) -> Self {
        Self {
            position: Position {
                activation: Activation::new(depth),
                iteration: None,
                inst: InstId(0),
                time: born,
                interrupted: false,
            },
            in_hook: false,
            library_call: None,
            locals: Vec::new(),
            born,
            slot,
            memory: 0..slot,
        }
    }
}

impl<'a> Frames<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self { subject, stack: vec![Frame::new(0, u64::MAX, 0)], clock: 1 }
    }

    pub fn now(&self) -> u64 {
        self.clock
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn top(&self) -> &Frame {
        &self.stack[self.stack.len() - 1]
    }

    fn top_mut(&mut self) -> &mut Frame {
        self.stack.last_mut().expect("the engine's frame stays")
    }

    pub fn position(&self, depth: usize) -> &Position {
        &self.stack[depth].position
    }

    pub fn is_outside_program(&self) -> bool {
        self.stack.len() == 1
    }

    /// The frame that an address of the stack lies in or, if that is a library's, the one that called it.
    pub fn owner(&self, address: u64) -> &Frame {
        match self.top() {
            top if address < top.memory.end => top,
            _ => &self.stack[self.stack.partition_point(|frame| address < frame.memory.end).max(1) - 1],
        }
    }

    /// When the frame that holds an address of the stack began. `None` for a library's frame, which begins
    /// and ends within one instruction.
    pub fn birth(&self, address: u64) -> Option<u64> {
        Some(self.owner(address)).filter(|frame| frame.memory.contains(&address)).map(|frame| frame.born)
    }

    /// The innermost activation starts an access or a call.
    pub fn begin(&mut self, inst: InstId) {
        let time = self.tick();
        let top = self.top_mut();
        (top.position.inst, top.position.time, top.memory.start) = (inst, time, 0);
        top.position.interrupted = false;
    }

    pub fn set_stack_pointer(&mut self, address: u64) {
        self.top_mut().memory.start = address;
    }

    pub fn add_local(&mut self, range: Range<u64>, storage: Storage, reused: bool) {
        let top = self.top_mut();
        top.memory.end = top.memory.end.max(range.end);
        // The stack grows down, so what lay lower has been given back.
        while reused && top.locals.last().is_some_and(|(old, _)| old.start < range.end) {
            top.locals.pop();
        }
        top.locals.push((range, storage));
    }

    pub fn enter(&mut self, function: FuncId, slot: u64, return_address: u64) {
        let born = self.tick();
        let is_calling = self.top().memory.start != 0;
        self.top_mut().position.interrupted = !is_calling;
        let (caller, is_callback) = (self.top(), is_calling && !layout::CODE.contains(&return_address));
        let frame = Frame {
            in_hook: caller.in_hook || self.subject.program[function].is_hook(),
            library_call: caller.library_call.or(is_callback.then_some(caller.position.time)),
            ..Frame::new(self.stack.len(), slot, born)
        };
        self.stack.push(frame);
    }

    pub fn leave(&mut self, slot: u64, shadow: &mut Shadow<History>) {
        self.unwind_to(slot, shadow);
        while self.top().slot == slot {
            self.pop(shadow);
        }
    }

    /// The activation with this slot is in `block`, having come `along_edge` or back from a call.
    pub fn resume(&mut self, slot: u64, block: BlockId, along_edge: bool, shadow: &mut Shadow<History>) {
        self.unwind_to(slot, shadow);
        let loops = &self.subject.control(self.subject.program[block].function).loops;
        let time = self.tick();
        self.set_stack_pointer(0);
        let iteration = &mut self.top_mut().position.iteration;
        while let Some(left) = iteration.take_if(|iteration| !loops.contains(iteration.id, block)) {
            *iteration = left.outer.clone();
        }
        match iteration {
            Some(last) if along_edge && loops[last.id].header == block => {
                *last = Rc::new(Iteration { index: last.index + 1, outer: last.outer.clone(), ..**last });
            }
            _ => *iteration = enter_loops(loops, loops.innermost(block), iteration.take(), time),
        }
    }

    fn unwind_to(&mut self, slot: u64, shadow: &mut Shadow<History>) {
        while self.top().slot != slot && !self.is_outside_program() {
            self.pop(shadow);
        }
    }

    fn pop(&mut self, shadow: &mut Shadow<History>) {
        let frame = self.stack.pop().expect("the engine's frame stays");
        // Its `byval` copies lie in the caller's frame, where other calls will put their arguments.
        if frame.memory.end > frame.slot {
            shadow.forget(frame.slot..frame.memory.end);
        }
        frame.position.activation.end(&self.top().position);
    }
}

/// The first iteration of `inner`, and of each loop around it that `running` does not cover.
fn enter_loops(
    loops: &LoopForest,
    inner: Option<kerf_ir::control::LoopId>,
    running: Option<Rc<Iteration>>,
    entered: u64,
) -> Option<Rc<Iteration>> {
    let Some(id) = inner.filter(|&id| running.as_ref().is_none_or(|running| running.id != id)) else {
        return running;
    };
    let outer = enter_loops(loops, loops[id].parent, running, entered);
    Some(Rc::new(Iteration { id, outer, depth: loops[id].depth, entered, index: 0 }))
}
