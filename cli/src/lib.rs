//! Runs LLM agents to the end, whatever dies on the way.
//!
//! [`Longrun`] puts the whole system inside your process, on SQLite or as a node of a cluster, with
//! your own [tools](tool), [models](model) and [rails](rail). [`Client`] talks to it, or to a server.
//!
//! ```no_run
//! use longrun::{
//!     AgentFile, Longrun, async_trait,
//!     tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
//!     v1::CreateRunRequest,
//! };
//!
//! struct Stock(ToolSpec);
//!
//! #[async_trait]
//! impl Tool for Stock {
//!     fn spec(&self) -> &ToolSpec {
//!         &self.0
//!     }
//!
//!     async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
//!         Ok(ToolOutput::text(format!("12 of {} are left", call.arguments["item"])))
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> longrun::Result<()> {
//!     let parameters = serde_json::json!({
//!         "type": "object",
//!         "properties": { "item": { "type": "string" } },
//!         "required": ["item"],
//!     });
//!     let stock = Stock(ToolSpec::new("stock", "Counts an item in the warehouse.", parameters));
//!     let longrun = Longrun::builder().data_dir("data").tool(stock).open().await?;
//!     longrun.start();
//!
//!     let client = longrun.client();
//!     client.apply(&AgentFile::parse("{ name: clerk, model: default, tools: [stock] }")?).await?;
//!     let run = client.run(CreateRunRequest::new("clerk", "How many lamps are left?")).outcome().await?;
//!     println!("{:?}: {}", run.status(), run.output);
//!
//!     longrun.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! # Cargo features
//!
//! All are on by default. With none, it is the runtime and its client, and binds no port.
//!
//! | Feature | Adds |
//! |---|---|
//! | `server` | `Longrun::listen`: gRPC, gRPC-Web, the HTTP routes and the probes |
//! | `channels` | Slack and the inbound webhook |
//! | `console` | The web console's files |
//! | `cli` | The `longrun` command |
//!
//! # Compatibility
//!
//! A later release may add fields to a struct that has `Default`, and variants to an enum. So end such a struct with
//! `..Default::default()`, and a `match` with `_`. Whatever this reference does not show is internal.

#![warn(missing_docs)]
// Some helpers are for the commands alone.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod client;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod commands;
mod config;
mod error;
mod files;
mod node;
pub mod plugin;
mod telemetry;

pub use async_trait::async_trait;
pub use longrun_proto::{json, v1, well_known};
pub use tonic::{Code, Status};

pub use self::{
    client::{Client, Paged, Rpc, Updates},
    config::Config,
    error::{Error, Result},
    files::{AgentFile, FileError, SkillFolder},
    node::{Builder, Longrun},
    telemetry::Telemetry,
};

/// What models and tools are told, and what they say.
pub mod message {
    pub use longrun_core::message::{Assistant, Image, Message, Opaque, Part, ToolCall, ToolResult};
}

/// The names that a [`RunInfo`](tool::RunInfo) holds. Each prints as text, and is parsed from it.
pub mod id {
    pub use longrun_core::{
        agent::Pinned,
        id::{AgentName, RunId, TenantId, ThreadId, UserId, Version},
    };
}

/// For a tool of your own: see [`Builder::tool`].
pub mod tool {
    pub use longrun_core::{JsonObject, budget::Budget, prompt::ToolSpec};
    pub use longrun_engine::tool::{Invocation, RunInfo, Tool, ToolError, ToolOutput};
}

/// For a model provider of your own: see [`Builder::model`].
pub mod model {
    pub use longrun_core::{
        frame::Channel,
        message::{Finish, Usage},
        prompt::{ModelChoice, ModelRequest, Parameters},
    };
    pub use longrun_engine::model::{Completion, Model, ModelError, ModelErrorKind, OnDelta};
}

/// For a rail of your own: see [`Builder::rail`].
pub mod rail {
    pub use longrun_core::run::{Stop, StopReason};
    pub use longrun_engine::rail::{
        Decision, Interrupted, Layer, Moment, Point, Question, Rail, Rewrite, Subject, Upcoming,
    };
}

/// rustls panics unless one provider is the default, and a program that embeds Longrun may link two.
fn install_crypto() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
