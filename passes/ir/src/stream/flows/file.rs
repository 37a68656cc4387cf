//! Reading and writing flows, holding them against a program, and merging those of several runs.

use std::collections::BTreeSet;

use super::{Buffer, Flows, LoopFlows, MOST_AGES, Name, Point, Role};
use crate::stream::{Keys, MOST_MARKERS, Marker, stem};
use crate::{Definition, FuncId, Program};

pub const FORMAT: u32 = 1;

/// What every format has. The rest is skipped, and so takes no memory.
#[derive(serde::Deserialize)]
struct Heading {
    #[serde(default)]
    format: Option<u32>,
}

pub(super) fn name_in(key: &str) -> &str {
    key.rsplit_once(':').map_or(key, |parts| parts.0)
}

impl Flows {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let malformed = |error: serde_json::Error| format!("it is not a flows file: {error}");
        match serde_json::from_slice::<Heading>(text).map_err(malformed)?.format {
            Some(FORMAT) => {}
            Some(format) => {
                return Err(format!("it has format {format}, and this kerf reads format {FORMAT}"));
            }
            None => return Err("it is not a flows file: it has no `format`".into()),
        }
        let flows: Self = serde_json::from_slice(text).map_err(malformed)?;
        let mut seen = BTreeSet::new();
        for each in &flows.loops {
            let is_repeated = !seen.insert((&each.function, each.ordinal));
            let fault = if is_repeated { Some("is there twice".into()) } else { flows.fault_of(each) };
            fault.map_or(Ok(()), |fault| {
                Err(format!("it is malformed: the loop at {} {fault}", each.place))
            })?;
        }
        Ok(flows)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("flows are plain data") + "\n"
    }

    fn fault_of(&self, each: &LoopFlows) -> Option<String> {
        let count = each.stages.len();
        if !(1..=MOST_MARKERS + 2).contains(&count)
            || each.stages[0].parallel
            || each.stages[count - 1].parallel
        {
            return Some("has stages that no markers give".into());
        }
        let mut keys = vec![&each.function];
        for buffer in &each.buffers {
            keys.extend(buffer.redirected.iter().chain(&buffer.freed_in).chain(&buffer.required));
            match &buffer.name {
                Name::Local { function, .. } => keys.push(function),
                Name::Heap { calls, age } if calls.is_empty() || *age >= MOST_AGES => {
                    return Some(format!("has no proper allocation for {}", buffer.label));
                }
                Name::Heap { calls, .. } => keys.extend(calls.iter().map(|call| &call.function)),
                _ => {}
            }
            let points = buffer.dependences.iter().flat_map(|dependence| [dependence.from, dependence.to]);
            let mut stages = points
                .filter_map(|point| {
                    if let Point::Stage(stage) | Point::Ending(stage) = point { Some(stage) } else { None }
                })
                .chain(buffer.pinned.keys().chain(buffer.untracked.keys()).copied());
            if let Some(stage) = stages.find(|&stage| stage >= count) {
                return Some(format!("has no stage {stage}"));
            }
            if buffer.dependences.iter().any(|each| !each.kind.is_memory() || each.span[0] >= each.span[1]) {
                return Some(format!("has a dependence that is through no bytes of {}", buffer.label));
            }
        }
        keys.into_iter()
            .find(|key| !self.functions.contains_key(*key))
            .map(|key| format!("names the unknown function `{key}`"))
    }

    pub fn find(&self, function: &str, ordinal: u32) -> Option<&LoopFlows> {
        self.loops.iter().find(|each| each.is(function, ordinal))
    }

    /// That of a function of this name.
    pub fn role_of(&self, name: &str) -> Option<Role> {
        let prefix = format!("{}:", stem(name));
        self.functions
            .range(prefix.clone()..)
            .next()
            .filter(|(key, _)| key.starts_with(&prefix))
            .map(|found| *found.1)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.role_of(name).is_some()
    }

    /// Fails unless the flows were trained on this code, which may be one file of the program unless it is `whole`.
    pub fn ensure_fresh(&self, program: &Program, keys: &Keys, whole: bool) -> Result<(), String> {
        let is_marked = |&function: &FuncId| Marker::all(program, function).next().is_some();
        let is_changed = |function: &FuncId| {
            // A weak definition may be one that the linker replaced.
            let is_used = program[*function].definition == Definition::Exact
                || program[*function].name.starts_with("_Z");
            !self.functions.contains_key(keys.function(*function))
                && (is_marked(function) || is_used && self.knows(&program[*function].name))
        };
        let is_gone =
            |each: &&LoopFlows| whole && !program.bodies().any(|id| keys.function(id) == each.function);
        let fault = match (program.bodies().find(is_changed), self.loops.iter().find(is_gone)) {
            (Some(id), _) if self.knows(&program[id].name) => {
                format!("`{}` has changed since the training", program[id].name)
            }
            (Some(id), _) => format!("the training had no marked function `{}`", program[id].name),
            (_, Some(each)) => format!("the program has no marked function `{}`", name_in(&each.function)),
            _ => return self.ensure_same_sizes(program),
        };
        Err(stale(&fault))
    }

    fn ensure_same_sizes(&self, program: &Program) -> Result<(), String> {
        for buffer in self.loops.iter().flat_map(|each| &each.buffers) {
            let Name::Global { name, bytes } = &buffer.name else { continue };
            let is_used_here = program.bodies().any(|id| self.knows(&program[id].name));
            let is_namesake = |global: &&crate::Global| {
                global.definition == Definition::Exact
                    && stem(&global.name) == *name
                    && (global.exported || is_used_here)
            };
            let sizes: Vec<_> =
                program.globals.values().filter(is_namesake).map(|global| global.bytes).collect();
            if !sizes.is_empty() && !sizes.contains(&Some(*bytes)) && !self.has_global(name, &sizes) {
                return Err(stale(&format!("the size of `{name}` has changed since the training")));
            }
        }
        Ok(())
    }

    fn has_global(&self, wanted: &str, sizes: &[Option<u64>]) -> bool {
        let mut names = self.loops.iter().flat_map(|each| &each.buffers).map(|buffer| &buffer.name);
        names.any(|known| matches!(known, Name::Global { name, bytes } if name == wanted && sizes.contains(&Some(*bytes))))
    }

    /// Adds what another run of the same program saw.
    pub fn merge(&mut self, seen: Self) {
        (self.format, self.runs) = (FORMAT, self.runs.saturating_add(seen.runs));
        self.functions.extend(seen.functions);
        for new in seen.loops {
            match self.loops.iter_mut().find(|known| known.is(&new.function, new.ordinal)) {
                Some(known) => known.merge(new),
                None => self.loops.push(new),
            }
        }
        for each in &mut self.loops {
            each.buffers.retain(|buffer| !buffer.dependences.is_empty());
            each.buffers.sort_by(|left, right| left.name.cmp(&right.name));
            each.buffers.iter_mut().for_each(Buffer::condense);
        }
    }
}

fn stale(fault: &str) -> String {
    format!(
        "it is stale: {fault}; remove it and train again, on the same sources with the same macros, \
         and name any passes that come first, as in `--before=reduce,stages`"
    )
}

impl LoopFlows {
    fn is(&self, function: &str, ordinal: u32) -> bool {
        self.function == function && self.ordinal == ordinal
    }

    fn merge(&mut self, new: Self) {
        (self.place, self.iterations) = (new.place, self.iterations.saturating_add(new.iterations));
        self.longest = self.longest.max(new.longest);
        self.nested |= new.nested;
        self.uses_errno |= new.uses_errno;
        for (known, new) in self.stages.iter_mut().zip(new.stages) {
            (known.cycles, known.reads) = (known.cycles.saturating_add(new.cycles), known.reads || new.reads);
            known.allocated = known.allocated.max(new.allocated);
            for (known, new) in [
                (&mut known.writes, new.writes),
                (&mut known.ends, new.ends),
                (&mut known.leaves, new.leaves),
            ] {
                *known = known.take().or(new);
            }
        }
        for buffer in new.buffers {
            let Some(known) = self.buffers.iter_mut().find(|known| known.name == buffer.name) else {
                self.buffers.push(buffer);
                continue;
            };
            (known.bytes, known.fixed) = (known.bytes.max(buffer.bytes), known.fixed.take().or(buffer.fixed));
            known.takes_lines |= buffer.takes_lines;
            known.pinned.extend(buffer.pinned);
            known.untracked.extend(buffer.untracked);
            known.redirected.extend(buffer.redirected);
            known.freed_in.extend(buffer.freed_in);
            known.required.extend(buffer.required);
            known.dependences.extend(buffer.dependences);
        }
    }
}
