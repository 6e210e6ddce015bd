//! Classdef objects. `scripts/fixtures/classdefs.py` has the values that the fixtures were made from.

use std::{assert_matches, fs};

use matgpu::{
    Buffer, ErrorKind, InfoKind, Key, Limits, LoadOptions, MatFile, Order, Scalar, Selection,
    Times, Value,
};

use crate::common::{expected, fixture};
use crate::support::{Logged, assert_says, doubles, load_one, open_fixture, selecting, try_load};

const VERSIONS: [&str; 4] = ["v6", "v7", "v73", "big_endian"];

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("objects/{name}.mat"))).unwrap()
}

/// Where the header of a little-endian Level 5 file says that its subsystem is.
fn subsystem_offset(bytes: &[u8]) -> usize {
    u64::from_le_bytes(bytes[116..124].try_into().unwrap()) as usize
}

#[test]
fn every_version_gives_the_same_values_and_passes_the_check() {
    let leaves = |name, options: LoadOptions| {
        expected::describe(try_load(&bytes_of(name), &options).unwrap().iter())
    };
    let reference = leaves("v6", LoadOptions::new().threads(1));
    assert!(reference.contains_key("net.Layers(3).Weights"));
    for name in VERSIONS {
        assert_eq!(leaves(name, LoadOptions::new().threads(4).order(Order::Row)), reference);
        MatFile::from_bytes(bytes_of(name)).unwrap().check(&LoadOptions::new()).unwrap();
    }
}

#[test]
fn each_leaf_loads_and_is_described_by_its_printed_path() {
    for name in VERSIONS {
        let file = MatFile::from_bytes(bytes_of(name)).unwrap();
        let leaves = expected::describe(file.load_host(&LoadOptions::new()).unwrap().iter());
        for (path, leaf) in leaves.iter().filter(|(_, leaf)| leaf["kind"] != "opaque") {
            let alone = file.load_host(&selecting(&[path])).unwrap();
            assert_eq!(&expected::describe(alone.iter())[path], leaf, "{name}: {path}");
            let info = file.info(path, 0).unwrap();
            if let Some((class, shape)) = alone.get(path).unwrap().classdef() {
                assert_eq!((&info.class[..], &info.shape[..]), (class, shape), "{name}: {path}");
            }
        }
    }
}

#[test]
fn a_table_has_typed_columns() {
    let Value::Table(table) = load_one(&bytes_of("v7"), "T") else { panic!("it is a table") };
    assert_eq!((table.header().shape, &table.header().units[0][..]), ([4, 8], "m/s"));
    assert_eq!(table.header().row_names.as_ref().unwrap()[3], "@z");
    let Ok(Value::Strings(names)) = table.column("name") else { panic!("they are strings") };
    assert_eq!((names.get(0).as_deref(), names.get(1)), (Some("ann"), None));
    let Ok(Value::Categorical(kind)) = table.column("kind") else { panic!("it is categorical") };
    assert_eq!(Vec::from_iter(kind.iter()), [Some("high"), None, Some("low"), Some("high")]);
    let Ok(Value::Datetime(when)) = table.column("when") else { panic!("they are datetimes") };
    assert_eq!(when.time_zone(), Some("Europe/London"));
    assert_eq!(when.microseconds()[2..], [Times::MISSING, 1_711_800_000_000_250]);
    assert_says(table.column("sped").unwrap_err(), &["no column \"sped\"", "nearest are speed"]);
}

#[test]
fn maps_and_objects_have_typed_members() {
    let bytes = bytes_of("v73");
    let Value::Map(map) = load_one(&bytes, "by_number") else { panic!("it is a map") };
    assert_eq!(map.keys(), [Key::Integer((1 << 53) + 1), Key::Integer(-4)]);
    assert_eq!(map.get(-4).unwrap().as_array().unwrap().as_bytes()[..8], 2_f64.to_ne_bytes());
    let Value::ObjectArray(layers) = load_one(&bytes, "net.Layers([3 1])") else { panic!() };
    let Some(Value::Object(last)) = layers.get(0) else { panic!("it holds objects") };
    assert_eq!(
        (layers.class(), layers.shape(), last.class()),
        ("nn.Layer", &[2, 1][..], "nn.Dense")
    );
    assert_eq!(last.property_names(), ["Name", "Rate", "Weights"]);
}

#[test]
fn paths_slice_strings_and_reach_what_a_value_leaves_out() {
    for bytes in VERSIONS.map(bytes_of) {
        let Value::Strings(part) = load_one(&bytes, "words([2 2 1],2)") else { panic!() };
        assert_eq!(Vec::from_iter(part.iter().flatten()), ["zwölf", "zwölf", ""]);
        assert_eq!(doubles(&bytes, "T.Properties.UserData"), [9.0]);
        assert_eq!(doubles(&bytes, "T.lap.milliseconds(1:2:3)"), [1500.0, -0.5]);
        assert_eq!(doubles(&bytes, "nested.frames{2}(2,:)"), [-2.0, -4.0, -6.0]);
        assert_eq!(doubles(&bytes, "net(1).Extra"), [5.0]);
        let both = try_load(&bytes, &selecting(&["learnable", "learnable.data(1)"])).unwrap();
        assert_eq!(expected::describe(both.iter()).len(), 3);
    }
}

#[test]
fn an_array_in_an_object_fills_a_buffer_with_a_cast() {
    for bytes in VERSIONS.map(bytes_of) {
        let (file, mut numbers) = (MatFile::from_bytes(bytes).unwrap(), [0_i32; 3]);
        let selection = Selection::cast("learnable.data(2,28:end)", Scalar::I32);
        let buffer = Buffer::from_slice(&mut numbers, &[1, 3]).unwrap();
        file.load_into(selection, buffer, &LoadOptions::new()).unwrap();
        assert_eq!(numbers, [1082, 1122, 1162]);
    }
}

#[test]
fn a_wrong_step_into_an_object_gets_the_right_one() {
    let refusals = [
        ("T(1:2,:)", "4x8 table, so name a column first"),
        ("T.sped", "the nearest are speed"),
        ("learnable(1)", ".data"),
        ("net.Layers{1}", "name an element first"),
        ("net.Layers(4).Name", "runs from 1 to 3"),
        ("many.names", ".codes"),
        ("map(1)", "name a key"),
    ];
    for (path, remedy) in refusals {
        assert_says(try_load(&bytes_of("v7"), &selecting(&[path])).unwrap_err(), &[remedy]);
    }
}

#[test]
fn the_subsystem_is_read_once_and_only_for_an_object() {
    let bytes = bytes_of("v6");
    let subsystem = (bytes.len() - subsystem_offset(&bytes)) as u64;
    let (file, log) = Logged::open(bytes);
    let read_by = |path| {
        log.take_total();
        file.load_host(&selecting(&[path])).unwrap();
        log.take_total()
    };
    assert!(read_by("plain").max(read_by("s.inside{2}")) < subsystem / 4);
    assert!(read_by("word") > subsystem - 64);
    assert!(read_by("T").max(read_by("net")) < subsystem / 4);
}

#[test]
fn a_cycle_is_cut_in_a_value_but_a_path_may_go_round_it() {
    let loaded = try_load(&bytes_of("v7"), &selecting(&["ring"])).unwrap();
    assert_says(&loaded.warnings()[0], &["\"ring.Next.Next\"", "inside of"]);
    assert_eq!(crate::support::rows(&bytes_of("v7"), "ring.Next.Next.Next.Name"), ["second"]);
}

#[test]
fn each_hostile_object_is_refused_alone() {
    let file = open_fixture("objects/hostile.mat");
    let loaded = file.load_host(&LoadOptions::new()).unwrap();
    assert_matches!(loaded.get("good"), Ok(Value::Strings(_)));
    let refusals = [
        ("no_such_id", "object 1000000", true),
        ("short_text", "do not fit", true),
        ("vast_text", "do not fit", true),
        ("wild_code", "code 3", true),
        ("ragged", "\"x\" has 2", true),
        ("vast_rows", "limit", false),
        ("own_origin", "start time", true),
        ("doubling", "load a part", false),
        ("chain", "256 levels", false),
    ];
    let errors = file.check(&LoadOptions::new()).unwrap_err();
    assert_eq!(loaded.warnings().len(), refusals.len());
    for ((name, cause, is_damage), warning) in refusals.into_iter().zip(loaded.warnings()) {
        assert_says(warning, &[name, cause]);
        assert_eq!(
            errors.iter().any(|error| error.to_string().contains(name)),
            is_damage,
            "{name}"
        );
    }
    let part = file.load_host(&selecting(&["doubling.a.b.a.Name"])).unwrap();
    assert_eq!(part.warnings(), [""; 0]);
    let info = file.info("wild_code", 0).unwrap();
    assert_eq!((info.kind, info.fault.is_some()), (InfoKind::Opaque, true));
    let error = file.load_host(&selecting(&["wild_code.codes"])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}

#[test]
fn objects_meet_the_limits_that_are_set() {
    let mut limits = Limits::default();
    limits.values = 9;
    let file = MatFile::open_with_limits(fixture("objects/v73.mat"), limits).unwrap();
    let loaded = file.load_host(&selecting(&["T", "plain"])).unwrap();
    assert_matches!(loaded.get("T"), Ok(Value::Opaque { class }) if class == "table");
    let error = try_load(&bytes_of("v73"), &selecting(&["words"]).memory_limit(8)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_lost_subsystem_costs_only_the_objects() {
    let sound = bytes_of("v7");
    let start = subsystem_offset(&sound);
    let flipped = |at: usize| {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x55;
        bytes
    };
    let cut = |len: usize| sound[..len].to_vec();
    for bytes in [flipped(start + 8), flipped(sound.len() - 900), cut(start + 999), cut(start)] {
        let loaded = try_load(&bytes, &LoadOptions::new()).unwrap();
        assert_eq!(loaded.array("plain").unwrap().shape(), [3, 5]);
        assert_matches!(loaded.get("T"), Ok(Value::Opaque { class }) if class == "table");
        assert_says(loaded.warnings().join("\n"), &["\"T\"", "subsystem"]);
        let errors = MatFile::from_bytes(bytes).unwrap().check(&LoadOptions::new()).unwrap_err();
        assert_eq!(errors[0].kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn no_changed_word_of_the_subsystem_stops_a_load() {
    let (sound, mut rng) = (bytes_of("v6"), fastrand::Rng::with_seed(17));
    // The subsystem's own header is that of an array, which the framing tests damage.
    let words = (subsystem_offset(&sound) + 64) / 4..sound.len() / 4;
    for _ in 0..1500 {
        let mut bytes = sound.clone();
        let word = [0, 1, 2, 7, u32::MAX, rng.u32(..200)][rng.usize(..6)];
        bytes[4 * rng.usize(words.clone())..][..4].copy_from_slice(&word.to_le_bytes());
        let loaded = try_load(&bytes, &LoadOptions::new()).unwrap();
        assert_eq!(loaded.array("plain").unwrap().shape(), [3, 5]);
    }
}
