//! `pipeline`: what `dswp` makes of each loop.

use std::collections::BTreeSet;

use anyhow::Result;
use kerf_transforms::Remark;
use kerf_transforms::explanation::{Component, Explanation};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::figure::loop_title;
use super::picture::{Picture, Style};
use super::places::{Line, counted, show_lines};
use super::{Format, Selection, What};

/// Text and pictures lump together, for each stage, the components that carry nothing and are less of an
/// iteration than this.
const NOTABLE: f64 = 0.02;

/// What the pass made of one loop.
#[derive(Serialize)]
struct Loop {
    verdict: Remark,
    /// Empty if the loop was refused before its dependences were needed.
    #[serde(flatten)]
    graph: Explanation,
}

pub fn render_pipelines(remarks: &[Remark], selection: &Selection, format: Format) -> Result<String> {
    let mut verdicts: Vec<_> =
        remarks.iter().filter(|remark| remark.pass == "dswp" && remark.args.contains_key("graph")).collect();
    selection.keep_remarks(&mut verdicts, "loop")?;
    let mut loops = Vec::new();
    for mut verdict in verdicts.into_iter().cloned() {
        let graph = serde_json::from_value(verdict.args.shift_remove("graph").unwrap_or_default())?;
        loops.push(Loop { verdict, graph });
    }
    Ok(match format {
        Format::Json => {
            serde_json::to_string_pretty(&json!({ "schema": 1, "analysis": What::Pipeline, "loops": loops }))?
                + "\n"
        }
        Format::Text if loops.is_empty() => "no loops\n".into(),
        Format::Text => Vec::from_iter(loops.iter().map(text)).join("\n"),
        Format::Dot | Format::Svg => {
            let mut picture = Picture::new("");
            loops.iter().for_each(|each| picture.group(&title(each), |picture| draw(each, picture)));
            picture.finish()
        }
    })
}

/// Moves a loop's components from the arguments of its remark, which reports hold, to its details.
pub fn hide_explanation(remark: &mut Remark) {
    if let Some(graph) = remark.args.shift_remove("graph") {
        remark.details.get_or_insert_default()["explanation"] = graph;
    }
}

fn explanation(remark: &Remark) -> Option<Explanation> {
    let graph = remark.args.get("graph").or_else(|| remark.details.as_ref()?.get("explanation"))?;
    Explanation::deserialize(graph).ok().filter(|graph| !graph.components.is_empty())
}

/// The text and the picture of a loop's components.
pub(super) fn figure(remark: &Remark) -> Option<(String, String)> {
    let each = Loop { graph: explanation(remark)?, verdict: remark.clone() };
    Some((text(&each), Picture::alone(|picture| draw_components(&each.graph, picture))))
}

/// Each stage with each file and line that it has code from.
pub fn lines_of_stages(remark: &Remark) -> BTreeSet<(usize, (String, u32))> {
    let components = explanation(remark).into_iter().flat_map(|graph| graph.components);
    let lines =
        |Component { stage, lines, .. }| lines.into_iter().filter_map(move |line| Some((stage?, line)));
    components.flat_map(lines).collect()
}

fn title(each: &Loop) -> String {
    loop_title(&each.verdict)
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
    let (graph, mut lines) = (&each.graph, vec![title(each), format!("  {}", each.verdict.message)]);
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
