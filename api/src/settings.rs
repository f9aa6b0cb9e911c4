//! The API's sections of the configuration.

use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use longrun_core::{invalid::Invalid, limits};
use serde::Deserialize;

use crate::access;

/// The `api` section of the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiSettings {
    /// How often the database is asked about watched runs, in case Redis lost word of them.
    #[serde(with = "humantime_serde")]
    pub watch_poll: Duration,
    /// The origins whose web pages may call the API.
    pub cors_origins: Vec<String>,
    /// Of one file.
    pub max_upload: ByteSize,
    /// For all the uploads under way at one node, which wait on its disk.
    pub upload_space: ByteSize,
}

impl ApiSettings {
    pub fn check(&self) -> Result<(), Invalid> {
        limits::check_duration("api.watch_poll", self.watch_poll)?;
        if self.upload_space < self.max_upload {
            return Err(Invalid::new(
                "api.upload_space",
                format!("is {}, and must be at least `api.max_upload`", self.upload_space),
            ));
        }
        self.cors_origins.iter().enumerate().try_for_each(|(index, origin)| {
            access::check_origin(origin)
                .map_err(|why| Invalid::new(format!("api.cors_origins[{index}]"), why))
        })
    }
}

impl Default for ApiSettings {
    fn default() -> Self {
        Self {
            watch_poll: Duration::from_millis(500),
            cors_origins: Vec::new(),
            max_upload: ByteSize::mib(512),
            upload_space: ByteSize::gib(4),
        }
    }
}

/// The `tls` section of the configuration. All files are PEM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// Calls need a certificate that one of these has signed.
    pub client_ca_file: Option<PathBuf>,
}
