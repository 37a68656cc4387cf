use kerf_machine::{Machine, PRESETS, StackSaving};

/// Loads `text` as the file `m.toml`, and gives any error without the folder.
fn load(text: impl AsRef<[u8]>, overrides: &[&str]) -> Result<Machine, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.toml");
    std::fs::write(&path, text).unwrap();
    let overrides: Vec<_> = overrides.iter().map(|&setting| setting.to_owned()).collect();
    Machine::load(&path, &overrides)
        .map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

#[test]
fn a_copy_of_a_preset_is_the_same_machine() {
    for (name, text) in PRESETS {
        let preset = Machine::load(name, &[]).unwrap();
        assert_eq!(preset.name, name);
        assert_eq!(load(text, &[]), Ok(Machine { name: "m".to_owned(), ..preset }));
    }
}

#[test]
fn a_file_changes_its_base_and_options_change_the_file() {
    let text = "\u{feff}format = 1\r\nbase = \"native\"\r\n[latency]\r\nmultiply = 7\r\nalu = 2\r\n";
    let options =
        ["latency.alu=5", "latency.alu = 6", "cut.stack=whole", "clock_mhz=8", "library.call.mine=9"];
    let machine = load(text, &options).unwrap();
    assert_eq!((machine.latency.multiply, machine.latency.alu, machine.latency.load), (7, 6, 4));
    assert_eq!((machine.cut.stack, machine.clock_mhz), (StackSaving::Whole, 8.0));
    assert_eq!(machine.library_cost("mine").call.instructions, 9);
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (text, message) in [
        ("cores = 1", "m.toml: a machine file must begin with `format = 1`"),
        ("\nformat = 2", "m.toml:2: this kerf reads machine files of format 1, not 2"),
        ("format = 1\nbase = \"mcy\"", "m.toml:2: unknown base \"mcy\"; the nearest preset is `mcu`"),
        (
            "format = 1\n[latency]\n\nlaod = 1",
            "m.toml:4: unknown key `latency.laod`; the nearest is `latency.load`",
        ),
        (
            "format = 1\nlatency.load = 0",
            "m.toml:2: `latency.load` must be a whole number from 1 to 1000000, not 0",
        ),
        ("format = 1\ncores = 257", "m.toml:2: `cores` must be a whole number from 1 to 256"),
        ("format = 1\nclock_mhz = nan", "m.toml:2: `clock_mhz` must be a number from"),
        (
            "format = 1\n[registers.float]\ncount = 8",
            "m.toml:2: `registers.float`: `saved` (12) and `arguments` (8)",
        ),
        ("format = 1\n\n[latency", "m.toml:3: "),
        (&"#".repeat(70_000), "m.toml: a machine file may hold at most 65536 bytes"),
    ] {
        let error = load(text, &[]).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
    assert_eq!(load(b"BC\xc0\xde", &[]).unwrap_err(), "m.toml: a machine file must be UTF-8 text");
}

#[test]
fn a_bad_option_is_refused_by_name() {
    for (setting, message) in [
        ("cores", "expected KEY=VALUE"),
        ("=1", "unknown key ``"),
        ("taken_branch=1", "the nearest is `pipeline.taken_branch`"),
        ("cut.fixed=1", "set one of them, such as `cut.fixed.cycles`"),
        ("latency.load=1.5", "must be a whole number"),
        ("isa.unaligned_access=1", "must be true or false, not 1"),
        ("cut.stack=frame", "must be \"written\" or \"whole\""),
        ("library.unit.sin=2", "would have no effect"),
        ("registers.integer.count=10", "together exceed `count` (10)"),
    ] {
        let error = load("format = 1", &[setting]).unwrap_err();
        assert!(error.starts_with(&format!("--set {setting}: ")) && error.contains(message), "{error}");
    }
}

#[test]
fn a_missing_machine_names_the_nearest_preset_or_the_cause() {
    let error = |name| Machine::load(name, &[]).unwrap_err().to_string();
    assert!(error("natve").contains("the nearest preset is `native`"));
    assert!(error("absent.toml").starts_with("absent.toml: cannot read the machine file: "));
}
