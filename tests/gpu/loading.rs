//! Loads from files to the device and to pinned memory, with either inflater.

use std::ops::ControlFlow;

use fastrand::Rng;
use matgpu::{
    Arrangement, DeviceArray, ErrorKind, HostArray, Inflate, Inflater, LoadOptions, MatFile,
    Memory, Packing, Scalar, Selection, Space, Value, Variables,
};

use crate::common::level5::Writer;
use crate::common::recordings::{SAMPLE_LEN, SAMPLES, paths_to, recording};
use crate::common::streams;
use crate::common::trees::Trees;
use crate::common::{CLASSES, expected, fixture, random_bytes};
use crate::gpu;
use crate::readback::{POISON, assert_holds, poison};
use crate::transfers::random_arrangement;

const INFLATERS: [(Inflate, Inflater); 2] =
    [(Inflate::Cpu, Inflater::Cpu), (Inflate::Gpu, Inflater::Gpu)];

fn arranged(Arrangement { packing, order, split_complex }: Arrangement) -> LoadOptions {
    LoadOptions::new().layout(packing).order(order).split_complex(split_complex)
}

/// Every numeric array, those of sparse matrices included, with its path.
fn arrays<A>(variables: &Variables<A>) -> Vec<(String, &A)> {
    let mut arrays = Vec::new();
    for (name, value) in variables.iter() {
        let Ok(()) = value.try_for_each_leaf(name, &mut |path, leaf| {
            let own = match leaf {
                Value::Array(array) => vec![array],
                Value::Sparse(matrix) => {
                    vec![&matrix.column_starts, &matrix.row_indices, &matrix.values]
                }
                _ => Vec::new(),
            };
            arrays.extend(own.into_iter().map(|array| (path.to_owned(), array)));
            Ok::<_, std::convert::Infallible>(())
        });
    }
    arrays
}

/// Loads to the device, and compares that with a load to the host by the CPU.
fn load_and_compare(file: &MatFile, options: &LoadOptions, what: &str) -> Variables<DeviceArray> {
    let on_host =
        file.load_host(&options.clone().inflate(Inflate::Cpu).layout(Packing::Linear)).unwrap();
    let on_device =
        file.load_device(gpu(), options).unwrap_or_else(|error| panic!("{what}: {error}"));
    let (found, wanted) = (arrays(&on_device), arrays(&on_host));
    assert_eq!(found.len(), wanted.len(), "{what}");
    for ((path, found), (_, wanted)) in found.into_iter().zip(wanted) {
        assert_holds(found, wanted, 0, &format!("{what}: {path}"));
        assert_eq!(
            found.address() % gpu().properties().texture_alignment as u64,
            0,
            "{what}: {path}"
        );
    }
    on_device
}

#[test]
#[ignore = "needs a GPU"]
fn every_fixture_reaches_the_device_in_any_layout() {
    let rng = &mut Rng::with_seed(1);
    for name in expected::files() {
        let file = MatFile::open(fixture(name)).unwrap();
        for (inflate, _) in INFLATERS {
            for arrangement in [Packing::Pitched.into(), random_arrangement(rng)] {
                let what = format!("{name} {inflate:?} {arrangement:?}");
                let loaded =
                    load_and_compare(&file, &arranged(arrangement).inflate(inflate), &what);
                let download = |(key, value): (_, Value<DeviceArray>)| {
                    (key, value.try_map(&mut |array| array.download()).unwrap())
                };
                let values: Vec<(String, _)> = loaded.into_iter().map(download).collect();
                expected::check_values(
                    name,
                    values.iter().map(|(key, value)| (key.as_str(), value)),
                );
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn threads_that_share_a_walk_fill_every_array_even_if_it_must_be_repeated() {
    let rng = &mut Rng::with_seed(11);
    for overstates in [None, Some(3000)] {
        let file = MatFile::from_bytes(Trees { writer: Writer::V6, overstates }.file(rng)).unwrap();
        let options = LoadOptions::new().threads(8);
        load_and_compare(&file, &options, &format!("{overstates:?}"));
        let [pinned, alone] = [file.load_pinned(&options), file.load_host(&options.threads(1))];
        assert!(
            expected::describe(pinned.unwrap().iter()) == expected::describe(alone.unwrap().iter())
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_the_walk_of_a_stream_that_either_processor_has_inflated() {
    let cell = Trees { writer: Writer::V7, overstates: None }.long_cell(&mut Rng::with_seed(12));
    let file = MatFile::from_bytes(Writer::V7.file(&[cell])).unwrap();
    for inflate in [Inflate::Cpu, Inflate::Gpu] {
        let options = LoadOptions::new().threads(8).inflate(inflate);
        load_and_compare(&file, &options, &format!("{inflate:?}"));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_fixture_reaches_the_host_through_the_gpus_inflater() {
    let options = LoadOptions::new().inflate(Inflate::Gpu);
    for name in expected::files() {
        let file = MatFile::open(fixture(name)).unwrap();
        let pinned = file.load_pinned(&options).unwrap();
        expected::check(name, &pinned);
        assert!(
            arrays(&pinned)
                .iter()
                .all(|(_, array)| matches!(array.memory(), Memory::HostAlloc | Memory::Register))
        );
        expected::check(name, &file.load_host(&options).unwrap());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn stored_types_are_widened_swapped_and_interleaved_on_the_gpu() {
    let (rng, shape) = (&mut Rng::with_seed(2), [37, 11, 3]);
    for writer in Writer::ALL {
        let pairs = CLASSES.into_iter().flat_map(|class| CLASSES.map(|stored| (class, stored)));
        let variable = |(class, stored): (Scalar, Scalar)| {
            let part = |stored: Scalar| {
                writer.raw(stored, &random_bytes(rng, 37 * 11 * 3 * stored.size()))
            };
            writer.dense(class, &format!("{class}_{stored}"), &shape, &[stored, class].map(part))
        };
        let file =
            MatFile::from_bytes(writer.file(&pairs.map(variable).collect::<Vec<_>>())).unwrap();
        let casts = file.names().fold(LoadOptions::new(), |options, name| {
            options.select(Selection::cast(name, Scalar::F16))
        });
        for options in [LoadOptions::new(), casts.inflate(Inflate::Gpu)] {
            load_and_compare(&file, &options, &format!("{writer:?}"));
        }
    }
}

/// A struct with a complex array of 12 MB between small values, and then another variable.
fn large_file(writer: Writer) -> Vec<u8> {
    let (rng, shape) = (&mut Rng::with_seed(3), [1001, 301, 5]);
    let part = |_| writer.raw(Scalar::I32, &streams::data(rng, 1001 * 301 * 5 * 4));
    let fields = [
        writer.text("", "scan 7"),
        writer.dense(Scalar::I32, "", &shape, &[0, 1].map(part)),
        writer.doubles("", &[1, 1], &[250.0]),
    ];
    writer.file(&[
        writer.structure("s", &[1, 1], &["note", "data", "rate"], &fields),
        writer.doubles("after", &[1, 2], &[1.0, 2.0]),
    ])
}

#[test]
#[ignore = "needs a GPU"]
fn a_large_field_and_its_slices_pass_through_the_ring_and_the_window() {
    let slices =
        ["s", "s.data(end:-3:2,5:7:end,2:4)", "s.data(:,:,3)", "s.data(100:7:900000)", "after"];
    for (writer, inflate, inflater) in [
        (Writer::V6, Inflate::Auto, None),
        (Writer::V7, Inflate::Cpu, Some(Inflater::Cpu)),
        (Writer::V7, Inflate::Gpu, Some(Inflater::Gpu)),
    ] {
        let file = MatFile::from_bytes(large_file(writer)).unwrap();
        let options = slices
            .into_iter()
            .fold(LoadOptions::new(), LoadOptions::select)
            .inflate(inflate)
            .scratch_limit(0);
        let loaded = load_and_compare(&file, &options, &format!("{inflate:?}"));
        assert!(arrays(&loaded).iter().all(|(_, array)| array.inflater() == inflater));

        let bytes = |variables: Variables<HostArray>| {
            arrays(&variables)
                .iter()
                .map(|(_, array)| array.as_bytes().to_vec())
                .collect::<Vec<_>>()
        };
        let wanted = bytes(file.load_host(&options.clone().inflate(Inflate::Cpu)).unwrap());
        assert!(bytes(file.load_pinned(&options).unwrap()) == wanted, "pinned, {inflate:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_load_into_a_buffer_writes_its_elements_and_nothing_else() {
    let file = MatFile::open(fixture("example.mat")).unwrap();
    let wanted = file.load_host(&LoadOptions::new()).unwrap().take_array("volume").unwrap();
    for (inflate, _) in INFLATERS {
        let mut array =
            DeviceArray::new(gpu(), wanted.element(), wanted.shape(), Packing::DriverPitch.into())
                .unwrap();
        poison(&mut array);
        file.load_into("volume", &mut array, &LoadOptions::new().inflate(inflate)).unwrap();
        assert_holds(&array, &wanted, POISON, "volume");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_damaged_file_gets_the_cpus_verdict_and_message() {
    let rng = &mut Rng::with_seed(4);
    let mut refused = 0;
    for name in ["example.mat", "classes_v73.mat"] {
        let sound = std::fs::read(fixture(name)).unwrap();
        for _ in 0..60 {
            let mut bytes = sound.clone();
            bytes[rng.usize(128..sound.len())] ^= 1 << rng.u8(..8);
            let Ok(file) = MatFile::from_bytes(bytes) else { continue };
            let options =
                |inflate| LoadOptions::new().inflate(inflate).threads(1).memory_limit(1 << 28);
            let [by_cpu, by_gpu] = INFLATERS.map(|(inflate, _)| {
                file.load_device(gpu(), &options(inflate)).err().map(|error| error.to_string())
            });
            assert_eq!(by_cpu, by_gpu, "{name}");
            refused += usize::from(by_cpu.is_some());
        }
    }
    assert!(refused > 50);
}

#[test]
#[ignore = "needs a GPU"]
fn many_files_and_many_threads_load_at_once() {
    let files: Vec<_> =
        expected::files().map(|name| MatFile::open(fixture(name)).unwrap()).collect();
    let options = LoadOptions::new().inflate(Inflate::Gpu);
    let together = matgpu::load_many::<HostArray>(
        &files,
        Space::pinned(Default::default(), None).unwrap(),
        &options,
    )
    .unwrap();
    expected::files().zip(&together).for_each(|(name, variables)| expected::check(name, variables));

    let example = MatFile::open(fixture("example.mat")).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..32 {
            let (example, options) =
                (&example, LoadOptions::new().inflate(INFLATERS[thread % 2].0));
            scope.spawn(move || load_and_compare(example, &options, "one of 32 threads"));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancelled_load_ends_and_the_next_one_works() {
    let file = MatFile::from_bytes(large_file(Writer::V7)).unwrap();
    for (inflate, _) in INFLATERS {
        let options = LoadOptions::new().inflate(inflate).scratch_limit(0);
        let halfway = |progress: matgpu::Progress| {
            if progress.done > progress.total / 2 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let error = file.load_device(gpu(), &options.clone().on_progress(halfway)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        load_and_compare(&file, &options.select("after"), "after cancelling");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn either_inflater_builds_an_index_that_either_can_use() {
    let (bytes, data) = recording(1);
    let rng = &mut Rng::with_seed(1);
    for (builder, _) in INFLATERS {
        let file = MatFile::from_bytes(bytes.clone()).unwrap();
        for (inflate, count) in [
            (builder, 1),
            (Inflate::Cpu, 1),
            (Inflate::Gpu, 1),
            (Inflate::Cpu, 90),
            (Inflate::Gpu, 90),
        ] {
            let mut numbers: Vec<_> = (0..SAMPLES).collect();
            rng.shuffle(&mut numbers);
            let paths = numbers[..count]
                .iter()
                .flat_map(|&number| paths_to(number).map(|path| (number, path)));
            let options =
                paths.clone().fold(LoadOptions::new().inflate(inflate), |options, (_, path)| {
                    options.select(path.as_str())
                });
            let loaded = file.load_device(gpu(), &options).unwrap();
            for (number, path) in paths {
                let sample = loaded.array(&path).unwrap().download().unwrap();
                assert!(sample.as_bytes() == &data[number * SAMPLE_LEN..][..SAMPLE_LEN], "{path}");
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn sparse_rows_are_sorted_and_columns_are_taken_on_the_device() {
    for writer in [Writer::V6, Writer::V7] {
        let values = [writer.numbers(Scalar::F64, &[1.0, 2.0, 3.0, 4.0, 5.0])];
        let matrix = writer.sparse("S", [6, 4], &[5, 0, 2, 3, 1], &[0, 2, 2, 3, 5], &values);
        let file = MatFile::from_bytes(writer.file(&[matrix])).unwrap();
        for (inflate, _) in INFLATERS {
            for path in ["S", "S(:,[4 1])", "S(:,2)"] {
                load_and_compare(&file, &LoadOptions::new().inflate(inflate).select(path), path);
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_arrays_in_objects_reach_the_device() {
    for name in ["v6", "v7", "v73", "big_endian"] {
        let file = MatFile::open(fixture(&format!("objects/{name}.mat"))).unwrap();
        for (inflate, _) in INFLATERS {
            let options = LoadOptions::new().inflate(inflate);
            let whole = load_and_compare(&file, &options, name);
            assert!(arrays(&whole).iter().any(|(path, _)| path == "net.Layers(2).Weights"));
            let part = Selection::cast("learnable.data(2:2:end,[9 3])", Scalar::F16);
            let parts = load_and_compare(&file, &options.select(part).select("many.codes"), name);
            assert_eq!(arrays(&parts).len(), 2);
        }
    }
}
