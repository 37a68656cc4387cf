//! A loop's report as text, in the manner of the comments that TI's compiler prints above a pipelined loop.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets::NOTHING};

use super::graph::Role;
use super::report::{Kernel, Placed, Report};
use crate::remark::counted;

fn star(binds: bool) -> &'static str {
    if binds { " *" } else { "" }
}

fn table(f: &mut Formatter, title: &str, rows: impl IntoIterator<Item = Vec<String>>) -> fmt::Result {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    write!(f, "\n{title}")?;
    table.lines().try_for_each(|line| write!(f, "\n {}", line.trim_end()))
}

impl Report<'_> {
    pub fn summary(&self, kernel: &Kernel) -> String {
        let unrolled =
            if kernel.unroll > 1 { format!(" for {} iterations", kernel.unroll) } else { String::new() };
        let quality = match self.proven_optimal {
            true => "optimal".into(),
            false => format!(
                "at most {:.0}% above the optimum",
                (100.0 * (kernel.interval() / self.lower_bound - 1.0)).ceil()
            ),
        };
        format!(
            "pipelined at II {}{unrolled} in {} (MII {}): {quality}",
            kernel.ii,
            counted(kernel.stages, "stage"),
            self.mii
        )
    }

    fn write_bounds(&self, f: &mut Formatter) -> fmt::Result {
        let row = |name: &str, value: String, note: String| vec![name.to_owned(), value, note];
        let bound = |bound: u32| format!("{bound}{}", star(bound == self.mii));
        let demands = self
            .demands
            .iter()
            .map(|demand| format!("{} on {} {}", demand.cycles, demand.available, demand.units));
        let factors = self.bounds.iter().map(|bound| bound.0.to_string()).collect::<Vec<_>>().join(", ");
        let partitioned = self.kernel.iter().map(|kernel| {
            let most = kernel.resources.iter().map(|resource| resource.bound()).max().unwrap_or(0);
            row("resources, partitioned", (most as f64 / f64::from(kernel.unroll)).to_string(), String::new())
        });
        let rows = [
            row("recurrence", bound(self.recurrence_bound), String::new()),
            row("resources", bound(self.resource_bound), demands.collect::<Vec<_>>().join(", ")),
        ];
        let proved = row(
            "proved",
            self.lower_bound.to_string(),
            format!("unrolled by {factors}; any stages and replication"),
        );
        table(
            f,
            "bounds for one iteration (* sets the MII)",
            rows.into_iter().chain(partitioned).chain([proved]),
        )?;
        if self.recurrence_bound > 1 {
            let step = |link: &super::report::Link| {
                let later = if link.distance > 0 {
                    format!(", {} later", counted(link.distance, "iteration"))
                } else {
                    String::new()
                };
                vec![
                    self.graph.operations[link.operation].describe(),
                    counted(link.delay, "cycle"),
                    format!("by {}{later}", link.through),
                ]
            };
            table(f, "critical recurrence", self.recurrence.iter().map(step))?;
        }
        Ok(())
    }

    fn write_attempts(&self, f: &mut Formatter) -> fmt::Result {
        let mut attempts = self.attempts.to_vec();
        attempts.sort_by_key(|attempt| (attempt.method as u8, attempt.unroll, attempt.ii));
        let alike = attempts.chunk_by(|one, next| {
            (one.method, one.unroll, one.obstacle, one.ii + 1)
                == (next.method, next.unroll, next.obstacle, next.ii)
        });
        let rows = alike.map(|run| {
            let (first, last) = (run[0], run[run.len() - 1]);
            let range = if run.len() > 1 { format!(" to {}", last.ii) } else { String::new() };
            let unrolled =
                if first.unroll > 1 { format!(", unrolled by {}", first.unroll) } else { String::new() };
            let outcome = first.obstacle.map_or("found", |obstacle| obstacle.explain());
            vec![
                format!("{:?}", first.method).to_lowercase(),
                format!("II {}{range}{unrolled}", first.ii),
                outcome.into(),
            ]
        });
        if attempts.is_empty() { Ok(()) } else { table(f, "search", rows) }
    }
}

impl Kernel {
    fn write(&self, f: &mut Formatter) -> fmt::Result {
        let clusters = self.registers.len();
        let header = |first: &str, last: &str| {
            let names = (0..clusters).map(|cluster| format!("cluster {cluster}"));
            [first.to_owned()].into_iter().chain(names).chain([last.to_owned()]).collect::<Vec<_>>()
        };
        let row = |name: &str, used: &[u64], of: u64| {
            let cells = used.iter().map(|&used| format!("{used}/{of}{}", star(used == of)));
            [name.to_owned()].into_iter().chain(cells).collect::<Vec<_>>()
        };
        let resources = self
            .resources
            .iter()
            .map(|each| row(&each.name, &each.cycles, u64::from(each.available * self.ii)));
        let registers = row("registers", &self.registers, self.registers_available.into());
        table(f, "use (* is full)", [header("", "")].into_iter().chain(resources).chain([registers]))?;
        let copies = [
            (self.transfers, "transfer"),
            (self.moves, "move"),
            (self.replicas, "replica"),
            (self.spills, "spill"),
            (self.reloads, "reload"),
        ];
        write!(f, "\n  {}", copies.map(|(count, noun)| counted(count, noun)).join(", "))?;

        let cycle = |cycle: usize| {
            let show = |placed: &Placed| {
                let line = placed
                    .location
                    .as_ref()
                    .filter(|_| placed.slot.role == Role::Compute)
                    .and_then(|location| location.rsplit(':').nth(1));
                let line = line.map_or(String::new(), |line| format!(":{line}"));
                format!(
                    "{} {}{line} [{}]{}",
                    placed.unit,
                    placed.name,
                    placed.stage,
                    if placed.critical { " ^" } else { "" }
                )
            };
            let cell = |cluster: usize| {
                let here = self
                    .slots
                    .iter()
                    .filter(|placed| (placed.cycle, placed.slot.cluster) == (cycle as i64, cluster));
                let mut lines: Vec<_> = here.map(show).collect();
                lines.sort();
                lines.join("\n")
            };
            let live = self
                .registers_by_cycle
                .iter()
                .map(|cycles| cycles[cycle].to_string())
                .collect::<Vec<_>>()
                .join(" ");
            [cycle.to_string()].into_iter().chain((0..clusters).map(cell)).chain([live]).collect()
        };
        let rows = [header("cycle", "live")].into_iter().chain((0..self.ii as usize).map(cycle));
        table(f, "kernel (unit operation:line [stage]; ^ is on the critical recurrence)", rows)
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let kernel = self.kernel.as_ref().filter(|_| self.refusal.is_none());
        let refused = self.refusal.as_ref().map(|refusal| format!("not pipelined: {}", refusal.message));
        f.write_str(&refused.or(kernel.map(|kernel| self.summary(kernel))).unwrap_or_default())?;
        if let Some(source) = &self.source {
            let known = if source.counted { "known on entry" } else { "not known on entry" };
            let most = source.most_iterations.map_or(String::new(), |most| format!(", at most {most}"));
            let size =
                [counted(self.graph.operations.len(), "operation"), counted(source.exits, "exit")].join(", ");
            write!(f, "\nloop\n  {size}; trip count {known}{most}")?;
            write!(
                f,
                "\n  list-scheduled, an iteration takes {} {}",
                if source.profiled { "about" } else { "at least" },
                counted(source.baseline_cycles, "cycle")
            )?;
            if let Some(least) = kernel.map(|kernel| kernel.least_iterations).filter(|&least| least > 1) {
                let shorter =
                    if source.counted { "takes the original loop" } else { "leaves from the prologue" };
                write!(f, "\n  a run of fewer than {least} iterations {shorter}")?;
            }
            if kernel.is_some() && source.overlap_tests > 0 {
                write!(
                    f,
                    "\n  the original loop runs if arrays overlap ({})",
                    counted(source.overlap_tests, "test")
                )?;
            }
        }
        self.write_bounds(f)?;
        self.write_attempts(f)?;
        kernel.map_or(Ok(()), |kernel| kernel.write(f))?;
        if self.advice.is_empty() { Ok(()) } else { write!(f, "\nadvice\n  {}", self.advice.join("\n  ")) }
    }
}
