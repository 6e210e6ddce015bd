//! Chooses where a load goes.

use std::time::{Duration, Instant};

use super::any_array::{Loaded, Textures};
use super::options::{Options, To};
use super::output::say;
use crate::{
    DeviceArray, Error, ErrorKind, Gpu, Inflate, LoadOptions, MatFile, Pin, Result, Sampling,
    Space, TexelFormat, Texture, Value, Variables, load_many,
};

pub(super) struct Destination {
    pub space: Space,
    /// The time that starting CUDA took.
    pub startup: Duration,
    may_fall_back: bool,
    makes_textures: bool,
}

impl Destination {
    /// Starts CUDA only if the destination or `--inflate gpu` needs it.
    pub(super) fn open(to: To, options: &Options) -> Result<Self> {
        let started = Instant::now();
        let gpu = || Gpu::open(options.device.unwrap_or(0));
        let needs_gpu = options.inflate == Inflate::Gpu || options.device.is_some();
        let demanded = needs_gpu.then(gpu).transpose()?;
        let space = match to {
            To::Gpu => Space::Device(gpu()?),
            To::Pinned => Space::pinned(options.pin, options.device)?,
            To::Host => Space::Pageable,
            To::Auto => gpu().map_or_else(
                |error| {
                    say("note", format_args!("no GPU, so loading into host memory: {error}"));
                    Space::Mlock
                },
                Space::Device,
            ),
        };
        let gpu = space.writer().or(demanded);
        gpu.map(Gpu::load_kernels).transpose()?;
        Ok(Self {
            space,
            startup: gpu.map_or(Duration::ZERO, |_| started.elapsed()),
            may_fall_back: to == To::Auto,
            makes_textures: options.wants_textures(),
        })
    }

    /// Runs `work`. Under `--to auto`, while memory is refused, it starts again in the next best place.
    pub(super) fn attempt<T>(&mut self, mut work: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        loop {
            let error = match work(self) {
                Err(error) if self.may_fall_back => error,
                outcome => return outcome,
            };
            self.space = match (self.space, error.kind()) {
                (Space::Device(gpu), ErrorKind::OutOfMemory) => Space::Pinned(gpu, Pin::Auto),
                (Space::Pinned(..) | Space::Mlock, ErrorKind::LockRefused) => Space::Pageable,
                _ => return Err(error),
            };
            say("note", format_args!("loading into {} instead: {}", self.name(), error.message()));
        }
    }

    pub(super) fn name(&self) -> String {
        match self.space {
            Space::Device(gpu) => format!("{gpu:?}"),
            Space::Pinned(..) | Space::Mlock => "page-locked host memory".to_owned(),
            Space::Pageable => "pageable host memory".to_owned(),
        }
    }

    pub(super) fn load(&self, files: &[MatFile], options: &LoadOptions) -> Result<Loaded> {
        if !matches!(self.space, Space::Device(_)) {
            return load_many(files, self.space, options).map(Loaded::Host);
        }
        let loaded = load_many(files, self.space, options)?;
        let mut textures = Textures::new();
        for (file, variables) in files.iter().zip(&loaded).filter(|_| self.makes_textures) {
            add_textures(variables, &mut textures).map_err(|error| error.in_file(file.name()))?;
        }
        Ok(Loaded::Device(loaded, textures))
    }
}

fn add_textures(variables: &Variables<DeviceArray>, textures: &mut Textures) -> Result<()> {
    let mut add = |path: &str, leaf: &Value<DeviceArray>| {
        if let Some(array) = leaf.as_array().filter(|array| !array.layout().is_empty()) {
            let texture = Texture::from_device(array, TexelFormat::Exact, Sampling::default());
            textures.insert(array.address(), texture.map_err(|error| error.within(path))?);
        }
        Ok::<_, Error>(())
    };
    variables.iter().try_for_each(|(path, value)| value.try_for_each_leaf(path, &mut add))
}
