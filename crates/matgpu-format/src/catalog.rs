//! Which version a file has and which variables it holds.

use std::{collections::HashMap, fmt, sync::Arc};

use matgpu_core::{Error, Result};

use crate::source::TRUNCATED;
use crate::visitor::Separate;
use crate::zlib::StreamInput;
use crate::{
    Feed, Limits, Node, Share, Source, SourceInput, Stream, Visitor, identify, v4, v5, v73,
};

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
    Level4(v4::Matrix),
    Matrix(v5::Matrix),
    Stream(Stream),
    Hdf5(v73::Variable),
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
    /// The error that the reader gave for whatever lies past the end of a truncated file.
    pub cut: Option<Error>,
}

impl Listing {
    pub(crate) fn ignore_tail(&mut self, offset: u64, len: u64) {
        self.warnings
            .push(format!("ignored {len} stray bytes after the last variable, at byte {offset}"));
    }

    /// Adds to each report of a truncation the remedy, and what can be had without it.
    fn name_survivors(&mut self) {
        const MOST_NAMED: usize = 8;
        let Some(cut) = self.cut.take() else { return };
        let readable = || self.entries.iter().filter(|entry| entry.head.is_ok());
        let named: Vec<_> = readable().take(MOST_NAMED).map(|entry| entry.name.as_str()).collect();
        let survivors = match readable().count() - named.len() {
            _ if named.is_empty() => NO_SURVIVORS.to_owned(),
            0 => format!("still readable: {}", named.join(", ")),
            more => format!("still readable: {} and {more} more", named.join(", ")),
        };
        let full = with_remedy(&cut, &survivors);
        let heads = self.entries.iter_mut().filter_map(|entry| entry.head.as_mut().err());
        for error in heads.chain(&mut self.damage).filter(|error| error.message() == cut.message())
        {
            *error = full.clone();
        }
    }
}

const NO_SURVIVORS: &str = "no variable is still readable";

/// The error for a truncated file, in full.
fn with_remedy(cut: &Error, survivors: &str) -> Error {
    Error::corrupt(format!("{}; fetch it again ({survivors})", cut.message()))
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
        let explain = |error: Error| match error.message().starts_with(TRUNCATED) {
            true => with_remedy(&error, NO_SURVIVORS),
            false => error,
        };
        let (version, mut listing) = list(&*source, limits).map_err(explain)?;
        listing.name_survivors();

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
            Location::Level4(matrix) => matrix.walk(self.source(), visitor),
            Location::Hdf5(variable) => variable.walk(self.source(), self.limits, visitor),
            Location::Matrix(matrix) => {
                let feed = &mut Separate { input: &mut SourceInput::new(self.source()), visitor };
                Ok(matrix.walk(self.source(), self.limits, None, feed)?.0)
            }
            Location::Stream(stream) => {
                let input = &mut StreamInput::new(self.source(), stream.offset, stream.len)?;
                Ok(stream.walk(&mut Separate { input, visitor }, self.limits)?.0)
            }
        }
    }

    /// As [`walk`](Self::walk), where `feed` gives the file's bytes. With `pause`, it may stop after
    /// that many values and give the rest, for threads to share.
    pub fn walk_front(
        &self,
        entry: &Entry,
        pause: Option<usize>,
        feed: &mut dyn Feed,
    ) -> Result<(Node, Option<Share>)> {
        match (&entry.location, &entry.head) {
            (Location::Matrix(matrix), Ok(_)) => {
                matrix.walk(self.source(), self.limits, pause, feed)
            }
            _ => Ok((self.walk(entry, feed.visitor())?, None)),
        }
    }
}

/// Only the content decides the version, never the file's name.
fn list(source: &dyn Source, limits: Limits) -> Result<(Version, Listing)> {
    let mut start = vec![0; source.size().min(v5::FILE_HEADER_LEN as u64) as usize];
    source.read_at(0, &mut start)?;
    if let Some(header) = v5::FileHeader::parse(&start) {
        return Ok((Version::V5, v5::list(source, header, limits)?));
    }
    // No signature that `identify` knows is a sound Level 4 header, so the order hides none.
    if let Some(listing) = v4::list(source, limits)? {
        return Ok((Version::V4, listing));
    }
    let listing = v73::list(source, limits)?.ok_or_else(|| identify::explain(source))?;
    Ok((Version::V73, listing))
}

fn positions(entries: &[Entry]) -> HashMap<String, usize> {
    entries.iter().enumerate().map(|(position, entry)| (entry.name.clone(), position)).collect()
}
