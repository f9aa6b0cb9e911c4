//! The command line. Role commands assemble a [`Longrun`](crate::Longrun); all others use a
//! [`Client`](crate::Client), and differ little between a server and this process.

mod access;
mod agents;
mod bulk;
mod chat;
mod deliveries;
mod doctor;
mod exit;
mod files;
mod filter;
mod follow;
mod init;
mod logging;
mod memory;
mod operations;
mod output;
mod replay;
mod requests;
mod rerun;
mod retention;
mod roles;
mod run;
mod runs;
mod schedules;
mod schema;
mod session;
mod settings;
mod signals;
mod silence;
mod skills;
mod template;
mod threads;
mod usage;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use longrun_telemetry::Signals;

use self::{
    exit::{Exit, Failure, Outcome},
    output::Output,
    roles::Role,
    session::Session,
};
use crate::Telemetry;

const EXIT_STATUSES: &str = "Exit status: 0 done, 1 failed, timed out or refused, 2 wrong usage or \
    configuration, 3 the run waits for a person, 4 cancelled.";

/// Runs LLM agents to the end, whatever dies on the way.
#[derive(Parser)]
#[command(name = "longrun", version, after_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Any,
    /// Print protobuf JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(flatten)]
    settings: settings::Settings,
}

#[derive(Subcommand)]
enum Any {
    /// Write a configuration, an agent and a test to start from
    Init(init::Init),
    #[command(flatten)]
    Configured(Box<Command>),
    /// Print the JSON Schema of a file format, for an editor
    Schema {
        #[arg(value_enum)]
        format: schema::Format,
    },
    /// Print a script that completes commands and flags in a shell
    Completions {
        #[arg(value_enum)]
        shell: Shell,
    },
}

// Those that read the configuration. A doc comment would become the help of `longrun`.
#[derive(Subcommand)]
enum Command {
    /// Run an agent and show its answer
    Run(Box<run::Run>),
    /// Talk with an agent in the terminal
    Chat(Box<chat::Chat>),
    /// Watch, control and list runs
    #[command(subcommand)]
    Runs(Box<runs::Runs>),
    /// Read, change, fork and move conversations
    #[command(subcommand)]
    Threads(threads::Threads),
    /// List and download the files of a thread
    #[command(subcommand)]
    Files(files::Files),
    /// Apply agents and manage their versions
    #[command(subcommand)]
    Agents(agents::Agents),
    /// Apply skills and manage their versions
    #[command(subcommand)]
    Skills(skills::Skills),
    /// Start runs at set times
    #[command(subcommand)]
    Schedules(Box<schedules::Schedules>),
    /// Read, search and change what is remembered across threads
    Memory(Box<memory::Memory>),
    /// List and repeat webhooks and messages to the exchange
    #[command(subcommand)]
    Deliveries(deliveries::Deliveries),
    /// Show or set how long idle threads are kept
    #[command(subcommand)]
    Retention(retention::Retention),
    /// Erase an end user
    #[command(subcommand)]
    Users(retention::Users),
    /// Make, list and revoke API keys
    #[command(subcommand)]
    Keys(access::Keys),
    /// Say who the server takes you to be
    Whoami,
    /// List who approved, cancelled or changed what, newest first
    Audit(access::Audit),
    /// Report tokens and cost
    Usage(usage::Usage),
    /// Park the runs of a tenant, an agent or a tool at their next commit
    Pause(operations::Pause),
    /// Lift a pause
    Resume(operations::Target),
    /// List the pauses in force
    Pauses(operations::Pauses),
    /// List and drain workers
    #[command(subcommand)]
    Workers(operations::Workers),
    /// Check the database, Redis, RabbitMQ, the object store, providers, tool servers and sandboxes
    Doctor,
    /// Be the API, a worker and a scheduler in one process
    Serve,
    /// Serve the API
    Api,
    /// Execute runs
    Worker,
    /// Recover orphaned runs, fire schedules, send deliveries and apply retention
    Scheduler,
    /// Run agents' commands for workers, with no access to anything else
    Sandbox,
    /// Bring the database's schema up to date
    Migrate,
}

/// Carries out the command that this process was started with.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Failure::Io).and_then(|runtime| {
        let outcome = runtime.block_on(execute(arguments));
        // All that matters has been joined. A name lookup that hangs must not hold the process.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(Failure::report).into()
}

async fn execute(Arguments { command, json, settings }: Arguments) -> Outcome {
    let out = Output::new(json);
    let command = match command {
        Any::Init(init) => return init.execute(out),
        Any::Schema { format } => return format.execute(out),
        Any::Completions { shell } => return completions(shell, out),
        Any::Configured(command) => *command,
    };
    let is_role = matches!(
        command,
        Command::Serve
            | Command::Api
            | Command::Worker
            | Command::Scheduler
            | Command::Sandbox
            | Command::Migrate
    );
    logging::install(!is_role)?;
    let mut session = Session::new(settings.resolve()?, out);
    // A short command has no metrics worth the wait for a collector, and a server's client has no spans.
    let telemetry = match command {
        Command::Serve | Command::Api | Command::Worker | Command::Scheduler | Command::Sandbox => {
            Some(Signals::TracesAndMetrics)
        }
        Command::Run(_) | Command::Chat(_) | Command::Runs(_) if session.is_embedded() => {
            Some(Signals::Traces)
        }
        _ => None,
    };
    let telemetry = telemetry.map(Telemetry::start).transpose()?;
    let outcome = match command {
        Command::Run(run) => run.execute(&mut session).await,
        Command::Chat(chat) => chat.execute(&mut session).await,
        Command::Runs(runs) => runs.execute(&mut session).await,
        Command::Threads(threads) => threads.execute(&mut session).await,
        Command::Files(files) => files.execute(&mut session).await,
        Command::Agents(agents) => agents.execute(&mut session).await,
        Command::Skills(skills) => skills.execute(&mut session).await,
        Command::Schedules(command) => command.execute(&mut session).await,
        Command::Memory(command) => command.execute(&mut session).await,
        Command::Deliveries(command) => command.execute(&mut session).await,
        Command::Retention(command) => command.execute(&mut session).await,
        Command::Users(command) => command.execute(&mut session).await,
        Command::Keys(command) => command.execute(&mut session).await,
        Command::Whoami => access::whoami(&mut session).await,
        Command::Audit(command) => command.execute(&mut session).await,
        Command::Usage(command) => command.execute(&mut session).await,
        Command::Pause(command) => command.execute(&mut session).await,
        Command::Resume(target) => target.resume(&mut session).await,
        Command::Pauses(command) => command.execute(&mut session).await,
        Command::Workers(command) => command.execute(&mut session).await,
        Command::Doctor => doctor::execute(&session).await,
        Command::Serve => roles::serve(Role::All, &session.config).await,
        Command::Api => roles::serve(Role::Api, &session.config).await,
        Command::Worker => roles::serve(Role::Worker, &session.config).await,
        Command::Scheduler => roles::serve(Role::Scheduler, &session.config).await,
        Command::Sandbox => roles::sandbox(&session.config).await,
        Command::Migrate => roles::migrate(&session.config).await,
    };
    session.close().await;
    if let Some(telemetry) = telemetry {
        telemetry.shutdown().await;
    }
    outcome
}

fn completions(shell: Shell, out: Output) -> Outcome {
    // The generator panics when it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "longrun", &mut script);
    out.document(&String::from_utf8_lossy(&script))?;
    DONE
}

/// A command that has nothing more to report.
const DONE: Outcome = Ok(Exit::Done);

#[cfg(test)]
#[test]
fn no_two_arguments_clash() {
    Arguments::command().debug_assert();
}
