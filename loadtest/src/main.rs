//! Load and chaos against real Longrun processes, on loopback.
//!
//! Internal and never published. It knows Longrun only through its public surface: the binary, `longrun.v1` and LangGraph's routes.
//! Only seeding, the meters and the ledger of chaos know SQL.

mod bench;
mod binary;
mod chaos;
mod clock;
mod login;
mod scheduled;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Drives a private cluster through faults, then checks the seven promises, schedules, deliveries, limits and usage.
    Chaos(chaos::Options),
    /// Times a takeover after SIGKILL and after SIGSTOP, and a cancel, with default settings.
    Recovery(chaos::recovery::Options),
    #[command(flatten)]
    Bench(Box<bench::Command>),
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Chaos(options) => chaos::main(options),
        Command::Recovery(options) => chaos::recovery::main(options),
        Command::Bench(command) => bench::main(*command),
    }
}
