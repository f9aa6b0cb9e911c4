//! The benchmarks. Each returns one JSON object, which has `failed`.

pub mod agent3;
mod backlog;
pub mod fairness;
pub mod in_flight;
pub mod long_thread;
pub mod overload;
pub mod schedules;
pub mod watchers;
pub mod workspace;
