#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod agents;
mod archives;
mod built_in;
mod calendars;
mod codec;
mod ending;
mod fairness;
mod files;
mod folds;
mod formulas;
mod generate;
mod graphs;
mod hosts;
mod limits;
mod merging;
mod planning;
mod reducers;
mod reference;
mod schemas;
mod secrets;
mod tenancy;
mod watch;
