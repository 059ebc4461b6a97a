//! Makes files for the invoking user, who may not be the one that we run as.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::{Error, Result, anyhow};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};

use super::user::Invoker;

/// A file that only its owner can read. It is removed again unless it is kept.
pub struct NewFile {
    pub path: PathBuf,
    pub file: File,
    is_kept: bool,
}

impl NewFile {
    /// Never writes through what is there: `replace` removes that first.
    pub fn create(path: &Path, replace: bool) -> Result<Self> {
        Self::try_create(path, replace).map_err(|error| cannot_write(path, &error))
    }

    /// `STEM.EXTENSION`, or else `STEM-2.EXTENSION` and so on.
    pub fn create_unused(stem: &Path, extension: &str) -> Result<Self> {
        let mut path = with_suffix(stem, &format!(".{extension}"));
        for number in 2..10_000 {
            match Self::try_create(&path, false) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result.map_err(|error| cannot_write(&path, &error)),
            }
            path = with_suffix(stem, &format!("-{number}.{extension}"));
        }
        Self::create(&path, false)
    }

    fn try_create(path: &Path, replace: bool) -> io::Result<Self> {
        let file = as_invoker(path, |place| place.create(replace))?;
        Ok(Self { path: path.to_owned(), file, is_kept: false })
    }

    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = as_invoker(&self.path, |place| place.remove());
        }
    }
}

/// A name in an open folder, so that the folder cannot be swapped between two steps.
struct Place<'a> {
    folder: std::os::fd::OwnedFd,
    name: &'a std::ffi::OsStr,
    /// Who is to own what root makes here.
    owner: Option<&'a Invoker>,
}

impl<'a> Place<'a> {
    fn open(path: &'a Path, owner: Option<&'a Invoker>) -> io::Result<Self> {
        let name = path.file_name().filter(|_| !path.as_os_str().as_bytes().ends_with(b"/"));
        let name = name.ok_or(ErrorKind::IsADirectory)?;
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = match owner {
            None => rustix::fs::open(folder, flags, Mode::empty()),
            // Root does not go where a link, which anyone may have planted, would send it.
            Some(_) => {
                rustix::fs::openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
                    .map_err(|_| rustix::io::Errno::ACCESS)
            }
        };
        Ok(Self { folder: folder?, name, owner })
    }

    fn create(&self, replace: bool) -> io::Result<File> {
        use rustix::fs::FileType::{self, Directory, RegularFile, Symlink};
        let found = rustix::fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW);
        match found.map(|found| FileType::from_raw_mode(found.st_mode)) {
            Ok(RegularFile | Symlink) if replace => self.remove()?,
            Ok(RegularFile | Symlink) | Err(_) => {}
            Ok(Directory) => return Err(ErrorKind::IsADirectory.into()),
            Ok(_) => return Err(io::Error::other("it is a device, pipe or socket")),
        }
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.folder, self.name, flags, Mode::RUSR | Mode::WUSR)?;
        if let Some(owner) = self.owner {
            // Some file systems have no owners.
            let _ = rustix::fs::fchown(&file, Some(owner.uid), Some(owner.gid));
        }
        Ok(file.into())
    }

    fn remove(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.folder, self.name, AtFlags::empty())?)
    }
}

/// Acts with the invoking user's rights, and with root's only where those do not reach.
fn as_invoker<T: Send>(path: &Path, act: impl Fn(&Place) -> io::Result<T> + Sync) -> io::Result<T> {
    let plainly = || act(&Place::open(path, None)?);
    let Some(invoker) = Invoker::find() else { return plainly() };
    match invoker.does(plainly) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            act(&Place::open(path, Some(&invoker))?)
        }
        result => result,
    }
}

/// Replaces the file at `path`, or writes to the device or pipe that is there.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    use io::Write;
    let failed = |error| cannot_write(path, &error);
    if path.starts_with("/dev/fd")
        || path == "/dev/stdout"
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
    {
        let stream = || fs::write(path, content);
        return Invoker::find().map_or_else(stream, |user| user.does(stream)).map_err(failed);
    }
    let mut new = NewFile::create(path, true)?;
    new.file.write_all(content).map_err(failed)?;
    new.keep();
    Ok(())
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let reason = match error.kind() {
        ErrorKind::AlreadyExists => {
            return anyhow!("{path:?} exists; choose another name with -o, or add --force");
        }
        ErrorKind::StorageFull => "the disk is full".to_owned(),
        ErrorKind::NotFound => "there is no such folder, or it takes no new files".to_owned(),
        ErrorKind::IsADirectory => "it is a folder".to_owned(),
        ErrorKind::Other => error.to_string(),
        kind => kind.to_string(),
    };
    let fix = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space, or choose",
        _ => "choose",
    };
    anyhow!("cannot write {path:?}: {reason}; {fix} another place with -o")
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Fills in `%h`, `%p` and `%%`.
pub fn expand(template: &Path, pid: u32) -> PathBuf {
    let (system, pid) = (rustix::system::uname(), pid.to_string());
    let (mut rest, mut name) = (template.as_os_str().as_bytes(), Vec::new());
    while !rest.is_empty() {
        let (piece, after) = match rest {
            [b'%', b'h', after @ ..] => (system.nodename().to_bytes(), after),
            [b'%', b'p', after @ ..] => (pid.as_bytes(), after),
            [b'%', b'%', after @ ..] => (&b"%"[..], after),
            _ => rest.split_at(1),
        };
        name.extend(piece);
        rest = after;
    }
    OsString::from_vec(name).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_filled_in() {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = expand(Path::new("a/%h-%p-%%p-%x%"), 41);
        assert_eq!(name, PathBuf::from(format!("a/{host}-41-%p-%x%")));
    }

    #[test]
    fn an_unused_name_is_found_and_only_a_kept_file_stays() {
        let folder = tempfile::tempdir().unwrap();
        let stem = folder.path().join("job.1");
        NewFile::create_unused(&stem, "svg").unwrap().keep();
        let second = NewFile::create_unused(&stem, "svg").unwrap();
        assert_eq!(second.path, folder.path().join("job.1-2.svg"));
        drop(second);
        let left = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["job.1.svg"]);
    }
}
