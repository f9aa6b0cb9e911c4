//! Chat services that start runs and are told their answers: Slack, and a signed webhook.
//!
//! Internal: this crate has no stable API.
//!
//! A [`Service`] knows one service's wire format and nothing of the store. The API admits what it reads, and the
//! scheduler sends what it writes. Neither keeps anything in memory: every id is derived from the message.

#![cfg_attr(not(feature = "services"), allow(dead_code, unused_imports))]

mod channel;
mod inbound;
mod outbound;
mod settings;
#[cfg(feature = "services")]
mod slack;
#[cfg(feature = "services")]
mod webhook;

use async_trait::async_trait;
use http::{HeaderMap, StatusCode};
use longrun_core::checkup::Finding;
use longrun_egress::webhook::Setback;
use serde_json::Value;

pub use self::{
    channel::{Channel, Channels},
    inbound::{Decision, Inbound, Message, Post, Receipt, Refusal, Rejection, Ticket},
    outbound::{News, Outgoing},
    settings::ChannelSettings,
};

#[async_trait]
pub trait Service: Send + Sync {
    /// Checks a post's signature and age, and only then reads it.
    fn read(&self, headers: &HeaderMap, body: &[u8]) -> Result<Post, Rejection>;

    /// Whether a refusal is shown to the person. It then holds for every copy of their message. Otherwise it is in
    /// the HTTP response, and the message may be sent again.
    fn shows_refusals(&self) -> bool;

    /// Makes known what became of a post, and returns the HTTP response.
    async fn acknowledge(&self, origin: &Value, receipt: &Receipt) -> (StatusCode, Value);

    /// The messages that tell something, in order. They must be the same each time, as a retry skips those sent.
    fn write(&self, outgoing: &Outgoing<'_>) -> Vec<Value>;

    /// Sends one of them. `id` is its delivery's.
    async fn send(&self, id: &str, part: &Value) -> Result<(), Setback>;

    /// For `longrun doctor`. It posts nothing.
    async fn examine(&self) -> Finding;
}
