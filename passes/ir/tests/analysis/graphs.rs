//! Control-flow analyses on random graphs, against their definitions.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use kerf_ir::control::{Cfg, Control, Dominators, Frequencies, Order};
use kerf_ir::{BlockId, FuncId, Program};

/// Calls `check` on functions whose blocks branch anywhere.
fn on_random_graphs(check: impl Fn(&Program, &Control, &str)) {
    let random = &mut Rng::with_seed(3);
    for _ in 0..600 {
        let (blocks, mut ir) = (random.usize(2..12), "define void @f(i8 %x) {\n".to_owned());
        for block in 0..blocks {
            let ways = random.choice([0, 1, 1, 2, 2, 2, 2, 3]).unwrap().max(usize::from(block == 0));
            let mut target = || format!("label %b{}", random.usize(1..blocks));
            let cases: String = (1..ways).map(|case| format!(" i8 {case}, {}", target())).collect();
            let end = if ways == 0 {
                "ret void".to_owned()
            } else {
                format!("switch i8 %x, {} [{cases} ]", target())
            };
            writeln!(ir, "b{block}: {end}").unwrap();
        }
        ir += "}";
        let program = crate::read(&ir);
        check(&program, &Control::new(&program, FuncId(0)), &ir);
    }
}

/// The blocks at the end of one or more `allowed` edges from `start`.
fn reach(cfg: &Cfg, start: BlockId, allowed: impl Fn(BlockId, BlockId) -> bool) -> BTreeSet<BlockId> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(from) = pending.pop() {
        pending.extend(cfg.successors[from].iter().filter(|&&to| allowed(from, to) && seen.insert(to)));
    }
    seen
}

fn pairs(cfg: &Cfg) -> impl Iterator<Item = (BlockId, BlockId)> {
    cfg.order.iter().flat_map(|&first| cfg.order.iter().map(move |&second| (first, second)))
}

fn can_return(cfg: &Cfg, start: BlockId, avoiding: Option<BlockId>) -> bool {
    let reached = reach(cfg, start, |_, to| Some(to) != avoiding);
    Some(start) != avoiding
        && reached.into_iter().chain([start]).any(|block| cfg.successors[block].is_empty())
}

fn always_returns(cfg: &Cfg) -> bool {
    cfg.order.iter().all(|&block| can_return(cfg, block, None))
}

#[test]
fn a_dominator_is_on_every_path() {
    on_random_graphs(|_, Control { cfg, dominators, .. }, ir| {
        let (post, returns) = (Dominators::post(cfg), always_returns(cfg));
        for (upper, lower) in pairs(cfg) {
            let avoided =
                lower == cfg.entry() || reach(cfg, cfg.entry(), |from, _| from != upper).contains(&lower);
            assert_eq!(dominators.dominates(upper, lower), upper == lower || !avoided, "{ir}");
            let (claimed, unavoidable) = (post.dominates(upper, lower), !can_return(cfg, lower, Some(upper)));
            assert!(if returns { claimed == unavoidable } else { !claimed || unavoidable }, "{ir}");
        }
    });
}

#[test]
fn a_controller_makes_its_block_certain_on_one_edge_only() {
    on_random_graphs(|_, control @ Control { cfg, .. }, ir| {
        let (dependence, returns) = (control.dependence(), always_returns(cfg));
        for (branch, block) in pairs(cfg).filter(|_| returns) {
            let certain = |&next: &BlockId| !can_return(cfg, next, Some(block));
            let controls =
                cfg.successors[branch].iter().any(certain) && !cfg.successors[branch].iter().all(certain);
            assert_eq!(dependence.controllers[block].iter().any(|by| by.branch == branch), controls, "{ir}");
        }
    });
}

#[test]
fn loops_hold_every_cycle() {
    on_random_graphs(|_, Control { cfg, dominators, loops, .. }, ir| {
        for &block in &cfg.order {
            assert!(
                !reach(cfg, block, |from, to| loops.back_edge(from, to).is_none()).contains(&block),
                "{ir}"
            );
            assert_eq!(loops.depth(block) > 0, reach(cfg, block, |_, _| true).contains(&block), "{ir}");
        }
        for (id, body) in loops.loops.iter() {
            let inside = |_, to| {
                body.parent.is_none_or(|outer| loops.contains(outer, to) && to != loops[outer].header)
            };
            let mut component = reach(cfg, body.header, inside);
            component.retain(|&block| reach(cfg, block, inside).contains(&body.header));
            assert_eq!(component, body.blocks.iter().copied().collect(), "{ir}");
            assert!(
                cfg.order.iter().all(|&block| loops.contains(id, block) == component.contains(&block)),
                "{ir}"
            );
            let natural = body.blocks.iter().all(|&block| dominators.dominates(body.header, block));
            assert!(!body.reducible || natural, "{ir}");
        }
    });
}

#[test]
fn a_block_can_follow_another_if_a_path_stays_in_their_iteration() {
    on_random_graphs(|program, control @ Control { cfg, loops, .. }, ir| {
        let order = Order::new(control);
        for (first, second) in pairs(cfg).filter(|(first, second)| first != second) {
            let repeats = |id| loops.contains(id, first) && loops.contains(id, second);
            let follows = reach(cfg, first, |from, to| !loops.back_edge(from, to).is_some_and(repeats))
                .contains(&second);
            let [from, to] = [first, second].map(|block| program.terminator(block));
            assert_eq!(order.can_follow(program, control, from, to), follows, "{first:?} {second:?} {ir}");
        }
    });
}

#[test]
fn frequencies_conserve_flow() {
    on_random_graphs(|program, Control { cfg, loops, .. }, ir| {
        let frequencies = Frequencies::new(program, cfg, loops);
        let exact = always_returns(cfg) && loops.loops.values().all(|body| body.reducible);
        for &block in &cfg.order[1..] {
            let own = frequencies.block(block);
            let arrivals: f64 =
                cfg.predecessors[block].iter().map(|&from| frequencies.edge(from, block)).sum();
            assert!(own.is_finite() && own > 0.0, "{ir}");
            assert!(!exact || (arrivals / own - 1.0).abs() < 1e-6, "{ir}");
        }
    });
}
