//! What a sweep will run: its cells, and the fewest compilations and runs that fill them.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, iproduct};
use kerf_machine::Machine;
use kerf_transforms::Pipeline;
use serde_json::json;

use super::Sweep;
use super::programs::Program;
use super::results::{CYCLES, SPEEDUP};
use super::worker::Job;
use crate::grid::Axis;
use crate::input::Form;
use crate::toolchain::flags_for;

const MOST_RUNS: usize = 1_000_000;

/// What lies past the last program.
const GEOMEAN: &str = "(geomean)";

/// The positions of the first two axes. Those of `--vary` follow.
pub const PROGRAM: usize = 0;
pub const PASSES: usize = 1;

pub struct Plan {
    pub programs: Vec<Program>,
    /// By point of the grid.
    pub machines: Vec<Machine>,
    pub axes: Vec<Axis>,
    pub seeds: Vec<u64>,
    /// Every combination of the axes' values, with the last axis changing fastest.
    pub cells: Vec<Cell>,
    /// What clang compiles, each as the first configuration that needs it.
    pub sources: Vec<usize>,
    /// What is run with each seed. Cells that differ only in a key with no effect there share one.
    pub configurations: Vec<Configuration>,
    /// An axis, and the position of its value that the others are held against.
    pub baseline: Option<(usize, usize)>,
    /// The axis along the bottom of the plots.
    pub across: usize,
    pub figures: Vec<String>,
}

pub struct Cell {
    /// On each axis, the position of the cell's value.
    pub place: Vec<usize>,
    pub configuration: usize,
}

#[derive(Clone, Copy)]
pub struct Configuration {
    program: usize,
    source: usize,
    passes: usize,
    point: usize,
    /// Configurations with the same number can share a compilation.
    pub build: usize,
}

impl Plan {
    pub fn new(sweep: &Sweep) -> Result<Self> {
        let programs = sweep.programs()?;
        let passes = if sweep.passes.is_empty() { vec![String::new()] } else { sweep.passes.clone() };
        ensure!(passes.iter().all_unique(), "a pipeline is given twice");
        let pipelines = passes.iter().map(|text| Pipeline::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let names = programs.iter().map(|program| program.name.clone()).collect();
        let mut axes = vec![
            Axis { key: "program".into(), values: names },
            Axis { key: "passes".into(), values: passes },
        ];
        axes.extend(sweep.grid.vary.iter().cloned());
        let runs =
            axes.iter().map(|axis| axis.values.len()).fold(sweep.seeds as usize, usize::saturating_mul);
        ensure!(runs <= MOST_RUNS, "the sweep has more than {MOST_RUNS} runs");
        let first_seed = sweep.machine.seed;
        let last_seed = first_seed.checked_add(u64::from(sweep.seeds) - 1).context("--seed is too large")?;

        let baseline = sweep.baseline.as_deref().map(|text| baseline(&axes, text)).transpose()?;
        let across = match &sweep.across {
            Some(key) => axis_named(&axes, key).context("--across")?,
            None => {
                (2..axes.len()).chain([PASSES]).find(|&axis| axes[axis].values.len() > 1).unwrap_or(PROGRAM)
            }
        };
        let mut figures: Vec<_> = sweep.figures.iter().unique().cloned().collect();
        if figures.is_empty() {
            figures.extend([CYCLES].into_iter().chain(baseline.map(|_| SPEEDUP)).map(str::to_owned));
        }
        ensure!(
            baseline.is_some() || figures.iter().all(|name| name != SPEEDUP),
            "{SPEEDUP} needs a --baseline"
        );
        let mut plan = Self {
            programs,
            machines: sweep.grid.machines(&sweep.machine)?,
            axes,
            seeds: (first_seed..=last_seed).collect(),
            cells: Vec::new(),
            sources: Vec::new(),
            configurations: Vec::new(),
            baseline,
            across,
            figures,
        };
        plan.fill(&pipelines);
        Ok(plan)
    }

    fn fill(&mut self, pipelines: &[Pipeline]) {
        let machines = numbered(self.machines.iter().map(|machine| json!(machine).to_string()));
        let compiled = numbered(self.machines.iter().map(Machine::compiled_keys));
        let code = numbered(self.programs.iter().map(|program| &program.code.inputs));
        let (mut sources, mut builds, mut configurations) = (HashMap::new(), HashMap::new(), HashMap::new());
        let places = self.axes.iter().map(|axis| 0..axis.values.len()).multi_cartesian_product();
        let parts =
            iproduct!(0..self.programs.len(), 0..self.axes[PASSES].values.len(), 0..self.machines.len());
        for (place, (program, passes, point)) in places.zip(parts) {
            let form = (flags_for(&self.machines[point]), Form::for_pipeline(&pipelines[passes]));
            let source = *sources.entry((code[program], form)).or_insert_with(|| {
                self.sources.push(self.configurations.len());
                self.sources.len() - 1
            });
            let next = builds.len();
            let build = *builds.entry((source, passes, compiled[point])).or_insert(next);
            let configuration =
                *configurations.entry((program, passes, machines[point])).or_insert_with(|| {
                    self.configurations.push(Configuration { program, source, passes, point, build });
                    self.configurations.len() - 1
                });
            self.cells.push(Cell { place, configuration });
        }
    }

    /// How many runs there are. A run is numbered by its configuration, then its seed.
    pub fn runs(&self) -> usize {
        self.configurations.len() * self.seeds.len()
    }

    pub fn job(&self, configuration: usize, seed: u64) -> Job {
        let Configuration { program, source, passes, point, .. } = self.configurations[configuration];
        let (passes, machine) = (self.axes[PASSES].values[passes].clone(), self.machines[point].clone());
        Job { program, source, passes, machine, seed }
    }

    /// The cell that is like `cell`, but for having the value at `position` on `axis`.
    pub fn moved(&self, cell: usize, axis: usize, position: usize) -> usize {
        let stride: usize = self.axes[axis + 1..].iter().map(|axis| axis.values.len()).product();
        cell - self.cells[cell].place[axis] * stride + position * stride
    }

    /// The value at a place on each axis.
    pub fn values<'a>(&'a self, place: &'a [usize]) -> impl Iterator<Item = &'a str> {
        self.axes
            .iter()
            .zip(place)
            .map(|(axis, &position)| axis.values.get(position).map_or(GEOMEAN, String::as_str))
    }

    /// A value as people see it: no pipeline has a name too.
    pub fn label(&self, axis: usize, position: usize) -> &str {
        self.axes[axis]
            .values
            .get(position)
            .map_or(GEOMEAN, |value| if value.is_empty() { "(none)" } else { value })
    }

    /// The axes with more than one value.
    pub fn varied_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(|&axis| self.axes[axis].values.len() > 1)
    }
}

/// For each item, the position of the first that equals it.
fn numbered<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut firsts = HashMap::new();
    items.enumerate().map(|(position, item)| *firsts.entry(item).or_insert(position)).collect()
}

fn axis_named(axes: &[Axis], key: &str) -> Result<usize> {
    let known = || axes.iter().map(|axis| &axis.key).join(", ");
    let position = axes.iter().position(|axis| axis.key == key.trim());
    position.with_context(|| format!("`{key}` is not varied; the sweep has {}", known()))
}

fn baseline(axes: &[Axis], text: &str) -> Result<(usize, usize)> {
    let (key, value) = text.split_once('=').context("--baseline: expected KEY=VALUE")?;
    let axis = axis_named(axes, key).context("--baseline")?;
    let values = &axes[axis].values;
    let position = values.iter().position(|known| known == value.trim());
    let missing = || format!("--baseline: `{key}` is never '{value}', only '{}'", values.join("', '"));
    Ok((axis, position.with_context(missing)?))
}
