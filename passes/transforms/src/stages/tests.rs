//! Random loops over one small buffer are trained, planned, and run in random orders against the sequential loop.

use fastrand::Rng;
use kerf_ir::graph::Kind;
use kerf_ir::stream::flows::{Buffer, Dependence, Flows, LoopFlows, Name, Point, StageFlows};

use super::checker::check;
use super::plan::{Plan, Problem};
use crate::staging::{Move, Use};

const BYTES: usize = 6;
const ITERATIONS: usize = 7;
const SLOTS: usize = 3;

#[derive(Clone, Copy)]
struct Access {
    writes: bool,
    span: [usize; 2],
    /// It may stop short, or not happen.
    varies: bool,
}

struct Loop {
    parallel: Vec<bool>,
    stages: Vec<Vec<Access>>,
    /// Read afterwards.
    left: Vec<usize>,
}

/// What each stage of each iteration read, and then what was left.
type Reads = Vec<Vec<usize>>;

impl Loop {
    fn random(random: &mut Rng) -> Self {
        let count = random.usize(2..5);
        let parallel = (0..count).map(|stage| stage > 0 && stage + 1 < count && random.u8(..3) > 0).collect();
        let mut access = |stage: usize| {
            let start = 2 * random.usize(..BYTES / 2);
            let span = [start, start + 2 * random.usize(1..=(BYTES - start) / 2)];
            Access { writes: random.usize(..count) >= stage, span, varies: random.u8(..3) == 0 }
        };
        let stages = (0..count).map(|stage| vec![access(stage), access(stage)]).collect();
        Self { parallel, stages, left: (0..BYTES).filter(|_| random.u8(..5) == 0).collect() }
    }

    /// Each byte that a stage of an iteration touches on this input.
    fn steps(&self, input: u64, iteration: usize, stage: usize) -> Vec<(Access, usize)> {
        let mut random = Rng::with_seed(input << 16 | (iteration * 8 + stage) as u64);
        let bytes = |&access: &Access| {
            let [start, end] = access.span;
            (start..if access.varies { random.usize(start..=end) } else { end })
                .map(move |byte| (access, byte))
        };
        self.stages[stage].iter().flat_map(bytes).collect()
    }

    fn value(iteration: usize, stage: usize) -> usize {
        1 + iteration * 8 + stage
    }

    fn train(&self, input: u64) -> (Flows, Reads) {
        let name = Name::Global { name: "buffer".into(), bytes: BYTES as u64 };
        let (mut buffer, mut reads) = (Buffer::new(name, "buffer".into(), BYTES as u64), Vec::new());
        let mut add = |kind, from: Option<(usize, usize)>, to, now: usize, span: [usize; 2]| {
            let (carried, from) = (
                from.is_some_and(|from| from.0 != now),
                from.map_or(Point::Before, |from| Point::Stage(from.1)),
            );
            let (span, places) = (span.map(|offset| offset as u64), Default::default());
            let new = Dependence {
                kind,
                from,
                to,
                carried: carried && to != Point::After,
                first_only: false,
                span,
                bytes: 1,
                places,
            };
            buffer.dependences.extend((from != to || carried).then_some(new));
        };
        let (mut writers, mut readers) = ([None; BYTES], vec![Vec::new(); BYTES]);
        let held = |writer: Option<(usize, usize)>| {
            writer.map_or(0, |(iteration, stage)| Self::value(iteration, stage))
        };
        for (now, stage) in
            (0..ITERATIONS).flat_map(|now| (0..self.stages.len()).map(move |stage| (now, stage)))
        {
            let mut own = Vec::new();
            for (Access { writes, span, .. }, byte) in self.steps(input, now, stage) {
                add(
                    if writes { Kind::Output } else { Kind::Flow },
                    writers[byte],
                    Point::Stage(stage),
                    now,
                    span,
                );
                if writes {
                    readers[byte]
                        .drain(..)
                        .for_each(|reader| add(Kind::Anti, Some(reader), Point::Stage(stage), now, span));
                    writers[byte] = Some((now, stage));
                } else {
                    readers[byte].push((now, stage));
                    own.push(held(writers[byte]));
                }
            }
            reads.push(own);
        }
        for &byte in self.left.iter().filter(|&&byte| writers[byte].is_some()) {
            add(Kind::Flow, writers[byte], Point::After, 0, [byte, byte + 1]);
        }
        reads.push(self.left.iter().map(|&byte| held(writers[byte])).collect());
        let trained = LoopFlows {
            function: "f".into(),
            ordinal: 0,
            place: String::new(),
            iterations: ITERATIONS as u64,
            longest: ITERATIONS as u64,
            nested: false,
            uses_errno: false,
            stages: self
                .parallel
                .iter()
                .map(|&parallel| StageFlows { parallel, ..StageFlows::default() })
                .collect(),
            buffers: vec![buffer],
        };
        (Flows { loops: vec![trained], ..Flows::default() }, reads)
    }

    fn run(&self, plan: &Plan, input: u64, random: &mut Rng) -> Reads {
        let (groups, versioned, unused) = (&plan.groups, plan.versions.first(), Use::default());
        let within = |span: [u64; 2]| span[0] as usize..span[1].min(BYTES as u64) as usize;
        let (mut original, mut fresh) = ([0; BYTES], ([usize::MAX; BYTES], [true; BYTES]));
        versioned
            .iter()
            .flat_map(|each| &each.seeds)
            .flat_map(|&span| within(span))
            .for_each(|byte| fresh.0[byte] = 0);
        let (mut slots, mut passed) = ([fresh; SLOTS], [0; ITERATIONS]);
        let mut reads = vec![Vec::new(); ITERATIONS * self.stages.len()];
        loop {
            let is_ready = |&now: &usize| {
                let group = passed[now];
                group < groups.count()
                    && (now < SLOTS || passed[now - SLOTS] == groups.count())
                    && (groups.replicated[group] || now == 0 || passed[now - 1] > group)
            };
            let Some(now) = random.choice(Vec::from_iter((0..ITERATIONS).filter(is_ready))) else { break };
            let (group, (version, marks)) = (passed[now], &mut slots[now % SLOTS]);
            let used = versioned.map_or(&unused, |each| &each.uses[group]);
            let copy = |steps: &[(Move, [u64; 2])],
                        original: &mut [usize; BYTES],
                        version: &mut [usize; BYTES],
                        marks: &mut [bool; BYTES]| {
                for (what, byte) in
                    steps.iter().flat_map(|&(what, span)| within(span).map(move |byte| (what, byte)))
                {
                    match what {
                        Move::ClearMarks => marks[byte] = false,
                        Move::Merge if !marks[byte] => {}
                        Move::Merge | Move::Store => original[byte] = version[byte],
                        Move::Load => version[byte] = original[byte],
                    }
                }
            };
            copy(&used.before, &mut original, version, marks);
            for stage in (0..self.stages.len()).filter(|&stage| groups.of[stage] == group) {
                for (access, byte) in self.steps(input, now, stage) {
                    let place = if used.redirected { &mut version[byte] } else { &mut original[byte] };
                    match access.writes {
                        true => (*place, marks[byte]) = (Self::value(now, stage), marks[byte] || used.marks),
                        false => reads[now * self.stages.len() + stage].push(*place),
                    }
                }
            }
            copy(&used.after, &mut original, version, marks);
            passed[now] += 1;
        }
        reads.push(self.left.iter().map(|&byte| original[byte]).collect());
        reads
    }
}

fn problem(flows: &Flows) -> Problem<'_> {
    let trained = &flows.loops[0];
    let (parallel, cycles) = (trained.parallel(), vec![1.0; trained.stages.len()]);
    Problem { parallel, cycles, ties: Vec::new(), buffers: &trained.buffers, iterations: trained.iterations }
}

fn trained(each: &Loop) -> Flows {
    let mut flows = Flows::default();
    flows.merge(each.train(0).0);
    flows
}

#[test]
fn a_pipeline_is_right_on_any_input_that_the_check_passes() {
    let (mut random, mut versioned, mut marked, mut passed) = (Rng::with_seed(1), 0, 0, 0);
    for case in 0..600 {
        let each = Loop::random(&mut random);
        let flows = trained(&each);
        let plan = problem(&flows).solve();
        assert_eq!(check(&problem(&flows), &plan), Ok(()), "case {case}");
        versioned += plan.versions.len();
        marked += plan.versions.iter().filter(|each| each.uses.iter().any(|used| used.marks)).count();
        for input in 0..3 {
            let (seen, expected) = each.train(input);
            if flows.missed(&seen).is_empty() {
                assert_eq!(each.run(&plan, input, &mut random), expected, "case {case}, input {input}");
                passed += usize::from(input > 0);
            } else {
                assert!(input > 0, "case {case} fails on its own training: {:?}", flows.missed(&seen));
            }
        }
    }
    assert!(versioned > 100 && marked > 30 && passed > 300, "{versioned} {marked} {passed}");
}

#[test]
fn the_checker_refuses_each_spoiled_plan_that_goes_wrong() {
    let (mut random, mut wrong) = (Rng::with_seed(2), 0);
    for case in 0..600 {
        let each = Loop::random(&mut random);
        let flows = trained(&each);
        let mut plan = problem(&flows).solve();
        let Some(versioned) = plan.versions.first_mut() else { continue };
        let group = random.usize(..versioned.uses.len());
        match case % 6 {
            0 => versioned.seeds.clear(),
            1 => versioned.uses[group].redirected ^= true,
            2 => versioned.uses[group].marks = false,
            3 => _ = versioned.uses[group].before.pop(),
            4 => _ = versioned.uses[group].after.pop(),
            _ => plan.versions.clear(),
        }
        if each.run(&plan, 0, &mut random) != each.train(0).1 {
            assert!(check(&problem(&flows), &plan).is_err(), "case {case}");
            wrong += 1;
        }
    }
    assert!(wrong > 30, "{wrong}");
}

#[test]
fn a_damaged_file_is_refused_or_planned_soundly() {
    let (text, mut random) = (include_str!("../../../../testdata/streams/radio.flows"), Rng::with_seed(3));
    let digits: Vec<_> =
        text.match_indices(|each: char| each.is_ascii_digit()).map(|found| found.0).collect();
    let (good, mut refused) = (Flows::parse(text.as_bytes()).unwrap(), 0);
    for _ in 0..60 {
        let mut bytes = text.as_bytes().to_vec();
        (0..4).for_each(|_| bytes[digits[random.usize(..digits.len())]] = random.u8(b'1'..=b'9'));
        let Ok(mut flows) = Flows::parse(&bytes) else {
            refused += 1;
            continue;
        };
        assert_eq!(check(&problem(&flows), &problem(&flows).solve()), Ok(()));
        flows.merge(good.clone());
        assert!(Flows::parse(flows.to_text().as_bytes()).is_ok());
    }
    assert!((1..60).contains(&refused), "{refused}");
}
