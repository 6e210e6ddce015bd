//! Which version a file has and which variables it holds.

use std::{borrow::Borrow, collections::HashMap, fmt, sync::Arc};

use matgpu_core::{Error, Result};

use crate::node::{INVALID_NAME, number_repeats};
use crate::visitor::Separate;
use crate::zlib::StreamInput;
use crate::{
    CompressedVariable, Limits, Lookups, Navigation, Node, Share, Source, SourceInput, Visitor,
    WalkContext, identify, v4, v5, v73,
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
    Stream(CompressedVariable),
    Hdf5(v73::Variable),
}

impl Entry {
    /// The stream that holds the whole variable, if it is compressed as one.
    pub fn stream(&self) -> Option<&CompressedVariable> {
        match &self.location {
            Location::Stream(stream) => Some(stream),
            _ => None,
        }
    }

    /// If it is one stream, a variable that is the column of its inflated bytes.
    pub fn unparsed(&self) -> Option<Self> {
        let mut stream = *self.stream()?;
        stream.is_unparsed = true;
        Some(Self { location: Location::Stream(stream), ..self.clone() })
    }
}

/// What a reader finds at the top level, in file order.
#[derive(Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// Variables so damaged that they have no name.
    pub damage: Vec<Error>,
    pub warnings: Vec<String>,
    pub globals: Vec<String>,
    /// Where MATLAB keeps the state of the file's objects.
    pub subsystem: Option<Entry>,
    /// The same, in v7.3.
    pub subsystem_group: Option<v73::Variable>,
}

impl Listing {
    /// Adds to each report of a truncation the remedy, and what can be had without it.
    fn name_survivors(&mut self) {
        let errors = self.entries.iter().filter_map(|entry| entry.head.as_ref().err());
        if !errors.chain(&self.damage).any(Error::is_truncation) {
            return;
        }
        let readable = self.entries.iter().filter(|entry| entry.head.is_ok());
        let remedy =
            remedy_for_truncation(&readable.map(|entry| &entry.name[..]).collect::<Vec<_>>());
        let heads = self.entries.iter_mut().filter_map(|entry| entry.head.as_mut().err());
        for error in heads.chain(&mut self.damage).filter(|error| error.is_truncation()) {
            *error = error.clone().noting(&remedy);
        }
    }

    /// Numbers the variables whose names were lost in the reading, which need not be the same one.
    fn name_the_nameless(&mut self) {
        let is_lost = |name: &str| name.is_empty() || name.contains(char::REPLACEMENT_CHARACTER);
        if !self.entries.iter().any(|entry| is_lost(&entry.name)) {
            return;
        }
        let (lost, kept): (Vec<_>, Vec<_>) =
            self.entries.iter_mut().map(|entry| &mut entry.name).partition(|name| is_lost(name));
        let mut names: Vec<_> = kept.iter().map(|name| name.to_string()).collect();
        if lost.iter().any(|name| !name.is_empty()) {
            self.warnings.push(INVALID_NAME.to_owned());
        }
        names.extend(
            lost.iter().map(|name| if name.is_empty() { "unnamed" } else { name }.to_owned()),
        );
        number_repeats(&mut names);
        lost.into_iter().zip(names.drain(kept.len()..)).for_each(|(name, new)| *name = new);
    }

    /// Appending can repeat a name. The last one wins, as in MATLAB.
    fn drop_repeats(&mut self, last_positions: &HashMap<String, usize>) {
        let mut position = 0..;
        let is_replaced = |entry: &mut Entry| position.next() != Some(last_positions[&entry.name]);
        let mut names: Vec<_> =
            self.entries.extract_if(.., is_replaced).map(|old| old.name).collect();
        names.sort_unstable();
        names.dedup();
        self.warnings.push(format!(
            "only the last copy is read of each variable that is stored more than once: {}",
            abridged(&names)
        ));
    }
}

fn remedy_for_truncation(readable: &[&str]) -> String {
    match readable {
        [] => "fetch it again (no variable is still readable)".to_owned(),
        _ => format!("fetch it again (still readable: {})", abridged(readable)),
    }
}

fn abridged(names: &[impl Borrow<str>]) -> String {
    let (named, rest) = names.split_at(names.len().min(8));
    match rest.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// The variables of a file, found by reading no more than their headers.
#[derive(Clone)]
pub struct Catalog {
    source: Arc<dyn Source>,
    version: Version,
    limits: Limits,
    listing: Arc<Listing>,
    by_name: Arc<HashMap<String, usize>>,
    lookups: Arc<Lookups>,
}

impl Catalog {
    /// Lists a file of any version.
    pub fn open(source: Arc<dyn Source>, limits: Limits) -> Result<Self> {
        let explain = |error: Error| match error.is_truncation() {
            true => error.noting(&remedy_for_truncation(&[])),
            false => error,
        };
        /// Less is soon learned again, and thousands of files may be open.
        const LEAST_KEPT: usize = 64 << 10;
        let lookups = Lookups::default();
        let (version, mut listing) = list(&*source, limits, &lookups).map_err(explain)?;
        listing.name_the_nameless();
        listing.name_survivors();
        let mut by_name = positions(&listing.entries);
        if by_name.len() < listing.entries.len() {
            listing.drop_repeats(&by_name);
            by_name = positions(&listing.entries);
        }
        let (listing, by_name) = (Arc::new(listing), Arc::new(by_name));
        let lookups =
            Arc::new(if lookups.bytes() < LEAST_KEPT { Lookups::default() } else { lookups });
        Ok(Self { source, version, limits, listing, by_name, lookups })
    }

    /// The same listing, over another source of the same bytes.
    #[must_use]
    pub fn with_source(&self, source: Arc<dyn Source>) -> Self {
        Self { source, ..self.clone() }
    }

    /// Uses and adds to what other catalogs of the same file have looked up.
    pub fn share_lookups(&mut self, lookups: Arc<Lookups>) {
        self.lookups = lookups;
    }

    /// What selective walks have learned.
    pub fn lookups(&self) -> &Arc<Lookups> {
        &self.lookups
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

    /// The array of bytes in which a Level 5 file keeps the state of its objects.
    pub fn subsystem(&self) -> Option<&Entry> {
        self.listing.subsystem.as_ref()
    }

    pub(crate) fn subsystem_group(&self) -> Option<&v73::Variable> {
        self.listing.subsystem_group.as_ref()
    }

    /// The position in [`entries`](Self::entries) of the variable with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// What is wrong with each variable that is too damaged to have a name.
    pub fn damage(&self) -> &[Error] {
        &self.listing.damage
    }

    /// The names of the variables that were global when they were saved.
    pub fn globals(&self) -> &[String] {
        &self.listing.globals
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
            Location::Hdf5(variable) => {
                Ok(variable.walk(self.source(), self.limits, &self.lookups, None, visitor)?.0)
            }
            Location::Matrix(matrix) => {
                let context =
                    &mut Separate { input: &mut SourceInput::new(self.source()), visitor };
                Ok(matrix.walk(self.source(), self.limits, &self.lookups, None, context)?.0)
            }
            Location::Stream(stream) => {
                let input = &mut StreamInput::new(self.source(), stream.offset, stream.len)?;
                Ok(stream.walk(&mut Separate { input, visitor }, self.limits, Navigation::Plain)?.0)
            }
        }
    }

    /// As [`walk`](Self::walk), where `context` gives the file's bytes. With `pause`, it may stop after
    /// that many values and give the rest, for threads to share.
    pub fn walk_front(
        &self,
        entry: &Entry,
        pause: Option<usize>,
        context: &mut dyn WalkContext,
    ) -> Result<(Node, Option<Share>)> {
        match (&entry.location, &entry.head) {
            (Location::Matrix(matrix), Ok(_)) => {
                matrix.walk(self.source(), self.limits, &self.lookups, pause, context)
            }
            (Location::Hdf5(variable), Ok(_)) => {
                variable.walk(self.source(), self.limits, &self.lookups, pause, context.visitor())
            }
            _ => Ok((self.walk(entry, context.visitor())?, None)),
        }
    }
}

/// Only the content decides the version, never the file's name.
fn list(source: &dyn Source, limits: Limits, lookups: &Lookups) -> Result<(Version, Listing)> {
    let mut start = vec![0; source.size().min(v5::FILE_HEADER_LEN as u64) as usize];
    source.read_at(0, &mut start)?;
    if let Some(header) = v5::FileHeader::parse(&start) {
        return Ok((Version::V5, v5::list(source, header, limits)?));
    }
    // No signature that `identify` knows is a sound Level 4 header, so the order hides none.
    if let Some(listing) = v4::list(source, limits)? {
        return Ok((Version::V4, listing));
    }
    let listing = v73::list(source, limits, lookups)?.ok_or_else(|| identify::explain(source))?;
    Ok((Version::V73, listing))
}

fn positions(entries: &[Entry]) -> HashMap<String, usize> {
    entries.iter().enumerate().map(|(position, entry)| (entry.name.clone(), position)).collect()
}
