//! `cfg`: the reachable blocks.

use kerf_ir::BlockId;
use kerf_ir::control::Dominators;
use serde::Serialize;

use super::picture::{Picture, Style};
use super::places::{rounded, stretch};
use super::{Subject, View};
use crate::table::table;

#[derive(Serialize)]
pub struct Blocks {
    blocks: Vec<Block>,
}

#[derive(Serialize)]
struct Block {
    name: String,
    source: String,
    frequency: f64,
    #[serde(rename = "loop")]
    innermost_loop: Option<u32>,
    dominator: Option<String>,
    post_dominator: Option<String>,
    controllers: Vec<Controller>,
    successors: Vec<Successor>,
}

#[derive(Serialize)]
struct Controller {
    block: String,
    carried: bool,
}

#[derive(Serialize)]
struct Successor {
    block: String,
    frequency: f64,
    back_edge: bool,
}

impl Blocks {
    pub(super) fn new(subject: &Subject) -> Self {
        let (program, control) = (subject.program, subject.memory.control);
        let (cfg, loops) = (&control.cfg, &control.loops);
        let (frequencies, post) = (subject.memory.evolution.frequencies(), Dominators::post(cfg));
        let dependence = control.dependence();
        let name = |block| program.block_label(block);
        let block = |&id: &BlockId| {
            let controllers = dependence.controllers[id].iter();
            let successor = |&to: &BlockId| Successor {
                block: name(to),
                frequency: rounded(frequencies.edge(id, to)),
                back_edge: loops.back_edge(id, to).is_some(),
            };
            Block {
                name: name(id),
                source: stretch(program, program[id].insts),
                frequency: rounded(frequencies.block(id)),
                innermost_loop: loops.innermost(id).map(|id| id.0),
                dominator: control.dominators.parent(id).map(name),
                post_dominator: post.parent(id).map(name),
                controllers: controllers
                    .map(|by| Controller { block: name(by.branch), carried: by.carried_by.is_some() })
                    .collect(),
                successors: cfg.successors[id].iter().map(successor).collect(),
            }
        };
        Self { blocks: subject.blocks().iter().map(block).collect() }
    }
}

impl View for Blocks {
    fn text(&self) -> Vec<String> {
        let row = |block: &Block| {
            let controllers = block
                .controllers
                .iter()
                .map(|by| by.block.clone() + if by.carried { " (carried)" } else { "" });
            vec![
                block.name.clone(),
                block.source.clone(),
                block.frequency.to_string(),
                block.innermost_loop.map(|number| number.to_string()).unwrap_or_default(),
                block.dominator.clone().unwrap_or_default(),
                block.post_dominator.clone().unwrap_or_default(),
                Vec::from_iter(block.successors.iter().map(|to| to.block.as_str())).join(" "),
                Vec::from_iter(controllers).join(", "),
            ]
        };
        let header = [
            "block",
            "source",
            "frequency",
            "loop",
            "dominator",
            "post-dominator",
            "successors",
            "controlled by",
        ];
        vec![table(
            [header.map(String::from).into()].into_iter().chain(self.blocks.iter().map(row)),
            header.len(),
        )]
    }

    fn draw(&self, picture: &mut Picture) {
        for block in &self.blocks {
            picture.node(&block.name, &format!("{}\n{}", block.name, block.source), Style::Plain);
        }
        for (block, to) in
            self.blocks.iter().flat_map(|block| block.successors.iter().map(move |to| (block, to)))
        {
            let style = if to.back_edge { Style::Dashed } else { Style::Plain };
            picture.edge(&block.name, &to.block, &to.frequency.to_string(), style);
        }
    }
}
