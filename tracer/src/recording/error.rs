//! Why a recording cannot be read.

use std::io;
use std::path::{Path, PathBuf};

use super::format::VERSION;

/// Each message is one line with the path and the fix. Damage inside a recording is not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} does not exist; give the path that `memcreep attach` or `memcreep run` printed")]
    Missing(PathBuf),
    #[error("no permission to read {0:?}; if root recorded it, use sudo or chown the file")]
    Forbidden(PathBuf),
    #[error("cannot read {path:?}: {cause}; check the path and the disk that holds it")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{0:?} is a directory; name the recordings inside it")]
    Directory(PathBuf),
    #[error("{0:?} is a pipe, socket or device; save the recording to a file and name that")]
    Special(PathBuf),
    #[error("{0:?} is empty; if its trace has only just begun try again, otherwise record it anew")]
    Empty(PathBuf),
    #[error("{0:?} is not a memcreep recording; make one with `memcreep attach` or `memcreep run`")]
    NotRecording(PathBuf),
    #[error(
        "{path:?} is from a newer version of memcreep (format {version}, and this one reads \
         format {VERSION}); upgrade memcreep to open it"
    )]
    Newer { path: PathBuf, version: u16 },
    #[error("{0:?} was cut short or overwritten while it was being read; open it again")]
    Shrunk(PathBuf),
    #[error("{0:?} decompresses to far more than any recording does; get it from its source again")]
    Inflated(PathBuf),
}

impl Error {
    pub(super) fn from_io(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        match cause.kind() {
            io::ErrorKind::NotFound => Self::Missing(path),
            io::ErrorKind::PermissionDenied => Self::Forbidden(path),
            io::ErrorKind::UnexpectedEof => Self::Shrunk(path),
            _ => Self::Unreadable { path, cause },
        }
    }
}
