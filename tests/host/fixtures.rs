//! Every file in `fixtures/` gives its known values or its known error.

use std::assert_matches;

use std::fs;

use matgpu::{ErrorKind, HostArray, LoadOptions, MatFile, Memory, Space, Value};

use crate::common::{expected, fixture};
use crate::support::{assert_says, load, open_fixture, selecting};

fn names_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(fixture(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".mat"));
    names.sort();
    names
}

#[test]
fn every_fixture_has_its_values_on_one_thread_and_on_many() {
    for name in expected::files() {
        let file = open_fixture(name);
        assert_eq!(file.version().to_string(), expected::format(name));
        for threads in [1, 5] {
            expected::check(name, &file.load_host(&LoadOptions::new().threads(threads)).unwrap());
        }
        assert_eq!(file.check(&LoadOptions::new()).unwrap(), [""; 0], "{name}");
    }
}

#[test]
fn every_sound_fixture_has_answers() {
    for folder in ["", "octave/", "v73/"] {
        for name in names_in(folder) {
            assert!(expected::files().any(|known| known == format!("{folder}{name}")), "{name}");
        }
    }
}

#[test]
fn bytes_in_memory_load_as_their_file_does() {
    for name in expected::files() {
        expected::check(name, &load(&fs::read(fixture(name)).unwrap()));
    }
}

#[test]
fn all_fixtures_load_as_one_batch() {
    let paths: Vec<_> = expected::files().map(fixture).collect();
    let files = MatFile::open_many(&paths, Some(3)).unwrap();
    let loaded = matgpu::load_many::<HostArray>(&files, Space::Pageable, &LoadOptions::new());
    let loaded = loaded.unwrap();
    assert_eq!(loaded.len(), paths.len());
    expected::files().zip(&loaded).for_each(|(name, variables)| expected::check(name, variables));
}

#[test]
fn each_leaf_loads_and_is_described_by_its_printed_path() {
    for name in ["classes_v4.mat", "classes_v6.mat", "classes_v7.mat", "classes_v73.mat"] {
        let file = open_fixture(name);
        for (path, leaf) in expected::leaves(name) {
            let variables = file.load_host(&selecting(&[path])).unwrap();
            assert_eq!(&expected::describe(variables.iter())[path], leaf, "{name}: {path}");
            if let Some(shape) = leaf.get("shape") {
                assert_eq!(&serde_json::json!(file.info(path, 0).unwrap().shape), shape, "{path}");
            }
        }
    }
}

#[test]
fn load_mat_pinned_gives_only_locked_memory() {
    let variables = matgpu::load_mat_pinned(fixture("example.mat")).unwrap();
    expected::check("example.mat", &variables);
    for (_, value) in variables {
        let mut look = |array: HostArray| match array.memory() {
            Memory::Pageable | Memory::Gpu => Err(array.memory()),
            _ => Ok(()),
        };
        value.try_map(&mut look).unwrap();
    }
}

#[test]
fn each_bad_fixture_is_refused_for_its_reason_and_spares_its_good_variable() {
    let reasons = [
        ("fletcher32.mat", "Fletcher-32"),
        ("reference_cycle.mat", "cycle"),
        ("reference_fanout.mat", "limit"),
        ("terabytes.mat", "TiB"),
        ("unknown_filter.mat", "32123"),
    ];
    assert_eq!(names_in("bad"), reasons.map(|(name, _)| name));
    for (name, reason) in reasons {
        let file = open_fixture(&format!("bad/{name}"));
        let error = file.load_host(&LoadOptions::new()).unwrap_err();
        assert_says(error, &[name, "variable \"bad", reason]);
        let good = file.load_host(&selecting(&["good"])).unwrap();
        assert_eq!(good.array("good").unwrap().shape(), [3, 5]);
    }
}

#[test]
fn each_of_octaves_own_formats_gets_its_remedy() {
    let remedies = [
        ("octave_ascii.mat", "text table"),
        ("octave_binary.mat", "save -v7"),
        ("octave_hdf5.mat", "save -v7"),
        ("octave_text.mat", "save -v7"),
        ("octave_zip.mat", "save -v7"),
    ];
    assert_eq!(names_in("not-mat"), remedies.map(|(name, _)| name));
    for (name, remedy) in remedies {
        let error = MatFile::open(fixture(&format!("not-mat/{name}"))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotMat);
        assert_says(error, &[name, remedy]);
    }
}

#[test]
fn what_other_writers_leave_in_hdf5_loads_or_is_named_by_class() {
    assert_eq!(names_in("quirks"), ["conventions.mat", "plain_types.mat"]);
    let plain = open_fixture("quirks/plain_types.mat").load_host(&LoadOptions::new()).unwrap();
    assert_matches!(plain.get("string"), Ok(Value::Opaque { class }) if class == "HDF5 string");
    assert_eq!(plain.array("scalar").unwrap().as_slice::<i16>().unwrap(), [-2]);
    let loaded = open_fixture("quirks/conventions.mat").load_host(&LoadOptions::new()).unwrap();
    assert_eq!(loaded.array("narrow").unwrap().as_slice::<f64>().unwrap(), [7.0]);
    assert_eq!(loaded.array("hollow").unwrap().shape(), [0, 3]);
    assert_matches!(loaded.get("utf32"), Ok(Value::Text(text)) if text.rows() == ["a\u{1f600}b", "xyz "]);
    assert_matches!(loaded.get("edited"), Ok(Value::Struct(edited)) if edited.field_names() == ["z", "b", "added"]);
}
