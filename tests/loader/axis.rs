use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use matgpu::{BatchOptions, Limits, LoadOptions, Loader, MatFile, Space};
use tempfile::tempdir;

use crate::{Counted, elements, epoch, ramp, save};

#[test]
fn rows_and_columns_are_samples_whether_kept_or_read_batch_by_batch() {
    let folder = tempdir().unwrap();
    let path =
        save(&folder.path().join("a.mat"), &[("x", 3, &ramp(0, 33)), ("y", 11, &ramp(0, 22))]);
    let (file, options) =
        (MatFile::open(path).unwrap(), LoadOptions::new().select("x").select("y"));
    let plain = BatchOptions::new(4);
    for batches in [plain, plain.shuffle(3), plain.shard(1, 2)] {
        for kept in [0, 1 << 20] {
            let loader = Loader::along_axes(
                &file,
                &[1, 0],
                Space::Pageable,
                &options,
                batches.keep_in_memory(kept),
            );
            for batch in epoch(&loader.unwrap(), 0) {
                let columns: Vec<_> = batch.indices.iter().flat_map(|n| ramp(3 * n, 3)).collect();
                let rows: Vec<_> =
                    batch.indices.iter().flat_map(|&n| [n as f64, n as f64 + 11.0]).collect();
                assert_eq!(
                    (elements(&batch, "x"), elements(&batch, "y")),
                    (&columns[..], &rows[..])
                );
            }
        }
    }
    let error = Loader::along_axes(&file, &[1, 1], Space::Pageable, &options, plain).unwrap_err();
    assert_eq!(error.message(), "it is 11x2, so it has 2 samples along axis 1, but \"x\" has 11");
}

#[test]
fn a_slice_is_batched_although_nothing_is_to_be_kept() {
    let folder = tempdir().unwrap();
    let file =
        MatFile::open(save(&folder.path().join("a.mat"), &[("x", 3, &ramp(0, 12))])).unwrap();
    let (options, batches) =
        (LoadOptions::new().select("x(2,:)"), BatchOptions::new(4).keep_in_memory(0));
    let loader = Loader::along_axes(&file, &[1], Space::Pageable, &options, batches).unwrap();
    assert_eq!(elements(&epoch(&loader, 0)[0], "x(2,:)"), [1.0, 4.0, 7.0, 10.0]);
}

#[test]
fn a_small_v7_stream_is_not_read_again_for_its_batches() {
    let source = Arc::new(Counted(std::fs::read("fixtures/example.mat").unwrap(), 0.into()));
    let file = MatFile::from_source("counted", source.clone(), Limits::default()).unwrap();
    let (options, batches) =
        (LoadOptions::new().select("volume"), BatchOptions::new(1).keep_in_memory(0));
    let loader = Loader::along_axes(&file, &[2], Space::Pageable, &options, batches).unwrap();
    let before = source.1.load(Relaxed);
    assert_eq!(epoch(&loader, 0).len(), 15);
    assert_eq!(source.1.load(Relaxed), before);
}
