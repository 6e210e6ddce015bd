//! A variable of many values that several threads walk gives what one thread gives, sound or damaged.

use std::sync::Arc;

use matgpu::{ErrorKind, Format, Limits, LoadOptions, MatFile, SaveOptions, Source, save_mat_with};

use crate::common::level5::Writer;
use crate::common::trees::Trees;
use crate::common::{expected, seeded};
use crate::support::{Logged, load, selecting, try_load};

const SOUND: Trees = Trees { writer: Writer::V6, overstates: None };

/// Gives whether it loads.
#[track_caller]
fn check_alike(file: &[u8], options: &LoadOptions, threads: usize) -> bool {
    let [alone, shared] = [1, threads].map(|threads| {
        let loaded = try_load(file, &options.clone().threads(threads));
        loaded
            .map(|all| all.iter().map(|one| expected::describe([one])).collect::<Vec<_>>())
            .map_err(|error| error.to_string())
    });
    assert_eq!(alone.as_ref().err(), shared.as_ref().err());
    assert!(alone == shared, "on {threads} threads");
    alone.is_ok()
}

#[test]
fn threads_change_no_value_whatever_is_selected_or_overstated() {
    let rng = &mut seeded(1);
    let selections: [&[&str]; 5] =
        [&[], &["s.a"], &["s.b"], &["s.a(300:2:1900)"], &["s.a{1999}", "s.b", "s", "s.x(5:9)"]];
    for (overstates, big_endian) in
        [(None, false), (None, true), (Some(3), false), (Some(3000), false)]
    {
        let file = Trees { writer: Writer { big_endian, ..Writer::V6 }, overstates }.file(rng);
        for paths in selections {
            assert!(check_alike(&file, &selecting(paths), rng.usize(2..=8)), "{paths:?}");
        }
    }
}

#[test]
fn threads_change_no_message() {
    let rng = &mut seeded(2);
    let sound = SOUND.file(rng);
    let tags: Vec<_> =
        (0..sound.len()).step_by(8).filter(|&at| sound[at..][..4] == [14, 0, 0, 0]).collect();
    let refused = (0..40).filter(|_| {
        // An array's type, length, class or first dimension.
        let (mut file, at) = (sound.clone(), tags[rng.usize(..tags.len() - 1)]);
        file[at + [0, 4, 4, 16, 32][rng.usize(..5)]] ^= 1 << rng.u8(..8);
        !check_alike(&file, &LoadOptions::new(), rng.usize(2..=8))
    });
    assert!(refused.count() >= 10);
}

#[test]
fn threads_change_no_value_or_message_of_a_compressed_variable() {
    let rng = &mut seeded(5);
    for (overstates, big_endian) in [(None, false), (None, true), (Some(3000), false)] {
        let writer = Writer { big_endian, ..Writer::V7 };
        let cell = Trees { writer, overstates }.long_cell(rng);
        let mut file = writer.file(std::slice::from_ref(&cell));
        assert!(check_alike(&file, &LoadOptions::new(), rng.usize(2..=8)));
        *file.last_mut().unwrap() ^= 1;
        assert!(!check_alike(&file, &LoadOptions::new(), 4));
        for _ in 0..5 {
            let mut damaged = cell.clone();
            damaged[rng.usize(..cell.len()) / 4 * 4] ^= 1 << rng.u8(..8);
            check_alike(&writer.file(&[damaged]), &LoadOptions::new(), rng.usize(2..=8));
        }
    }
}

#[test]
fn threads_change_no_value_or_message_in_v73() {
    let (rng, folder) = (&mut seeded(6), tempfile::tempdir().unwrap());
    let (path, values) = (folder.path().join("trees.mat"), load(&SOUND.file(rng)));
    save_mat_with(&path, values.iter(), &SaveOptions::new().format(Format::V73)).unwrap();
    let sound = std::fs::read(path).unwrap();
    for threads in 2..=8 {
        assert!(check_alike(&sound, &LoadOptions::new(), threads));
    }
    assert!(check_alike(&sound, &selecting(&["s", "s.b{7}", "s.a(1:3:2000)"]), 4));
    let refused = (0..10).filter(|_| {
        let (mut file, at) = (sound.clone(), rng.usize(sound.len() / 3..sound.len() * 2 / 3));
        file[at..at + 200].fill(0xff);
        MatFile::from_bytes(file.clone()).is_ok() && !check_alike(&file, &LoadOptions::new(), 5)
    });
    assert!(refused.count() >= 5);
}

#[test]
fn limits_hold_for_all_threads_together_and_a_second_walk_is_not_counted_twice() {
    for overstates in [None, Some(3000)] {
        let bytes = Trees { overstates, ..SOUND }.file(&mut seeded(3));
        let bytes: Arc<dyn Source> = Arc::new(bytes);
        let refusal = |threads, [values, memory]: [usize; 2]| {
            let mut limits = Limits::default();
            limits.values = values;
            let file = MatFile::from_source("trees", bytes.clone(), limits).unwrap();
            let options = LoadOptions::new().threads(threads).memory_limit(memory);
            file.load_host(&options).err().map(|error| error.kind())
        };
        for (axis, kind) in [ErrorKind::Limit, ErrorKind::OutOfMemory].into_iter().enumerate() {
            let with = |limit| [0, 1].map(|own| if own == axis { limit } else { 1 << 24 });
            let least = (0..24).rfold(0, |refused, bit| {
                refused | usize::from(refusal(1, with(refused | 1 << bit)).is_some()) << bit
            }) + 1;
            assert_eq!([least - 1, least].map(|limit| refusal(4, with(limit))), [Some(kind), None]);
        }
    }
}

#[test]
fn only_a_cached_source_is_read_again_by_each_share() {
    let passes = [Logged::open, Logged::open_as_cached].map(|open| {
        let (file, log) = open(SOUND.file(&mut seeded(4)));
        file.load_host(&LoadOptions::new().threads(8)).unwrap();
        log.take_total() as f64 / file.size() as f64
    });
    assert!(passes[0] < 1.6 && passes[1] > 1.6, "{passes:?}");
}
