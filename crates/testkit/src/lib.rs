//! What tests put around Longrun: a scripted model, tool servers, a receiver of webhooks, a Slack, private services
//! and a fault proxy.
//!
//! Internal and never published. Everything here listens on loopback only and stops when dropped.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod model;
pub mod node;
pub mod proxy;
pub mod receiver;
pub mod services;
pub mod slack;
pub mod tools;

use std::time::{Duration, Instant};

/// Polls for something that gives no signal.
pub async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
