//! Files that a plugin shows to an agent's sandbox, which cannot change them.

use async_trait::async_trait;
use bytes::Bytes;

use crate::tool::RunInfo;

/// A folder under `/skills`.
#[async_trait]
pub trait Mount: Send + Sync {
    /// The folder's name.
    fn name(&self) -> &str;

    /// Within a tenant, it differs whenever the content does.
    fn version(&self) -> String;

    /// Asked only when a sandbox lacks this version. The error is for the model.
    async fn files(&self, run: &RunInfo) -> Result<Vec<MountedFile>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountedFile {
    /// Within the folder, with `/` between its parts.
    pub path: String,
    pub is_executable: bool,
    pub content: Bytes,
}
