//! Logs go to standard error, filtered by `LONGRUN_LOG` or `RUST_LOG`, as text or as JSON.

use std::{
    env,
    io::{self, IsTerminal},
};

use tracing::Level;
use tracing_subscriber::{
    EnvFilter, Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use super::{Failure, Outcome, output::held::Log};

/// Supervisors wait for the lines of this target, so only a filter that names it turns them off.
pub(super) const LIFECYCLE: &str = "longrun::lifecycle";

/// Below warnings these print whole messages or headers, and so secrets.
const INDISCREET: [&str; 2] = ["rmcp", "opentelemetry"];

pub(super) fn install(is_client: bool) -> Outcome<()> {
    let given = |name| Some((name, env::var(name).ok().filter(|value| !value.trim().is_empty())?));
    let default = if is_client { "error,longrun::client=warn" } else { "warn,longrun=info" };
    let (name, filter) = given("LONGRUN_LOG").or_else(|| given("RUST_LOG")).unwrap_or(("", default.into()));
    // `rmcp` repeats in its own words what a run or the doctor reports.
    let filter = EnvFilter::try_new(format!("{LIFECYCLE}=info,longrun::run=error,rmcp=off,{filter}"))
        .map_err(|error| {
            Failure::usage(format!("{name}: {error}; write a level such as `debug`, or `longrun=debug,warn`"))
        })?;
    // Each would report a closed standard error on standard error, and panic.
    let lines = match given("LONGRUN_LOG_FORMAT").map(|(_, format)| format.trim().to_lowercase()).as_deref() {
        None | Some("text") => {
            let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none();
            let text = tracing_subscriber::fmt::layer()
                .with_writer(|| Log)
                .with_ansi(colour)
                .log_internal_errors(false);
            if is_client && name.is_empty() {
                text.without_time().with_target(false).boxed()
            } else {
                text.boxed()
            }
        }
        Some("json") => json_subscriber::layer()
            .with_writer(|| Log)
            .log_internal_errors(false)
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .flatten_span_list_on_top_level(true)
            .boxed(),
        Some(_) => return Err(Failure::usage("LONGRUN_LOG_FORMAT must be text or json")),
    };
    let discreet = filter_fn(|it| {
        *it.level() <= Level::WARN || !INDISCREET.iter().any(|name| it.target().starts_with(name))
    });
    tracing_subscriber::registry().with(lines).with(filter).with(discreet).init();
    Ok(())
}
