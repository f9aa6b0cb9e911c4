//! Tries out all that a node with these settings would need, each by itself and all at once.

use std::{path::Path, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use longrun_core::checkup::Finding;
use longrun_engine::{plugin::Plugin, tool::ToolServer};
use longrun_tools::{Extension, McpServer};
use rustix::fs::{Access, access};

use super::{database, parts};
use crate::{Config, Result};

/// Longer than the object store's retries. A tool server has its own `connect_timeout`.
const PATIENCE: Duration = Duration::from_secs(30);

/// Each finding comes with the name of what it is about. An error is a mistake in the settings.
pub(crate) async fn examine(config: &Config) -> Result<Vec<(String, Finding)>> {
    crate::install_crypto();
    let (providers, blobs, bus) = (parts::configured_providers(config)?, parts::blobs(config)?, config.bus());
    let in_data_dir = || format!("sqlite:{}", config.data_dir().join(longrun_store::SQLITE_FILE).display());
    let url = config.database_url.clone().unwrap_or_else(in_data_dir);
    let file = url.strip_prefix("sqlite:").map(|path| Path::new(path.strip_prefix("//").unwrap_or(path)));
    let (is_cluster, unborn) = (file.is_none(), file.filter(|file| !file.exists()));
    let absent = |effect: &str, variable: &str| match is_cluster {
        true => Finding::doubtful(format!("none, so {effect}"), format!("set {variable}")),
        false => Finding::good("none, and none is needed on SQLite"),
    };

    let sandboxes = parts::sandboxes(config)?;
    let channels = config.channels.open(PATIENCE / 2).map_err(|invalid| config.blame(invalid))?;
    let mut checks: Vec<(String, BoxFuture<'_, Finding>)> = Vec::new();
    let store = async {
        match unborn {
            Some(file) => could_create(file),
            None => longrun_store::examine(&url).await,
        }
    };
    checks.push(("database".into(), bounded(store.map(|found| found.at(&database::name(config))))));
    let redis = longrun_bus::examine_redis(&bus).map(|found| {
        found.unwrap_or_else(|| absent("tokens are not streamed between nodes", "LONGRUN_REDIS_URL"))
    });
    checks.push(("redis".into(), bounded(redis)));
    let amqp = longrun_bus::examine_amqp(&bus).map(|found| {
        found.unwrap_or_else(|| Finding::good("none, so workers are woken through Redis, or poll"))
    });
    checks.push(("rabbitmq".into(), bounded(amqp)));
    let objects = async {
        match (&blobs, unborn) {
            (_, Some(file)) if config.blob_url.is_none() => could_create(file),
            (Some(blobs), _) => blobs.examine().await,
            (None, _) => absent("files and large outputs cannot be stored", "LONGRUN_BLOB_URL"),
        }
    };
    checks.push(("object store".into(), bounded(objects)));
    checks.extend(
        providers.wanted().map(|name| (format!("provider {name}"), bounded(providers.examine(name)))),
    );
    if providers.wanted().next().is_none() {
        let none = Finding::doubtful(
            "none has a key or an address",
            "set OPENAI_API_KEY or the like, or add `providers`",
        );
        checks.push(("provider".into(), std::future::ready(none).boxed()));
    }
    if let Err(problem) = longrun_telemetry::check_variables() {
        checks.push(("telemetry".into(), std::future::ready(Finding::bad(problem, "")).boxed()));
    }
    for (name, settings) in &config.mcp {
        let server = McpServer::new(name, settings.clone()).map_err(|invalid| config.blame(invalid))?;
        let check = async move {
            let found =
                list(&server, format!("check `mcp.{name}` in longrun.yaml, and that the server runs")).await;
            server.shutdown().await;
            found
        };
        checks.push((format!("mcp {name}"), check.boxed()));
    }
    for (name, settings) in &config.extensions {
        let server = Extension::new(name, settings.clone()).map_err(|invalid| config.blame(invalid))?;
        let check = async move {
            let found =
                list(&server, format!("check `extensions.{name}` in longrun.yaml, and that it runs")).await;
            server.shutdown().await;
            found
        };
        checks.push((format!("extension {name}"), check.boxed()));
    }
    for name in config.sandbox.profile_names() {
        checks.push((format!("sandbox {name}"), bounded(sandboxes.examine(name))));
    }
    for channel in channels.all() {
        checks.push((format!("channel {}", channel.name), bounded(channel.service.examine())));
    }
    let findings = join_all(checks.into_iter().map(|(name, check)| check.map(|found| (name, found)))).await;
    sandboxes.dispose().await;
    Ok(findings)
}

/// For a file that is yet to be made, and that a check must not make.
fn could_create(file: &Path) -> Finding {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let folder = file.ancestors().find(|it| it.exists()).unwrap_or(&file);
    match folder.is_dir() && access(folder, Access::WRITE_OK).is_ok() {
        true => Finding::good("nothing is stored yet"),
        false => Finding::bad(
            format!("{} is no folder that this user may write to", folder.display()),
            "set LONGRUN_DATA_DIR",
        ),
    }
}

async fn list(server: &dyn ToolServer, remedy: String) -> Finding {
    match server.tools().await {
        Ok(tools) => {
            Finding::good(format!("{} tool{}", tools.len(), if tools.len() == 1 { "" } else { "s" }))
        }
        Err(problem) => Finding::bad(problem, remedy),
    }
}

fn bounded<'a>(check: impl Future<Output = Finding> + Send + 'a) -> BoxFuture<'a, Finding> {
    let silent = |_| {
        Finding::bad(format!("no answer within {PATIENCE:?}"), "check its address, and any firewall between")
    };
    tokio::time::timeout(PATIENCE, check).map(move |found| found.unwrap_or_else(silent)).boxed()
}
