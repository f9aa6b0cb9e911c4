//! `longrun.v1` as a client sees it, from real processes.

/// Runs each flow on the Postgres cluster, and on `serve` with SQLite.
macro_rules! on_both {
    ($($flow:ident),* $(,)?) => {
        on_both!(@ cluster, Cluster, $($flow),*);
        on_both!(@ serve, Serve, $($flow),*);
    };
    (@ $module:ident, $shape:ident, $($flow:ident),*) => {
        mod $module {$(
            #[tokio::test]
            async fn $flow() {
                super::$flow(super::Shape::$shape).await;
            }
        )*}
    };
}

mod agents;
mod bad_input;
mod breakpoints;
mod busy;
mod cancel;
mod channels;
mod console;
mod deep;
mod deliveries;
mod effects;
mod files;
mod graphs;
mod history;
mod langgraph;
mod limits;
mod memory;
mod models;
mod operations;
mod protocols;
mod provider_limits;
mod requests;
mod retention;
mod runs;
mod schedules;
mod secrets;
mod skills;
mod steering;
mod subagents;
pub mod support;
mod teams;
mod telemetry;
mod text;
mod threads;
mod timers;
mod tools;
mod variants;
