//! Graphs and kernels, each as a picture and as text.

use super::blocks::{Block, Cell, Fold};
use super::kernel::Kernel;
use crate::exit::warn;
use crate::text::grouped;
use crate::views::{Figure, to_svg};

const MOST_GRAPHS: usize = 400;
const MOST_PICTURES: usize = 60;
/// In lines of Graphviz's language, which has one for each node and edge. More cannot be read.
const LARGEST_PICTURE: usize = 160;
const LONGEST_TEXT: usize = 300;
const MOST_OPEN: usize = 3;

pub struct Graph {
    pub id: Option<String>,
    pub figure: Figure,
    pub aside: Cell,
    pub kernel: Option<Kernel>,
    pub open: bool,
}

impl Graph {
    fn fits(&self) -> bool {
        self.figure.dot.lines().count() <= LARGEST_PICTURE
    }
}

pub fn blocks(graphs: Vec<Graph>, left_out: usize) -> Vec<Block> {
    let left_out = left_out + graphs.len().saturating_sub(MOST_GRAPHS);
    let brief = |graph: Graph| Graph { figure: graph.figure.brief(), ..graph };
    let graphs: Vec<_> = graphs.into_iter().take(MOST_GRAPHS).map(brief).collect();
    let is_drawn = |graph: &Graph| graph.fits() && !graph.figure.dot.is_empty();
    let drawn = graphs.iter().filter(|graph| is_drawn(graph)).take(MOST_PICTURES);
    let mut blocks = Vec::new();
    let pictures = to_svg(&Vec::from_iter(drawn.map(|graph| graph.figure.dot.as_str())));
    let pictures = pictures.unwrap_or_else(|error| {
        warn(format_args!("the page has its graphs only as text: {error:#}"));
        blocks.push(Block::Note(format!("These graphs are only text: {error:#}.")));
        Vec::new()
    });
    let (mut pictures, mut opened) = (pictures.into_iter(), 0);
    for graph in graphs {
        let (picture, fits) = (is_drawn(&graph).then(|| pictures.next()).flatten(), graph.fits());
        let Graph { id, figure: Figure { title, text, .. }, aside, kernel, open } = graph;
        let mut inside = Vec::from_iter(kernel.map(Block::Kernel));
        inside.extend(picture.map(Block::Svg));
        inside.extend((!fits).then(|| Block::Note("The graph is too large to draw.".into())));
        inside.extend((!text.is_empty()).then(|| Block::Text(beginning(&text))));
        opened += usize::from(open);
        blocks.push(Block::Fold(Fold {
            id,
            title,
            aside,
            open: open && opened <= MOST_OPEN,
            blocks: inside,
        }));
    }
    let more = || {
        format!("{} more are left out; kerf analyze shows any loop or function.", grouped(left_out as u64))
    };
    blocks.extend((left_out > 0).then(|| Block::Note(more())));
    blocks
}

fn beginning(text: &str) -> String {
    let mut lines = text.lines();
    let shown = Vec::from_iter(lines.by_ref().take(LONGEST_TEXT)).join("\n");
    match lines.count() {
        0 => shown,
        more => format!("{shown}\n({} more lines, which kerf analyze prints)", grouped(more as u64)),
    }
}
