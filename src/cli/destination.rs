//! Chooses where a load goes, and gives its arrays one type wherever they are.

use std::collections::HashMap;
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::options::{Options, To};
use super::output::say;
use crate::budget::Budget;
use crate::{
    Arrangement, DeviceArray, Error, ErrorKind, Gpu, HostArray, Inflate, Inflater, Layout,
    LoadOptions, MatFile, Memory, Order, Pin, Result, Sampling, Space, TexelFormat, Texture, Value,
    Variables, load_many,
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

/// By the address of the array that each is a copy of.
type Textures = HashMap<u64, Texture>;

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

/// The variables of each file, ready for use.
pub(super) enum Loaded {
    Host(Vec<Variables<HostArray>>),
    Device(Vec<Variables<DeviceArray>>, Textures),
}

/// What one file gave.
pub(super) struct Contents {
    pub values: Vec<(String, Value<Held>)>,
    pub warnings: Vec<String>,
}

impl Loaded {
    pub(super) fn into_contents(self) -> Vec<Contents> {
        fn hold<A>(files: Vec<Variables<A>>, mut hold: impl FnMut(A) -> Held) -> Vec<Contents> {
            let mut hold_value = |(path, value): (String, Value<A>)| {
                let Ok(value) = value.try_map::<_, std::convert::Infallible>(&mut |a| Ok(hold(a)));
                (path, value)
            };
            let contents = |variables: Variables<A>| Contents {
                warnings: variables.warnings().to_vec(),
                values: variables.into_iter().map(&mut hold_value).collect(),
            };
            files.into_iter().map(contents).collect()
        }
        match self {
            Self::Host(files) => hold(files, Held::Host),
            Self::Device(files, mut textures) => hold(files, |array| {
                // An empty array may share its address with the next.
                let key = (!array.layout().is_empty()).then(|| array.address());
                let texture = key.and_then(|key| textures.remove(&key)).map(Box::new);
                Held::Device(array, texture)
            }),
        }
    }
}

/// An array in any destination.
pub(super) enum Held {
    Host(HostArray),
    /// With its copy in a texture, if that is the layout.
    Device(DeviceArray, Option<Box<Texture>>),
}

impl Held {
    pub(super) fn layout(&self) -> &Layout {
        match self {
            Self::Host(array) => array.layout(),
            Self::Device(array, _) => array.layout(),
        }
    }

    pub(super) fn memory(&self) -> Memory {
        match self {
            Self::Host(array) => array.memory(),
            Self::Device(..) => Memory::Gpu,
        }
    }

    pub(super) fn inflater(&self) -> Option<Inflater> {
        match self {
            Self::Host(array) => array.inflater(),
            Self::Device(array, _) => array.inflater(),
        }
    }

    /// The elements on the host, without padding and with complex parts interleaved.
    pub(super) fn tight(&self, order: Order) -> Result<Tight<'_>> {
        match self {
            Self::Host(array) => Tight::of(array, order),
            Self::Device(array, texture) => {
                let copied = texture.as_ref().and_then(|texture| texture.array());
                let copied = copied.map(|c| c.to_device(array.gpu().stream()?)).transpose()?;
                let array = copied.as_ref().unwrap_or(array);
                array.download_as(Space::Pageable, order).map(Tight::Owned)
            }
        }
    }
}

/// A host array without padding, copied only if it had to be.
pub(super) enum Tight<'a> {
    Borrowed(&'a HostArray),
    Owned(HostArray),
}

impl<'a> Tight<'a> {
    pub(super) fn of(array: &'a HostArray, order: Order) -> Result<Self> {
        let arrangement = Arrangement { order, ..Arrangement::default() };
        if array.layout().arrangement() == arrangement {
            return Ok(Self::Borrowed(array));
        }
        Budget::for_load(None).spend(array.layout().data_bytes(), true)?;
        array.rearranged(Space::Pageable, arrangement, None).map(Self::Owned)
    }
}

impl Deref for Tight<'_> {
    type Target = HostArray;

    fn deref(&self) -> &HostArray {
        match self {
            Self::Borrowed(array) => array,
            Self::Owned(array) => array,
        }
    }
}
