//! The `OMP_*` variables of the program's environment.

use std::ffi::OsString;

use kerf_machine::Machine;

use crate::Error;

/// The values of `omp_sched_t`.
pub const STATIC: i32 = 1;
pub const DYNAMIC: i32 = 2;
pub const GUIDED: i32 = 3;
pub const AUTO: i32 = 4;
pub const MONOTONIC: i32 = i32::MIN;

/// The settings that each task inherits and may change.
#[derive(Clone, Copy)]
pub struct Controls {
    pub threads: i32,
    pub is_dynamic: bool,
    pub max_active_levels: i32,
    pub schedule: i32,
    /// 0 for the schedule's default.
    pub chunk: i32,
}

#[derive(Clone)]
pub struct Settings {
    pub controls: Controls,
    pub threads_by_level: Vec<i32>,
    pub thread_limit: i32,
    pub can_cancel: bool,
    pub max_task_priority: i32,
    pub stack_bytes: u64,
}

struct Environment<'a>(&'a [OsString]);

impl Environment<'_> {
    fn get<T>(
        &self,
        name: &'static str,
        wanted: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let prefix = format!("{name}=");
        let mut values =
            self.0.iter().filter_map(|entry| Some(entry.to_str()?.strip_prefix(&prefix)?.trim()));
        let parse = |value: &str| {
            parse(&value.to_lowercase()).ok_or_else(|| Error::Variable { name, value: value.into(), wanted })
        };
        values.next().filter(|value| !value.is_empty()).map(parse).transpose()
    }

    fn flag(&self, name: &'static str) -> Result<Option<bool>, Error> {
        self.get(name, "true or false", |text| match text {
            "true" | "1" | "on" | "yes" => Some(true),
            "false" | "0" | "off" | "no" => Some(false),
            _ => None,
        })
    }

    fn count(&self, name: &'static str) -> Result<Option<i32>, Error> {
        self.get(name, "a whole number", |text| text.parse().ok().filter(|&number| number >= 0))
    }
}

fn positive(text: &str) -> Option<i32> {
    text.trim().parse().ok().filter(|&number| number > 0)
}

fn schedule(text: &str) -> Option<(i32, i32)> {
    let (modifier, text) = text.split_once(':').unwrap_or(("nonmonotonic", text));
    let modifier =
        [("monotonic", MONOTONIC), ("nonmonotonic", 0)].into_iter().find(|it| it.0 == modifier.trim())?;
    let (kind, chunk) = text.split_once(',').map_or((text, Some(0)), |(kind, chunk)| (kind, positive(chunk)));
    let kinds = [("static", STATIC), ("dynamic", DYNAMIC), ("guided", GUIDED), ("auto", AUTO)];
    Some((kinds.into_iter().find(|it| it.0 == kind.trim())?.1 | modifier.1, chunk?))
}

/// A bare number is in KiB.
fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim() {
        "b" => 0,
        "" | "k" | "kb" => 10,
        "m" | "mb" => 20,
        "g" | "gb" => 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

impl Settings {
    pub fn read(machine: &Machine, environment: &[OsString]) -> Result<Self, Error> {
        let variables = Environment(environment);
        let list = |text: &str| text.split(',').map(positive).collect();
        let threads_by_level: Vec<_> = variables
            .get("OMP_NUM_THREADS", "a positive number, or a list of them", list)?
            .unwrap_or_default();
        let is_nested = variables.flag("OMP_NESTED")?.unwrap_or(threads_by_level.len() > 1);
        let wanted = "static, dynamic, guided or auto, and perhaps a comma and a chunk size";
        let (schedule, chunk) = variables.get("OMP_SCHEDULE", wanted, schedule)?.unwrap_or((STATIC, 0));
        let levels = variables.count("OMP_MAX_ACTIVE_LEVELS")?;
        Ok(Self {
            controls: Controls {
                threads: threads_by_level.first().copied().unwrap_or(machine.cores as i32),
                is_dynamic: variables.flag("OMP_DYNAMIC")?.unwrap_or(false),
                max_active_levels: levels.unwrap_or(if is_nested { i32::MAX } else { 1 }),
                schedule,
                chunk,
            },
            threads_by_level,
            thread_limit: variables
                .get("OMP_THREAD_LIMIT", "a positive number", positive)?
                .unwrap_or(i32::MAX),
            can_cancel: variables.flag("OMP_CANCELLATION")?.unwrap_or(false),
            max_task_priority: variables.count("OMP_MAX_TASK_PRIORITY")?.unwrap_or(0),
            stack_bytes: variables.get("OMP_STACKSIZE", "a size such as 16M", size)?.unwrap_or(0),
        })
    }
}
