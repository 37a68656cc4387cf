use kerf_machine::{Machine, OperatingPoint};

fn cluster(settings: &[&str]) -> Result<Machine, String> {
    let settings: Vec<_> = settings.iter().map(|&setting| setting.to_owned()).collect();
    Machine::load("cluster16", &settings).map_err(|error| error.to_string())
}

fn vulnerability(machine: &Machine, core: usize) -> [f64; 3] {
    machine.variation.vulnerability(machine.operating_point(core))
}

#[test]
fn the_synthetic_tables_keep_the_slides_facts() {
    let machine = cluster(&[]).unwrap();
    let (first, second) = (vulnerability(&machine, 0), vulnerability(&machine, 1));
    for class in 0..3 {
        assert!((second[class] / first[class] / (428.0 / 7.3) - 1.0).abs() < 0.005, "{first:?} {second:?}");
    }
    assert!((first[2] / first[0] - 9.0).abs() < 1e-9 && first[2] < 0.05);
    for temperature in [-40, 10, 100, 140] {
        let at = |degrees: i32| cluster(&[&format!("variation.temperature={degrees}")]).unwrap();
        let (cooler, warmer) = (at(temperature), at(temperature + 1));
        for core in 0..16 {
            let ilv = vulnerability(&cooler, core);
            assert!(ilv.is_sorted() && ilv[2] <= 1.0 && ilv[0] < vulnerability(&warmer, core)[0]);
        }
    }
}

#[test]
fn slow_cores_hop_to_high_voltages() {
    let voltages = |settings: &[&str]| {
        let machine = cluster(settings).unwrap();
        (0..18).map(|core| machine.operating_point(core).voltage).collect::<Vec<_>>()
    };
    let (high, middle, low) = (1.1, 0.97, 0.81);
    assert_eq!(
        voltages(&[]),
        [
            high, low, high, low, high, low, middle, middle, low, middle, high, low, low, high, high, middle,
            high, low
        ]
    );
    assert_eq!(voltages(&["variation.voltage=1"]), [1.0; 18]);
    assert_eq!(voltages(&["variation.voltage=[1, 0.9]"]), [1.0, 0.9].repeat(9));
}

const TABLE: &str =
    "variation.table=[[1,0,1,0,0,0], [1,100,1,0.25,0.5,1], [0.5,0,1,0.5,0.5,0.5], [0.5,100,1,1,1,1]]";

#[test]
fn a_table_is_interpolated() {
    let variation = cluster(&[TABLE]).unwrap().variation;
    let at = |voltage, temperature| {
        variation.vulnerability(OperatingPoint { voltage, temperature, cycle_ns: 7.0 })
    };
    assert_eq!(at(1.0, 100.0), [0.25, 0.5, 1.0]);
    assert_eq!(at(1.0, 25.0), [0.0625, 0.125, 0.25]);
    assert_eq!(at(0.75, 50.0), [0.4375, 0.5, 0.625]);
    assert_eq!(at(0.4, 0.0), [0.5; 3]);
}

#[test]
fn bad_figures_are_refused() {
    for (settings, message) in [
        (&["variation.table=[[1,0,1,0,0,2]]"][..], "see row 1"),
        (&["variation.table=[[1,0,1,0,0,0],[1,0,1,0,0,1]]"], "two rows for [1.0, 0.0, 1.0]"),
        (&["variation.table=[[1,0,1,0,0,0],[2,9,1,0,0,1]]"], "its 2 voltages, 2 temperatures"),
        (&["variation.enabled=true", TABLE], "covers 0.5 to 1 V, and a core is at 1.1 V"),
        (&["variation.voltage=[]"], "\"hopping\", a number from 0.1 to 10, or a list"),
        (&["variation.droop.interval=10"], "`cycles` (50) exceeds `interval` (10)"),
        (&["memory.l1.banks=12"], "a power of two"),
        (&["memory.l1.bytes=1000"], "`reserved_bytes` (65536) exceeds"),
        (&["icache.bytes=32"], "a line for each"),
        (&["memory.placement=l2"], "\"auto\" or \"l1\""),
    ] {
        let error = cluster(settings).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn keys_without_effect_are_named_with_the_cause() {
    let on = "variation.enabled=true";
    for (settings, key, cause) in [
        (&[][..], "variation.temperature", Some("`variation.enabled` is false")),
        (&[], "variation.enabled", None),
        (&[on], "variation.temperature", None),
        (&[on], "variation.droop.depth", Some("`variation.droop.interval` is 0")),
        (&["memory.hierarchy=false"], "icache.ways", Some("`memory.hierarchy` is false")),
        (&["memory.placement=l1"], "memory.l3.latency", Some("`memory.placement` is l1")),
        (&["memory.placement=l1"], "memory.l1.banks", None),
    ] {
        let expected = cause.map(|cause| format!("`{key}` has no effect while {cause}"));
        assert_eq!(cluster(settings).unwrap().without_effect(key), expected);
    }
}

#[test]
fn only_costs_need_a_new_compilation() {
    let compiles_alike = |setting| cluster(&[setting]).unwrap().compiles_like(&cluster(&[]).unwrap());
    assert!(
        ["cores=3", "variation.voltage=0.9", "simulation.mode=lock-step", TABLE]
            .into_iter()
            .all(compiles_alike)
    );
    assert!(!["issue_width=2", "latency.load=3", "memory.placement=l1"].into_iter().any(compiles_alike));
}
