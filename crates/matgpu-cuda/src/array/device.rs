//! An array in device memory, in any layout.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::{CudaModule, DevicePtr, LaunchArgs, PushKernelArg};
use matgpu_core::{
    AddressRange, Arrangement, Axis, ByteSize, Conversion, Element, ElementType, Error, ErrorKind,
    Layout, Order, Result, Scalar, ShapeText, StridedCopy,
};

use super::{HostArray, Inflater, RawArray, tight, tight_in, transfer};
use crate::memory::Block;
use crate::place::Placer;
use crate::{Arena, Gpu, Memory, Space, StagingBuffers, Stream};

/// An N-dimensional array in device memory, of a type known at run time.
///
/// Calls that take a [`Stream`] return at once, and are ordered after matgpu's earlier work on the
/// same arrays, on whichever stream that was. Use [`wait_on`](Self::wait_on) before your own kernels.
#[derive(Debug)]
pub struct DeviceArray(
    pub(super) RawArray,
    /// Whether its address or another handle to it was given out. Its block may hold other arrays.
    AtomicBool,
);

impl DeviceArray {
    /// An array whose padding is zero and whose elements are not set.
    pub fn new(
        gpu: Gpu,
        element: ElementType,
        shape: &[usize],
        arrangement: Arrangement,
    ) -> Result<Self> {
        Self::with_layout(
            gpu,
            Layout::new(element, shape, arrangement, gpu.properties().pitch_rules)?,
        )
    }

    /// As [`new`](Self::new), with the layout of another array.
    pub fn with_layout(gpu: Gpu, layout: Layout) -> Result<Self> {
        Arena::new(Space::Device(gpu), 1).allocate_alone(layout).map(Self::from_filled)
    }

    /// An array over `size_bytes` of device memory that the caller owns. The layout must fit in it.
    ///
    /// # Safety
    ///
    /// That memory must stay allocated while the array lives and until the work queued on it is done.
    pub unsafe fn from_raw_parts(address: u64, size_bytes: usize, layout: Layout) -> Result<Self> {
        let gpu = if layout.is_empty() { Gpu::current() } else { Gpu::holding(address) }?;
        Self::over(Block::foreign(gpu, address as usize, size_bytes, None), layout, "the buffer")
    }

    /// An array over the `__constant__` or `__device__` variable `name` of your module, to load or
    /// upload into.
    pub fn in_symbol(
        module: &Arc<CudaModule>,
        name: &str,
        layout: Layout,
        gpu: Gpu,
    ) -> Result<Self> {
        if name.contains('\0') {
            return Err(Error::invalid("a symbol's name cannot hold a NUL"));
        }
        let _context = gpu.enter()?;
        let stream = gpu.context().default_stream();
        let symbol = module.get_global(name, &stream).map_err(|error| {
            Error::new(
                ErrorKind::Cuda,
                format!("CUDA could not find the symbol \"{name}\": {error}"),
            )
        })?;
        let (address, len) = (symbol.device_ptr(&stream).0, symbol.len());
        let block = Block::foreign(gpu, address as usize, len, Some(Box::new(module.clone())));
        Self::over(block, layout, &format!("the symbol \"{name}\""))
    }

    fn over(block: Block, layout: Layout, what: &str) -> Result<Self> {
        const CONSTANT_MEMORY: usize = 64 << 10;
        let address = block.address();
        if !address.is_multiple_of(layout.element().scalar.size()) {
            return Err(Error::invalid(format!(
                "{address:#x} is not aligned for {}",
                layout.element()
            )));
        }
        let (needed, present) = (layout.size_bytes(), block.len());
        if needed > present {
            let (shape, element, size) =
                (ShapeText(layout.shape()), layout.element(), ByteSize(needed as u64));
            let remedy = match (present..needed).contains(&CONSTANT_MEMORY) {
                true => {
                    "; constant memory holds 64 KiB in all, so read larger tables through a texture"
                }
                false => "",
            };
            return Err(Error::invalid(format!(
                "a {shape} {element} array needs {needed} bytes ({size}), but {what} has {present}{remedy}"
            )));
        }
        Ok(Self(RawArray::new(Arc::new(block), 0, layout), AtomicBool::new(true)))
    }

    /// Takes over an array in device memory.
    pub fn from_filled(raw: RawArray) -> Self {
        assert_eq!(raw.memory(), Memory::Gpu);
        Self(raw, AtomicBool::new(false))
    }

    /// Its memory, for a loader to write to.
    pub fn target(&self) -> AddressRange {
        self.0.target()
    }

    /// Its type, shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.layout().element()
    }

    /// The bytes from one column to the next, or in row order from one row to the next.
    pub fn pitch_bytes(&self) -> usize {
        self.layout().pitch_bytes()
    }

    /// The device address of its first element. From now on, matgpu allows for work on the array
    /// on any stream: it waits for that before a download, and before it reuses the memory.
    pub fn address(&self) -> u64 {
        self.1.store(true, Relaxed);
        self.0.block.lend();
        self.0.address as u64
    }

    /// Its device.
    pub fn gpu(&self) -> Gpu {
        self.0.block.gpu().expect("device memory has a device")
    }

    /// Who inflated it, if it was compressed.
    pub fn inflater(&self) -> Option<Inflater> {
        self.0.inflater
    }

    /// A box within the array that shares its memory. Ranges are 0-based.
    pub fn sub_box(&self, ranges: &[Range<usize>]) -> Result<Self> {
        let (offset, layout) = self.layout().sub_box(ranges)?;
        let mut part = self.share();
        (part.0.address, part.0.layout) = (self.0.address + offset, layout.into());
        Ok(part)
    }

    /// Another handle to the same memory. What is written through one shows in both.
    pub fn share(&self) -> Self {
        self.1.store(true, Relaxed);
        let raw = RawArray { block: self.0.block.clone(), layout: self.0.layout.clone(), ..self.0 };
        Self(raw, AtomicBool::new(true))
    }

    /// Makes later work on `stream` wait for all that matgpu has queued on this array.
    pub fn wait_on(&self, stream: &Stream) -> Result<()> {
        self.0.block.last_use().as_ref().map_or(Ok(()), |event| stream.wait(event))
    }

    /// Blocks until all that matgpu has queued on this array is done.
    pub fn synchronize(&self) -> Result<()> {
        self.0.block.last_use().as_ref().map_or(Ok(()), |event| event.synchronize())
    }

    /// Blocks until all that anyone has queued on this array is done. If its address was never
    /// given out, that is only matgpu's own work; otherwise it is everything on the device.
    pub fn synchronize_users(&self) -> Result<()> {
        if self.is_lent() { self.gpu().synchronize() } else { self.synchronize() }
    }

    /// Whether other code may have queued work on it.
    pub(super) fn is_lent(&self) -> bool {
        self.1.load(Relaxed) && self.0.block.is_lent()
    }

    /// Queues `work`, which uses this array, after the work already queued on it.
    pub(crate) fn ordered(&self, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if stream.gpu() != self.gpu() {
            return Err(Error::invalid(format!(
                "the array is on {:?}, but the stream is on {:?}",
                self.gpu(),
                stream.gpu()
            )));
        }
        self.0.block.ordered(stream, work)
    }

    /// Sets every element, but not the padding, and blocks until that is done.
    pub fn fill<T: Element>(&mut self, value: T) -> Result<()> {
        self.synchronize_users()?;
        self.fill_async(value, self.gpu().stream()?)?;
        self.synchronize()
    }

    /// Queues setting every element, but not the padding.
    pub fn fill_async<T: Element>(&mut self, value: T, stream: &Stream) -> Result<()> {
        let (layout, size) = (self.layout(), T::TYPE.scalar.size());
        if T::TYPE != layout.element() {
            return Err(Error::invalid(format!(
                "the array holds {}, not {}",
                layout.element(),
                T::TYPE
            )));
        }
        let parts = Axis {
            count: T::TYPE.size() / size,
            from_stride: size,
            to_stride: layout.imaginary_offset() as isize,
        };
        let axes = layout.shape().iter().zip(layout.strides());
        let axes = axes.map(|(&count, &stride)| Axis {
            count,
            from_stride: 0,
            to_stride: stride as isize,
        });
        let source = Block::on_device(self.gpu(), 16)?;
        let copy = StridedCopy::new(
            source.address(),
            0,
            Conversion::none(T::TYPE.scalar),
            axes.chain([parts]),
        );
        // SAFETY: `source` has room for any element, `aim` checks the destination, and both are ordered.
        let fill = || unsafe {
            stream.send(source.address(), bytemuck::bytes_of(&value))?;
            Placer::default().launch(stream, copy.map(|copy| self.target().aim(copy)))
        };
        self.ordered(stream, || source.ordered(stream, fill))
    }

    /// Queues a copy from an array of the same shape, in any layout. If its type differs, it is cast.
    pub fn copy_from(&mut self, source: &Self, stream: &Stream) -> Result<()> {
        let copy = StridedCopy::between(source.layout(), self.layout())?;
        let copy = copy.map(|copy| self.target().aim(copy).shifted(source.0.address));
        source.ordered(stream, || {
            // SAFETY: the copy stays within both layouts, and both are ordered.
            self.ordered(stream, || unsafe { Placer::default().launch(stream, copy) })
        })
    }

    /// Queues a copy into a new array of another layout or type.
    pub fn rearranged(
        &self,
        arrangement: Arrangement,
        cast: Option<Scalar>,
        stream: &Stream,
    ) -> Result<Self> {
        let mut result =
            Self::new(self.gpu(), self.element().cast(cast)?, self.shape(), arrangement)?;
        result.copy_from(self, stream).map(|()| result)
    }

    /// The elements in pageable memory, in the same order but without padding, complex parts
    /// interleaved. It first waits for all work on the array, your kernels included.
    pub fn download(&self) -> Result<HostArray> {
        self.download_as(Space::Pageable, self.layout().arrangement().order)
    }

    /// As [`download`](Self::download), in the host memory and the order that you name.
    pub fn download_as(&self, space: Space, order: Order) -> Result<HostArray> {
        let mut host = HostArray::unfilled(space, tight(self.layout(), order)?)?;
        host.0.inflater = self.0.inflater;
        self.download_into(host.as_bytes_mut(), order).map(|()| host)
    }

    /// As [`download`](Self::download), into the front of your own buffer.
    pub fn download_into(&self, buffer: &mut [u8], order: Order) -> Result<()> {
        self.synchronize_users()?;
        let (stream, (host, tight)) =
            (self.gpu().stream()?, tight_in(buffer, self.layout(), order)?);
        let Some(copy) = StridedCopy::between(self.layout(), &tight)? else { return Ok(()) };
        // SAFETY: the copy stays within both layouts, and `buffer` is borrowed until the stream is idle.
        let queued = self.ordered(stream, || unsafe {
            transfer::to_host(stream, host.aim(copy).shifted(self.0.address))
        });
        stream.synchronize().and(queued)
    }

    /// Shows all its memory to `look`, a part at a time, without making a copy of the whole.
    pub fn inspect(&self, look: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut staging = StagingBuffers::take(self.gpu())?;
        self.wait_on(staging.stream())?;
        // SAFETY: the range is this array.
        unsafe { staging.receive(self.target(), look) }?;
        staging.finish()
    }
}

// SAFETY: the argument is the array's device address, which is 64 bits wide and outlives the builder.
unsafe impl<'a> PushKernelArg<&'a DeviceArray> for LaunchArgs<'a> {
    fn arg(&mut self, array: &'a DeviceArray) -> &mut Self {
        array.address();
        self.arg(&array.0.address)
    }
}
