//! Level 5 as real writers bend it: the file header, element lengths and compression.

use matgpu::{ErrorKind, LoadOptions, MatFile, Scalar, Value};
use zlib_rs::adler32::adler32;

use crate::common::level5::*;
use crate::common::{ramp, random_bytes, seeded};
use crate::support::*;

fn names(bytes: &[u8]) -> Vec<String> {
    load(bytes).into_iter().map(|(name, _)| name).collect()
}

/// A file of one stream, and then the variable `after`.
fn with_stream(w: Writer, zlib: &[u8]) -> Vec<u8> {
    [w.file_header(), w.stream(zlib), w.doubles("after", &[1, 1], &[7.0])].concat()
}

#[test]
fn the_version_mark_decides_whatever_the_header_text_says() {
    for w in Writer::ALL {
        let mut file = w.file(&[w.doubles("A", &[1, 2], &[1.5, -2.0])]);
        for text in [[0; 116], [b'x'; 116], [0xff; 116]] {
            file[..116].copy_from_slice(&text);
            assert_eq!(doubles(&file, "A"), [1.5, -2.0]);
        }
    }
}

#[test]
fn a_subsystem_offset_of_zeros_or_spaces_means_none() {
    for filler in [0, b' '] {
        let mut file = Writer::V7.file(&[Writer::V7.doubles("A", &[1, 1], &[1.0])]);
        file[116..124].fill(filler);
        assert_eq!(names(&file), ["A"]);
    }
}

#[test]
fn the_subsystem_is_hidden_and_not_parsed() {
    for w in Writer::ALL {
        let mut file = w.file(&[w.doubles("A", &[1, 1], &[1.0])]);
        let offset = w.ordered(&(file.len() as u64).to_le_bytes(), 8);
        file[116..124].copy_from_slice(&offset);
        let nonsense = w.raw(Scalar::U8, &random_bytes(&mut seeded(1), 64));
        file.extend(w.variable(&w.dense(Scalar::U8, "", &[1, 64], &[nonsense])));
        assert_eq!(names(&file), ["A"]);
    }
}

#[test]
fn byte_counts_above_two_gibibytes_are_unsigned_and_may_widen_past_four() {
    let (w, len) = (Writer::V6, 3_u32 << 30);
    let head = w.head(class_flags(Scalar::F64), "A", &[3, 1 << 30]).concat();
    let tags = |len| w.words(&[MI_UINT8, len]);
    let matrix = w.words(&[MI_MATRIX, head.len() as u32 + 8 + len]);
    let start = [w.file_header(), matrix, head, tags(len)].concat();
    let size = start.len() as u64 + u64::from(len);
    let (file, _) = Logged::open_as_start_of(size, [start, vec![4, 5, 6]].concat());
    assert_eq!(file.info("A", 0).unwrap().bytes(), Some(24 << 30));
    let ends = file.load_host(&selecting(&["A(:,1)", "A(:,end)"])).unwrap();
    assert_eq!(ends.array("A(:,1)").unwrap().as_slice::<f64>().unwrap(), [4.0, 5.0, 6.0]);
    assert_eq!(ends.array("A(:,end)").unwrap().as_slice::<f64>().unwrap(), [0.0; 3]);
}

#[test]
fn octaves_overstated_lengths_of_short_text_are_walked_past() {
    for w in Writer::ALL {
        let short =
            |name| w.overstated(&w.matrix(CHAR, name, &[2, 2], &[w.element(MI_UTF8, b"acbd")]), 4);
        // Two such children restore the alignment, so nothing looks wrong from outside.
        for count in [1, 2] {
            let mut children = vec![short(""); count];
            children.push(w.doubles("", &[1, 1], &[5.0]));
            let cell = w.overstated(&w.cell("c", &[1, count + 1], &children), 4 * count as u32);
            let file = w.file(&[short("t"), cell, w.doubles("after", &[1, 1], &[7.0]), short("u")]);
            assert_eq!(names(&file), ["t", "c", "after", "u"]);
            for path in ["t", "c{1}", "u"] {
                assert_eq!(rows(&file, path), ["ab", "cd"]);
            }
            assert_eq!(doubles(&file, "c{end}"), [5.0]);
            assert_eq!(doubles(&file, "after"), [7.0]);
        }
    }
}

#[test]
fn octaves_excess_may_add_up_to_exactly_the_next_variable() {
    let w = Writer::V6;
    let short = w.overstated(&w.matrix(CHAR, "", &[2, 2], &[w.element(MI_UTF8, b"acbd")]), 4);
    let after = w.doubles("x", &[1, 1], &[7.0]);
    let cell = w.cell("c", &[1, after.len() / 4], &vec![short; after.len() / 4]);
    let mut file = w.file(&[w.overstated(&cell, after.len() as u32), after]);
    assert_says(refusal(&file), &["\"c\"", "hides the variable"]);
    let text = b"MATLAB 5.0 MAT-file, written by Octave 10.3.0";
    file[..text.len()].copy_from_slice(text);
    assert_eq!(names(&file), ["c", "x"]);
}

#[test]
fn opening_a_file_does_not_read_the_inside_of_a_cell_array() {
    let w = Writer::V6;
    let children = vec![w.doubles("", &[1, 1], &[7.0]); 10_000];
    let (file, log) = Logged::open(w.file(&[w.cell("c", &[1, 10_000], &children)]));
    assert_eq!(file.info("c", 0).unwrap().shape, [1, 10_000]);
    assert!(log.take_total() < 8 << 10);
}

#[test]
fn a_nested_array_of_no_bytes_is_an_empty_double() {
    for w in Writer::ALL {
        let children = [w.unassigned(), w.doubles("", &[1, 1], &[5.0]), w.unassigned()];
        let file = w.file(&[w.cell("c", &[3, 1], &children)]);
        let Value::Cell(cell) = load_one(&file, "c") else { panic!() };
        let shapes: Vec<_> = cell.iter().map(|child| child.as_array().unwrap().shape()).collect();
        assert_eq!(shapes, [[0, 0], [1, 1], [0, 0]]);
        assert!(doubles(&file, "c{3}").is_empty());
    }
}

#[test]
fn short_elements_may_take_either_form_anywhere() {
    for w in Writer::ALL {
        for w in [w, Writer { small_elements: false, ..w }] {
            let number =
                w.dense(Scalar::F64, "", &[1, 2], &[w.numbers(Scalar::I16, &[-3.0, 300.0])]);
            let body = [w.field_table(&["a", "b"], 2), number, w.text("", "hi")];
            let file = w.file(&[w.matrix(STRUCT, "s", &[1, 1], &body)]);
            assert_eq!(doubles(&file, "s.a"), [-3.0, 300.0]);
            assert_eq!(rows(&file, "s.b"), ["hi"]);
        }
    }
}

#[test]
fn stray_bytes_after_the_last_variable_are_reported_and_harmless() {
    for w in Writer::ALL {
        for tail in [
            &b"\n"[..],
            b"stray bytes at the end",
            &[0; 31],
            &[0x1a; 128],
            &b"log line\r\n".repeat(9),
        ] {
            let file = [&w.file(&[w.doubles("A", &[1, 1], &[1.0])]), tail].concat();
            assert_eq!(doubles(&file, "A"), [1.0]);
            assert_says(load(&file).warnings().concat(), &[&format!("{} stray bytes", tail.len())]);
        }
    }
}

#[test]
fn a_damaged_tag_never_hides_a_variable_unnoticed() {
    for w in Writer::ALL {
        let number = |name| w.doubles(name, &[1, 3], &ramp(3));
        let arrays = [
            number("a"),
            w.cell("b", &[1, 1], &[number("")]),
            w.matrix(FUNCTION, "c", &[1, 1], &[number("")]),
            w.text("d", "text"),
            number("e"),
        ];
        let (file, mut starts) = (w.file(&arrays), vec![128]);
        arrays.iter().for_each(|one| starts.push(starts[starts.len() - 1] + w.variable(one).len()));
        for &start in &starts[..arrays.len()] {
            let tag: [u8; 8] = *file[start..].first_chunk().unwrap();
            let flipped =
                (0..64).map(|bit| (u64::from_le_bytes(tag) ^ 1 << bit).to_le_bytes().to_vec());
            let resized = (start + 8..=file.len())
                .map(|end| [&tag[..4], &w.words(&[(end - start - 8) as u32])].concat());
            for tag in flipped.chain(resized).chain([vec![0; 8]]) {
                let damaged = [&file[..start], &tag, &file[start + 8..]].concat();
                if let Ok(loaded) = try_load(&damaged, &LoadOptions::new()) {
                    let has_all =
                        ["a", "b", "c", "d", "e"].iter().all(|name| loaded.get(name).is_ok());
                    assert!(has_all, "the tag {tag:?} at byte {start}");
                }
            }
        }
    }
}

#[test]
fn the_zeros_of_an_unfinished_download_are_not_taken_for_padding() {
    let w = Writer::V6;
    let after_one = [w.file(&[w.doubles("A", &[1, 1], &[1.0])]), vec![0; 100_000]].concat();
    for file in [&after_one, &[w.file_header(), vec![0; 512]].concat()] {
        assert_says(refusal(file), &["start with zeros", "failed write or download"]);
    }
    assert_eq!(doubles(&after_one, "A"), [1.0]);
}

#[test]
fn padding_after_a_stream_is_harmless() {
    let w = Writer::V7;
    let padded = [deflate(&w.doubles("A", &[1, 3], &ramp(3)), 6), vec![0; 100]].concat();
    assert_eq!(names(&with_stream(w, &padded)), ["A", "after"]);
}

#[test]
fn the_last_of_two_variables_with_one_name_wins() {
    let w = Writer::V7;
    let file = w.file(&[w.text("A", "old"), w.text("B", "b"), w.doubles("A", &[1, 1], &[2.0])]);
    assert_eq!(names(&file), ["B", "A"]);
    assert_eq!(doubles(&file, "A"), [2.0]);
}

#[test]
fn no_padding_follows_a_compressed_variable() {
    let w = Writer::V7;
    let mut remainders = [false; 8];
    for len in 1..64 {
        let data = w.raw(Scalar::U8, &random_bytes(&mut seeded(3), len));
        let stream = deflate(&w.dense(Scalar::U8, "A", &[1, len], &[data]), 6);
        remainders[stream.len() % 8] = true;
        assert_eq!(doubles(&with_stream(w, &stream), "after"), [7.0]);
    }
    assert_eq!(remainders, [true; 8]);
}

#[test]
fn a_checksum_far_behind_the_last_data_byte_is_still_verified() {
    let w = Writer::V7;
    let array = w.doubles("A", &[1, 3], &ramp(3));
    let block = |is_last: u8, bytes: &[u8]| {
        let len = bytes.len() as u16;
        [&[is_last][..], &len.to_le_bytes(), &(!len).to_le_bytes(), bytes].concat()
    };
    let blocks = [vec![0x78, 0x01], block(0, &array), block(0, &[]).repeat(300_000), block(1, &[])];
    let summing_to =
        |sum: u32| with_stream(w, &[&blocks.concat()[..], &sum.to_be_bytes()].concat());
    assert_eq!(doubles(&summing_to(adler32(1, &array)), "A"), ramp(3));
    assert_says(refusal(&summing_to(adler32(1, &array) ^ 1)), &["\"A\"", "Adler-32"]);
}

#[test]
fn a_stream_that_holds_more_than_its_array_fails_alone() {
    let w = Writer::V7;
    let file =
        with_stream(w, &deflate(&[w.doubles("A", &[1, 3], &ramp(3)), vec![0; 64]].concat(), 6));
    let error = refusal(&file);
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert_says(error, &["variable \"A\" at byte 128"]);
    assert_eq!(doubles(&file, "after"), [7.0]);
}

#[test]
fn a_stream_without_its_trailer_loads_only_on_request() {
    let w = Writer::V7;
    let stream = deflate(&w.doubles("A", &[1, 99], &ramp(99)), 6);
    for missing in 1..=4 {
        let whole = [w.file_header(), w.stream(&stream)].concat();
        let cut_file = whole[..whole.len() - missing].to_vec();
        for file in [with_stream(w, &stream[..stream.len() - missing]), cut_file] {
            assert_says(refusal(&file), &["cannot be verified", "--no-checksum"]);
            let loaded = try_load(&file, &LoadOptions::new().checksum(false)).unwrap();
            assert_eq!(loaded.array("A").unwrap().as_slice::<f64>().unwrap(), ramp(99));
        }
    }
}

#[test]
fn math_nets_small_window_and_checksum_without_the_tag_load_with_a_warning() {
    let w = Writer::V7;
    // Its matches reach further back than the 8 KiB that the header declares.
    let data = random_bytes(&mut seeded(4), 20_000).repeat(2);
    let array = w.dense(Scalar::U8, "A", &[1, data.len()], &[w.raw(Scalar::U8, &data)]);
    let stream = deflate(&array, 6);
    assert!(stream.len() < 25_000);
    let summing = |bytes: &[u8]| {
        let blocks = &stream[2..stream.len() - 4];
        with_stream(w, &[&[0x58, 0x85], blocks, &adler32(1, bytes).to_be_bytes()].concat())
    };
    let loaded = load(&summing(&array[8..]));
    assert_eq!(loaded.array("A").unwrap().as_bytes(), data);
    assert_says(loaded.warnings().concat(), &["\"A\"", "Math.NET"]);
    assert!(load(&summing(&array)).warnings().is_empty());
    assert_says(refusal(&summing(&array[16..])), &["Adler-32"]);
}

#[test]
fn a_slice_finishes_its_stream_unless_told_not_to() {
    let w = Writer::V7;
    let values = ramp(50_000);
    let cell = w.cell("A", &[1, 2], &[w.doubles("", &[1, 2], &[1.0, 2.0]), w.text("", "later")]);
    for (array, path) in [(w.doubles("A", &[2, 25_000], &values), "A(:,1)"), (cell, "A{1}")] {
        let mut file = w.file(&[array]);
        *file.last_mut().unwrap() ^= 1;
        assert_says(try_load(&file, &selecting(&[path])).unwrap_err(), &["Adler-32"]);
        let early = try_load(&file, &selecting(&[path]).checksum(false)).unwrap();
        assert_eq!(early.array(path).unwrap().as_slice::<f64>().unwrap(), [1.0, 2.0]);
    }
}

#[test]
fn every_compression_level_loads() {
    let values: Vec<_> = (0..70_000).map(|index| f64::from(index % 977).sqrt()).collect();
    for level in 0..=9 {
        let w = Writer { level: Some(level), ..Writer::V7 };
        assert!(doubles(&w.file(&[w.doubles("A", &[7, 10_000], &values)]), "A") == values);
    }
}

#[test]
fn a_variable_too_damaged_to_have_a_name_spares_those_that_are_named() {
    let bytes = with_stream(Writer::V7, b"this is no zlib stream");
    let file = MatFile::from_bytes(bytes.clone()).unwrap();
    assert_eq!((file.damage().count(), file.names().collect()), (1, vec!["after"]));
    assert_says(refusal(&bytes), &["at byte 128"]);
    assert_eq!(doubles(&bytes, "after"), [7.0]);
}

#[test]
fn a_tail_that_may_have_been_a_variable_fails_a_check_and_a_whole_load() {
    for w in Writer::ALL {
        let last = w.variable(&w.doubles("B", &[1, 1], &[2.0]));
        let stale = crate::common::random_bytes(&mut crate::common::seeded(1), 700);
        for (tail, cause) in [(vec![0; last.len()], "zeros"), (stale, "saved over")] {
            let bytes = [w.file(&[w.doubles("A", &[1, 1], &[1.0])]), tail].concat();
            assert_says(refusal(&bytes), &[cause, "load by name"]);
            assert_eq!(doubles(&bytes, "A"), [1.0]);
            assert!(MatFile::from_bytes(bytes).unwrap().check(&LoadOptions::new()).is_err());
        }
    }
}

#[test]
fn a_variable_inside_a_streams_length_is_found_without_the_checksum_too() {
    let w = Writer::V7;
    let [first, second] = ["A", "B"].map(|name| w.variable(&w.doubles(name, &[1, 1], &[1.0])));
    let bytes = [w.file_header(), w.overstated(&first, second.len() as u32), second].concat();
    assert_says(try_load(&bytes, &LoadOptions::new().checksum(false)).unwrap_err(), &["hides"]);
}

#[test]
fn only_the_subsystem_is_hidden_and_a_check_verifies_it() {
    let w = Writer::V7;
    let bytes_named = |name, data: &[u8]| {
        w.matrix(class_flags(Scalar::U8), name, &[data.len(), 1], &[w.raw(Scalar::U8, data)])
    };
    let names =
        |bytes: &[u8]| load(bytes).iter().map(|(name, _)| name.to_owned()).collect::<Vec<_>>();
    let lost = bytes_named("", &[7; 20]);
    assert_eq!(names(&w.file(&[lost.clone(), lost])), ["unnamed", "unnamed#2"]);

    let mut pointed_at = w.file(&[bytes_named("A", &[7; 20])]);
    pointed_at[116..124].copy_from_slice(&128_u64.to_le_bytes());
    assert_eq!(names(&pointed_at), ["A"]);

    let mut bytes =
        w.file(&[w.doubles("A", &[1, 1], &[1.0]), bytes_named("", b"\0\x01IM\0\0\0\0")]);
    *bytes.last_mut().unwrap() ^= 1;
    assert_eq!(names(&bytes), ["A"]);
    let errors = MatFile::from_bytes(bytes).unwrap().check(&LoadOptions::new()).unwrap_err();
    assert_says(&errors[0], &["#subsystem#", "checksum"]);
}
