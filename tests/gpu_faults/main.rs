//! What can go wrong during a load to the GPU. These tests watch and fill the whole device, so
//! they have a program of their own and take turns, and nothing else may use the device meanwhile.
//!
//! Run them with `cargo test --release --test gpu_faults -- --ignored`.

#[path = "../common/mod.rs"]
mod common;
mod device;
mod host;
#[path = "../common/soak.rs"]
mod soak;

use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use matgpu::{
    DeviceArray, ErrorKind, HostArray, Inflate, Inflater, LoadOptions, MatFile, Packing, Pin,
    Result, Scalar, Space, Stream, Variables,
};

use crate::common::level5::Writer;
use crate::common::{random_bytes, seeded};
use crate::device::{Device, MIB, block};
use crate::host::MemoryCap;
use crate::soak::status_bytes;

const ARRAY_BYTES: usize = 16 * MIB;

/// Six random bits in each byte, so that it shrinks only a little, as measurements do.
static DATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    random_bytes(&mut seeded(1), ARRAY_BYTES).into_iter().map(|byte| byte >> 2).collect()
});
static PLAIN: LazyLock<Vec<u8>> = LazyLock::new(|| file_of_data(Writer::V6));
static COMPRESSED: LazyLock<Vec<u8>> = LazyLock::new(|| file_of_data(Writer::V7));

fn file_of_data(w: Writer) -> Vec<u8> {
    w.file(&[w.dense(Scalar::U8, "A", &[4096, ARRAY_BYTES / 4096], &[w.raw(Scalar::U8, &DATA)])])
}

/// Each way for the data to reach the device.
fn routes() -> [(&'static [u8], Inflate); 3] {
    [(&PLAIN, Inflate::Auto), (&COMPRESSED, Inflate::Cpu), (&COMPRESSED, Inflate::Gpu)]
}

/// One load of `count` such files.
fn load(
    device: &Device,
    bytes: &'static [u8],
    count: usize,
    options: &LoadOptions,
) -> Result<Vec<Variables<DeviceArray>>> {
    let files: Vec<_> = (0..count).map(|_| MatFile::from_bytes(bytes).unwrap()).collect();
    matgpu::load_many(&files, Space::Device(device.gpu), options)
}

#[track_caller]
fn assert_right(loaded: &[Variables<DeviceArray>]) {
    for variables in loaded {
        assert!(variables.array("A").unwrap().download().unwrap().as_bytes() == *DATA);
    }
}

/// Inflates on the GPU, checks the arrays, and gives the most device memory taken besides them.
fn scratch_of_load(device: &Device, count: usize) -> usize {
    let (gpu, before) = (device.gpu, device.free_when_idle());
    let least = Arc::new(AtomicUsize::new(before));
    let seen = least.clone();
    let options = LoadOptions::new().inflate(Inflate::Gpu).threads(2).on_progress(move |_| {
        seen.fetch_min(gpu.memory().unwrap().0, Relaxed);
        ControlFlow::Continue(())
    });
    let loaded = load(device, &COMPRESSED, count, &options).unwrap();
    assert_eq!(loaded[0].array("A").unwrap().inflater(), Some(Inflater::Gpu));
    assert_right(&loaded);
    (before - least.load(Relaxed)).saturating_sub(count * ARRAY_BYTES)
}

#[test]
#[ignore = "needs a GPU"]
fn device_memory_that_runs_out_midway_is_an_error_and_is_all_given_back() {
    let device = Device::take();
    let _hog = device.leave_free(192 * MIB);
    for (bytes, inflate) in routes() {
        let (options, free) = (LoadOptions::new().inflate(inflate), device.free_when_idle());
        let error = load(&device, bytes, 16, &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{inflate:?}: {error}");
        assert!(error.message().contains(" free of "), "{inflate:?}: {error}");
        device.assert_free(free);
        assert_right(&load(&device, bytes, 1, &options).unwrap());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn pinned_memory_that_runs_out_midway_is_an_error_and_is_all_given_back() {
    let device = Device::take();
    for (bytes, inflate) in routes() {
        // With a limit of its own, the load does not ask the system first and refuse at once.
        let options = LoadOptions::new().inflate(inflate).threads(2).memory_limit(usize::MAX);
        let pin = |count| {
            let files: Vec<_> = (0..count).map(|_| MatFile::from_bytes(bytes).unwrap()).collect();
            matgpu::load_many::<HostArray>(
                &files,
                Space::Pinned(device.gpu, Pin::Register),
                &options,
            )
        };
        pin(1).unwrap();
        let (free, resident) = (device.free_when_idle(), status_bytes("VmRSS:"));
        let cap = MemoryCap::leaving(16 * ARRAY_BYTES);
        let error = pin(64).unwrap_err();
        drop(cap);
        assert_eq!(error.kind(), ErrorKind::LockRefused, "{inflate:?}: {error}");
        assert!(error.message().contains("could not page-lock 16.0 MiB"), "{inflate:?}: {error}");
        device.assert_free(free);
        assert!(status_bytes("VmRSS:") < resident + 2 * ARRAY_BYTES, "{inflate:?}");
        assert!(pin(1).unwrap()[0].array("A").unwrap().as_bytes() == *DATA);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_returns_at_once_and_keeps_its_memory_even_if_dropped() {
    let device = Device::take();
    let (gpu, shape, len) = (device.gpu, [4004, 33], 4004 * 33);
    let pinned =
        |bytes| HostArray::from_slice(Space::Pinned(gpu, Pin::Auto), &shape, bytes).unwrap();
    // Freeing would wait for the blocked stream, and hold up every other call meanwhile.
    device.free_when_idle();
    let (host, spare, stream) =
        (pinned(&DATA[..len]), pinned(&DATA[..len]), Stream::new(gpu).unwrap());
    let array = DeviceArray::new(gpu, Scalar::U8.into(), &shape, Packing::Pitched.into()).unwrap();

    let blocker = block(&stream);
    let upload = host.upload_into(array.share(), &stream).unwrap();
    assert!(!upload.is_complete().unwrap());
    drop((spare, upload));
    // If the pool gave the memory out again now, these would overwrite it before the copy.
    let _later = [pinned(&DATA[len..2 * len]), pinned(&DATA[len..2 * len])];
    drop(blocker);
    stream.synchronize().unwrap();
    assert!(array.download().unwrap().as_bytes() == &DATA[..len]);
}

#[test]
#[ignore = "needs a GPU"]
fn scratch_shrinks_when_little_memory_is_free() {
    let device = Device::take();
    let roomy = scratch_of_load(&device, 4);
    let _hog = device.leave_free(4 * ARRAY_BYTES + 160 * MIB);
    let tight = scratch_of_load(&device, 4);
    println!("scratch: {} MiB with room, {} MiB without", roomy / MIB, tight / MIB);
    assert!(roomy > 160 * MIB, "{roomy} bytes would have fitted anyway");
    assert!(tight <= 100 * MIB, "{tight} bytes are far over half of what was left");
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_that_leave_no_room_for_scratch_load_through_the_cpu() {
    let device = Device::take();
    let _hog = device.leave_free(8 * ARRAY_BYTES + 32 * MIB);
    assert_right(&load(&device, &COMPRESSED, 8, &LoadOptions::new().threads(2)).unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn scratch_is_given_back_while_the_arrays_are_kept() {
    let device = Device::take();
    let (before, arrays) = (device.free_when_idle(), 16 * ARRAY_BYTES);
    let loaded = load(&device, &COMPRESSED, 16, &LoadOptions::new().inflate(Inflate::Gpu)).unwrap();
    // The cache shrinks 0.1 s after the last drop, and is emptied after 2 s.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let kept = before.saturating_sub(arrays + device.gpu.memory().unwrap().0);
    println!("kept besides the arrays: {} MiB", kept / MIB);
    assert!(kept <= 256 * MIB, "{kept} bytes are more than the cache may keep");
    device.assert_free(before - arrays);
    assert_right(&loaded);
    drop(loaded);
    device.assert_free(before);
}

#[test]
#[ignore = "needs a GPU"]
fn a_file_cut_during_a_load_is_an_error_with_either_inflater() {
    let (device, folder) = (Device::take(), tempfile::tempdir().unwrap());
    let path = folder.path().join("long.mat");
    for (bytes, inflate) in routes() {
        let (options, free) = (LoadOptions::new().inflate(inflate), device.free_when_idle());
        for is_pinned in [false, true] {
            fs::write(&path, bytes).unwrap();
            let writer = fs::OpenOptions::new().write(true).open(&path).unwrap();
            let cutting = options.clone().threads(2).on_progress(move |progress| {
                if progress.done > 2 * MIB as u64 {
                    writer.set_len(8 * MIB as u64).unwrap();
                }
                ControlFlow::Continue(())
            });
            let file = MatFile::open(&path).unwrap();
            let error = match is_pinned {
                true => file.load_pinned(&cutting).unwrap_err(),
                false => file.load_device(device.gpu, &cutting).unwrap_err(),
            };
            assert!(error.message().contains("cut or rewritten"), "{inflate:?}: {error}");
        }
        device.assert_free(free);
        assert_right(&load(&device, bytes, 1, &options).unwrap());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn host_pinned_and_device_memory_are_flat_over_ten_thousand_loads() {
    let device = Device::take();
    soak::assert_flat(
        |round, file, options| {
            // The GPU refuses some chunks' filters, and is slow to start for so little.
            let on_gpu = round % 10 < 2 && file.version() == matgpu::Version::V5;
            let options = options.inflate(if on_gpu { Inflate::Gpu } else { Inflate::Cpu });
            match round % 10 {
                0 | 2 | 4 => file.load_pinned(&options).map(drop),
                6 => file.load_pinned(&options.pin(Pin::Register)).map(drop),
                _ => file.load_device(device.gpu, &options).map(drop),
            }
        },
        || [vec![device.gauge()], soak::host_gauges()].concat(),
    );
    assert_right(&load(&device, &COMPRESSED, 1, &LoadOptions::new()).unwrap());
}
