//! A tool that a sandbox carries out.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use base64::{Engine, prelude::BASE64_STANDARD};
use longrun_core::{
    agent,
    files::{Handle, Manifest, Revision},
    message::{Image, Part},
    prompt::{Digest, ToolSpec},
};
use longrun_engine::{
    files::{FileError, FileStore, Recorded},
    mount::Mount,
    tool::{Invocation, Tool, ToolError, ToolOutput},
};
use serde_json::json;

use crate::{
    Sandbox, Unopened,
    exchange::{Broken, Exchange},
    wire::{Job, Outcome, outcome},
};

/// How long a pool may be away, as it is while it rolls.
const PATIENCE: Duration = Duration::from_secs(30);

/// What one agent's tools share.
pub(super) struct Bench {
    pub sandbox: Arc<dyn Sandbox>,
    pub store: Arc<dyn FileStore>,
    pub asked: agent::Sandbox,
    pub is_sealed: bool,
    pub mounts: Vec<Arc<dyn Mount>>,
}

pub(super) struct SandboxTool {
    pub spec: ToolSpec,
    pub bench: Arc<Bench>,
}

impl SandboxTool {
    fn job(&self, call: &Invocation, manifest: &Manifest, next: Revision) -> Job {
        let (Bench { asked, is_sealed, mounts, .. }, run) = (&*self.bench, &call.run);
        let digest = |of: serde_json::Value| Digest::of(of.to_string().as_bytes()).to_string();
        let mounted = digest(mounts.iter().map(|mount| json!([mount.name(), mount.version()])).collect());
        Job {
            copy: digest(json!([
                run.tenant,
                run.thread,
                run.thread_key,
                asked.profile(),
                asked.ignore,
                asked.setup
            ])),
            profile: asked.profile().to_owned(),
            sealed: *is_sealed,
            revision: format!("{}:{mounted}", manifest.revision.0),
            next_revision: format!("{}:{mounted}", next.0),
            ignore: asked.ignore.clone(),
            setup: asked.setup.clone(),
            read_only: asked.is_read_only(),
            tool: self.spec.name.clone(),
            arguments_json: json!(call.arguments).to_string(),
            // The rest is for storing its changes.
            timeout_ms: call.timeout.mul_f64(0.9).as_millis() as u64,
        }
    }
}

#[async_trait]
impl Tool for SandboxTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// A try without a committed result has changed no file.
    fn idempotent(&self) -> bool {
        self.bench.is_sealed || self.spec.name != "bash"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(3600)
    }

    fn uses_files(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let (bench, manifest, next) =
            (&*self.bench, call.files.clone().unwrap_or_default(), Revision::generate());
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let backoff = backoff
            .with_max_delay(Duration::from_secs(2))
            .without_max_times()
            .with_total_delay(Some(PATIENCE));
        let open = || bench.sandbox.open(self.job(&call, &manifest, next));
        // The causes name the operator's addresses, which the model has no business knowing.
        let session =
            open.retry(backoff).when(|error| matches!(error, Unopened::Away(_))).await.map_err(|error| {
                tracing::warn!(%error, "a sandbox takes no call");
                ToolError::NotSent(
                    "the sandbox cannot be reached; `longrun doctor` tells its operator why".into(),
                )
            })?;
        let exchange = Exchange {
            session,
            store: &*bench.store,
            call: &call,
            manifest: &manifest,
            mounts: &bench.mounts,
        };
        match exchange.carry_out(next).await {
            Ok((outcome, recorded)) => Ok(output(outcome, recorded)),
            Err(Broken::Files(FileError::Refused(why))) => {
                Ok(ToolOutput::error(format!("No file was changed: {why}.")))
            }
            Err(Broken::Files(error)) => {
                Err(ToolError::UnknownOutcome(format!("{error}, and no file was changed")))
            }
            Err(Broken::Sandbox(cause)) => {
                tracing::warn!(cause, "a sandbox broke off");
                Err(ToolError::UnknownOutcome("the sandbox broke off, and no file was changed".into()))
            }
        }
    }
}

fn output(Outcome { text, is_error, image, .. }: Outcome, recorded: Option<Recorded>) -> ToolOutput {
    let mut output = ToolOutput { is_error, files: recorded.map(Box::new), ..ToolOutput::text(text) };
    let Some(outcome::Image { path, media_type, content, width, height }) = image else { return output };
    let digest = Handle::of(&content);
    let seen = json!({ "media_type": media_type, "size": content.len(), "width": width, "height": height, "digest": digest });
    output.content.push(Part::Image(Image::Inline { media_type, base64: BASE64_STANDARD.encode(content) }));
    output.writing("viewed_images", json!({ path: seen }))
}
