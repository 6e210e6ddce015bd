//! Samples from long variables: by a seek index, by lists of subscripts, and of sparse columns.

use matgpu::{LoadOptions, MatFile, Scalar, Value};

use crate::common::level5::Writer;
use crate::common::recordings::{SAMPLE_LEN, SAMPLES, paths_to, recording};
use crate::common::{ramp, seeded};
use crate::support::{Logged, assert_says, doubles, load_one, selecting, try_load};

fn sample(file: &MatFile, path: &str) -> Vec<u8> {
    file.load_host(&selecting(&[path])).unwrap().array(path).unwrap().as_bytes().to_vec()
}

#[test]
fn after_the_first_sample_only_the_bytes_around_each_are_read() {
    let (bytes, data) = recording(1);
    let (file, log) = Logged::open(bytes);
    for path in paths_to(7) {
        sample(&file, &path);
    }
    log.take_total();
    let rng = &mut seeded(2);
    for number in (0..60).map(|_| rng.usize(..SAMPLES)).chain([0, SAMPLES - 1]) {
        for path in paths_to(number) {
            assert!(sample(&file, &path) == data[number * SAMPLE_LEN..][..SAMPLE_LEN], "{path}");
            assert!(log.take_total() < file.size() / 16, "{path}");
        }
    }
    assert!(sample(&file, "X") == data);
    let rows: Vec<_> = data.iter().copied().skip(4).step_by(SAMPLE_LEN).collect();
    assert!(sample(&file, "X(5,:)") == rows);
}

#[test]
fn threads_that_ask_at_once_share_one_pass() {
    let (bytes, data) = recording(3);
    let (file, log) = Logged::open(bytes);
    std::thread::scope(|scope| {
        for number in (0..8).map(|thread| thread * 200) {
            let (file, data) = (&file, &data);
            scope.spawn(move || {
                for path in paths_to(number) {
                    assert!(sample(file, &path) == data[number * SAMPLE_LEN..][..SAMPLE_LEN]);
                }
            });
        }
    });
    assert!(log.take_total() < 3 * file.size());
}

#[test]
fn no_sample_comes_from_a_damaged_variable() {
    let (mut bytes, _) = recording(4);
    let in_x = bytes.len() / 3;
    bytes[in_x] ^= 0x10;
    let file = MatFile::from_bytes(bytes).unwrap();
    for _ in 0..3 {
        assert_says(file.load_host(&selecting(&["X(:,1)"])).unwrap_err(), &["\"X\" at byte 128"]);
    }
    assert_eq!(sample(&file, "C{2}").len(), SAMPLE_LEN);
}

#[test]
fn a_file_that_is_saved_again_is_indexed_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mat");
    for seed in [5, 6] {
        let (bytes, data) = recording(seed);
        std::fs::write(&path, bytes).unwrap();
        for _ in 0..2 {
            let last = sample(&MatFile::open(&path).unwrap(), "X(:,end)");
            assert!(last == data[data.len() - SAMPLE_LEN..]);
        }
    }
}

#[test]
fn a_list_takes_its_subscripts_in_order_with_repeats() {
    for writer in [Writer::V6, Writer::V7] {
        let cells: Vec<_> = (0..4).map(|i| writer.doubles("", &[1, 1], &[f64::from(i)])).collect();
        let bytes = writer
            .file(&[writer.doubles("A", &[3, 5], &ramp(15)), writer.cell("C", &[1, 4], &cells)]);
        let at = |indices: &[usize]| indices.iter().map(|&i| ramp(15)[i]).collect::<Vec<_>>();
        assert_eq!(doubles(&bytes, "A(2,[5 1 1 3:4])"), at(&[13, 1, 1, 7, 10]));
        assert_eq!(doubles(&bytes, "A([3,1],[end 2])"), at(&[14, 12, 5, 3]));
        assert!(doubles(&bytes, "A(:,[])").is_empty());
        let Value::Cell(cell) = load_one(&bytes, "C(1,[4 1 3])") else { panic!("not a cell") };
        let numbers = cell.iter().map(|one| one.as_array().unwrap().as_slice::<f64>().unwrap()[0]);
        assert_eq!(numbers.collect::<Vec<_>>(), [3.0, 0.0, 2.0]);
        assert_says(try_load(&bytes, &selecting(&["C(1,[2 2])"])).unwrap_err(), &["only once"]);
        assert_says(try_load(&bytes, &selecting(&["A(1,[2 6])"])).unwrap_err(), &["6"]);
    }
}

#[test]
fn columns_of_a_sparse_matrix_are_a_sparse_matrix() {
    for writer in [Writer::V6, Writer::V7] {
        let values = [writer.numbers(Scalar::F64, &[1.0, 2.0, 3.0, 4.0, 5.0])];
        let bytes =
            writer.file(&[writer.sparse("S", [6, 4], &[0, 5, 2, 1, 3], &[0, 2, 2, 3, 5], &values)]);
        let parts = |path| {
            let Value::Sparse(matrix) = load_one(&bytes, path) else { panic!("not sparse") };
            let [starts, rows] = [&matrix.column_starts, &matrix.row_indices]
                .map(|indices| indices.as_slice::<i32>().unwrap().to_vec());
            (matrix.shape, starts, rows, matrix.values.as_slice::<f64>().unwrap().to_vec())
        };
        assert_eq!(parts("S(:,2:3)"), ([6, 2], vec![0, 0, 1], vec![2], vec![3.0]));
        assert_eq!(
            parts("S(:,[4 1])"),
            ([6, 2], vec![0, 2, 4], vec![1, 3, 0, 5], vec![4.0, 5.0, 1.0, 2.0])
        );
        assert_eq!(parts("S(:,[])"), ([6, 0], vec![0], vec![], vec![]));
        let rows = LoadOptions::new().select("S(1:2,:)");
        assert_says(try_load(&bytes, &rows).unwrap_err(), &["whole columns"]);
    }
}
