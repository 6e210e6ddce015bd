//! Writes a file so that it is either complete or as it was before.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::XattrFlags;
use rustix::io::Errno;
use tempfile::NamedTempFile;

/// A new file beside its target, which takes the target's place once it is whole and on the disk.
///
/// Dropping it leaves the target as it was. Whoever has the old file open keeps reading that.
#[derive(Debug)]
pub struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// Starts to replace `target`, or the file that it links to, which need not exist. An existing
    /// file must be regular and writable, and passes on its owner, permissions and attributes.
    pub fn new(target: impl AsRef<Path>) -> io::Result<Self> {
        let target = follow_links(target.as_ref())?;
        let existing = fs::metadata(&target).ok();
        match &existing {
            Some(existing) if !existing.is_file() => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "it is not a regular file",
                ));
            }
            Some(existing) if existing.permissions().readonly() => {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
            }
            _ => {}
        }
        let mode = if existing.is_some() { 0o600 } else { 0o666 };
        let temporary = tempfile::Builder::new()
            .prefix(".matgpu-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(target.parent().ok_or(io::ErrorKind::IsADirectory)?)?;
        let replacement = Self { temporary, target };
        existing.map(|existing| replacement.inherit(&existing)).transpose()?;
        Ok(replacement)
    }

    /// The file to write.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Where that file is until it is committed, for a signal handler to remove.
    pub fn temporary_path(&self) -> &Path {
        self.temporary.path()
    }

    /// The space that is left on its disk, if the file system tells.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = rustix::fs::fstatvfs(self.file()).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Syncs the file, renames it and syncs its folder.
    pub fn commit(self) -> io::Result<()> {
        // Some file systems report a full disk only now.
        self.file().sync_all()?;
        self.temporary.persist(&self.target)?;
        // Not every folder can be opened or synced, and the file is whole under either name.
        let _ = self.target.parent().map(|folder| File::open(folder)?.sync_all());
        Ok(())
    }

    /// Renames the file without waiting for the disk, so a power cut may leave it incomplete.
    pub fn commit_unsynced(self) -> io::Result<()> {
        Ok(self.temporary.persist(&self.target).map(drop)?)
    }

    fn inherit(&self, existing: &Metadata) -> io::Result<()> {
        let (file, own) = (self.file(), self.file().metadata()?);
        if (own.uid(), own.gid()) != (existing.uid(), existing.gid()) {
            fchown(file, Some(existing.uid()), Some(existing.gid())).map_err(|error| {
                let message = "replacing it would change its owner or group; remove it first, or name another file";
                io::Error::new(error.kind(), message)
            })?;
        }
        // Access lists are among these. Some, such as security labels, cannot be copied.
        const LONGEST: usize = 64 << 10;
        let (mut names, mut value) = (vec![0_u8; LONGEST], vec![0_u8; LONGEST]);
        let len = rustix::fs::listxattr(&self.target, &mut names[..]).unwrap_or(0);
        for name in names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let _ = rustix::fs::getxattr(&self.target, name, &mut value[..]).and_then(|len| {
                rustix::fs::fsetxattr(file, name, &value[..len], XattrFlags::empty())
            });
        }
        file.set_permissions(existing.permissions())
    }
}

/// Unlike `canonicalize`, it follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path = path.with_file_name("").join(next);
    }
    Err(Errno::LOOP.into())
}
