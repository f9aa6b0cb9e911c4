//! The agent loop, the graph runner, the plugin kernel, and the ports through which they reach the world.
//!
//! Internal, but for the types that `longrun` re-exports: a change to those is a change to its API.
//!
//! The loop builds a request from the log, calls the model, runs the tools, and repeats. A graph runs
//! nodes in super-steps, each in a scope of its own. Neither keeps a place of its own: each turn asks the
//! fold what comes next, so resuming is the same as going on.
//!
//! Invariants:
//! - Commit, then act. A model sees only what is committed, and a tool starts only after its intent is.
//! - A result is committed before anything else is waited for.
//! - All the scopes of a run are polled by one task, so what is staged without an `await` between is
//!   committed together.
//! - One call at a time has the thread's files, from before it reads them until its change is staged.
//! - It knows no SQL, bus or gRPC: a worker supplies the [`journal::Journal`].

mod aside;
mod attempt;
mod call_ids;
mod calls;
pub mod catalog;
mod execution;
pub mod files;
mod graph;
pub mod journal;
pub mod kit;
pub mod model;
pub mod mount;
mod pause;
pub mod plugin;
pub mod rail;
mod react;
mod run;
pub mod tool;
mod toolbox;
pub mod witness;
mod writer;

pub use self::{
    execution::{Execution, Exit},
    graph::Graphs,
    kit::Program,
    react::React,
    run::{Assignment, execute},
};
