use std::path::PathBuf;

use matgpu::{
    BatchOptions, DeviceArray, ErrorKind, Gpu, HostArray, LoadOptions, Loader, Order, Space,
};
use tempfile::{TempDir, tempdir};

use crate::{elements, epoch, ramp, save};

/// File `n` has the 2x3 matrix `x`, which counts from `10 n`, and the label `n`.
fn samples(count: usize) -> (TempDir, Vec<PathBuf>) {
    let folder = tempdir().unwrap();
    let write = |n| {
        save(
            &folder.path().join(format!("{n}.mat")),
            &[("x", 2, &ramp(10 * n, 6)), ("label", 1, &ramp(n, 1))],
        )
    };
    let paths = (0..count).map(write).collect();
    (folder, paths)
}

fn both() -> LoadOptions {
    LoadOptions::new().select("x").select("label")
}

#[test]
fn a_batch_has_its_samples_one_after_another_in_either_order() {
    let (_folder, paths) = samples(7);
    for (order, within) in [(Order::Column, [0, 1, 2, 3, 4, 5]), (Order::Row, [0, 2, 4, 1, 3, 5])] {
        let batches = BatchOptions::new(3).shuffle(1);
        let loader = Loader::over_files(&paths, Space::Pageable, &both().order(order), batches);
        for batch in epoch(&loader.unwrap(), 0) {
            let sample = |n| within.map(|element| (10 * n + element) as f64);
            assert_eq!(batch.variables.array("x").unwrap().shape(), [batch.indices.len(), 2, 3]);
            assert_eq!(
                elements(&batch, "x"),
                batch.indices.iter().flat_map(sample).collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn a_batch_may_have_more_files_than_can_be_open_at_once() {
    let paths = vec!["fixtures/example.mat"; 1500];
    let options = LoadOptions::new().select("scan.rate");
    let loader = Loader::over_files(paths, Space::Pageable, &options, BatchOptions::new(1500));
    assert_eq!(elements(&epoch(&loader.unwrap(), 0)[0], "scan.rate"), [250.0; 1500]);
}

#[test]
fn each_bad_file_is_named_and_the_epoch_goes_on() {
    let (_folder, paths) = samples(5);
    save(&paths[1], &[("x", 3, &ramp(0, 6)), ("label", 1, &[1.0])]);
    save(&paths[2], &[("x", 2, &ramp(0, 6))]);
    std::fs::remove_file(&paths[3]).unwrap();
    let loader =
        Loader::over_files(&paths, Space::Pageable, &both(), BatchOptions::new(1)).unwrap();
    let results: Vec<_> = loader.epoch::<HostArray>(0).unwrap().collect();
    for (n, cause) in
        [(1, "3x2 float64, but it is 2x3 float64 in"), (2, "\"label\""), (3, "No such file")]
    {
        let error = results[n].as_ref().unwrap_err();
        assert!(error.file() == paths[n].to_str() && error.message().contains(cause), "{error}");
    }
    assert_eq!(elements(results[4].as_ref().unwrap(), "label"), [4.0]);
}

#[test]
fn a_bad_first_file_leaves_the_others_usable() {
    let (_folder, paths) = samples(3);
    std::fs::write(&paths[0], "no MAT-file").unwrap();
    let loader =
        Loader::over_files(&paths, Space::Pageable, &both(), BatchOptions::new(1)).unwrap();
    assert!(
        loader.epoch::<HostArray>(0).unwrap().map(|batch| batch.is_ok()).eq([false, true, true])
    );
}

#[test]
fn no_more_than_the_prefetch_is_read_ahead() {
    let (_folder, paths) = samples(9);
    let batches = BatchOptions::new(1).prefetch(2);
    let loader = Loader::over_files(&paths, Space::Pageable, &both(), batches).unwrap();
    let mut running = loader.epoch::<HostArray>(0).unwrap();
    running.next().unwrap().unwrap();
    paths[3..].iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_eq!(running.filter(Result::is_ok).count(), 2);
}

#[test]
fn what_cannot_be_batched_is_refused() {
    let open = |path, options: LoadOptions| {
        Loader::over_files([path], Space::Pageable, &options, BatchOptions::new(1))
    };
    let misspelt = open("fixtures/example.mat", LoadOptions::new().select("scam")).unwrap_err();
    assert_eq!(misspelt.kind(), ErrorKind::NotFound);
    let huge = open("fixtures/bad/terabytes.mat", LoadOptions::new().select("bad")).unwrap();
    let error = huge.epoch::<HostArray>(0).unwrap().next().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(huge.epoch::<DeviceArray>(0).is_err());
}

#[test]
#[ignore = "needs a GPU"]
fn batches_on_the_gpu_are_those_on_the_host() {
    let (_folder, paths) = samples(23);
    let open = |space| {
        Loader::over_files(
            &paths,
            space,
            &both().order(Order::Row),
            BatchOptions::new(4).shuffle(2),
        )
        .unwrap()
    };
    let on_gpu = open(Space::Device(Gpu::open(0).unwrap())).epoch::<DeviceArray>(0).unwrap();
    for (batch, expected) in on_gpu.zip(epoch(&open(Space::Pageable), 0)) {
        let x = batch.unwrap().variables.array("x").unwrap().download().unwrap();
        assert_eq!(x.as_slice::<f64>().unwrap(), elements(&expected, "x"));
    }
}
