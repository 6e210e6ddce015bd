//! Padded layouts in page-locked host memory, which need no GPU.

use matgpu::{Arrangement, LoadOptions, Order, Packing, Scalar, Space};

use crate::sample::{Sample, arranged};

#[test]
fn padded_host_arrays_follow_viennacl_and_come_back_tight() {
    let samples = [
        Sample::real(Scalar::F32, &[3, 3]),
        Sample::real(Scalar::F64, &[130, 7]),
        Sample::real(Scalar::U8, &[5, 129, 3]),
        Sample::complex(Scalar::F32, &[7, 5, 2]),
    ];
    for sample in &samples {
        for order in [Order::Column, Order::Row] {
            let options = LoadOptions::new().layout(Packing::Padded(128)).order(order);
            let loaded = sample.file().load_pinned(&options).unwrap().take_array("A").unwrap();
            let padded = arranged(Packing::Padded(128), order);
            let copied = sample.pinned().rearranged(loaded.space(), padded, None).unwrap();
            for array in [loaded, copied] {
                assert!(array.as_bytes() == sample.padded_image(128, order), "{sample} {order:?}");
                let tight = array.rearranged(Space::Pageable, Arrangement::default(), None);
                assert!(tight.unwrap().as_bytes() == sample.bytes(), "{sample} {order:?}");
            }
        }
    }
}
