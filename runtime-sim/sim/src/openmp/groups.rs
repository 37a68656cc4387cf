//! Taskgroups, and the reductions over their tasks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::scheduling::help_until;
use super::{Location, begin, begin_query};
use crate::engine::program::{self, Block};
use crate::engine::{Callback, cores, stand_ins};
use crate::layout::Slot;
use crate::threads::{Word, cost};

const COPY_ALIGNMENT: u64 = 64;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_taskgroup" => begin_group,
        "__kmpc_end_taskgroup" | "__kmpc_task_reduction_modifier_fini" => end_group,
        "__kmpc_taskred_init" => declare_reductions,
        "__kmpc_taskred_modifier_init" => begin_group_with_reductions,
        "__kmpc_task_reduction_get_th_data" => own_copy,
    }
}

pub struct Group {
    outer: Option<Rc<Group>>,
    /// The number of the task that waits at its end.
    pub owner: u64,
    pub unfinished: Cell<usize>,
    pub cancelled: Cell<bool>,
    reductions: RefCell<Vec<Reduction>>,
    pub word: Word,
}

impl Group {
    fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |group| group.outer.as_deref())
    }

    pub fn is_cancelled(&self) -> bool {
        super::RUNTIME.with(|runtime| runtime.settings.can_cancel)
            && self.outwards().any(|it| it.cancelled.get())
    }
}

/// As the program describes it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Item {
    shared: u64,
    original: u64,
    bytes: u64,
    initialise: Option<Callback>,
    destroy: Option<Callback>,
    combine: Callback,
    flags: u32,
}

struct Reduction {
    item: Item,
    /// By the number of the member that has needed one, each with the place of that thread's own variables.
    copies: BTreeMap<usize, (Block, u64)>,
}

pub extern "C" fn begin_group() {
    let task = begin_query().task();
    let (unfinished, cancelled, reductions) = Default::default();
    let outer = task.group.take();
    let group = Group { outer, owner: task.number, unfinished, cancelled, reductions, word: Word::new() };
    task.group.replace(Some(Rc::new(group)));
}

fn innermost() -> Rc<Group> {
    let group = super::member().task().group.borrow().clone();
    group.unwrap_or_else(|| program::crash("used an OpenMP taskgroup outside any"))
}

pub extern "C" fn end_group() {
    let member = begin(|keys| keys.query);
    let (task, group) = (member.task(), innermost());
    group.word.touch();
    help_until(&member, Some(&task), "a taskgroup", || group.unfinished.get() == 0);
    for Reduction { item, copies } in group.reductions.take() {
        for (copy, locals) in copies.into_values() {
            // clang keeps a section's length in a variable of each thread that has run one of the tasks.
            let own: u64 = program::read(Slot::THREAD_LOCALS.address());
            program::write(Slot::THREAD_LOCALS.address(), locals);
            item.combine.call([item.shared, copy.address]);
            item.destroy.inspect(|destroy| _ = destroy.call([copy.address]));
            program::write(Slot::THREAD_LOCALS.address(), own);
            copy.free();
        }
    }
    task.group.replace(group.outer.clone());
}

/// The program only passes the result on to [`own_copy`], which finds the group by itself.
extern "C" fn declare_reductions(_: i32, count: i32, items: u64) -> u64 {
    begin_query();
    let item = |at| program::read(items + at * size_of::<Item>() as u64);
    let reductions = (0..count as u64).map(|at| Reduction { item: item(at), copies: BTreeMap::new() });
    innermost().reductions.borrow_mut().extend(reductions);
    items
}

/// Each thread's tasks reduce into that thread's own variable, and the construct combines those.
extern "C" fn begin_group_with_reductions(_: Location, thread: i32, _: i32, count: i32, items: u64) -> u64 {
    begin_group();
    declare_reductions(thread, count, items)
}

/// `variable` is the shared one, or any thread's copy of it.
extern "C" fn own_copy(_: i32, _: u64, variable: u64) -> u64 {
    let member = begin_query();
    if member.team.size == 1 {
        return variable;
    }
    for group in innermost().outwards() {
        group.word.touch();
        let mut reductions = group.reductions.borrow_mut();
        let is_it = |it: &&mut Reduction| {
            it.item.shared == variable || it.copies.values().any(|(copy, _)| copy.address == variable)
        };
        let Some(Reduction { item, copies }) = reductions.iter_mut().find(is_it) else { continue };
        if let Some((copy, _)) = copies.get(&member.number) {
            return copy.address;
        }
        // libomp pads a copy too, which hides that clang gives a section of constant length one element's size.
        let (item, copy) = (*item, Block::new(item.bytes.next_multiple_of(COPY_ALIGNMENT), COPY_ALIGNMENT));
        copies.insert(member.number, (copy, program::read(Slot::THREAD_LOCALS.address())));
        drop(reductions);
        cost::work(super::keys().task_create);
        program::zero(copy.address, item.bytes);
        let original = if item.original == 0 { item.shared } else { item.original };
        item.initialise.inspect(|initialise| _ = initialise.call([copy.address, original]));
        cores::settle();
        return copy.address;
    }
    program::crash("a task is `in_reduction` of a variable that no enclosing construct reduces")
}
