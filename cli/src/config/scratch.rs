use std::path::Path;

use super::Config;

impl Config {
    /// The same providers, servers and sandboxes, for a Longrun that keeps all in `folder` and tells nobody of its
    /// runs. It lists what is kept, so that a new address cannot get in unnoticed.
    pub(crate) fn scratch(&self, folder: &Path) -> Self {
        Self {
            data_dir: Some(folder.to_owned()),
            default_model: self.default_model.clone(),
            providers: self.providers.clone(),
            models: self.models.clone(),
            mcp: self.mcp.clone(),
            extensions: self.extensions.clone(),
            sandbox: self.sandbox.clone(),
            document: self.document.clone(),
            ..Self::default()
        }
    }
}
