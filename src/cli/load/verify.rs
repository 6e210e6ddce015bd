//! `load --verify`: compares what arrived with a plain decode on the host.

use crate::cli::any_array::{AnyArray, Contents};
use crate::{Error, HostArray, LoadOptions, MatFile, Order, Result, Value};

/// `options` have the load's selections and casts, and nothing of its layout or destination.
pub(super) fn verify(file: &MatFile, contents: &Contents, options: &LoadOptions) -> Result<()> {
    let reference = file.load_host(options)?;
    same(contents.values.len() == reference.iter().len())
        .and_then(|()| {
            contents.values.iter().zip(reference.iter()).try_for_each(
                |((path, got), (_, wanted))| {
                    compare(got, wanted).map_err(|error| error.within(path))
                },
            )
        })
        .map_err(|error| error.in_file(file.name()))
}

fn compare(got: &Value<AnyArray>, wanted: &Value<HostArray>) -> Result<()> {
    match (got, wanted) {
        (Value::Array(got), Value::Array(wanted)) => compare_arrays(got, wanted),
        (Value::Text(got), Value::Text(wanted)) => compare_on_host(got.units(), wanted.units()),
        (Value::Sparse(got), Value::Sparse(wanted)) => {
            same(got.shape == wanted.shape)?;
            compare_arrays(&got.column_starts, &wanted.column_starts)?;
            compare_arrays(&got.row_indices, &wanted.row_indices)?;
            compare_arrays(&got.values, &wanted.values)
        }
        (Value::Opaque { class: got }, Value::Opaque { class: wanted }) => same(got == wanted),
        _ if let Some(got) = got.to_native() => same(Some(got) == wanted.to_native()),
        _ => {
            let (Some(own), Some(other)) = (got.container(), wanted.container()) else {
                return same(false);
            };
            let (got, wanted) = (got.assigned(), wanted.assigned());
            same((own.shape, own.fields, got.len()) == (other.shape, other.fields, wanted.len()))?;
            got.iter().zip(wanted).try_for_each(|(got, wanted)| {
                same(got.0 == wanted.0)
                    .and_then(|()| compare(&got.1, &wanted.1))
                    .map_err(|error| error.within(&own.step(got.0)))
            })
        }
    }
}

fn compare_arrays(got: &AnyArray, wanted: &HostArray) -> Result<()> {
    compare_on_host(&*got.tight(Order::Column)?, wanted)
}

fn compare_on_host(got: &HostArray, wanted: &HostArray) -> Result<()> {
    same(got.shape() == wanted.shape() && got.element() == wanted.element())?;
    if got.as_bytes() == wanted.as_bytes() {
        return Ok(());
    }
    let size = got.element().size();
    let pairs = got.as_bytes().chunks(size).zip(wanted.as_bytes().chunks(size));
    let mut differing = pairs.zip(1_usize..).filter(|((got, wanted), _)| got != wanted);
    let first = differing.next().map_or(0, |(_, index)| index);
    Err(Error::corrupt(format!(
        "verification failed: {} of {} elements differ from a host decode, first element {first}",
        1 + differing.count(),
        got.layout().len()
    )))
}

fn same(holds: bool) -> Result<()> {
    let message = "verification failed: its class or shape differs from a host decode";
    if holds { Ok(()) } else { Err(Error::corrupt(message)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::any_array::Loaded;

    #[test]
    fn a_difference_is_found_at_any_depth() {
        let file = MatFile::open("fixtures/classes_v6.mat").unwrap();
        let verdict = |got: &str, wanted: &str| {
            let loaded = file.load_host(&LoadOptions::new().select(got)).unwrap();
            let contents = Loaded::Host(vec![loaded]).into_contents().remove(0);
            verify(&file, &contents, &LoadOptions::new().select(wanted)).unwrap_err().to_string()
        };
        assert!(verdict("row(1:3)", "row(1:2:5)").contains("2 of 3 elements differ"));
        assert!(verdict("records(1:2)", "records(2:3)").contains("(1).x\": verification failed"));
        assert!(verdict("sparse", "sparse_complex").contains("class or shape"));
        assert!(verdict("records(1).name", "records(2).name").contains("first element 7"));
    }
}
