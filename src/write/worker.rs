//! Runs one job after another, with buffers that it keeps.

use std::iter::repeat_n;

use matgpu_cuda::{DeviceBytes, Download, Framing, Unit};
use matgpu_format::write::deflate::{Checksum, Deflater, ZLIB_HEADER};
use matgpu_format::write::v5::compressed_tag;

use super::job::{Job, Packaging, Segment};
use super::output::{Output, Tail};
use crate::{ErrorKind, Gpu, Result};

const TAG_LEN: usize = 8;
const TRAILER_LEN: usize = 4;

#[derive(Default)]
pub(super) struct Worker {
    gathered: Vec<u8>,
    deflater: Deflater,
    downloads: Vec<Download>,
}

impl Worker {
    /// With `may_fall_back`, the host deflates what a GPU has no memory to.
    pub(super) fn run(&mut self, job: &Job, turn: Turn, may_fall_back: bool) -> Result<()> {
        if let [Segment::Array(gather)] = &job.segments[..] {
            if let Some((gpu, element_size)) = job.deflater {
                let framing = match job.packaging {
                    Packaging::Chunks { len, .. } => Framing::Streams(len),
                    _ => Framing::Part,
                };
                match download(&mut self.downloads, gpu)?.deflate(gather, framing, element_size) {
                    Ok((units, bytes)) => {
                        return turn.write_from_device(bytes, |tail| {
                            reserve_units(job.packaging, &units, tail)
                        });
                    }
                    Err(error) if may_fall_back && error.kind() == ErrorKind::OutOfMemory => {}
                    Err(error) => return Err(error),
                }
            } else if let Some(gpu) = gather.gpu().filter(|_| !job.packaging.is_deflated()) {
                let bytes = download(&mut self.downloads, gpu)?.gather(gather)?;
                return turn.write_from_device(bytes, |tail| reserve_plain(job, tail));
            }
        }
        let bytes = gather(job, &mut self.gathered, &mut self.downloads)?;
        let deflater = &mut self.deflater;
        match job.packaging {
            Packaging::Stream { opens, closes } => {
                deflater.begin(bytes, job.has_8_bit_elements);
                stream_part(deflater, bytes, opens, closes, turn)
            }
            Packaging::Chunks { len, is_deflated: true } => {
                deflater.begin(bytes, job.has_8_bit_elements);
                let lens = deflater.add_streams(bytes, len);
                turn.write(deflater.output(), |tail| tail.reserve_chunks(lens))
            }
            _ => turn.write(bytes, |tail| reserve_plain(job, tail)),
        }
    }
}

/// A job's place in the order of the file.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub output: &'a Output,
    pub number: usize,
}

impl Turn<'_> {
    fn write(self, bytes: &[u8], reserve: impl FnOnce(&mut Tail) -> u64) -> Result<()> {
        let offset = self.output.in_turn(self.number, reserve);
        offset.map_or(Ok(()), |offset| self.output.write(offset, bytes))
    }

    fn write_from_device(
        self,
        bytes: DeviceBytes,
        reserve: impl FnOnce(&mut Tail) -> u64,
    ) -> Result<()> {
        let Some(mut offset) = self.output.in_turn(self.number, reserve) else { return Ok(()) };
        let _alone = self.output.write_alone();
        bytes.read(|part| self.output.write(offset, part).map(|()| offset += part.len() as u64))
    }
}

fn reserve_plain(job: &Job, tail: &mut Tail) -> u64 {
    match job.packaging {
        Packaging::Chunks { len, .. } => tail.reserve_chunks(repeat_n(len, job.len / len)),
        _ => tail.reserve(job.len),
    }
}

fn download(downloads: &mut Vec<Download>, gpu: Gpu) -> Result<&mut Download> {
    match downloads.iter().position(|download| download.gpu() == gpu) {
        Some(position) => Ok(&mut downloads[position]),
        None => Ok(downloads.push_mut(Download::new(gpu)?)),
    }
}

/// A job's bytes in host memory. All its arrays on one device come down together.
fn gather<'a>(
    job: &'a Job,
    buffer: &'a mut Vec<u8>,
    downloads: &mut Vec<Download>,
) -> Result<&'a [u8]> {
    match &job.segments[..] {
        [Segment::Bytes(bytes)] => return Ok(bytes),
        [Segment::Array(gather)] if let Some(bytes) = gather.as_bytes() => return Ok(bytes),
        _ => buffer.resize(buffer.len().max(job.len), 0),
    }
    let (mut rest, mut on_devices) = (&mut buffer[..job.len], Vec::new());
    for segment in &job.segments {
        let place = rest.split_off_mut(..segment.len()).expect("the segments make up the job");
        match segment {
            Segment::Bytes(bytes) => place.copy_from_slice(bytes),
            Segment::Array(gather) if gather.gpu().is_some() => on_devices.push((gather, place)),
            Segment::Array(gather) => gather.run(place)?,
        }
    }
    for group in on_devices.chunk_by_mut(|one, next| one.0.gpu() == next.0.gpu()) {
        download(downloads, group[0].0.gpu().expect("it is on a device"))?.fetch(group)?;
    }
    Ok(&buffer[..job.len])
}

fn stream_part(
    deflater: &mut Deflater,
    bytes: &[u8],
    opens: bool,
    closes: bool,
    turn: Turn,
) -> Result<()> {
    if opens {
        deflater.add_raw(&[0; TAG_LEN]);
        deflater.add_raw(&ZLIB_HEADER);
    }
    deflater.add_part(bytes, closes);
    if closes {
        deflater.add_raw(&[0; TRAILER_LEN]);
    }
    let (checksum, part, Turn { output, number }) = (Checksum::of(bytes), deflater.output(), turn);
    let place = |tail: &mut Tail| {
        if opens {
            (tail.stream_start, tail.checksum) = (tail.end, Checksum::EMPTY);
        }
        tail.checksum = tail.checksum.then(checksum);
        (tail.reserve(part.len()), tail.stream_start, tail.checksum)
    };
    let Some((offset, start, checksum)) = output.in_turn(number, place) else { return Ok(()) };
    if !closes {
        // The tag is the last part's to write.
        let skipped = if opens { TAG_LEN } else { 0 };
        return output.write(offset + skipped as u64, &part[skipped..]);
    }
    *part.last_chunk_mut().expect("it has room for a trailer") = checksum.trailer();
    let tag = compressed_tag(offset + part.len() as u64 - start - TAG_LEN as u64)?;
    match opens {
        true => part[..TAG_LEN].copy_from_slice(&tag),
        false => output.write(start, &tag)?,
    }
    output.write(offset, part)
}

fn reserve_units(packaging: Packaging, units: &[Unit], tail: &mut Tail) -> u64 {
    let lens = units.iter().map(|unit| unit.deflated_len);
    if let Packaging::Chunks { .. } = packaging {
        return tail.reserve_chunks(lens);
    }
    let sums = units.iter().map(|unit| Checksum { adler32: unit.adler32, len: unit.len as u64 });
    tail.checksum = sums.fold(tail.checksum, Checksum::then);
    tail.reserve(lens.sum())
}
