use kerf_ir::Id;

use super::{Method, solve};
use crate::idem::checker::{Fault, faults};
use crate::idem::problem::{Cuts, Hazard, Point, PointId, Problem, Route};

const EXACT: Method = Method::Exact { nodes: 2000 };

/// Any directed graph, with a loop `0` that holds a loop `1`.
fn random_problem(seed: u64, size: usize) -> Problem {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut problem = Problem::default();
    for at in 0..size {
        let near = |random: &mut fastrand::Rng| match random.u8(..4) {
            0 => PointId::new(random.usize(..size)),
            _ => PointId::new(at.saturating_sub(random.usize(1..4))),
        };
        problem.points.push(Point {
            weight: (random.u8(..8) > 0).then(|| random.u64(1..20)),
            predecessors: (0..random.usize(1..4)).map(|_| near(&mut random)).collect(),
            in_loop: [None, Some(0), Some(0), Some(0), Some(1), Some(1)][random.usize(..6)],
            back_edge: random.u8(..5) == 0,
            ..Point::default()
        });
    }
    for _ in 0..random.usize(1..size) {
        let write = PointId::new(random.usize(..size));
        problem.points[write].weight = Some(random.u64(10..60));
        let mut reads: Vec<_> = (0..random.usize(1..3)).map(|_| PointId::new(random.usize(..size))).collect();
        reads.sort_unstable();
        let route = match random.u8(..6) {
            0 => Route::Iteration(random.u32(..2)..=1),
            1 => Route::Around { loops: random.u32(..2)..=1, laps: random.u8(1..3) },
            _ => Route::Any,
        };
        problem.hazards.push(Hazard { reads, write, route });
    }
    problem
}

fn is_valid(problem: &Problem, cuts: &Cuts) -> bool {
    faults(problem, cuts).next().is_none()
}

fn brute_force(problem: &Problem) -> u64 {
    let size = problem.points.len();
    let mut subsets: Vec<_> =
        (0..1 << size).map(|bits| Cuts::with_capacity_and_blocks(size, [bits])).collect();
    subsets.sort_by_cached_key(|cuts| problem.cost(cuts));
    problem.cost(subsets.iter().find(|cuts| is_valid(problem, cuts)).expect("cutting every write is valid"))
}

#[test]
fn the_ilp_equals_brute_force() {
    let mut beats_greedy = 0;
    for seed in 0..600 {
        let problem = random_problem(seed, 4 + seed as usize % 9);
        let (exact, greedy, least) =
            (solve(&problem, EXACT), solve(&problem, Method::Greedy), brute_force(&problem));
        assert!(is_valid(&problem, &exact.cuts) && is_valid(&problem, &greedy.cuts), "seed {seed}");
        assert_eq!((problem.cost(&exact.cuts), exact.lower_bound), (least, least), "seed {seed}");
        assert!(greedy.lower_bound <= least, "seed {seed}");
        beats_greedy += usize::from(least < problem.cost(&greedy.cuts));
    }
    assert!(beats_greedy >= 10, "only {beats_greedy} problems told the solvers apart");
}

#[test]
fn no_budget_costs_more_than_greedy() {
    for seed in 0..30 {
        let problem = random_problem(seed, 40);
        let greedy = solve(&problem, Method::Greedy);
        let solutions = [0, 1, 2000].map(|nodes| solve(&problem, Method::Exact { nodes }));
        assert_eq!(solutions[0].cuts, greedy.cuts);
        for solution in &solutions {
            assert!(is_valid(&problem, &solution.cuts), "seed {seed}");
            assert!(problem.cost(&solution.cuts) <= problem.cost(&greedy.cuts), "seed {seed}");
            assert!(solution.lower_bound <= problem.cost(&solutions[2].cuts), "seed {seed}");
        }
    }
}

#[test]
fn the_checker_rejects_wrong_answers() {
    for seed in 0..200 {
        let problem = random_problem(seed, 12);
        let cuts = solve(&problem, EXACT).cuts;
        for needed in cuts.ones() {
            let mut fewer = cuts.clone();
            fewer.remove(needed);
            let Some(Fault::Uncut { hazard, path }) = faults(&problem, &fewer).next() else {
                panic!("seed {seed}")
            };
            assert!(problem.hazards[hazard].reads.contains(&path[0]) && path.contains(&PointId::new(needed)));
            assert!(path.windows(2).all(|pair| problem.points[pair[1]].predecessors.contains(&pair[0])));
            assert_eq!(path.last(), Some(&problem.hazards[hazard].write));
        }
        if let Some((point, _)) = problem.points.iter().find(|(_, point)| point.weight.is_none()) {
            let mut misplaced = cuts.clone();
            misplaced.insert(point.index());
            assert_eq!(faults(&problem, &misplaced).next(), Some(Fault::Uncuttable(point)));
        }
    }
}
