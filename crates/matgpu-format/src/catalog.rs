//! Which version a file has and which variables it holds.

use std::{collections::HashMap, fmt, sync::Arc};

use matgpu_core::{Error, ErrorKind, Result};

use crate::visitor::Separate;
use crate::zlib::StreamInput;
use crate::{Limits, Node, Source, Stream, Visitor, v5};

/// The format of a MAT-file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Level 4.
    V4,
    /// Level 5, which `save -v6` and `save -v7` write.
    V5,
    /// HDF5, which `save -v7.3` writes.
    V73,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "4",
            Self::V5 => "5",
            Self::V73 => "7.3",
        })
    }
}

/// One top-level variable.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// Its class and shape, without children, or why it cannot be read.
    pub head: Result<Node>,
    /// Where it starts in the file.
    pub offset: u64,
    pub(crate) location: Location,
}

#[derive(Clone, Debug)]
pub(crate) enum Location {
    Matrix(v5::Matrix),
    Stream(Stream),
}

impl Entry {
    /// The stream that holds the whole variable, if it is compressed as one.
    pub fn stream(&self) -> Option<&Stream> {
        match &self.location {
            Location::Stream(stream) => Some(stream),
            _ => None,
        }
    }
}

/// What a reader finds at the top level, in file order.
#[derive(Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// Variables so damaged that they have no name.
    pub damage: Vec<Error>,
    pub warnings: Vec<String>,
}

/// The variables of a file, found by reading no more than their headers.
pub struct Catalog {
    source: Arc<dyn Source>,
    version: Version,
    limits: Limits,
    listing: Listing,
    by_name: HashMap<String, usize>,
}

impl Catalog {
    /// Lists a file of any version.
    pub fn open(source: Arc<dyn Source>, limits: Limits) -> Result<Self> {
        let mut start = vec![0; source.size().min(v5::FILE_HEADER_LEN as u64) as usize];
        source.read_at(0, &mut start)?;
        let Some(header) = v5::FileHeader::parse(&start) else {
            return Err(Error::new(ErrorKind::NotMat, "it has no MAT-file header"));
        };
        let (version, mut listing) = (Version::V5, v5::list(&*source, header, limits)?);

        // Appending can repeat a name. The last one wins.
        let mut by_name = positions(&listing.entries);
        if by_name.len() < listing.entries.len() {
            let mut position = 0..;
            listing.entries.retain(|entry| position.next() == Some(by_name[&entry.name]));
            by_name = positions(&listing.entries);
        }
        Ok(Self { source, version, limits, listing, by_name })
    }

    /// The file's format.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The file's bytes.
    pub fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// The limits that walks obey.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The variables, in file order.
    pub fn entries(&self) -> &[Entry] {
        &self.listing.entries
    }

    /// The position in [`entries`](Self::entries) of the variable with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// What is wrong with each variable that is too damaged to have a name.
    pub fn damage(&self) -> &[Error] {
        &self.listing.damage
    }

    /// Oddities that lose no data.
    pub fn warnings(&self) -> &[String] {
        &self.listing.warnings
    }

    /// Walks a variable. To take data from one that has a [`Entry::stream`], walk that instead.
    pub fn walk(&self, entry: &Entry, visitor: &mut dyn Visitor) -> Result<Node> {
        entry.head.as_ref().map_err(Error::clone)?;
        match &entry.location {
            Location::Matrix(matrix) => matrix.walk(self.source(), self.limits, visitor),
            Location::Stream(stream) => {
                let input = &mut StreamInput::new(self.source(), stream.offset, stream.len)?;
                Ok(stream.walk(&mut Separate { input, visitor }, self.limits)?.0)
            }
        }
    }
}

fn positions(entries: &[Entry]) -> HashMap<String, usize> {
    entries.iter().enumerate().map(|(position, entry)| (entry.name.clone(), position)).collect()
}
