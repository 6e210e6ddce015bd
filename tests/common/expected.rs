//! Compares loaded values with `fixtures/expected.json`, whose form `fixtures/README.md` gives.

use std::sync::LazyLock;

use matgpu::{HostArray, Value, Variables};
use serde_json::{Map, Value as Json, json};
use zlib_rs::adler32::adler32;

use super::{column_major_bytes, fixture};

pub(crate) type Leaves = Map<String, Json>;

static EXPECTED: LazyLock<Map<String, Json>> = LazyLock::new(|| {
    serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap()
});

/// The names of the fixtures that have answers.
pub(crate) fn files() -> impl Iterator<Item = &'static str> {
    EXPECTED.keys().map(String::as_str)
}

pub(crate) fn format(file: &str) -> &'static str {
    EXPECTED[file]["format"].as_str().unwrap()
}

pub(crate) fn leaves(file: &str) -> &'static Leaves {
    EXPECTED[file]["leaves"].as_object().unwrap()
}

/// Panics unless `variables`, in any layout, are all of the fixture and right.
pub(crate) fn check(file: &str, variables: &Variables<HostArray>) {
    check_values(file, variables.iter());
}

/// As [`check`], for values that have left their `Variables`, such as downloaded ones.
pub(crate) fn check_values<'a>(
    file: &str,
    values: impl IntoIterator<Item = (&'a str, &'a Value<HostArray>)>,
) {
    let (got, wanted) = (describe(values), leaves(file));
    for path in got.keys().chain(wanted.keys()) {
        assert_eq!(got.get(path), wanted.get(path), "{file}: {path}");
    }
}

/// The leaves of these values, as the answers would give them.
pub(crate) fn describe<'a>(
    values: impl IntoIterator<Item = (&'a str, &'a Value<HostArray>)>,
) -> Leaves {
    let mut leaves = Leaves::new();
    for (name, value) in values {
        let mut add = |path: &str, leaf| match leaves.insert(path.to_owned(), describe_leaf(leaf)) {
            Some(_) => Err(format!("{path} occurs twice")),
            None => Ok(()),
        };
        value.try_for_each_leaf(name, &mut add).unwrap();
    }
    leaves
}

fn describe_leaf(leaf: &Value<HostArray>) -> Json {
    match leaf {
        Value::Array(array) => json!({
            "kind": "dense",
            "dtype": array.element().to_string(),
            "shape": array.shape(),
            "adler32": adler32(1, &column_major_bytes(array)),
        }),
        Value::Text(text) => json!({"kind": "text", "rows": text.rows()}),
        Value::Sparse(matrix) => {
            let indices = [indices(&matrix.column_starts), indices(&matrix.row_indices)].concat();
            let sum = adler32(1, bytemuck::cast_slice(&indices));
            json!({
                "kind": "sparse",
                "dtype": matrix.values.element().to_string(),
                "shape": matrix.shape,
                "nnz": matrix.values.layout().len(),
                "adler32": adler32(sum, &column_major_bytes(&matrix.values)),
            })
        }
        Value::Opaque { class } => json!({"kind": "opaque", "class": class}),
        _ => {
            let array = leaf.to_native().expect("a leaf is no container");
            json!({"kind": "native", "contents": format!("{array:?}")})
        }
    }
}

/// Sparse indices of either width.
pub(crate) fn indices(array: &HostArray) -> Vec<i64> {
    match array.as_slice::<i32>() {
        Ok(narrow) => narrow.iter().map(|&index| index.into()).collect(),
        Err(_) => array.as_slice().unwrap().to_vec(),
    }
}
