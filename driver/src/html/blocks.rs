//! The parts that a page is built from. The templates escape all text; only SVG from Graphviz and from the
//! plotting library, which escape their own, goes in as it is.

use askama::Template;

use super::cores::Lanes;
use super::kernel::Kernel;
use super::source::Listing;
use crate::text::grouped;

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub blocks: Vec<Block>,
}

#[derive(Template)]
#[template(path = "block.html")]
pub enum Block {
    Note(String),
    /// Set in a fixed width.
    Text(String),
    /// Figures, each with its name.
    Tiles(Vec<(String, Cell)>),
    Table(Table),
    Svg(String),
    Fold(Fold),
    Lanes(Lanes),
    Kernel(Kernel),
    Listing(Listing),
}

/// Blocks under a title that opens and closes them.
#[derive(Default)]
pub struct Fold {
    pub id: Option<String>,
    pub title: String,
    /// Beside the title.
    pub aside: Cell,
    pub open: bool,
    pub blocks: Vec<Block>,
}

impl Fold {
    pub fn block(title: impl Into<String>, open: bool, blocks: Vec<Block>) -> Block {
        Block::Fold(Self { title: title.into(), open, blocks, ..Self::default() })
    }
}

#[derive(Default)]
pub struct Table {
    pub header: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// The rows that there was no room for.
    pub left_out: usize,
}

#[derive(Clone, Default, Template)]
#[template(path = "cell.html")]
pub struct Cell {
    pub text: String,
    /// The id of an element of the page.
    pub link: Option<String>,
    /// The length of a bar behind the text, in percent.
    pub bar: Option<u32>,
    /// For the style sheet.
    pub class: &'static str,
}

/// For templates, which pass references.
pub fn count(number: &usize) -> String {
    grouped(*number as u64)
}

pub const NUMBER: &str = "number";

impl Cell {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn of_class(class: &'static str, text: impl Into<String>) -> Self {
        Self { class, ..Self::new(text) }
    }
}

impl Table {
    /// A column of numbers has its name over their ends.
    pub fn new(header: impl IntoIterator<Item: Into<String>>, rows: Vec<Vec<Cell>>, left_out: usize) -> Self {
        let name = |(column, name)| {
            let is_numeric =
                rows.iter().any(|row| row.get(column).is_some_and(|cell: &Cell| cell.class == NUMBER));
            Cell::of_class(if is_numeric { NUMBER } else { "" }, name)
        };
        Self { header: header.into_iter().enumerate().map(name).collect(), rows, left_out }
    }

    /// A table as the terminal has it: a header, then a name and numbers in each row.
    pub fn of_text(lines: &[Vec<String>]) -> Self {
        let cell =
            |(column, text): (usize, &String)| Cell::of_class(if column > 0 { NUMBER } else { "" }, text);
        let rows = lines.iter().skip(1).map(|line| line.iter().enumerate().map(cell).collect());
        Self::new(lines.first().into_iter().flatten(), rows.collect(), 0)
    }
}
