//! The samples of many files, numbered through the files in order.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc};

use matgpu_core::{Error, ErrorKind, Result, ShapeText, threads};
use matgpu_cuda::Space;

use super::collate::{self, Padding};
use super::sample::InMemory;
use super::stored::{Description, Stored};
use super::{Batch, digest, without_gaps};
use crate::sys::descriptors::{self, Quota};
use crate::{Array, ClosedFile, Limits, LoadOptions, MatFile, OpenOptions, Selection};

/// One file of a [`Dataset`].
#[derive(Clone, Debug)]
pub enum DatasetFile {
    /// It is open only while it is read, so there may be any number.
    Path(PathBuf),
    /// Any source that is open already.
    Open(MatFile),
    /// One that you tried to open, and why that failed. It counts as a bad file.
    Unavailable(Error),
}

impl<P: Into<PathBuf>> From<P> for DatasetFile {
    fn from(path: P) -> Self {
        Self::Path(path.into())
    }
}

impl From<MatFile> for DatasetFile {
    fn from(file: MatFile) -> Self {
        Self::Open(file)
    }
}

/// The variables that make a sample, and how to open the files.
#[derive(Clone, Default)]
#[must_use]
pub struct DatasetOptions {
    variables: Vec<(Selection, Option<isize>)>,
    skips_bad_files: bool,
    threads: Option<usize>,
    limits: Limits,
    on_wait: Option<Arc<dyn Fn() -> ControlFlow<()> + Send + Sync>>,
}

impl DatasetOptions {
    /// No variables yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A sample has one slice of this variable, along a 0-based axis. Of a cell array it has one
    /// cell's content.
    ///
    /// MATLAB drops trailing axes of size 1, so a file that lacks the axis has one sample, and a
    /// negative axis counts back from the highest rank among the files.
    pub fn along(self, selection: impl Into<Selection>, axis: isize) -> Self {
        self.with(selection.into(), Some(axis))
    }

    /// A sample has the whole of this variable from its file. If no variable has an axis, each file
    /// is one sample.
    pub fn whole(self, selection: impl Into<Selection>) -> Self {
        self.with(selection.into(), None)
    }

    fn with(mut self, selection: Selection, axis: Option<isize>) -> Self {
        self.variables.retain(|(earlier, _)| earlier.path != selection.path);
        self.variables.push((selection, axis));
        self
    }

    /// Gives no samples to a file that cannot be listed, instead of failing. [`Dataset::skipped`]
    /// has the errors.
    pub fn skip_bad_files(self, skips_bad_files: bool) -> Self {
        Self { skips_bad_files, ..self }
    }

    /// The most threads that list the files, instead of one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads.max(1)), ..self }
    }

    /// Other limits on nesting and element counts, for the files that are given as paths.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Calls `callback` often while the files are listed, from any thread. `Break` cancels that.
    pub fn on_wait(self, callback: impl Fn() -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Arc::new(callback)), ..self }
    }
}

impl fmt::Debug for DatasetOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatasetOptions").field("variables", &self.variables).finish_non_exhaustive()
    }
}

/// Samples from many files, any of which can be read at any time.
///
/// ```
/// use matgpu::{Dataset, DatasetOptions, HostArray, LoadOptions, Space};
///
/// let paths = ["fixtures/example.mat", "fixtures/example.mat"];
/// let dataset = Dataset::open(paths, &DatasetOptions::new().along("volume", -1).whole("mask"))?;
/// assert_eq!((dataset.len(), dataset.locate(17)?), (30, (1, 2)));
/// let samples = dataset.load::<HostArray>(&[17], Space::Pageable, &LoadOptions::new())?;
/// assert_eq!(samples.shapes["volume"], [[47, 39]]);
/// # Ok::<(), matgpu::Error>(())
/// ```
///
/// It is cheap to clone, and threads and forked processes can share it.
#[derive(Clone)]
pub struct Dataset(Arc<Listing>);

struct Listing {
    selections: Vec<Selection>,
    axes: Vec<Option<usize>>,
    files: Vec<Handle>,
    open: OpenOptions,
    /// The number of each file's first sample, and then the number of samples.
    starts: Vec<usize>,
    contents: Contents,
    skipped: Vec<(usize, Error)>,
}

enum Contents {
    /// The variables of each file. One that was skipped has none.
    Listed(Vec<Vec<Stored>>),
    /// Each file is a sample, so there is no need to open them. This one stands for all.
    Like(usize, Vec<Stored>),
}

enum Handle {
    Given(DatasetFile),
    Closed(PathBuf, ClosedFile),
}

impl Dataset {
    /// Reads the files' headers, to count their samples. Where each file is one sample it reads only
    /// the first, unless bad files are to be skipped.
    pub fn open(
        files: impl IntoIterator<Item = impl Into<DatasetFile>>,
        options: &DatasetOptions,
    ) -> Result<Self> {
        let files: Vec<DatasetFile> = files.into_iter().map(Into::into).collect();
        if options.variables.is_empty() {
            return Err(Error::invalid("a sample needs the name of at least one variable"));
        }
        if files.is_empty() {
            return Err(Error::invalid("no files were given"));
        }
        let has_axes = options.variables.iter().any(|(_, axis)| axis.is_some());
        let listing = match has_axes || options.skips_bad_files {
            true => Listing::of_all(files, has_axes, options),
            false => Listing::of_first(files, options),
        };
        listing.map(Arc::new).map(Self)
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.0.starts[self.file_count()]
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where a sample is: its file's position in the list, and its 0-based index in that file.
    pub fn locate(&self, sample: usize) -> Result<(usize, usize)> {
        if sample >= self.len() {
            return Err(Error::invalid(format!(
                "there is no sample {sample} among {}",
                self.len()
            )));
        }
        Ok(self.place_of(sample))
    }

    /// The files that [`DatasetOptions::skip_bad_files`] left out: each one's position, and why.
    pub fn skipped(&self) -> &[(usize, Error)] {
        &self.0.skipped
    }

    /// A hash of how the samples are numbered: of how many each file has.
    pub fn fingerprint(&self) -> u64 {
        digest(self.0.starts.iter().map(|&start| start as u64))
    }

    /// Loads these samples. Each variable is a cell array with a cell for each, as under
    /// [`Padding::List`]. The options' selections and layout are not used.
    pub fn load<A: Array>(
        &self,
        samples: &[usize],
        space: Space,
        options: &LoadOptions,
    ) -> Result<Batch<A>> {
        crate::read::check_array_type::<A>(space)?;
        samples.iter().try_for_each(|&sample| self.locate(sample).map(drop))?;
        let paddings = vec![Padding::List; self.selections().len()];
        collate::batch(
            self,
            samples,
            &InMemory::default(),
            &paddings,
            space,
            &without_gaps(options),
        )
    }

    /// As [`locate`](Self::locate), for a sample that exists.
    pub(super) fn place_of(&self, sample: usize) -> (usize, usize) {
        let file = self.0.starts.partition_point(|&start| start <= sample) - 1;
        (file, sample - self.0.starts[file])
    }

    pub(super) fn selections(&self) -> &[Selection] {
        &self.0.selections
    }

    pub(super) fn axis(&self, variable: usize) -> Option<usize> {
        self.0.axes[variable]
    }

    pub(super) fn file_count(&self) -> usize {
        self.0.files.len()
    }

    pub(super) fn samples_in(&self, file: usize) -> usize {
        self.0.starts[file + 1] - self.0.starts[file]
    }

    /// The file whose description stands for all, if they were not listed.
    pub(super) fn reference_file(&self) -> Option<usize> {
        if let Contents::Like(file, _) = self.0.contents { Some(file) } else { None }
    }

    /// A variable of a file that has samples.
    pub(super) fn stored(&self, file: usize, variable: usize) -> &Stored {
        match &self.0.contents {
            Contents::Listed(files) => &files[file][variable],
            Contents::Like(_, variables) => &variables[variable],
        }
    }

    pub(super) fn file_name(&self, file: usize) -> Cow<'_, str> {
        self.0.files[file].name()
    }

    pub(super) fn open_file(&self, file: usize) -> Result<MatFile> {
        match &self.0.files[file] {
            Handle::Given(file) => file.open(&self.0.open),
            Handle::Closed(_, closed) => closed.reopen(),
        }
    }

    /// Says which variable of which file an error is about.
    pub(super) fn error_in(&self, file: usize, variable: usize, error: Error) -> Error {
        error.within(&self.selections()[variable].path).in_file(&self.file_name(file))
    }
}

impl DatasetFile {
    fn open(&self, options: &OpenOptions) -> Result<MatFile> {
        match self {
            Self::Path(path) => MatFile::open_with(path, options),
            Self::Open(file) => Ok(file.clone()),
            Self::Unavailable(error) => Err(error.clone()),
        }
    }

    fn describe(&self, options: &DatasetOptions) -> Result<(MatFile, Vec<Description>)> {
        let callback = options.on_wait.clone();
        let poll =
            move || callback.as_ref().map_or(ControlFlow::Continue(()), |callback| callback());
        if poll().is_break() {
            return Err(Error::new(ErrorKind::Cancelled, "opening was cancelled"));
        }
        let file = self.open(&OpenOptions::new().limits(options.limits).on_wait(poll))?;
        let describe = |(selection, _): &(Selection, _)| Description::of(&file, selection);
        let descriptions = options.variables.iter().map(describe).collect::<Result<_>>()?;
        Ok((file, descriptions))
    }
}

impl Handle {
    fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Given(DatasetFile::Open(file)) => file.name().into(),
            Self::Given(DatasetFile::Unavailable(error)) => error.file().unwrap_or_default().into(),
            Self::Given(DatasetFile::Path(path)) | Self::Closed(path, _) => {
                Path::to_string_lossy(path)
            }
        }
    }
}

impl Listing {
    fn new(files: Vec<Handle>, options: &DatasetOptions) -> Self {
        Self {
            selections: options.variables.iter().map(|(selection, _)| selection.clone()).collect(),
            axes: vec![None; options.variables.len()],
            files,
            open: OpenOptions::new().limits(options.limits),
            starts: vec![0],
            contents: Contents::Listed(Vec::new()),
            skipped: Vec::new(),
        }
    }

    /// A bad file at the front must not make the others unusable, but a misspelt name must not
    /// have them all opened.
    fn of_first(files: Vec<DatasetFile>, options: &DatasetOptions) -> Result<Self> {
        const MOST_TRIED: usize = 8;
        let describe = |file: usize| Ok((file, files[file].describe(options)?.1));
        let (reference, descriptions) = describe(0).or_else(|error: Error| {
            let tried = if error.kind() == ErrorKind::Cancelled { 0 } else { MOST_TRIED };
            (1..files.len().min(tried)).find_map(|file| describe(file).ok()).ok_or(error)
        })?;
        let stored = descriptions.iter().map(|one| one.stored(None, one.rank()));
        Ok(Self {
            starts: (0..=files.len()).collect(),
            contents: Contents::Like(reference, stored.collect::<Result<_>>()?),
            ..Self::new(files.into_iter().map(Handle::Given).collect(), options)
        })
    }

    fn of_all(files: Vec<DatasetFile>, has_axes: bool, options: &DatasetOptions) -> Result<Self> {
        let descriptors = Quota::up_to(options.threads.unwrap_or_else(threads::available));
        let list = |index: usize| match files[index].describe(options) {
            Ok((file, descriptions)) => Ok((has_axes.then(|| file.closed()), Ok(descriptions))),
            Err(error) if is_about_one_file(&error) => Ok((None, Err(error))),
            Err(error) => Err(error),
        };
        let listed = threads::map(descriptors.count().max(1), files.len(), list)?;
        let (closed, descriptions): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
        let handle = |(file, closed)| match (file, closed) {
            (DatasetFile::Path(path), Some(closed)) => Handle::Closed(path, closed),
            (file, _) => Handle::Given(file),
        };
        let mut listing = Self::new(files.into_iter().zip(closed).map(handle).collect(), options);
        listing.number_samples(descriptions, options)?;
        if let (false, Contents::Listed(files)) = (has_axes, &mut listing.contents) {
            let first = files.iter().position(|variables| !variables.is_empty());
            let first = first.expect("not every file was skipped");
            listing.contents = Contents::Like(first, files.swap_remove(first));
        }
        Ok(listing)
    }

    fn number_samples(
        &mut self,
        files: Vec<Result<Vec<Description>>>,
        options: &DatasetOptions,
    ) -> Result<()> {
        let mut ranks = Vec::new();
        for (variable, (selection, axis)) in options.variables.iter().enumerate() {
            let rank = files.iter().flatten().map(|file| file[variable].rank()).max();
            if let (Some(axis), Some(rank)) = (*axis, rank) {
                self.axes[variable] = Some(resolve(axis, rank).ok_or_else(|| {
                    Error::invalid(format!("it has {rank} dimensions, so it has no axis {axis}"))
                        .within(&selection.path)
                })?);
            }
            ranks.push(rank.max(self.axes[variable].map(|axis| axis + 1)).unwrap_or(0));
        }
        let (mut all, mut total) = (Vec::with_capacity(files.len()), 0_usize);
        for (file, descriptions) in files.into_iter().enumerate() {
            let listed = descriptions.and_then(|descriptions| {
                let name = self.files[file].name();
                let (count, variables) =
                    self.count(&descriptions, &ranks).map_err(|error| error.in_file(&name))?;
                total = total.checked_add(count).ok_or_else(|| {
                    Error::new(ErrorKind::Limit, "it has too many samples to number").in_file(&name)
                })?;
                Ok(variables)
            });
            all.push(listed.map_err(|error| self.skipped.push((file, error))).unwrap_or_default());
            self.starts.push(total);
        }
        self.contents = Contents::Listed(all);
        let (bad, files) = (self.skipped.len(), self.files.len());
        match self.skipped.first() {
            Some((_, error)) if bad == files => Err(error.clone()),
            Some((_, error)) if !options.skips_bad_files => Err(error.clone().noting(&format!(
                "{bad} of the {files} files cannot be used, and skip_bad_files leaves such files out"
            ))),
            _ => Ok(()),
        }
    }

    /// The number of samples in a file, on which its variables must agree.
    fn count(&self, descriptions: &[Description], ranks: &[usize]) -> Result<(usize, Vec<Stored>)> {
        let (mut first, mut variables) = (None, Vec::with_capacity(ranks.len()));
        for (variable, description) in descriptions.iter().enumerate() {
            let (path, axis) = (&self.selections[variable].path, self.axes[variable]);
            let stored = description.stored(axis, ranks[variable]);
            variables.push(stored.map_err(|error| error.within(path))?);
            let Some(axis) = axis else { continue };
            let own = description.shape().get(axis).copied().unwrap_or(1);
            let (first, count) = *first.get_or_insert((path, own));
            if own != count {
                let shape = ShapeText(description.shape());
                return Err(Error::invalid(format!(
                    "it is {shape}, so it has {own} samples along axis {axis}, but \"{first}\" has {count}"
                ))
                .within(path));
            }
        }
        Ok((first.map_or(1, |(_, count)| count), variables))
    }
}

/// Any axis past the last has size 1, up to the most that HDF5 can store.
fn resolve(axis: isize, rank: usize) -> Option<usize> {
    const HIGHEST_RANK: usize = 32;
    let counted_from = if axis < 0 { rank } else { 0 };
    counted_from.checked_add_signed(axis).filter(|&axis| axis < rank.max(HIGHEST_RANK))
}

/// Whether other files may still be read, unlike after a cancellation or a lack of resources.
pub(super) fn is_about_one_file(error: &Error) -> bool {
    use ErrorKind::{Cancelled, Cuda, LockRefused, NoDevice, OutOfMemory};
    !descriptors::ran_out(error)
        && !matches!(error.kind(), Cancelled | Cuda | LockRefused | NoDevice | OutOfMemory)
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("files", &self.file_count())
            .field("samples", &self.len())
            .field("selections", &self.selections())
            .field("axes", &self.0.axes)
            .finish_non_exhaustive()
    }
}
