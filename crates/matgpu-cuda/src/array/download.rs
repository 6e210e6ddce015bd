//! Brings gathered elements down from a device, through a pair of pinned buffers.

use matgpu_core::{AddressRange, Error, Layout, Result};

use super::{ArrayView, DeviceArray, Gather, HostArray};
use crate::memory::Block;
use crate::place::Placer;
use crate::{Arena, Gpu, Space, StagingBuffers, Stream};

/// One thread's stream, pinned buffers and scratch memory on a device.
pub struct Download {
    gpu: Gpu,
    /// `None` only while it is dropped.
    staging: Option<StagingBuffers>,
    placer: Placer,
    scratch: Option<Block>,
}

/// Bytes on the device that are ready to come down.
pub struct DeviceBytes<'a> {
    pub(crate) download: &'a mut Download,
    /// In the scratch memory, or in a source that is borrowed for `'a`.
    pub(crate) range: AddressRange,
}

impl Download {
    /// It borrows the device's idle pinned buffers, or makes some.
    pub fn new(gpu: Gpu) -> Result<Self> {
        let staging = Some(StagingBuffers::take(gpu)?);
        Ok(Self { gpu, staging, placer: Placer::default(), scratch: None })
    }

    /// Its device.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// The result of a gather from this device.
    pub fn gather<'a>(&'a mut self, gather: &Gather<'a>) -> Result<DeviceBytes<'a>> {
        assert_eq!(gather.gpu(), Some(self.gpu));
        let address = match gather.is_plain() {
            true => gather.copy.from,
            false => self.place(&[(gather, 0)], gather.len())?,
        };
        Ok(DeviceBytes { download: self, range: AddressRange { address, len: gather.len() } })
    }

    /// Runs gathers from this device into their results, all in one launch.
    pub fn fetch(&mut self, gathers: &mut [(&Gather, &mut [u8])]) -> Result<()> {
        const ALIGNMENT: usize = 16;
        let (mut placed, mut len) = (Vec::with_capacity(gathers.len()), 0_usize);
        for &mut (gather, _) in &mut *gathers {
            placed.push((gather, len.next_multiple_of(ALIGNMENT)));
            len = len.next_multiple_of(ALIGNMENT) + gather.len();
        }
        let bytes = match placed[..] {
            [(only, _)] => self.gather(only)?,
            _ => {
                let range = AddressRange { address: self.place(&placed, len)?, len };
                DeviceBytes { download: self, range }
            }
        };
        let (mut start, mut next) = (0, 0);
        bytes.read(|bytes| {
            let end = start + bytes.len();
            while let Some(&(gather, offset)) = placed.get(next).filter(|one| one.1 < end) {
                let (from, to) = (offset.max(start), end.min(offset + gather.len()));
                gathers[next].1[from - offset..to - offset]
                    .copy_from_slice(&bytes[from - start..to - start]);
                if to < offset + gather.len() {
                    break;
                }
                next += 1;
            }
            start = end;
            Ok(())
        })
    }

    /// Runs each gather to its offset, which must be aligned, in scratch memory of `len` bytes or
    /// more. It gives that memory's address.
    pub(crate) fn place(&mut self, gathers: &[(&Gather, usize)], len: usize) -> Result<usize> {
        let address = self.scratch(len)?;
        let stream = self.staging.as_ref().expect("it has its buffers").stream();
        let mut copies = Vec::with_capacity(gathers.len());
        let mut queue = || {
            for &(gather, offset) in gathers {
                assert!(gather.gpu() == Some(self.gpu) && offset + gather.len() <= len);
                let target = AddressRange { address: address + offset, len: gather.len() };
                if gather.has_padding() {
                    // SAFETY: the target is within the scratch memory.
                    unsafe { stream.zero(target.address, target.len) }?;
                }
                copies.push(target.aim(gather.copy.clone()));
            }
            // SAFETY: the sources are views of this device's memory, and `aim` checked the targets.
            // Both stay borrowed until the stream is idle.
            unsafe { self.placer.launch(stream, copies.drain(..)) }
        };
        let queued = queue();
        stream.synchronize().and(queued).map(|()| address)
    }

    /// The address of `len` bytes or more. The stream must be idle, as it is between calls.
    pub(crate) fn scratch(&mut self, len: usize) -> Result<usize> {
        self.scratch.take_if(|scratch| scratch.len() < len);
        match &self.scratch {
            Some(scratch) => Ok(scratch.address()),
            None => Ok(self.scratch.insert(Block::on_device(self.gpu, len)?).address()),
        }
    }

    pub(crate) fn stream(&self) -> &Stream {
        self.staging.as_ref().expect("it has its buffers").stream()
    }
}

impl DeviceArray {
    /// Column-major copies of many small arrays of one device, in a few transfers. It first waits
    /// for all work on them.
    pub fn download_all(arrays: &[&Self]) -> Result<Vec<HostArray>> {
        const TOGETHER: usize = 4096;
        let Some(gpu) = arrays.first().map(|first| first.gpu()) else { return Ok(Vec::new()) };
        if arrays.iter().any(|array| array.gpu() != gpu) {
            return Err(Error::invalid("the arrays must all be on one device"));
        }
        let (mut download, mut arena) = (Download::new(gpu)?, Arena::new(Space::Pageable, 1));
        let mut copies = Vec::with_capacity(arrays.len());
        for array in arrays {
            array.synchronize_users()?;
            let layout = Layout::tight(array.element(), array.shape())?;
            copies.push(HostArray(arena.allocate(layout)?));
        }
        for (arrays, copies) in arrays.chunks(TOGETHER).zip(copies.chunks_mut(TOGETHER)) {
            let views = arrays.iter().map(|&array| ArrayView::from(array));
            let gathers: Vec<_> =
                views.map(|view| view.gather(view.element().scalar, view.shape())).collect();
            let pairs = gathers.iter().zip(copies);
            let pairs =
                pairs.filter_map(|(gather, copy)| Some((gather.as_ref()?, copy.as_bytes_mut())));
            match &mut pairs.collect::<Vec<_>>()[..] {
                [] => {}
                pairs => download.fetch(pairs)?,
            }
        }
        Ok(copies)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let _ = self.staging.take().map(StagingBuffers::finish);
    }
}

#[expect(clippy::len_without_is_empty, reason = "it never is")]
impl DeviceBytes<'_> {
    /// Their number.
    pub fn len(&self) -> usize {
        self.range.len
    }

    /// Shows them to `look` a part at a time, while the next part crosses the bus.
    pub fn read(self, look: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let staging = self.download.staging.as_mut().expect("it has its buffers");
        // SAFETY: the range is device memory that stays borrowed during the call.
        unsafe { staging.receive(self.range, look) }
    }
}
