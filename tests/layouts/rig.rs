//! The user's side: a cudarc stream, the test kernels, and plain driver copies.

use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use matgpu::cudarc::driver::{
    CudaFunction, CudaModule, CudaSlice, CudaStream, DeviceRepr, LaunchArgs, LaunchConfig,
    PushKernelArg, result,
};
use matgpu::cudarc::nvrtc::Ptx;
use matgpu::{
    Arrangement, DeviceArray, Error, ErrorKind, Gpu, LoadOptions, Order, Packing, Stream,
};

use crate::sample::Sample;

pub(crate) const POISON: u8 = 0xA5;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    File,
    Pinned,
}

pub(crate) const SOURCES: [Source; 2] = [Source::File, Source::Pinned];

/// The kernels' `Shape`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Shape {
    pub extent: [usize; 3],
    pub item_bytes: usize,
}

// SAFETY: it is four integers, laid out as in the kernels.
unsafe impl DeviceRepr for Shape {}

impl Shape {
    pub(crate) fn of(sample: &Sample) -> Self {
        Self { extent: sample.extent(), item_bytes: sample.element.size() }
    }

    pub(crate) fn count(self) -> usize {
        self.extent.iter().product()
    }
}

/// A comparison that fails is printed, and fails the test when the rig is dropped, so one run
/// shows every bad case.
pub(crate) struct Rig {
    pub gpu: Gpu,
    pub cudarc: Arc<CudaStream>,
    /// The same stream as `cudarc`.
    pub stream: Stream,
    pub module: Arc<CudaModule>,
    faults: Cell<usize>,
    /// Tests take turns, because some depend on what the memory pool holds.
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = Gpu::open(0).unwrap();
        let cudarc = gpu.context().new_stream().unwrap();
        let module = gpu.context().load_module(Ptx::from_src(include_str!("kernels.ptx"))).unwrap();
        let stream = Stream::from_cudarc(&cudarc).unwrap();
        Self { gpu, cudarc, stream, module, faults: Cell::new(0), _turn }
    }

    /// Puts `sample` on the device. An upload is only queued on the rig's stream.
    pub(crate) fn place(
        &self,
        sample: &Sample,
        source: Source,
        arrangement: impl Into<Arrangement>,
    ) -> DeviceArray {
        let arrangement @ Arrangement { packing, order, split_complex } = arrangement.into();
        let options = LoadOptions::new().layout(packing).order(order).split_complex(split_complex);
        let placed = match source {
            Source::File => sample
                .file()
                .load_device(self.gpu, &options)
                .and_then(|mut loaded| loaded.take_array("A")),
            Source::Pinned => sample
                .pinned()
                .upload(arrangement, &self.stream)
                .map(|upload| upload.device().share()),
        };
        placed.unwrap_or_else(|error| panic!("{sample}, {source:?}, {arrangement:?}: {error}"))
    }

    pub(crate) fn kernel(&self, name: &str) -> CudaFunction {
        self.module.load_function(name).unwrap()
    }

    /// Launches a thread for each of `count` elements.
    #[track_caller]
    pub(crate) fn launch(&self, arguments: &mut LaunchArgs, count: usize) {
        let grid_dim = (count.div_ceil(128) as u32, 1, 1);
        let config = LaunchConfig { grid_dim, block_dim: (128, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: each caller passes its kernel's arguments, and the kernels check their bounds.
        unsafe { arguments.launch(config) }.unwrap();
    }

    /// Keeps the stream busy for some 50 ms.
    pub(crate) fn dawdle(&self) {
        self.launch(self.cudarc.launch_builder(&self.kernel("dawdle")).arg(&100_000_000_i64), 1);
    }

    pub(crate) fn poisoned(&self, len: usize) -> CudaSlice<u8> {
        let memory = self.cudarc.clone_htod(&vec![POISON; len]).unwrap();
        self.cudarc.synchronize().unwrap();
        memory
    }

    /// Overwrites all of an array's memory, padding included.
    pub(crate) fn poison(&self, array: &DeviceArray) {
        // SAFETY: the range is the array's.
        unsafe { result::memset_d8_sync(array.address(), POISON, array.layout().size_bytes()) }
            .unwrap();
        self.gpu.synchronize().unwrap();
    }

    #[track_caller]
    pub(crate) fn fetch(&self, memory: &CudaSlice<u8>) -> Vec<u8> {
        let bytes = self.cudarc.clone_dtoh(memory).unwrap();
        self.cudarc.synchronize().unwrap();
        bytes
    }

    /// All of an array's memory, after the work on the rig's stream.
    #[track_caller]
    pub(crate) fn memory_of(&self, array: &DeviceArray) -> Vec<u8> {
        let mut bytes = vec![POISON; array.layout().size_bytes()];
        self.cudarc.synchronize().unwrap();
        // SAFETY: the range is the array's.
        unsafe { result::memcpy_dtoh_sync(&mut bytes, array.address()) }.unwrap();
        bytes
    }

    /// The items of `array` in column-major order, as a kernel finds them `offset` bytes on.
    pub(crate) fn read_items(&self, array: &DeviceArray, offset: usize, shape: Shape) -> Vec<u8> {
        let Arrangement { packing, order, .. } = array.layout().arrangement();
        let [rows, cols, pages] = shape.extent;
        let last = if pages == 1 { cols } else { pages };
        let (name, parameter) = match (packing, order) {
            (Packing::Padded(multiple), Order::Column) => ("read_padded_columns", multiple),
            (Packing::Padded(multiple), Order::Row) => ("read_padded_rows", multiple),
            (Packing::Linear, Order::Column) => ("read_columns", rows * shape.item_bytes),
            (Packing::Linear, Order::Row) => ("read_rows", last * shape.item_bytes),
            (_, Order::Column) => ("read_columns", array.pitch_bytes()),
            (_, Order::Row) => ("read_rows", array.pitch_bytes()),
        };
        let (kernel, address) = (self.kernel(name), array.address() + offset as u64);
        let mut out =
            self.cudarc.clone_htod(&vec![POISON; shape.count() * shape.item_bytes]).unwrap();
        let mut arguments = self.cudarc.launch_builder(&kernel);
        arguments.arg(&mut out);
        if offset == 0 {
            arguments.arg(array)
        } else {
            arguments.arg(&address)
        };
        self.launch(arguments.arg(&shape).arg(&parameter), shape.count());
        self.fetch(&out)
    }

    /// Checks that a kernel finds every element of `sample` in `array`.
    #[track_caller]
    pub(crate) fn expect_elements(&self, case: impl Display, array: &DeviceArray, sample: &Sample) {
        let case = format!("{sample}, {case}, {:?}", array.layout());
        self.expect(case, &self.read_items(array, 0, Shape::of(sample)), &sample.bytes());
    }

    #[track_caller]
    pub(crate) fn expect<T: PartialEq + Debug>(
        &self,
        case: impl Display,
        found: &[T],
        wanted: &[T],
    ) {
        self.expect_by(case, found, wanted, T::eq);
    }

    #[track_caller]
    pub(crate) fn expect_by<T: Debug>(
        &self,
        case: impl Display,
        found: &[T],
        wanted: &[T],
        agree: impl Fn(&T, &T) -> bool,
    ) {
        assert!(
            !wanted.is_empty() && found.len() == wanted.len(),
            "{case}: {} items, not {}",
            found.len(),
            wanted.len()
        );
        let mut wrong = (0..found.len()).filter(|&n| !agree(&found[n], &wanted[n]));
        if let Some(first) = wrong.next() {
            let (shown, count) = (first..found.len().min(first + 8), wrong.count() + 1);
            if self.faults.replace(self.faults.get() + 1) < 4 {
                println!(
                    "{}: {case}: {count} of {} wrong; from {first} on {:?}, not {:?}",
                    std::panic::Location::caller(),
                    found.len(),
                    &found[shown.clone()],
                    &wanted[shown]
                );
            }
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.faults.get() == 0,
            "{} cases failed",
            self.faults.get()
        );
    }
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    let has_words = words.iter().all(|word| error.message().contains(word));
    assert!(error.kind() == kind && has_words, "{error:?} is not {kind:?} with {words:?}");
}
