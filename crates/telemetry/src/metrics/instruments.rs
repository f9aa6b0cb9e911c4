//! The name, unit and meaning of each thing that a process counts for itself.

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter, UpDownCounter},
};

const SHORT: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0];
const CALLS: &[f64] = &[0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const LONG: &[f64] = &[
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 21600.0,
    86400.0,
];
const SIZES: &[f64] = &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];

pub(super) struct Instruments {
    pub slots: UpDownCounter<i64>,
    pub slots_used: UpDownCounter<i64>,
    pub watchers: UpDownCounter<i64>,
    pub queue_wait: Histogram<f64>,
    pub run_duration: Histogram<f64>,
    pub runs_ended: Counter<u64>,
    pub first_token: Histogram<f64>,
    pub model_duration: Histogram<f64>,
    pub tokens: Counter<u64>,
    pub cost: Counter<f64>,
    pub provider_errors: Counter<u64>,
    pub tool_duration: Histogram<f64>,
    pub tool_errors: Counter<u64>,
    pub takeovers: Counter<u64>,
    pub fenced_writes: Counter<u64>,
    pub unknown_outcomes: Counter<u64>,
    pub commit_duration: Histogram<f64>,
    pub commit_batch_size: Histogram<f64>,
    pub schedule_lateness: Histogram<f64>,
}

impl Instruments {
    pub fn new(meter: &Meter) -> Self {
        let level = |name, help| meter.i64_up_down_counter(name).with_description(help).build();
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        // Or a rate would miss the first event.
        let from_zero = |name, help| {
            let counter = counter(name, help);
            counter.add(0, &[]);
            counter
        };
        let histogram = |name, help, bounds: &[f64]| {
            meter.f64_histogram(name).with_description(help).with_boundaries(bounds.into())
        };
        let seconds = |name, help, bounds| histogram(name, help, bounds).with_unit("s").build();
        level("longrun.build.info", "Always 1")
            .add(1, &[KeyValue::new("version", env!("CARGO_PKG_VERSION"))]);
        Self {
            watchers: level("longrun.watchers", "Runs that open streams follow"),
            slots: level("longrun.worker.slots", "Runs that this worker may drive at once"),
            slots_used: level("longrun.worker.slots_used", "Runs that it drives"),
            queue_wait: seconds("longrun.queue.wait", "From being ready to being claimed", LONG),
            run_duration: seconds("longrun.run.duration", "From admission to the end, waits included", LONG),
            runs_ended: counter("longrun.runs.ended", "Runs that this process ended"),
            first_token: seconds(
                "longrun.model_call.time_to_first_token",
                "From a model request to its first text",
                CALLS,
            ),
            model_duration: seconds("longrun.model_call.duration", "One attempt at a model call", CALLS),
            tokens: counter("longrun.tokens", "Tokens of committed model calls"),
            cost: meter
                .f64_counter("longrun.cost")
                .with_description("Their cost, by the operator's prices")
                .build(),
            provider_errors: counter("longrun.model_call.errors", "Failed attempts at model calls"),
            tool_duration: seconds("longrun.tool_call.duration", "One try of a tool call", CALLS),
            tool_errors: counter("longrun.tool_call.errors", "Tries that failed or returned an error"),
            takeovers: from_zero("longrun.takeovers", "Runs taken from dead workers"),
            fenced_writes: from_zero(
                "longrun.fenced_writes",
                "Commits refused because the run had another owner",
            ),
            unknown_outcomes: from_zero(
                "longrun.tool_call.unknown_outcomes",
                "Tool calls that may or may not have taken effect",
            ),
            commit_duration: seconds(
                "longrun.commit.duration",
                "One commit, its wait for a batch included",
                SHORT,
            ),
            commit_batch_size: histogram("longrun.commit.batch_size", "Commits sent together", SIZES).build(),
            schedule_lateness: seconds(
                "longrun.schedule.lateness",
                "From when a schedule was to fire to its firing",
                LONG,
            ),
        }
    }
}
