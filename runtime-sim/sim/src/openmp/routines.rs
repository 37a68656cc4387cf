//! The `omp_*` functions that read and change settings.
//!
//! flang's `omp_lib` module binds to the C names. Code that declares a function itself calls the name with an
//! underscore after it, and passes addresses.

use std::rc::Rc;

use super::settings::{self, Controls, MONOTONIC};
use super::task::FINAL;
use super::team::Member;
use super::{RUNTIME, begin_query};
use crate::engine::{cores, stand_ins, time};
use crate::threads;

pub fn stand_in(name: &str) -> Option<u64> {
    let with_arguments = stand_ins! { name;
        "omp_set_num_threads" => set_threads,
        "omp_set_num_threads_" => set_threads_at,
        "omp_set_dynamic" => set_dynamic,
        "omp_set_dynamic_" => set_dynamic_at,
        "omp_set_nested" => set_nested,
        "omp_set_nested_" => set_nested_at,
        "omp_set_max_active_levels" => set_max_active_levels,
        "omp_set_max_active_levels_" => set_max_active_levels_at,
        "omp_set_schedule" => set_schedule,
        "omp_get_ancestor_thread_num" => ancestor_number,
        "omp_get_team_size" => ancestor_team_size,
    };
    with_arguments.or(stand_ins! { name.strip_suffix('_').unwrap_or(name);
        "__kmpc_global_thread_num" => global_number,
        "omp_get_thread_num" => number,
        "omp_get_num_threads" => team_size,
        "omp_get_max_threads" => max_threads,
        "omp_get_num_procs" => processors,
        "omp_in_parallel" => is_in_parallel,
        "omp_in_final" => is_in_final,
        "omp_in_explicit_task" => is_in_explicit_task,
        "omp_get_dynamic" => is_dynamic,
        "omp_get_nested" => is_nested,
        "omp_get_level" => level,
        "omp_get_active_level" => active_level,
        "omp_get_max_active_levels" => max_active_levels,
        "omp_get_supported_active_levels" => unlimited,
        "omp_get_thread_limit" => thread_limit,
        "omp_get_cancellation" => can_cancel,
        "omp_get_max_task_priority" => max_task_priority,
        "omp_get_schedule" => get_schedule,
        "omp_get_wtime" => seconds,
        "omp_get_wtick" => tick,
        // The host is the only device, with one team and no places.
        "omp_get_num_teams" | "omp_is_initial_device" => one,
        "omp_get_team_num" | "omp_get_num_devices" | "omp_get_device_num" | "omp_get_initial_device" => zero,
        "omp_get_default_device" | "omp_get_proc_bind" | "omp_get_num_places" => zero,
        "omp_get_partition_num_places" => zero,
        "omp_get_place_num" => minus_one,
        "__kmpc_push_proc_bind" | "__kmpc_begin" | "__kmpc_end" | "__kmpc_scope" | "__kmpc_end_scope" => zero,
        "omp_pause_resource" | "omp_pause_resource_all" | "kmp_set_blocktime" => zero,
    })
}

/// Defines functions that return an `int` about the running member.
macro_rules! queries {
    ($member:ident; $($visibility:vis $name:ident => $value:expr,)*) => {$(
        $visibility extern "C" fn $name() -> i32 {
            #[allow(unused_variables)]
            let $member = begin_query();
            $value
        }
    )*};
}

queries! { member;
    pub zero => 0,
    one => 1,
    minus_one => -1,
    unlimited => i32::MAX,
    global_number => threads::current() as i32,
    number => member.number as i32,
    team_size => member.team.size as i32,
    max_threads => member.task().controls.get().threads,
    processors => cores::count() as i32,
    is_in_parallel => (member.team.active_level > 0).into(),
    is_in_final => (member.task().flags & FINAL != 0).into(),
    is_in_explicit_task => member.task().code.is_some().into(),
    is_dynamic => member.task().controls.get().is_dynamic.into(),
    is_nested => (member.task().controls.get().max_active_levels > 1).into(),
    level => member.team.level,
    active_level => member.team.active_level,
    max_active_levels => member.task().controls.get().max_active_levels,
    thread_limit => RUNTIME.with(|runtime| runtime.settings.thread_limit),
    can_cancel => RUNTIME.with(|runtime| runtime.settings.can_cancel).into(),
    max_task_priority => RUNTIME.with(|runtime| runtime.settings.max_task_priority),
}

/// Defines each setter for a value, and for its address.
macro_rules! setters {
    ($controls:ident, $value:ident; $($name:ident, $by_address:ident => $change:expr,)*) => {$(
        extern "C" fn $name($value: i32) {
            change(|$controls| $change);
        }

        extern "C" fn $by_address(value: &i32) {
            $name(*value);
        }
    )*};
}

setters! { controls, value;
    set_threads, set_threads_at => controls.threads = value.max(1),
    set_dynamic, set_dynamic_at => controls.is_dynamic = value != 0,
    set_nested, set_nested_at => controls.max_active_levels = if value == 0 { 1 } else { i32::MAX },
    set_max_active_levels, set_max_active_levels_at => if value >= 0 { controls.max_active_levels = value },
}

fn change(edit: impl FnOnce(&mut Controls)) {
    let task = begin_query().task();
    let mut controls = task.controls.get();
    edit(&mut controls);
    task.controls.set(controls);
}

extern "C" fn set_schedule(kind: i32, chunk: i32) {
    let is_known = (settings::STATIC..=settings::AUTO).contains(&(kind & !MONOTONIC));
    let chunk = if kind & !MONOTONIC == settings::AUTO { 0 } else { chunk.max(0) };
    change(|it| (it.schedule, it.chunk) = if is_known { (kind, chunk) } else { (settings::STATIC, 0) });
}

extern "C" fn get_schedule(kind: &mut i32, chunk: &mut i32) {
    let controls = begin_query().task().controls.get();
    *kind = controls.schedule;
    *chunk = controls.chunk.max((*kind & !MONOTONIC != settings::STATIC).into());
}

fn ancestor(level: i32) -> Option<Rc<Member>> {
    let mut outwards = std::iter::successors(Some(begin_query()), |member| member.team.parent.clone());
    outwards.find(|member| member.team.level == level)
}

extern "C" fn ancestor_number(level: i32) -> i32 {
    ancestor(level).map_or(-1, |member| member.number as i32)
}

extern "C" fn ancestor_team_size(level: i32) -> i32 {
    ancestor(level).map_or(-1, |member| member.team.size as i32)
}

extern "C" fn seconds() -> f64 {
    begin_query();
    time::now(libc::CLOCK_MONOTONIC) as f64 * 1e-9
}

extern "C" fn tick() -> f64 {
    begin_query();
    time::nanos_a_cycle().max(1.0) * 1e-9
}
