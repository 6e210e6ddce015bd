//! The whole device, lent to one test at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use matgpu::cudarc::driver::result;
use matgpu::{Gpu, Inflate, LoadOptions, MatFile, Stream};

use crate::common::fixture;
use crate::soak::Gauge;

pub(crate) const MIB: usize = 1 << 20;
/// The driver takes memory for streams and events in pages of 2 MiB, and keeps it.
const DRIVER_SLACK: usize = 8 * MIB;

pub(crate) struct Device {
    pub gpu: Gpu,
    _turn: MutexGuard<'static, ()>,
}

impl Device {
    /// Waits its turn, and runs the kernels, for which the driver sets memory aside on first use.
    pub(crate) fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = Gpu::open(0).expect("these tests need a GPU");
        gpu.load_kernels().unwrap();
        let file = MatFile::open(fixture("example.mat")).unwrap();
        for inflate in [Inflate::Cpu, Inflate::Gpu] {
            file.load_device(gpu, &LoadOptions::new().inflate(inflate)).unwrap();
        }
        Self { gpu, _turn }
    }

    /// The free bytes, once matgpu keeps nothing for reuse.
    pub(crate) fn free_when_idle(&self) -> usize {
        matgpu::release_cached_memory().unwrap();
        self.gpu.memory().unwrap().0
    }

    #[track_caller]
    pub(crate) fn assert_free(&self, expected: usize) {
        let free = self.free_when_idle();
        assert!(free + DRIVER_SLACK >= expected, "{free} bytes are free instead of {expected}");
    }

    pub(crate) fn gauge(&self) -> Gauge {
        ("device bytes", self.gpu.memory().unwrap().1 - self.free_when_idle(), DRIVER_SLACK)
    }

    /// Takes all but about `left` bytes.
    pub(crate) fn leave_free(&self, left: usize) -> Hog {
        self.gpu.context().bind_to_thread().unwrap();
        let mut hog = Hog(Vec::new());
        // Page tables take memory too, so it closes in by halves.
        while let excess @ 0x40_0000.. = self.free_when_idle().saturating_sub(left) {
            // SAFETY: the context is current, and the memory is never read.
            hog.0.push(unsafe { result::malloc_sync(excess / (4 * MIB) * (2 * MIB)) }.unwrap());
        }
        hog
    }
}

/// Device memory that matgpu does not know of.
pub(crate) struct Hog(Vec<u64>);

impl Drop for Hog {
    fn drop(&mut self) {
        for &address in &self.0 {
            // SAFETY: `leave_free` allocated it on this thread, and nothing uses it.
            unsafe { result::free_sync(address) }.unwrap();
        }
    }
}

/// Keeps `stream` busy until the result is dropped.
pub(crate) fn block(stream: &Stream) -> impl Drop + use<> {
    unsafe extern "C" fn wait(receiver: *mut std::ffi::c_void) {
        // SAFETY: this is the box from below, and the driver calls this once.
        let receiver = unsafe { Box::from_raw(receiver.cast::<std::sync::mpsc::Receiver<()>>()) };
        let _ = receiver.recv_timeout(std::time::Duration::from_secs(10));
    }
    let (sender, receiver) = std::sync::mpsc::channel::<()>();
    stream.gpu().context().bind_to_thread().unwrap();
    // SAFETY: the stream is alive, and `wait` makes no CUDA call.
    unsafe {
        result::stream::launch_host_function(
            stream.raw(),
            wait,
            Box::into_raw(Box::new(receiver)).cast(),
        )
    }
    .unwrap();
    Box::new(sender)
}
