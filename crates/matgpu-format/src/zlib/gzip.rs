//! A whole MAT-file inside a gzip archive, as `.mat.gz` and Octave's `-zip` are.

use std::io::{self, BufRead, Read};

use matgpu_core::{Error, Result};
use sirocco::{Format, inflate::Reader};

use super::compressed::Compressed;
use crate::Source;

const SIGNATURE: [u8; 3] = [0x1f, 0x8b, 8];

/// Reads the contents of an archive, of one member or of several. Its errors hold an [`Error`].
pub struct Gunzip<'a>(Option<Reader<Compressed<'a>>>);

impl<'a> Gunzip<'a> {
    /// `None` unless `source` is an archive.
    pub fn new(source: &'a dyn Source) -> Result<Option<Self>> {
        let mut start = [0; SIGNATURE.len()];
        source.read_at(0, &mut start[..source.size().min(SIGNATURE.len() as u64) as usize])?;
        let member = || Reader::new(Format::Gzip, Compressed::new(source, 0, source.size()));
        Ok((start == SIGNATURE).then(|| Self(Some(member()))))
    }
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            match member.read(buffer).map_err(explain)? {
                0 => {
                    self.0 = self
                        .0
                        .take()
                        .map(Reader::into_inner)
                        .map(next_member)
                        .transpose()?
                        .flatten()
                }
                len => return Ok(len),
            }
        }
        Ok(0)
    }
}

/// As for `gunzip`, zeros after a member are padding.
fn next_member(mut rest: Compressed) -> io::Result<Option<Reader<Compressed>>> {
    while rest.fill_buf()?.first() == Some(&0) {
        rest.consume(1);
    }
    Ok((rest.remaining() > 0).then(|| Reader::new(Format::Gzip, rest)))
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::truncated("its gzip archive ends early; fetch it again")
        }
        io::ErrorKind::InvalidData => {
            Error::corrupt(format!("its gzip archive is damaged ({error})"))
        }
        _ => return error,
    })
}

impl BufRead for Compressed<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.available(usize::MAX).map_err(io::Error::other)?.0)
    }

    fn consume(&mut self, len: usize) {
        Compressed::consume(self, len);
    }
}

impl Read for Compressed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&len| self.consume(len))
    }
}
