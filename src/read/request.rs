//! What a load is asked for.

use std::collections::HashMap;
use std::ptr;

use matgpu_core::{Error, ErrorKind, Indices, Layout, Result, Scalar};
use matgpu_cuda::Space;
use matgpu_format::{CompressedVariable, Entry, Source};

use crate::index::Slot;
use crate::select::path::{self, Step};
use crate::select::pattern;
use crate::transfer::Target;
use crate::{MatFile, Selection};

/// One path to load from one file.
pub(crate) struct Request<'a> {
    pub(super) file: &'a MatFile,
    pub(super) path: String,
    pub(super) entry: &'a Entry,
    pub(super) steps: Vec<Step>,
    pub(super) cast: Option<Scalar>,
    /// The caller's memory, if it is not to be allocated.
    pub(super) buffer: Option<Box<(Target<'a>, Layout)>>,
    pub(super) sparse_parts: Option<Box<SparseParts>>,
}

/// The only entries of a sparse matrix's vectors to load. They come as they are stored, unchecked.
pub(super) struct SparseParts {
    pub starts: Indices,
    pub nonzeros: Indices,
}

impl<'a> Request<'a> {
    pub(crate) fn new(file: &'a MatFile, selection: &Selection) -> Result<Self> {
        let in_file = |error: Error| error.in_file(file.name());
        let path = pattern::resolve(file.catalog(), &selection.path).map_err(in_file)?.into_owned();
        let (entry, steps) = path::parse(file.catalog(), &path).map_err(in_file)?;
        Ok(Self {
            file,
            path,
            entry,
            steps,
            cast: selection.cast,
            buffer: None,
            sparse_parts: None,
        })
    }

    pub(crate) fn whole(file: &'a MatFile, entry: &'a Entry) -> Self {
        Self {
            file,
            path: entry.name.clone(),
            entry,
            steps: Vec::new(),
            cast: None,
            buffer: None,
            sparse_parts: None,
        }
    }

    /// The same request, to fill an array of `layout` at the start of `target`.
    pub(crate) fn into_buffer(self, target: Target<'a>, layout: Layout) -> Self {
        Self { buffer: Some(Box::new((target, layout))), ..self }
    }
}

/// The space of all the requests' buffers, or pageable if they are in several on the host.
pub(super) fn common_space(requests: &[Request]) -> Result<Space> {
    let mut spaces = requests.iter().filter_map(|request| Some(request.buffer.as_ref()?.0.space()));
    let first = spaces.next().unwrap_or(Space::Pageable);
    spaces.try_fold(first, |common, space| match (common, space) {
        _ if common == space => Ok(common),
        (Space::Device(_), _) | (_, Space::Device(_)) => Err(Error::invalid(
            "the buffers of one load must all be on the host, or all on one device",
        )),
        _ => Ok(Space::Pageable),
    })
}

/// One variable and every request for a part of it. It is walked, and inflated, once.
pub(crate) struct Task<'a> {
    pub file: &'a MatFile,
    pub entry: &'a Entry,
    /// Each with its position among all requests.
    pub requests: Vec<(usize, &'a Request<'a>)>,
}

impl<'a> Task<'a> {
    pub(super) fn group(requests: &'a [Request<'a>]) -> Result<Vec<Self>> {
        let mut tasks = Vec::with_capacity(requests.len());
        let mut positions = HashMap::with_capacity(requests.len());
        for (index, request @ &Request { file, entry, .. }) in requests.iter().enumerate() {
            let position = *positions.entry(ptr::from_ref(entry)).or_insert(tasks.len());
            if position == tasks.len() {
                let task = tasks.push_mut(Task { file, entry, requests: Vec::with_capacity(1) });
                entry.head.as_ref().map_err(|error| task.locate(error.clone()))?;
            }
            tasks[position].requests.push((index, request));
        }
        Ok(tasks)
    }

    /// Says which file and variable an error is in.
    pub(super) fn locate(&self, error: Error) -> Error {
        let is_damage = error.kind() == ErrorKind::Corrupt;
        let error = error.within(&self.entry.name).in_file(self.file.name());
        if is_damage { error.at(self.entry.offset) } else { error }
    }

    pub(super) fn source(&self) -> &'a dyn Source {
        self.file.catalog().source()
    }

    pub(super) fn stream(&self) -> Option<&'a CompressedVariable> {
        self.entry.stream()
    }

    pub(super) fn wants_whole_variable(&self) -> bool {
        self.requests
            .iter()
            .any(|(_, request)| request.steps.is_empty() && request.sparse_parts.is_none())
    }

    /// The place of its seek index, if it is a stream of which only parts are wanted.
    pub(super) fn slot(&self) -> Option<&'a Slot> {
        self.file.indexes().slot(self.entry).filter(|_| !self.wants_whole_variable())
    }

    /// Whether it takes a few of many elements, so that others are likely to be asked for next.
    pub(super) fn takes_samples(&self) -> bool {
        let has_subscripts = |step: &Step| matches!(step, Step::Parentheses(_) | Step::Braces(..));
        self.requests.is_empty()
            || self.requests.iter().any(|(_, request)| request.steps.iter().any(has_subscripts))
    }
}

/// The tasks' files, each once if its tasks are together.
pub(super) fn files<'a>(tasks: &'a [Task]) -> impl Iterator<Item = &'a MatFile> {
    tasks.chunk_by(|one, next| ptr::eq(one.file, next.file)).map(|same| same[0].file)
}
