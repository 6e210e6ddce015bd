//! An open MAT-file, of which only the variables' headers have been read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs::File};

use matgpu_core::{Error, ErrorKind, Result, threads};
use matgpu_cuda::{DeviceArray, Gpu, HostArray, Space};
use matgpu_format::{Catalog, Limits, Source, Version};

use crate::index::FileIndexes;
use crate::objects::{Decoding, SubsystemCache};
use crate::read::{self, Request};
use crate::source::{DiskFile, Origin};
use crate::sys::stamp::Identity;
use crate::{Array, Buffer, Info, LoadOptions, MemoryBudget, OpenOptions, Selection, Variables};

/// A MAT-file of any version. It is cheap to clone, and threads and forked processes can share it.
#[derive(Clone)]
pub struct MatFile(Arc<Opened>);

struct Opened {
    name: String,
    catalog: Catalog,
    disk: Option<Arc<DiskFile>>,
    fingerprint: u64,
    header: Arc<[u8]>,
    indexes: Arc<FileIndexes>,
    subsystem: Arc<SubsystemCache>,
    /// The path that it can be opened at again, and what was there.
    place: Option<(PathBuf, Identity)>,
}

/// A [`MatFile`] that keeps its listing and its indexes, but no file descriptor.
#[derive(Clone)]
pub(crate) struct ClosedFile(MatFile);

impl ClosedFile {
    /// It fails if the file has changed.
    pub(crate) fn reopen(&self) -> Result<MatFile> {
        let closed = &*self.0.0;
        let Some((path, identity)) = &closed.place else { return Ok(self.0.clone()) };
        let reopen = || {
            let origin = Origin::of_file(crate::sys::pipe::open(path)?, &OpenOptions::new())?;
            let is_same = match origin.identity {
                Some(now) if now == *identity => true,
                Some(now) if now.has_size_and_time_of(identity) => {
                    self.0.looks_like(origin.source.clone())
                }
                _ => false,
            };
            is_same.ok_or_else(crate::source::changed)?;
            Ok(self.0.over(origin.source, origin.disk))
        };
        reopen().map_err(|error: Error| error.in_file(&closed.name))
    }
}

impl MatFile {
    /// Opens a file and lists its variables. The extension does not matter. A pipe or a gzip
    /// archive is read into memory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_limits(path, Limits::default())
    }

    /// As [`open`](Self::open), with other limits on nesting and element counts.
    pub fn open_with_limits(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        Self::open_with(path, &OpenOptions::new().limits(limits))
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let open = || {
            let origin = Origin::of_file(crate::sys::pipe::open(path.as_ref())?, options)?;
            Self::new(&name, origin, Some(path.as_ref()), options)
        };
        open().map_err(|error| error.in_file(&name))
    }

    /// A file that is open already. Its position is neither used nor moved. Errors call it `name`.
    pub fn from_file(name: &str, file: File, options: &OpenOptions) -> Result<Self> {
        Origin::of_file(file, options)
            .and_then(|origin| Self::new(name, origin, None, options))
            .map_err(|error| error.in_file(name))
    }

    /// Opens many files on up to `threads` threads, or on all cores. Each above 64 KiB holds a file descriptor.
    pub fn open_many(
        paths: &[impl AsRef<Path> + Sync],
        threads: Option<usize>,
    ) -> Result<Vec<Self>> {
        let threads = threads.unwrap_or_else(threads::available).min(paths.len().div_ceil(8));
        threads::map(threads, paths.len(), |index| Self::open(&paths[index]))
    }

    /// A MAT-file that is in memory. The bytes are not copied.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::from_source("<memory>", Arc::new(bytes), Limits::default())
    }

    /// A MAT-file from anything that can be read at an offset. Errors call it `name`.
    pub fn from_source(name: &str, source: Arc<dyn Source>, limits: Limits) -> Result<Self> {
        Self::new(name, Origin::new(source), None, &OpenOptions::new().limits(limits))
            .map_err(|error| error.in_file(name))
    }

    fn new(name: &str, origin: Origin, path: Option<&Path>, options: &OpenOptions) -> Result<Self> {
        let Origin { source, disk, identity } = origin.unpacked(options)?;
        let front = front_of(&*source)?;
        let mut catalog = Catalog::open(source, options.limits)?;
        let fingerprint = fingerprint(&front, &catalog);
        let indexes = FileIndexes::of(&catalog, identity.map(|identity| (identity, fingerprint)));
        catalog.share_lookups(indexes.lookups.clone());
        let place = path.map(Path::to_owned).zip(identity);
        Ok(Self(Arc::new(Opened {
            name: name.to_owned(),
            disk,
            fingerprint,
            header: header_text(&front, catalog.version()).into(),
            indexes,
            subsystem: Arc::default(),
            place,
            catalog,
        })))
    }

    /// One that was not opened by its path, or had to be unpacked, stays as it is.
    pub(crate) fn closed(&self) -> ClosedFile {
        ClosedFile(if self.0.place.is_some() {
            self.0.subsystem.close();
            self.over(Arc::new([]), None)
        } else {
            self.clone()
        })
    }

    fn over(&self, source: Arc<dyn Source>, disk: Option<Arc<DiskFile>>) -> Self {
        let Opened { name, catalog, fingerprint, indexes, place, .. } = &*self.0;
        let (name, indexes, place) = (name.clone(), indexes.clone(), place.clone());
        Self(Arc::new(Opened {
            name,
            catalog: catalog.with_source(source),
            disk,
            fingerprint: *fingerprint,
            header: self.0.header.clone(),
            indexes,
            subsystem: self.0.subsystem.clone(),
            place,
        }))
    }

    pub(crate) fn indexes(&self) -> &Arc<FileIndexes> {
        &self.0.indexes
    }

    pub(crate) fn subsystem_cache(&self) -> &Arc<SubsystemCache> {
        &self.0.subsystem
    }

    /// A hash of its first bytes and of its variables' names and places, as they were on opening.
    /// Files whose fingerprints differ are different.
    pub fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    /// Its path, or the name that it was given.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its format.
    pub fn version(&self) -> Version {
        self.catalog().version()
    }

    /// The text that it starts with, which says who wrote it and when. A v4 file has none.
    pub fn header(&self) -> &[u8] {
        &self.0.header
    }

    /// The names of the variables that were global when they were saved.
    pub fn globals(&self) -> &[String] {
        self.catalog().globals()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.catalog().source().size()
    }

    /// The names of its variables, in file order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.catalog().entries().iter().map(|entry| entry.name.as_str())
    }

    /// What is wrong with each variable that is too damaged to have a name. While there is any, a
    /// load must name what it wants.
    pub fn damage(&self) -> impl Iterator<Item = Error> {
        self.catalog().damage().iter().map(|error| error.clone().in_file(self.name()))
    }

    /// Oddities of the file that lose no data.
    pub fn warnings(&self) -> &[String] {
        self.catalog().warnings()
    }

    /// Describes what is at `path`, and `depth` levels of what is inside it, without loading it.
    ///
    /// A variable's own class and shape cost nothing. Looking inside a compressed v7 variable
    /// inflates it up to the last header that is needed, and a second look indexes it. An object's
    /// shape is in the file's subsystem, which the first look at any object reads.
    pub fn info(&self, path: &str, depth: usize) -> Result<Info> {
        crate::info::describe(self, path, depth).map_err(|error| error.in_file(self.name()))
    }

    /// Loads into ordinary memory. It starts CUDA only if the options ask for inflating on the GPU.
    pub fn load_host(&self, options: &LoadOptions) -> Result<Variables<HostArray>> {
        self.load(Space::Pageable, options)
    }

    /// Loads into page-locked memory, or fails.
    pub fn load_pinned(&self, options: &LoadOptions) -> Result<Variables<HostArray>> {
        self.load(Space::pinned(options.pin, options.device)?, options)
    }

    /// Loads into device memory, pitched unless the options say otherwise. Text stays on the host.
    /// When it returns, the arrays are ready on every stream.
    pub fn load_device(&self, gpu: Gpu, options: &LoadOptions) -> Result<Variables<DeviceArray>> {
        self.load(Space::Device(gpu), options)
    }

    /// Loads into `space`: as [`DeviceArray`]s if that is a device, and else as [`HostArray`]s.
    pub fn load<A: Array>(&self, space: Space, options: &LoadOptions) -> Result<Variables<A>> {
        Ok(load_many(std::slice::from_ref(self), space, options)?.remove(0))
    }

    /// Loads one numeric array or slice into memory that the caller owns.
    ///
    /// The shapes must agree but for dimensions of 1, and so must the types, unless the selection
    /// casts. The options' selections and layout are not used. After an error the buffer may hold any
    /// mix of its old contents and unverified data. Warnings go to [`LoadOptions::on_warning`].
    pub fn load_into<'a>(
        &self,
        selection: impl Into<Selection>,
        buffer: impl Into<Buffer<'a>>,
        options: &LoadOptions,
    ) -> Result<()> {
        crate::load_into_many([(self, selection.into(), buffer.into())], options)
    }

    /// Decodes and verifies everything but keeps nothing. It gives the warnings, or else an error
    /// for each bad variable.
    pub fn check(&self, options: &LoadOptions) -> Result<Vec<String>, Vec<Error>> {
        let check = |names: &mut dyn Iterator<Item = &str>| {
            let requests =
                names.map(|name| Request::new(self, &name.into())).collect::<Result<_>>()?;
            read::discard(requests, options)
        };
        let mut errors: Vec<_> = self.damage().collect();
        let mut warnings = self.named_warnings();
        let budget = &MemoryBudget::for_load(None);
        match (Decoding { file: self, options, budget }).subsystem() {
            Err(error) if error.kind() != ErrorKind::Unsupported => {
                errors.push(error.in_file(self.name()));
            }
            _ => {}
        }
        match check(&mut self.names()) {
            Ok(found) => warnings.extend(found),
            Err(first) => {
                for name in self.names() {
                    match check(&mut [name].into_iter()) {
                        Ok(found) => warnings.extend(found),
                        Err(error) => errors.push(error),
                    }
                }
                // Variables that fit in memory only one at a time are still sound.
                if errors.is_empty() && first.kind() != ErrorKind::OutOfMemory {
                    errors.push(first);
                }
            }
        }
        if errors.is_empty() { Ok(warnings) } else { Err(errors) }
    }

    /// The path to `field` of the struct at `path`. Writers other than MATLAB allow any character
    /// in a name, so the two cannot always be joined by a dot.
    pub fn field_path(&self, path: &str, field: &str) -> String {
        crate::select::path::to_field(self.catalog(), path, field)
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Some(disk) = &self.0.disk else { return Ok(()) };
        disk.check_unchanged(|source| self.looks_like(source))
            .map_err(|error| error.in_file(self.name()))
    }

    fn looks_like(&self, source: Arc<dyn Source>) -> bool {
        let (front, catalog) = (front_of(&*source), Catalog::open(source, self.catalog().limits()));
        front.is_ok_and(|front| {
            catalog.is_ok_and(|catalog| fingerprint(&front, &catalog) == self.fingerprint())
        })
    }

    /// A warning about a variable, or without a name about the file. It is worded as an error is.
    pub(crate) fn warning(&self, variable: &str, text: &str) -> String {
        Error::corrupt(text).within(variable).in_file(self.name()).to_string()
    }

    pub(crate) fn named_warnings(&self) -> Vec<String> {
        self.warnings().iter().map(|warning| self.warning("", warning)).collect()
    }

    fn requests(&self, options: &LoadOptions) -> Result<Vec<Request<'_>>> {
        if !options.selections.is_empty() {
            let selections = self.expand_all(&options.selections)?;
            return selections.iter().map(|selection| Request::new(self, selection)).collect();
        }
        self.all_names()?.map(|name| Request::new(self, &name.into())).collect()
    }

    /// Fails if the names leave out a variable that is too damaged to have one.
    pub fn all_names(&self) -> Result<impl Iterator<Item = &str>> {
        self.damage().next().map_or(Ok(self.names()), Err)
    }
}

/// The header, which says when the file was written, and the start of the data.
fn front_of(source: &dyn Source) -> Result<Vec<u8>> {
    let mut front = vec![0; source.size().min(1 << 10) as usize];
    source.read_at(0, &mut front).map(|()| front)
}

fn header_text(front: &[u8], version: Version) -> &[u8] {
    let has_text = version == Version::V5 || front.starts_with(b"MATLAB");
    let text = front.get(..matgpu_format::HEADER_TEXT_LEN).filter(|_| has_text).unwrap_or_default();
    let end = text.iter().rposition(|&byte| byte != 0 && !byte.is_ascii_whitespace());
    text[..end.map_or(0, |last| last + 1)].trim_ascii_start()
}

fn fingerprint(front: &[u8], catalog: &Catalog) -> u64 {
    let mut hasher = DefaultHasher::new();
    front.hash(&mut hasher);
    for entry in catalog.entries() {
        let shape = entry.head.as_ref().ok().map(|head| &head.shape[..]);
        (&entry.name, entry.offset, shape).hash(&mut hasher);
    }
    hasher.finish()
}

impl fmt::Debug for MatFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MatFile")
            .field("name", &self.name())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}

/// Loads the same selections from many files as one load, which shares threads, slabs and launches.
pub fn load_many<A: Array>(
    files: &[MatFile],
    space: Space,
    options: &LoadOptions,
) -> Result<Vec<Variables<A>>> {
    let requests = files.iter().map(|file| file.requests(options)).collect::<Result<Vec<_>>>()?;
    let counts: Vec<_> = requests.iter().map(Vec::len).collect();
    let mut loaded =
        read::allocate(requests.into_iter().flatten().collect(), space, options)?.into_iter();
    let gather = |(file, count): (&MatFile, _)| {
        let mut variables = Variables::new(count, file.named_warnings());
        loaded
            .by_ref()
            .take(count)
            .for_each(|one| variables.push(one.path, one.value, one.warnings));
        variables
    };
    Ok(files.iter().zip(counts).map(gather).collect())
}
