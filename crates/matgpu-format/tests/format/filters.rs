//! `Unfilter` against plain forward filters.

use matgpu_format::Filter::{self, Deflate, Fletcher32, Shuffle};
use matgpu_format::filters::{Unfilter, strip_fletcher32};

use crate::random_numbers;

fn apply(bytes: Vec<u8>, filter: &Filter) -> Vec<u8> {
    match *filter {
        Deflate => {
            let mut room = vec![0; zlib_rs::compress_bound(bytes.len())];
            zlib_rs::compress_slice(&mut room, &bytes, Default::default()).0.to_vec()
        }
        Shuffle(size) => {
            let (size, count) = (size as usize, bytes.len() / size as usize);
            let planes = (0..size * count).map(|at| bytes[at % count * size + at / count]);
            planes.chain(bytes[size * count..].iter().copied()).collect()
        }
        Fletcher32 => {
            let (mut sum, mut totals) = (0, 0);
            for word in bytes.chunks(2) {
                sum = (sum + u32::from(word[0]) * 256 + u32::from(*word.get(1).unwrap_or(&0)))
                    % 65535;
                totals = (totals + sum) % 65535;
            }
            [bytes, (totals << 16 | sum).to_le_bytes().to_vec()].concat()
        }
    }
}

#[test]
fn any_order_of_filters_is_undone_and_only_to_the_right_length() {
    let (mut random, mut unfilter) = (random_numbers(1), Unfilter::default());
    for _ in 0..600 {
        let len = 1 + random() % [40, 20_000][random() % 2];
        let data: Vec<_> = (0..len).map(|_| random() as u8 | 0xe0).collect();
        let size = [1, 2, 3, 4, 8, 16][random() % 6];
        let filters: Vec<_> =
            (0..random() % 5).map(|_| [Deflate, Shuffle(size), Fletcher32][random() % 3]).collect();
        let stored = filters.iter().fold(data.clone(), apply);
        let mut output = vec![0; len + 1];
        assert!(unfilter.decode(&stored, &filters, &mut output).is_err(), "{filters:?}");
        assert!(unfilter.decode(&stored, &filters, &mut output[2..]).is_err(), "{filters:?}");
        unfilter.decode(&stored, &filters, &mut output[..len]).unwrap();
        assert_eq!(output[..len], data, "{filters:?}");
    }
}

#[test]
fn fletcher32_catches_every_changed_bit() {
    let stored = apply((0..101).collect(), &Fletcher32);
    assert_eq!(strip_fletcher32(&stored).unwrap(), &stored[..101]);
    for bit in 0..stored.len() * 8 {
        let mut changed = stored.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(strip_fletcher32(&changed).is_err(), "bit {bit}");
    }
    assert!(strip_fletcher32(&[0; 3]).is_err());
}
