//! A dataset's shape, type and storage, checked against each other.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::dataspace::{self, DataspaceMessage, DataspaceType};
use hdf5_reader::messages::filter_pipeline::{self, FilterDescription};
use hdf5_reader::messages::layout::{self, ChunkIndexing, DataLayout};
use hdf5_reader::messages::{self, fill_value};
use matgpu_core::{Dims, Error, ShapeText, element_count};

use super::object::parse;
use super::{Datatype, MetadataReader, Object, Result, damaged, to_usize};
use crate::{Filter, Filters};

const HIGHEST_RANK: usize = 32;

/// An HDF5 array. Its size in bytes fits an `isize`, and data that is not chunked lies in the file.
#[derive(Clone)]
pub(crate) struct Dataset {
    /// In MATLAB's order, padded to two axes.
    pub(crate) shape: Dims,
    pub(crate) datatype: Datatype,
    pub(crate) element_size: usize,
    pub(crate) layout: Layout,
}

#[derive(Clone)]
pub(crate) enum Layout {
    Compact(Vec<u8>),
    Contiguous {
        offset: u64,
    },
    Chunked(Box<Chunking>),
    /// Never written, so every element is this one.
    Unallocated {
        fill: Vec<u8>,
    },
}

#[derive(Clone)]
pub(crate) struct Chunking {
    /// The shape of a chunk, on the axes of [`Dataset::shape`].
    pub(crate) extent: Dims,
    /// The element that an absent chunk is full of.
    pub(crate) fill: Vec<u8>,
    /// Chunks that overhang the array were written without filters.
    pub(crate) has_plain_edges: bool,
    pub(crate) address: u64,
    pub(super) index: Option<ChunkIndexing>,
    /// These two keep HDF5's order and rank.
    pub(super) space: DataspaceMessage,
    pub(super) dims: Vec<u32>,
    pipeline: Vec<FilterDescription>,
}

impl Object {
    pub(crate) fn is_dataset(&self) -> bool {
        self.has(messages::MSG_DATA_LAYOUT)
    }

    pub(crate) fn is_named_type(&self) -> bool {
        self.has(messages::MSG_DATATYPE) && !self.has(messages::MSG_DATASPACE)
    }

    /// A dataset that we cannot deliver has [`Datatype::Other`] and no data.
    pub(crate) fn dataset(&self, metadata: &MetadataReader) -> Result<Dataset> {
        let incomplete = || damaged("a dataset lacks its shape, type or layout");
        let space = self
            .decode(metadata, messages::MSG_DATASPACE, |bytes| {
                parse(metadata, bytes, dataspace::parse)
            })?
            .ok_or_else(incomplete)?;
        let (mut datatype, element_size) = self
            .decode(metadata, messages::MSG_DATATYPE, Datatype::parse)?
            .ok_or_else(incomplete)?;
        let stored = self.all(messages::MSG_DATA_LAYOUT).next().ok_or_else(incomplete)??;
        let shape = shape_of(&space)?;
        let offset_size = usize::from(metadata.offset_size);
        let is_virtual = matches!(stored, [4 | 5, 3, ..]);
        match datatype {
            _ if is_virtual || self.has(messages::MSG_EXTERNAL_FILES) => {
                datatype = Datatype::Other("HDF5 dataset stored elsewhere");
            }
            Datatype::Reference if !(offset_size..=8).contains(&element_size) => {
                return Err(damaged("a reference is not the size of an address"));
            }
            Datatype::Sequence if element_size != offset_size + 8 => {
                return Err(damaged("a heap id has the wrong size"));
            }
            _ => {}
        }
        let layout = match datatype {
            Datatype::Other(_) => Layout::Compact(Vec::new()),
            _ => self.layout(metadata, stored, space, &shape, element_size)?,
        };
        Ok(Dataset { shape, datatype, element_size, layout })
    }

    fn layout(
        &self,
        metadata: &MetadataReader,
        stored: &[u8],
        space: DataspaceMessage,
        shape: &[usize],
        element_size: usize,
    ) -> Result<Layout> {
        let len = byte_len(shape, element_size)?;
        let check_len = |found: u64| match found == len as u64 {
            true => Ok(()),
            false => Err(Error::corrupt(format!(
                "{} values of {element_size} bytes need {len} bytes, found {found}",
                ShapeText(shape)
            ))),
        };
        let parsed = match stored {
            _ if len == 0 => return Ok(Layout::Compact(Vec::new())),
            [1 | 2, ..] => early_layout(metadata, stored, len)?,
            _ => parse(metadata, stored, layout::parse)?.layout,
        };
        Ok(match parsed {
            DataLayout::Compact { data } => {
                check_len(data.len() as u64)?;
                Layout::Compact(data)
            }
            DataLayout::Contiguous { address, .. } | DataLayout::Chunked { address, .. }
                if metadata.defined(address).is_none() =>
            {
                Layout::Unallocated { fill: self.fill(metadata, element_size)? }
            }
            DataLayout::Contiguous { address, size } => {
                check_len(size)?;
                Layout::Contiguous { offset: metadata.locate(address, size)? }
            }
            DataLayout::Chunked { address, mut dims, chunk_indexing: index, .. } => {
                // The newer layouts end the list with the element's size.
                dims.truncate(dims.len().saturating_sub(index.is_some().into()));
                if dims.is_empty() || dims.len() != space.dims.len() || dims.contains(&0) {
                    return Err(damaged("the shape of the chunks does not suit the dataset"));
                }
                let extent = matlab_order(dims.iter().map(|&extent| extent.into()))?;
                byte_len(&extent, element_size)?;
                let pipeline = self.decode(metadata, messages::MSG_FILTER_PIPELINE, |bytes| {
                    parse(metadata, bytes, filter_pipeline::parse)
                })?;
                Layout::Chunked(Box::new(Chunking {
                    extent,
                    fill: self.fill(metadata, element_size)?,
                    has_plain_edges: index.is_some() && stored[2] & 1 != 0,
                    address,
                    index,
                    space,
                    dims,
                    pipeline: pipeline.map_or_else(Vec::new, |pipeline| pipeline.filters),
                }))
            }
        })
    }

    fn fill(&self, metadata: &MetadataReader, element_size: usize) -> Result<Vec<u8>> {
        let message = if self.has(messages::MSG_FILL_VALUE) {
            self.decode(metadata, messages::MSG_FILL_VALUE, |bytes| {
                parse(metadata, bytes, fill_value::parse_new)
            })
        } else {
            self.decode(metadata, messages::MSG_FILL_VALUE_OLD, |bytes| {
                parse(metadata, bytes, fill_value::parse_old)
            })
        };
        match message?.and_then(|message| message.value) {
            None => Ok(vec![0; element_size]),
            Some(value) if value.len() == element_size => Ok(value),
            Some(_) => Err(damaged("the fill value is not one element")),
        }
    }
}

impl Chunking {
    /// The filters that the writer applied, unless we cannot undo one of them.
    pub(crate) fn filters(&self, element_size: usize) -> matgpu_core::Result<Filters> {
        const MOST_FILTERS: usize = 32;
        if self.pipeline.len() > MOST_FILTERS {
            return Err(damaged("a dataset has more than 32 filters").into());
        }
        let convert = |filter: &FilterDescription| match filter.id {
            filter_pipeline::FILTER_DEFLATE => Ok(Filter::Deflate),
            filter_pipeline::FILTER_FLETCHER32 => Ok(Filter::Fletcher32),
            filter_pipeline::FILTER_SHUFFLE => Ok(Filter::Shuffle(
                filter.client_data.first().copied().unwrap_or(element_size as u32),
            )),
            id => {
                let name =
                    filter.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                Err(Error::unsupported(format!(
                    "it is stored with HDF5 filter {id}{name}, which matgpu cannot undo; \
                     rewrite the file with `h5repack -f GZIP=3`"
                )))
            }
        };
        self.pipeline.iter().map(convert).collect()
    }
}

fn shape_of(space: &DataspaceMessage) -> Result<Dims> {
    let exceeds = |limits: &Vec<u64>| space.dims.iter().zip(limits).any(|(dim, limit)| dim > limit);
    if space.dims.len() > HIGHEST_RANK || space.max_dims.as_ref().is_some_and(exceeds) {
        return Err(damaged("a dataset's shape is larger than it may be"));
    }
    match space.dataspace_type {
        DataspaceType::Null => Ok(Dims::from([0, 0])),
        _ => matlab_order(space.dims.iter().copied()),
    }
}

fn matlab_order(dims: impl DoubleEndedIterator<Item = u64>) -> Result<Dims> {
    let mut shape = dims.rev().map(to_usize).collect::<Result<Dims>>()?;
    shape.resize(shape.len().max(2), 1);
    Ok(shape)
}

fn byte_len(shape: &[usize], element_size: usize) -> Result<usize> {
    let len = element_count(shape).and_then(|count| count.checked_mul(element_size));
    len.filter(|&len| isize::try_from(len).is_ok())
        .ok_or_else(|| damaged(&format!("the shape {} is impossibly large", ShapeText(shape))))
}

/// Layout versions 1 and 2, from HDF5 1.6, which the library misreads.
fn early_layout(metadata: &MetadataReader, bytes: &[u8], len: usize) -> Result<DataLayout> {
    let mut cursor = Cursor::new(bytes);
    let header = cursor.read_bytes(8)?;
    let (rank, class) = (header[1], header[2]);
    let address = if class == 0 { 0 } else { cursor.read_offset(metadata.offset_size)? };
    let mut dims = (0..rank).map(|_| Ok(cursor.read_u32_le()?)).collect::<Result<Vec<_>>>()?;
    match class {
        0 => {
            let len = cursor.read_u32_le()?;
            Ok(DataLayout::Compact { data: cursor.read_bytes(len as usize)?.to_vec() })
        }
        1 => Ok(DataLayout::Contiguous { address, size: len as u64 }),
        2 => {
            let element_size = dims.pop().unwrap_or(0);
            Ok(DataLayout::Chunked { address, dims, element_size, chunk_indexing: None })
        }
        _ => Err(damaged("a dataset has an unknown layout")),
    }
}
