//! Level 4 files, built here word by word.

use std::sync::Arc;

use matgpu_core::{ErrorKind, Result};
use matgpu_format::{Catalog, Limits, Piece, Source, Stored, Visitor};

use crate::leaves::{entry, leaves, numbers, open, variable};

/// A header for the name `A`. The words are the type, the rows, the columns and the complex flag.
fn header(words: [u32; 4], spell: fn(u32) -> [u8; 4]) -> Vec<u8> {
    words.into_iter().chain([2]).flat_map(spell).chain(*b"A\0").collect()
}

fn sparse<const N: usize>(table: &[[f64; N]]) -> Vec<u8> {
    let mut bytes = header([2, table.len() as u32, N as u32, 0], u32::to_le_bytes);
    bytes.extend(
        (0..N).flat_map(|column| table.iter().flat_map(move |row| row[column].to_le_bytes())),
    );
    bytes
}

#[test]
fn big_endian_integers_load_as_complex_doubles() {
    let mut bytes = header([1030, 1, 2, 1], u32::to_be_bytes);
    bytes.extend([1_i16, -2, 300, 4].into_iter().flat_map(i16::to_be_bytes));
    let (node, arrays) = variable(&open(bytes).unwrap(), "A").unwrap();
    assert_eq!((node.class(), &node.shape[..]), ("double", &[1, 2][..]));
    assert_eq!(numbers(&arrays[0]), [1.0, 300.0, -2.0, 4.0]);
}

#[test]
fn a_sparse_table_is_sorted_and_its_repeats_are_added() {
    let table = [
        [2., 200., 1., 2.],
        [3., 1., 3., 4.],
        [1., 200., 5., 6.],
        [2., 200., 7., 8.],
        [3., 201., 0., 0.],
    ];
    let (node, arrays) = variable(&open(sparse(&table)).unwrap(), "A").unwrap();
    assert_eq!(node.shape[..], [3, 201]);
    assert_eq!(numbers(&arrays[0]), [&[0.0][..], &[1.0; 199], &[3.0; 2]].concat());
    assert_eq!(numbers(&arrays[1]), [2.0, 0.0, 1.0]);
    assert_eq!(numbers(&arrays[2]), [3.0, 4.0, 5.0, 6.0, 8.0, 10.0]);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let number = |digits| [header([digits, 1, 1, 0], u32::to_le_bytes), vec![0; 8]].concat();
    for (bytes, kind, reason) in [
        (number(2000), ErrorKind::Unsupported, "VAX D"),
        (number(3000), ErrorKind::Unsupported, "VAX G"),
        (number(4000), ErrorKind::Unsupported, "Cray"),
        (number(60), ErrorKind::NotMat, "starts with 3c"),
        (number(2), ErrorKind::Corrupt, "1x1 table"),
        ([number(0), vec![7; 30]].concat(), ErrorKind::Corrupt, "last 30 bytes"),
        (header([0, 1 << 30, 1 << 30, 1], u32::to_le_bytes), ErrorKind::Corrupt, "truncated"),
        (sparse(&[[4., 1., 9.], [3., 3., 0.]]), ErrorKind::Corrupt, "(4,1) lies outside"),
        (sparse(&[[1.5, 1., 9.], [3., 3., 0.]]), ErrorKind::Corrupt, "1.5 cannot be"),
    ] {
        let error = leaves(bytes).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(reason), "{error:?}");
    }
}

#[test]
fn padding_after_the_last_matrix_is_only_a_warning() {
    let catalog =
        open([header([50, 1, 1, 0], u32::to_le_bytes), vec![9], vec![0; 19]].concat()).unwrap();
    assert_eq!(numbers(&variable(&catalog, "A").unwrap().1[0]), [9.0]);
    assert!(catalog.damage().is_empty() && catalog.warnings()[0].contains("19 stray bytes"));
}

#[test]
fn a_matrix_may_exceed_four_gibibytes() {
    const PLANE_LEN: u64 = 8 << 30;

    struct HeaderThenZeros(Vec<u8>);
    impl Source for HeaderThenZeros {
        fn size(&self) -> u64 {
            self.0.len() as u64 + 2 * PLANE_LEN
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
            for (at, byte) in (offset as usize..).zip(buffer) {
                *byte = self.0.get(at).copied().unwrap_or(0);
            }
            Ok(())
        }
    }

    struct Offsets(Vec<u64>);
    impl Visitor for Offsets {
        fn wants_data(&self) -> bool {
            true
        }

        fn piece(&mut self, _id: usize, piece: Piece) -> Result<()> {
            let Stored::Plain { offset } = piece.stored else { panic!("{piece:?}") };
            self.0.push(offset);
            Ok(())
        }
    }

    let source = HeaderThenZeros(header([0, 1 << 15, 1 << 15, 1], u32::to_le_bytes));
    let catalog = Catalog::open(Arc::new(source), Limits::default()).unwrap();
    let mut offsets = Offsets(Vec::new());
    catalog.walk(entry(&catalog, "A"), &mut offsets).unwrap();
    assert_eq!(offsets.0, [22, 22 + PLANE_LEN]);
    assert!(catalog.damage().is_empty() && catalog.warnings().is_empty());
}
