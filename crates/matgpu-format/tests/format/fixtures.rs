//! Every fixture against the values that its writer saved.

use matgpu_core::ErrorKind;
use serde_json::{Map, Value};

use crate::fixture;
use crate::leaves::{leaves, open, variable};

#[test]
fn every_fixture_has_the_expected_version_and_leaves() {
    let expected: Map<String, Value> = serde_json::from_slice(&fixture("expected.json")).unwrap();
    for (name, expected) in expected {
        let found = leaves(fixture(&name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(Value::Object(found), expected["leaves"], "{name}");
        assert_eq!(
            open(fixture(&name)).unwrap().version().to_string(),
            expected["format"],
            "{name}"
        );
    }
}

#[test]
fn a_bad_variable_is_refused_for_its_reason_and_blocks_no_other() {
    for (name, kind, reason) in [
        ("fletcher32", ErrorKind::Corrupt, "Fletcher-32"),
        ("reference_cycle", ErrorKind::Corrupt, "cycle"),
        ("reference_fanout", ErrorKind::Limit, "so often"),
        ("terabytes", ErrorKind::OutOfMemory, "too large"),
        ("unknown_filter", ErrorKind::Unsupported, "filter 32123"),
    ] {
        let catalog = open(fixture(&format!("bad/{name}.mat"))).unwrap();
        let error = variable(&catalog, "bad").err().unwrap();
        assert!(error.kind() == kind && error.message().contains(reason), "{name}: {error:?}");
        assert_eq!(variable(&catalog, "good").unwrap().0.shape[..], [3, 5], "{name}");
    }
}
