//! Goes through the slices of several files in shuffled batches, on the GPU if there is one, and
//! takes an interrupted epoch up again.
//!
//! `cargo run --example loader [VARIABLE FILE...]`

use matgpu::{
    Array, BatchOptions, Dataset, DatasetOptions, DeviceArray, Gpu, HostArray, LoadOptions, Loader,
    Order, Padding, Result, Scalar, Selection, ShapeText, Space,
};

fn main() -> Result<()> {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.is_empty() {
        arguments =
            ["volume", "fixtures/example.mat", "fixtures/example.mat"].map(String::from).into();
    }
    let (name, paths) = (&arguments[0], &arguments[1..]);
    let slices = DatasetOptions::new().along(Selection::cast(name, Scalar::F32), -1);
    let dataset = Dataset::open(paths, &slices)?;
    println!("{} slices in {} files", dataset.len(), paths.len());

    let space = Gpu::open(0).map_or(Space::Pageable, Space::Device);
    let (options, batches) =
        (LoadOptions::new().order(Order::Row), BatchOptions::new(8).shuffle(0));
    let loader = Loader::new(&dataset, space, &options, batches)?.pad(Padding::With(0.0));
    match space {
        Space::Device(_) => run::<DeviceArray>(&loader, name),
        _ => run::<HostArray>(&loader, name),
    }
}

fn run<A: Array + 'static>(loader: &Loader, name: &str) -> Result<()> {
    let taken = loader.batch_count() / 2;
    for batch in loader.epoch::<A>(0)?.take(taken).chain(loader.resume(0, taken)?) {
        let batch = batch?;
        let layout = batch.variables.array(name)?.layout();
        println!(
            "{} {} of slices {:?}",
            ShapeText(layout.shape()),
            layout.element(),
            batch.indices
        );
    }
    Ok(())
}
