//! `pipeline`: what `dswp` makes of each loop.

use std::collections::BTreeSet;

use anyhow::Result;
use kerf_transforms::Remark;
use kerf_transforms::explanation::{Component, Explanation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Selection;
use super::picture::{Picture, Style};
use super::places::{Line, show_lines};
use super::verdicts::{Verdict, loop_title};
use crate::text::counted;

/// Text and pictures lump together, for each stage, the components that carry nothing and are less of an
/// iteration than this.
const NOTABLE: f64 = 0.02;

/// What the pass made of one loop.
#[derive(Serialize)]
pub(super) struct Loop<'a> {
    verdict: &'a Remark,
    /// Empty if the loop was refused before its dependences were needed.
    #[serde(flatten)]
    graph: Explanation,
}

impl<'a> Loop<'a> {
    fn of(verdict: &'a Remark) -> Option<Self> {
        let graph = Explanation::deserialize(verdict.details.as_ref()?.get("explanation")?).ok()?;
        Some(Self { verdict, graph })
    }
}

pub(super) fn loops<'a>(remarks: &'a [Remark], selection: &Selection) -> Result<Vec<Loop<'a>>> {
    let mut verdicts: Vec<_> = remarks.iter().filter(|remark| Loop::of(remark).is_some()).collect();
    selection.keep_remarks(&mut verdicts, "loop")?;
    Ok(verdicts.into_iter().filter_map(Loop::of).collect())
}

impl Verdict for Loop<'_> {
    fn text(&self) -> String {
        text(self)
    }

    fn json(&self) -> Value {
        json!(self)
    }

    fn draw(&self, picture: &mut Picture) {
        picture.group(&loop_title(self.verdict), |picture| draw(self, picture));
    }
}

/// The text and the picture of a loop's components.
pub(super) fn figure(remark: &Remark) -> Option<(String, String)> {
    let each = Loop::of(remark).filter(|each| !each.graph.components.is_empty())?;
    Some((text(&each), Picture::alone(|picture| draw_components(&each.graph, picture))))
}

/// Each stage with each file and line that it has code from.
pub fn lines_of_stages(remark: &Remark) -> BTreeSet<(usize, (String, u32))> {
    let components = Loop::of(remark).into_iter().flat_map(|each| each.graph.components);
    let lines =
        |Component { stage, lines, .. }| lines.into_iter().filter_map(move |line| Some((stage?, line)));
    components.flat_map(lines).collect()
}

/// Components that are shown as one.
struct Group<'a> {
    stage: Option<usize>,
    members: Vec<(usize, &'a Component)>,
}

fn groups(graph: &Explanation) -> Vec<Group<'_>> {
    let is_notable =
        |component: &&Component| component.sequential || component.cycles >= NOTABLE * graph.cycles;
    let mut groups = Vec::new();
    for stage in BTreeSet::from_iter(graph.components.iter().map(|component| component.stage)) {
        let members = graph.components.iter().enumerate().filter(|(_, component)| component.stage == stage);
        let (notable, rest): (Vec<_>, Vec<_>) = members.partition(|(_, component)| is_notable(component));
        groups.extend(notable.into_iter().map(|member| Group { stage, members: vec![member] }));
        groups.extend((!rest.is_empty()).then_some(Group { stage, members: rest }));
    }
    groups
}

impl Group<'_> {
    fn is_sequential(&self) -> bool {
        self.members[0].1.sequential
    }

    fn summary(&self) -> String {
        let components = || self.members.iter().map(|member| member.1);
        let cycles: f64 = components().map(|component| component.cycles).sum();
        let lines: Vec<_> = components()
            .flat_map(|component| &component.lines)
            .map(|(file, line)| Line::new(file, *line))
            .collect();
        let instructions = counted(components().map(|component| component.instructions).sum(), "instruction");
        let what = match self.members[..] {
            [(_, only)] if only.instructions == 1 => only.heaviest.clone(),
            [(_, only)] => format!(
                "{}, in a {} of {instructions}",
                only.heaviest,
                if only.sequential { "carried cycle" } else { "component" }
            ),
            _ => format!("{instructions} in light components"),
        };
        format!(
            "{cycles:.0} cycles: {what}{}{}",
            if lines.is_empty() { "" } else { " at " },
            show_lines(&lines)
        )
    }
}

fn stage_title(graph: &Explanation, number: usize) -> String {
    let stage = &graph.stages[number];
    format!(
        "stage {number}, {}, {:.0} cycles",
        if stage.replicated { "replicated" } else { "sequential" },
        stage.cycles
    )
}

fn text(each: &Loop) -> String {
    let (graph, mut lines) =
        (&each.graph, vec![loop_title(each.verdict), format!("  {}", each.verdict.message)]);
    let groups = groups(graph);
    let members = |stage, indent: &'static str| {
        groups
            .iter()
            .filter(move |group| group.stage == stage)
            .map(move |group| format!("{indent}{}", group.summary()))
    };
    lines.extend(members(None, "  "));
    for (number, stage) in graph.stages.iter().enumerate() {
        lines.push(format!("  {}", stage_title(graph, number)));
        lines.extend(members(Some(number), "    "));
        lines.extend((!stage.sends.is_empty()).then(|| format!("    sends {}", stage.sends.join(", "))));
    }
    lines.join("\n") + "\n"
}

fn draw(each: &Loop, picture: &mut Picture) {
    picture.node("verdict", &each.verdict.message.replace("; ", ";\n"), Style::Dashed);
    draw_components(&each.graph, picture);
}

fn draw_components(graph: &Explanation, picture: &mut Picture) {
    let groups = groups(graph);
    let mut group_of = vec![0; graph.components.len()];
    for (number, group) in groups.iter().enumerate() {
        let stage = group.stage.map(|stage| format!("\n{}", stage_title(graph, stage))).unwrap_or_default();
        let style = if group.is_sequential() { Style::Strong } else { Style::Plain };
        picture.node(&number.to_string(), &(group.summary() + &stage), style);
        group.members.iter().for_each(|member| group_of[member.0] = number);
    }
    for (component, &to) in graph.components.iter().zip(&group_of) {
        let sources = component.depends_on.iter().map(|&from| group_of[from]);
        for from in
            sources.chain(component.depends_on.is_empty().then_some(group_of[0])).filter(|&from| from != to)
        {
            let style = if groups[from].stage == groups[to].stage { Style::Faint } else { Style::Plain };
            picture.edge(&from.to_string(), &to.to_string(), "", style);
        }
    }
}
