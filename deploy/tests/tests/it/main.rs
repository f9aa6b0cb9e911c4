//! Tests of the chart, of what is in `deploy/`, and of operators' procedures. Never published.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod chart;
mod stack;
mod support;
