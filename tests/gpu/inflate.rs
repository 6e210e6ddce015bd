//! The GPU's inflater against zlib-rs, which must agree on every result and every refusal.

use fastrand::Rng;
use matgpu::{DeviceArray, Error, Packing, Result, Scalar};
use matgpu_core::StridedCopy;
use matgpu_cuda::inflate::{Job, ReadStream, StreamStatus, inflate};
use zlib_rs::{DeflateConfig, InflateConfig, ReturnCode, Strategy};

use crate::common::streams;
use crate::gpu;

const ROOMY: usize = 2 << 30;

/// A stream, and the most that it may inflate to.
type Case = (Vec<u8>, usize);

fn by_zlib((stream, longest): &Case) -> Option<Vec<u8>> {
    let mut output = vec![0; *longest];
    let (inflated, code) = zlib_rs::decompress_slice(&mut output, stream, InflateConfig::default());
    (code == ReturnCode::Ok).then(|| inflated.to_vec())
}

/// Takes each stream's first `lens` bytes, and gives them if the whole stream is found sound.
fn by_gpu(
    cases: &[Case],
    lens: &[usize],
    scratch_limit: usize,
    leaves_serial_streams: bool,
) -> Vec<Option<Vec<u8>>> {
    let total: usize = lens.iter().sum();
    let output =
        DeviceArray::new(gpu(), Scalar::U8.into(), &[total, 1], Packing::Linear.into()).unwrap();
    let job = Job {
        gpu: gpu(),
        lens: &cases.iter().map(|(stream, _)| stream.len()).collect::<Vec<_>>(),
        read: &|index, offset, buffer| {
            buffer.copy_from_slice(&cases[index].0[offset..][..buffer.len()]);
            Ok(())
        },
        inflated_lens: lens,
        checkpoint_spacings: &vec![None; lens.len()],
        scratch_limit,
        threads: 4,
        leaves_serial_streams,
    };
    let starts: Vec<_> =
        lens.iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len))).collect();
    let statuses = inflate(&job, |reader| {
        for (index, (_, longest)) in cases.iter().enumerate() {
            reader.open(index)?;
            let copied = StridedCopy::bytes(0, starts[index], lens[index]).map_or(Ok(()), |copy| {
                // SAFETY: `output` outlives the call.
                copy.for_each_read(reader.longest_copy(), 0, &mut |part| unsafe {
                    reader.place(part, output.target())
                })
            });
            // A refusal shows in the status.
            let _ = copied.and_then(|()| reader.finish(*longest));
        }
        Ok(())
    });
    let output = output.download().unwrap();
    let result = |(index, status): (usize, _)| match status {
        StreamStatus::Finished(sums, _) if sums.stored == Some(sums.computed) => {
            assert_eq!(sums.len, lens[index] as u64, "stream {index}");
            let stream: &Vec<u8> = &cases[index].0;
            let used = &stream[..stream.len() - sums.unused as usize];
            assert!(used.ends_with(&sums.computed.to_be_bytes()), "the end of stream {index}");
            Some(output.as_bytes()[starts[index]..][..lens[index]].to_vec())
        }
        _ => None,
    };
    statuses.unwrap().into_iter().enumerate().map(result).collect()
}

/// Gives the number of streams that both refused.
fn assert_agreement(cases: &[Case], scratch_limit: usize) -> usize {
    let expected: Vec<_> = cases.iter().map(by_zlib).collect();
    let lens: Vec<_> = expected.iter().map(|bytes| bytes.as_ref().map_or(0, Vec::len)).collect();
    for (index, (found, expected)) in
        by_gpu(cases, &lens, scratch_limit, false).iter().zip(&expected).enumerate()
    {
        assert_eq!(found.is_some(), expected.is_some(), "whether stream {index} is sound");
        assert!(found == expected, "the bytes of stream {index} differ");
    }
    expected.iter().filter(|bytes| bytes.is_none()).count()
}

/// Half of them are damaged.
fn seeded(seeds: std::ops::Range<usize>, longest: usize) -> Vec<Case> {
    let case = |index: usize| {
        let rng = &mut Rng::with_seed((seeds.start + index) as u64);
        let len = rng.usize(..=longest) >> (rng.usize(..3) * rng.usize(..6));
        let data = streams::data(rng, len);
        let mut stream = streams::compress(rng, &data);
        if index % 2 == 1 {
            streams::damage(rng, &mut stream);
        }
        Ok((stream, len + 1000))
    };
    matgpu_core::threads::map(matgpu_core::threads::available(), seeds.len(), case).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_seeded_streams_agree_with_zlib() {
    let batch = |number: usize| {
        assert_agreement(
            &seeded(number * 1000..(number + 1) * 1000, 300_000),
            [ROOMY, 0][number % 2],
        )
    };
    let refused: usize = (0..10).map(batch).sum();
    assert!((4500..=5000).contains(&refused), "{refused} were refused");
}

/// Small enough for compute-sanitizer.
#[test]
#[ignore = "needs a GPU"]
fn a_sample_of_seeded_streams_agrees_with_zlib() {
    assert!(assert_agreement(&seeded(20_000..20_200, 150_000), 0) > 80);
}

#[test]
#[ignore = "needs a GPU"]
fn long_streams_cross_rounds_and_windows() {
    let cases = seeded(30_000..30_024, 12 << 20);
    for scratch_limit in [0, ROOMY] {
        assert!(assert_agreement(&cases, scratch_limit) <= 12);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn streams_with_more_tokens_or_tiles_than_fit_take_more_rounds() {
    let rng = &mut Rng::with_seed(1);
    let two_symbols: Vec<_> = (0..12 << 20).map(|_| u8::from(rng.u8(..) < 20)).collect();
    let literals_only =
        DeflateConfig { strategy: Strategy::HuffmanOnly, ..DeflateConfig::default() };
    let tiny_blocks = Some((zlib_rs::DeflateFlush::PartialFlush, 20));
    let cases = [
        (streams::deflate(&two_symbols, literals_only, None), two_symbols.len()),
        (streams::deflate(&two_symbols[..300_000], DeflateConfig::default(), tiny_blocks), 300_000),
        (streams::deflate(&vec![0; 40 << 20], DeflateConfig::default(), None), 40 << 20),
    ];
    assert_eq!(assert_agreement(&cases, 0), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_stream_of_fixed_blocks_is_left_to_the_cpu_only_on_request() {
    let rng = &mut Rng::with_seed(2);
    let data: Vec<_> = (0..3 << 20).map(|_| rng.u8(..100)).collect();
    let case = |strategy| {
        (
            streams::deflate(&data, DeflateConfig { strategy, ..DeflateConfig::default() }, None),
            data.len(),
        )
    };
    let cases = [case(Strategy::Fixed), case(Strategy::Default)];
    let found = by_gpu(&cases, &[data.len(); 2], ROOMY, true);
    assert!(found[0].is_none() && found[1].as_ref() == Some(&data));
    assert_eq!(assert_agreement(&cases[..1], 0), 0);
}

/// Inflates one long stream for a consumer that ignores its failure.
fn inflate_from(read: &ReadStream) -> Result<Vec<StreamStatus>> {
    let job = Job {
        gpu: gpu(),
        lens: &[20 << 20],
        read,
        inflated_lens: &[20 << 20],
        checkpoint_spacings: &[None],
        scratch_limit: 0,
        threads: 4,
        leaves_serial_streams: false,
    };
    inflate(&job, |reader| {
        reader.open(0)?;
        assert!(reader.finish(20 << 20).is_err());
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn a_failure_that_is_not_the_streams_own_fails_the_whole_job() {
    let error = inflate_from(&|_, _, _| Err(Error::invalid("unreadable"))).unwrap_err();
    assert_eq!(error.message(), "unreadable");
}

#[test]
#[ignore = "needs a GPU"]
fn a_panic_while_reading_reaches_the_caller() {
    let read = |_, offset, _: &mut [u8]| if offset == 0 { panic!("unreadable") } else { Ok(()) };
    assert!(std::panic::catch_unwind(|| inflate_from(&read)).is_err());
}
