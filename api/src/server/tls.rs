//! TLS on the listener. Its files are read again when they change, so a certificate is renewed with no restart.

use std::{
    fs, io,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{Stream, StreamExt, future};
use longrun_core::invalid::Invalid;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::TlsSettings;

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 4096;

pub struct Tls {
    settings: TlsSettings,
    acceptor: TlsAcceptor,
    /// Of the files, as they were last read.
    modified: Vec<Option<SystemTime>>,
}

impl Tls {
    pub fn new(settings: TlsSettings) -> Result<Self, Invalid> {
        Ok(Self { modified: settings.modified(), acceptor: settings.read()?, settings })
    }

    /// Shakes hands with many at once, and leaves out those who fail.
    pub(crate) fn secure(
        mut self,
        incoming: impl Stream<Item = io::Result<TcpStream>>,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let shake = move |socket: io::Result<TcpStream>| {
            let shaking =
                socket.map(|socket| tokio::time::timeout(HANDSHAKE_WITHIN, self.current().accept(socket)));
            async {
                match shaking {
                    Ok(shaking) => shaking
                        .await
                        .ok()?
                        .inspect_err(|error| tracing::debug!(%error, "a handshake failed"))
                        .ok()
                        .map(Ok),
                    Err(error) => Some(Err(error)),
                }
            }
        };
        incoming.map(shake).buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(future::ready)
    }

    fn current(&mut self) -> &TlsAcceptor {
        let modified = self.settings.modified();
        if modified != self.modified {
            self.modified = modified;
            match self.settings.read() {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(why) => {
                    tracing::warn!(%why, "the changed TLS files cannot be used, so the old ones stay")
                }
            }
        }
        &self.acceptor
    }
}

impl TlsSettings {
    fn modified(&self) -> Vec<Option<SystemTime>> {
        let files = [&self.cert_file, &self.key_file].into_iter().chain(&self.client_ca_file);
        files.map(|file| fs::metadata(file).and_then(|it| it.modified()).ok()).collect()
    }

    fn read(&self) -> Result<TlsAcceptor, Invalid> {
        let key = PrivateKeyDer::from_pem_file(&self.key_file);
        let key = key
            .map_err(|error| Invalid::new("tls.key_file", format!("gives no private key in PEM: {error}")))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ServerConfig::builder_with_provider(Arc::clone(&provider)).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Invalid::new("tls", error.to_string()))?;
        let builder = match &self.client_ca_file {
            None => builder.with_no_client_auth(),
            Some(file) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("tls.client_ca_file", file)?);
                // Probes have no certificate. The guard refuses any call without one.
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
                    .allow_unauthenticated()
                    .build();
                builder.with_client_cert_verifier(
                    verifier.map_err(|error| Invalid::new("tls.client_ca_file", error.to_string()))?,
                )
            }
        };
        let config = builder.with_single_cert(certificates("tls.cert_file", &self.cert_file)?, key);
        let mut config = config.map_err(|error| {
            Invalid::new("tls.key_file", format!("does not go with the certificate: {error}"))
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn certificates(key: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(Invalid::new(key, "has no certificate in PEM")),
        read => read.map_err(|error| Invalid::new(key, format!("cannot be read: {error}"))),
    }
}
