//! Reads a file of text, up to a limit.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

pub(crate) use longrun_core::text::decode;

use super::FileError;

/// Room for the largest definition in UTF-16 with comments, and an end to a path such as `/dev/zero`.
const FILE_BYTES: u64 = 8 * longrun_core::limits::AGENT_BYTES as u64;

pub(super) fn read(path: &Path) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        let problem = match error.kind() {
            ErrorKind::NotFound => "there is no such file; check the path".to_owned(),
            ErrorKind::IsADirectory => "is a directory; name a file in it".to_owned(),
            _ => format!("cannot be read: {error}"),
        };
        FileError::new(path, None, problem)
    })?;
    if bytes.len() as u64 > FILE_BYTES {
        return Err(FileError::new(path, None, format!("is over the limit of {FILE_BYTES} bytes")));
    }
    decode(&bytes)
        .map_err(|line| FileError::new(path, Some(line), "is not UTF-8 or UTF-16 text; save it as UTF-8"))
}
