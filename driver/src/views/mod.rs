//! The analyses as people and tools read them. Each view is plain data, which is its JSON, and can be put
//! as text or drawn.

mod alias;
mod cfg;
mod deps;
mod figure;
mod loops;
mod picture;
mod pipeline;
mod places;
mod regions;
mod sccs;
mod schedule;
mod selection;
mod stream;
mod verdicts;

use std::path::Path;

use anyhow::Result;
use kerf_ir::control::LoopId;
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{FuncId, Program, demangled};
use kerf_transforms::SourceLocation;
use serde::Serialize;

pub use figure::{Figure, loop_dependences};
use picture::Picture;
pub use picture::to_svg;
pub use pipeline::lines_of_stages;
use places::LoopName;
pub use schedule::read_graphs;
pub use selection::Selection;
pub use verdicts::explain;

use crate::json::pretty;
use crate::text::counted;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum What {
    /// Blocks, with their frequencies, dominators and controlling branches
    Cfg,
    /// Loops, with their trip counts and frequencies
    Loops,
    /// What each instruction may read and write, and which others may touch the same
    Alias,
    /// The dependence graph
    Deps,
    /// The strongly connected components of each loop's dependence graph
    Sccs,
    /// The cuts, the regions between them, and cycles with no cut
    Regions,
    /// Each innermost loop's software pipeline on a VLIW; also of graphs in a JSON file
    Schedule,
    /// Each innermost loop's graph of machine operations, as `schedule` reads it from JSON
    Graph,
    /// What dswp makes of each loop: its components, their weights and stages, or why it is refused
    Pipeline,
    /// Each marked loop's stream graph: its stages' shares of the time, what flows between them, and what stages makes of it
    #[value(alias = "stages")]
    Stream,
    /// How a linked program, a library or an object was built, and its code that lacks one of -passes
    Audit,
}

impl What {
    /// The pass whose remarks the view is made from, by [`explain`].
    pub fn pass(self) -> Option<&'static str> {
        match self {
            Self::Pipeline => Some("dswp"),
            Self::Stream => Some("stages"),
            Self::Schedule | Self::Graph => Some("modsched"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    #[value(alias = "graphviz")]
    Dot,
    /// Laid out by Graphviz
    Svg,
}

impl Format {
    pub fn for_file(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => Self::Json,
            Some("dot" | "gv") => Self::Dot,
            Some("svg") => Self::Svg,
            _ => Self::Text,
        }
    }
}

/// A function, or one of its loops.
struct Subject<'a> {
    program: &'a Program,
    memory: FunctionMemory<'a>,
    scope: Option<LoopId>,
}

impl Subject<'_> {
    /// In reverse postorder.
    fn blocks(&self) -> &[kerf_ir::BlockId] {
        let control = self.memory.control;
        self.scope.map_or(&control.cfg.order, |id| &control.loops[id].blocks)
    }

    fn insts(&self) -> impl Iterator<Item = kerf_ir::InstId> {
        self.blocks().iter().flat_map(|&block| self.program[block].insts)
    }

    /// Each before those inside it.
    fn loops(&self) -> impl Iterator<Item = LoopId> {
        let loops = &self.memory.control.loops;
        loops.loops.ids().iter().filter(|&id| self.scope.is_none_or(|scope| loops.encloses(scope, id)))
    }
}

trait View: Serialize {
    /// Empty when there is nothing to say.
    fn text(&self) -> Vec<String>;
    fn draw(&self, picture: &mut Picture);
    /// Where a budget made the answer coarser.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Serialize)]
struct Section<V> {
    function: String,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    scope: Option<LoopName>,
    notes: Vec<String>,
    #[serde(skip)]
    location: Option<SourceLocation>,
    #[serde(flatten)]
    view: V,
}

fn notes(notes: &[String]) -> Vec<String> {
    notes.iter().map(|note| format!("note: {note}")).collect()
}

impl<V: View> Section<V> {
    fn lines(&self) -> Vec<String> {
        [notes(&self.notes), self.view.text()].concat()
    }

    fn title(&self) -> String {
        let function = demangled(&self.function);
        self.scope.as_ref().map_or(format!("function {function}"), |scope| format!("{scope} in {function}"))
    }
}

#[derive(Serialize)]
struct Document<V> {
    schema: u32,
    analysis: What,
    notes: Vec<String>,
    functions: Vec<Section<V>>,
}

impl<V: View> Document<V> {
    fn new(
        analysis: &Analysis,
        what: What,
        chosen: &[(FuncId, Option<LoopId>)],
        view: impl Fn(&Subject) -> V,
    ) -> Self {
        let program = analysis.program;
        let section = |&(function, scope): &(FuncId, Option<LoopId>)| {
            let subject = Subject { program, memory: analysis.function(function), scope };
            let start = scope
                .map_or(program[function].location, |id| subject.memory.control.loops.location(program, id));
            let location = start.and_then(|at| crate::remarks::read_location(&program.show_location(at)));
            let (view, scope) = (view(&subject), scope.map(|id| subject.loop_name(id)));
            Section { function: program[function].name.clone(), scope, notes: view.notes(), location, view }
        };
        let coarsened = analysis.points_to.coarsened;
        let note = (coarsened > 0 && matches!(what, What::Alias | What::Deps | What::Sccs)).then(|| {
            let pointers = counted(coarsened, "pointer");
            format!("{pointers} had more targets than the budget allows, and those targets count as escaped")
        });
        let functions = chosen.iter().map(section).collect();
        Self { schema: 1, analysis: what, notes: note.into_iter().collect(), functions }
    }

    fn text(&self) -> String {
        let nothing = match self.analysis {
            What::Loops | What::Sccs => "loops",
            What::Alias => "accesses",
            What::Deps => "dependences",
            _ => "functions",
        };
        let section = |section: &Section<V>| {
            let lines = section.lines();
            let body: String =
                lines.iter().flat_map(|text| text.lines()).map(|line| format!("  {line}\n")).collect();
            (!body.is_empty()).then(|| format!("{}\n{body}", section.title()))
        };
        let mut paragraphs: Vec<_> = self.functions.iter().filter_map(section).collect();
        if paragraphs.is_empty() {
            paragraphs.push(format!("no {nothing}\n"));
        }
        paragraphs.extend(notes(&self.notes).into_iter().map(|note| note + "\n"));
        paragraphs.join("\n")
    }

    fn dot(&self) -> String {
        let mut picture = Picture::new(&self.notes.join("\n"));
        for section in &self.functions {
            let title = [&[section.title()], &section.notes[..]].concat().join("\n");
            picture.group(&title, |picture| section.view.draw(picture));
        }
        picture.finish()
    }
}

/// An analysis of the chosen functions or loops.
pub trait Analysed {
    fn print(&self, format: Format) -> Result<String>;
    /// One for each function or loop of which there is something to say.
    fn figures(&self) -> Vec<Figure>;
}

impl<V: View> Analysed for Document<V> {
    fn print(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Text => self.text(),
            Format::Json => pretty(self)?,
            Format::Dot | Format::Svg => self.dot(),
        })
    }

    fn figures(&self) -> Vec<Figure> {
        let figure = |section: &Section<V>| {
            let lines = Some(section.lines()).filter(|lines| !lines.is_empty())?;
            Some(Figure {
                title: section.title(),
                subject: "",
                location: section.location.clone(),
                text: [notes(&self.notes), lines].concat().join("\n"),
                dot: Picture::alone(|picture| section.view.draw(picture)),
            })
        };
        self.functions.iter().filter_map(figure).collect()
    }
}

pub fn analyse(analysis: &Analysis, what: What, selection: &Selection) -> Result<Box<dyn Analysed>> {
    let chosen = &selection.find(analysis)?;
    Ok(match what {
        What::Audit => unreachable!("an audit reads no IR"),
        What::Schedule | What::Graph | What::Pipeline | What::Stream => {
            unreachable!("these are shown from their remarks")
        }
        What::Cfg => Box::new(Document::new(analysis, what, chosen, cfg::Blocks::new)),
        What::Loops => Box::new(Document::new(analysis, what, chosen, loops::Loops::new)),
        What::Alias => Box::new(Document::new(analysis, what, chosen, alias::Accesses::new)),
        What::Deps => Box::new(Document::new(analysis, what, chosen, deps::Dependences::new)),
        What::Sccs => Box::new(Document::new(analysis, what, chosen, sccs::Loops::new)),
        What::Regions => {
            let cutting = regions::always_cutting(analysis);
            Box::new(Document::new(analysis, what, chosen, |subject| {
                regions::Regions::new(subject, &cutting)
            }))
        }
    })
}

/// A view with one item for each loop.
#[derive(Serialize)]
pub struct PerLoop<T> {
    loops: Vec<T>,
}
