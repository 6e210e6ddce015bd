//! Samples that share the spans of a v7 stream, and do not fit in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use matgpu::{
    BatchOptions, Dataset, DatasetOptions, HostArray, Limits, LoadOptions, Loader, MatFile, Source,
    Space,
};

use crate::common::level5::Writer;
use crate::{Counted, elements, epoch};

const ROWS: usize = 512;
const COLUMNS: usize = 2500;
const FILES: usize = 4;

/// Files of 10 MB, whose columns are the samples. Each starts with its own index.
fn stacks() -> (Dataset, Vec<Arc<Counted>>) {
    let mut rng = fastrand::Rng::with_seed(0);
    let value = |n: usize| if n.is_multiple_of(ROWS) { (n / ROWS) as f64 } else { rng.f64() };
    let values: Vec<_> = (0..ROWS * COLUMNS).map(value).collect();
    let writer = Writer::V7;
    let bytes = writer.file(&[writer.doubles("x", &[ROWS, COLUMNS], &values)]);
    let sources: Vec<_> = (0..FILES).map(|_| Arc::new(Counted(bytes.clone(), 0.into()))).collect();
    let open = |source: &Arc<Counted>| {
        MatFile::from_source("stack", source.clone(), Limits::default()).unwrap()
    };
    let dataset = Dataset::open(sources.iter().map(open), &DatasetOptions::new().along("x", 1));
    (dataset.unwrap(), sources)
}

fn loader(dataset: &Dataset, batches: BatchOptions) -> Loader {
    Loader::new(dataset, Space::Pageable, &LoadOptions::new(), batches).unwrap()
}

/// The samples of an epoch, whose contents are checked.
fn order(loader: &Loader, number: u64) -> Vec<usize> {
    let mut all = Vec::new();
    for batch in epoch(loader, number) {
        let firsts = elements(&batch, "x").iter().step_by(ROWS).map(|&first| first as usize);
        assert!(firsts.eq(batch.indices.iter().map(|index| index % COLUMNS)));
        all.extend(batch.indices);
    }
    all
}

fn buffered() -> BatchOptions {
    BatchOptions::new(50).keep_in_memory(0).shuffle_buffer(26 << 20)
}

#[test]
fn all_ranks_and_workers_together_read_each_byte_about_once() {
    let (dataset, sources) = stacks();
    let read = || sources.iter().map(|source| source.1.swap(0, Relaxed)).sum::<u64>();
    // The first slice of each file reads all of it, to verify and index it.
    order(&loader(&dataset, buffered()), 0);
    for (batches, ranks, workers) in
        [(buffered(), 1, 1), (buffered().shuffle(1), 1, 1), (buffered().shuffle(1), 2, 2)]
    {
        read();
        let mut all = Vec::new();
        for rank in 0..ranks {
            let loader = loader(&dataset, batches.shard(rank, ranks));
            for worker in 0..workers {
                all.extend(order(&loader.for_worker(worker, workers, None).unwrap(), 0));
            }
        }
        all.sort();
        assert!(all.into_iter().eq(0..FILES * COLUMNS));
        let (read, size) = (read(), sources[0].size() * FILES as u64);
        assert!(read < size * 3 / 2, "{read} of {size} bytes with {batches:?}");
    }
}

#[test]
fn the_order_mixes_files_and_follows_only_what_was_stated() {
    let (dataset, _) = stacks();
    let batches = buffered().shuffle(1);
    let first = order(&loader(&dataset, batches), 0);
    let files_in = |batch: &[usize]| BTreeSet::from_iter(batch.iter().map(|n| n / COLUMNS)).len();
    assert!(first.chunks(50).filter(|batch| files_in(batch) > 1).count() > 100);
    assert_eq!(first, order(&loader(&dataset, batches.prefetch(1).memory_shared_by(99)), 0));
    assert_ne!(first, order(&loader(&dataset, batches), 1));

    let resumed = loader(&dataset, batches).resume::<HostArray>(0, 77).unwrap();
    assert!(resumed.flat_map(|batch| batch.unwrap().indices).eq(first[77 * 50..].iter().copied()));
}

#[test]
fn shards_of_groups_have_equally_many_batches() {
    let (dataset, _) = stacks();
    let indices: Vec<_> = (0..301).map(|n| n * 33).collect();
    for (drops_last, distinct) in [(false, 301), (true, 300)] {
        let shard = |rank| {
            let batches = buffered().shuffle(2).drop_last(drops_last).shard(rank, 3);
            let options = LoadOptions::new();
            let loader =
                Loader::over_indices(&dataset, &indices, Space::Pageable, &options, batches);
            let (loader, own) = loader.map(|loader| (loader.clone(), order(&loader, 0))).unwrap();
            assert_eq!(own.len().div_ceil(50), loader.batch_count());
            own
        };
        let all = BTreeSet::from_iter((0..3).flat_map(shard));
        assert!(all.len() == distinct && all.iter().all(|index| indices.contains(index)));
    }
}
