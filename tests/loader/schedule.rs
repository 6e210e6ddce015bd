use std::collections::BTreeSet;

use matgpu::{BatchOptions, LoadOptions, Loader, MatFile, Space};

use crate::epoch;

/// The batches of the first `samples` rows of a matrix.
fn indices(samples: usize, batches: BatchOptions, number: u64) -> Vec<Vec<usize>> {
    let file = MatFile::open("fixtures/example.mat").unwrap();
    let options = LoadOptions::new().select(format!("mask(1:{samples},1)"));
    let loader = Loader::along_axes(&file, &[0], Space::Pageable, &options, batches).unwrap();
    let all: Vec<_> = epoch(&loader, number).into_iter().map(|batch| batch.indices).collect();
    assert_eq!(all.len(), loader.batch_count());
    all
}

#[test]
fn the_last_batch_is_short_or_dropped() {
    let pairs = BatchOptions::new(2);
    assert_eq!(indices(5, pairs, 0), [&[0, 1][..], &[2, 3], &[4]]);
    assert_eq!(indices(5, pairs.drop_last(true), 0), [[0, 1], [2, 3]]);
}

#[test]
fn a_shuffle_depends_on_the_seed_and_the_epoch_alone() {
    let order =
        |seed, number, size| indices(50, BatchOptions::new(size).shuffle(seed), number).concat();
    assert_eq!(order(0, 1, 7), order(0, 1, 3));
    let orders = BTreeSet::from([order(0, 0, 7), order(0, 1, 7), order(1, 0, 7), order(1, 1, 7)]);
    assert_eq!(orders.len(), 4);
    assert!(orders.iter().all(|order| BTreeSet::from_iter(order).into_iter().copied().eq(0..50)));
}

#[test]
fn a_seed_gives_the_same_order_in_every_release() {
    let batches = BatchOptions::new(4).shuffle(7).shard(1, 2);
    assert_eq!(indices(12, batches, 3), [&[3, 4, 6, 1][..], &[0, 5]]);
}

#[test]
fn shards_have_equally_many_batches_and_lose_nothing() {
    for (samples, ranks, size) in (0..14).flat_map(|n| [(n, 2, 1), (n, 3, 2), (n, 5, 3)]) {
        for drops_last in [false, true] {
            let options = BatchOptions::new(size).shuffle(9).drop_last(drops_last);
            let shards: Vec<_> =
                (0..ranks).map(|rank| indices(samples, options.shard(rank, ranks), 4)).collect();
            assert!(shards.iter().all(|shard| shard.len() == shards[0].len()));
            let all = shards.concat().concat();
            let distinct = BTreeSet::from_iter(&all).len();
            if drops_last {
                assert_eq!([all.len(), distinct], [samples - samples % (ranks * size); 2]);
            } else {
                assert!(distinct == samples && all.len() < samples + ranks);
            }
        }
    }
}
