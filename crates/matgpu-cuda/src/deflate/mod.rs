//! Deflates on the GPU. `kernels/deflate.cu` says how.

use bytemuck::{Pod, Zeroable};
use matgpu_core::{AddressRange, Error, ErrorKind, Result};

use crate::driver::{Kernel, image};
use crate::{DeviceBytes, Download, Gather, Gpu};

/// The most bytes that become one block.
const LARGEST_UNIT: usize = 64 << 10;
/// The kernels read whole words past the end of their input.
const OVERREAD: usize = 512;
/// The size of the kernels' `Plan`, which only they look into.
const PLAN_BYTES: usize = 2620;
const WARP: u32 = 32;

pub(crate) fn load_kernels(gpu: Gpu) -> Result<[Kernel; 2]> {
    Kernel::load_all(gpu, &image!("deflate"), [c"plan_blocks", c"encode_blocks"])
}

/// What the output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Blocks that end on a whole byte and leave their stream open, so that any others can follow.
    Part,
    /// A whole zlib stream for each run of this many bytes, up to 64 KiB.
    Streams(usize),
}

/// What some bytes became.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Their number.
    pub len: usize,
    /// Their Adler-32.
    pub adler32: u32,
    /// The bytes of output.
    pub deflated_len: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    deflated_len: u32,
    adler32: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Batch {
    input: u64,
    tokens: u64,
    plans: u64,
    summaries: u64,
    output: u64,
    len: u32,
    unit_len: u32,
    element_size: u32,
    is_one_stream: u32,
}

const _: () = assert!(size_of::<Summary>() == 8 && size_of::<Batch>() == 56);

impl Download {
    /// Deflates the result of a gather, of under 1 GiB, from this device or from the host. It
    /// borrows about three times that much device memory. Repeats are sought `element_size` apart.
    pub fn deflate(
        &mut self,
        gather: &Gather,
        framing: Framing,
        element_size: usize,
    ) -> Result<(Vec<Unit>, DeviceBytes<'_>)> {
        let len = gather.len();
        let unit_len = if let Framing::Streams(len) = framing { len } else { LARGEST_UNIT };
        assert!(len < 1 << 30 && (1..=LARGEST_UNIT).contains(&unit_len));
        let units = len.div_ceil(unit_len);
        // The output takes the input's place. A literal needs 9 bits at most, and a header 600 bytes.
        let room = (len + len / 8 + units * 640 + OVERREAD).next_multiple_of(256);
        let plans = (room + 2 * len).next_multiple_of(256);
        let summaries = (plans + units * PLAN_BYTES).next_multiple_of(256);
        let scratch_len = summaries + units * size_of::<Summary>();

        let [plan, encode] = self.gpu().deflate_kernels()?;
        let address = match gather.gpu() {
            Some(_) => self.place(&[(gather, 0)], scratch_len)?,
            None => self.upload(gather, scratch_len)?,
        };
        let at = |offset: usize| (address + offset) as u64;
        let batch = Batch {
            input: at(0),
            tokens: at(room),
            plans: at(plans),
            summaries: at(summaries),
            output: at(0),
            len: len as u32,
            unit_len: unit_len as u32,
            element_size: element_size as u32,
            is_one_stream: (framing == Framing::Part).into(),
        };
        let (stream, mut results) = (self.stream(), vec![Summary::zeroed(); units]);
        // SAFETY: `Batch` is the kernel's struct, and all that it points to is in the scratch memory,
        // which is freed only after the stream is idle.
        unsafe {
            stream.zero(address + len, OVERREAD)?;
            plan.launch(stream, units, WARP, &batch)?;
            stream.fetch(&mut results, address + summaries)?;
        }
        let deflated_len = results.iter().map(|unit| unit.deflated_len as usize).sum();
        if deflated_len > room {
            return Err(Error::new(
                ErrorKind::Cuda,
                "the GPU planned more output than deflate can give",
            ));
        }
        // SAFETY: as above, and the output has room.
        unsafe { encode.launch(stream, units, WARP, &batch) }?;
        stream.synchronize()?;

        let units = (0..len).step_by(unit_len).zip(results).map(|(start, summary)| Unit {
            len: unit_len.min(len - start),
            adler32: summary.adler32,
            deflated_len: summary.deflated_len as usize,
        });
        let range = AddressRange { address, len: deflated_len };
        Ok((units.collect(), DeviceBytes { download: self, range }))
    }

    /// Puts the result of a gather from the host at the front of the scratch memory.
    fn upload(&mut self, gather: &Gather, scratch_len: usize) -> Result<usize> {
        let address = self.scratch(scratch_len)?;
        let mut gathered = Vec::new();
        let bytes = match gather.as_bytes() {
            Some(bytes) => bytes,
            None => {
                gathered.resize(gather.len(), 0);
                gather.run(&mut gathered)?;
                &gathered
            }
        };
        // SAFETY: the scratch memory is longer than the bytes, which stay until the stream is idle.
        let sent = unsafe { self.stream().send(address, bytes) };
        self.stream().synchronize().and(sent).map(|()| address)
    }
}
