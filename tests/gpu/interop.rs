//! Device arrays through cudarc's safe calls, and their numbers on the host.

use matgpu::cudarc::driver::DeviceSlice;
use matgpu::{DeviceArray, LoadOptions, MatFile, Packing, PitchedArray};

use crate::common::fixture;
use crate::gpu;

#[test]
#[ignore = "needs a GPU"]
fn cudarc_copies_to_and_from_a_typed_array() {
    let (mut array, stream) = (
        PitchedArray::<f32>::arranged(gpu(), &[1000, 300], Packing::Linear.into()).unwrap(),
        gpu().context().new_stream().unwrap(),
    );
    // cudarc's stream must wait for this, which is on another.
    array.fill_async(7_f32, gpu().stream().unwrap()).unwrap();
    let filled = stream.clone_dtoh(&array).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(filled, vec![7.; 300_000]);
    let ramp: Vec<_> = (0..array.len()).map(|n| n as f32).collect();
    stream.memcpy_htod(&ramp, &mut array).unwrap();
    assert_eq!(array.to_vec().unwrap(), ramp);
}

#[test]
#[ignore = "needs a GPU"]
fn numbers_and_small_arrays_come_to_the_host() {
    let (file, options) = (MatFile::open(fixture("classes_v7.mat")).unwrap(), LoadOptions::new());
    let (device, host) =
        (file.load_device(gpu(), &options).unwrap(), file.load_host(&options).unwrap());
    assert_eq!(
        device.scalar::<f64>("cube(2,2,2)").unwrap(),
        host.scalar::<f64>("cube(2,2,2)").unwrap()
    );
    let (names, arrays): (Vec<_>, Vec<_>) =
        device.iter().filter_map(|(name, value)| Some((name, value.as_array()?))).unzip();
    for (name, copy) in names.iter().zip(DeviceArray::download_all(&arrays).unwrap()) {
        assert_eq!(copy.as_bytes(), host.array(name).unwrap().as_bytes(), "{name}");
    }
}
