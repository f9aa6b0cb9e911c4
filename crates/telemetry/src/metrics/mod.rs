//! One function for each thing that is measured.

mod cluster;
mod instruments;

use std::{sync::OnceLock, time::Duration};

use longrun_core::{
    id::{QueueName, TenantId},
    message::Usage,
    run::Status,
};
use opentelemetry::{
    KeyValue,
    metrics::{MeterProvider, UpDownCounter},
};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::{
    Resource,
    metrics::{MeterProviderBuilder, PeriodicReader, SdkMeterProvider},
};
use prometheus::{Registry, TextEncoder};

pub use self::cluster::{Queue, STATES, Survey, surveyed};
use self::instruments::Instruments;
use crate::labels::{MODEL, PROVIDER, QUEUE, TENANT, TOOL};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

static METRICS: OnceLock<Metrics> = OnceLock::new();

struct Metrics {
    provider: SdkMeterProvider,
    registry: Registry,
    instruments: Instruments,
    is_exported: bool,
}

impl Metrics {
    fn new(builder: MeterProviderBuilder, is_exported: bool) -> Self {
        let registry = Registry::new();
        let text = opentelemetry_prometheus::exporter().with_registry(registry.clone());
        // Building fails only if the registry has such a reader already.
        let text = text.without_target_info().scope_info_enabled(false).build();
        let provider = text.into_iter().fold(builder, MeterProviderBuilder::with_reader).build();
        let meter = provider.meter("longrun");
        cluster::observe(&meter);
        Self { instruments: Instruments::new(&meter), provider, registry, is_exported }
    }

    fn get() -> &'static Self {
        METRICS.get_or_init(|| Self::new(SdkMeterProvider::builder(), false))
    }
}

fn all() -> &'static Instruments {
    &Metrics::get().instruments
}

pub(crate) fn export(reader: PeriodicReader<MetricExporter>, resource: Resource) -> Result<(), String> {
    let builder = SdkMeterProvider::builder().with_reader(reader).with_resource(resource);
    METRICS.set(Metrics::new(builder, true)).map_err(|_| "telemetry must be started before all else".into())
}

pub(crate) fn finish() {
    if let Some(Err(error)) = METRICS.get().filter(|it| it.is_exported).map(|it| it.provider.shutdown()) {
        tracing::debug!(%error, "the last metrics were not sent");
    }
}

/// In the text format of Prometheus.
pub fn render() -> String {
    TextEncoder::new().encode_to_string(&Metrics::get().registry.gather()).unwrap_or_default()
}

/// Counts toward a gauge until it is dropped.
pub struct Counted {
    gauge: &'static UpDownCounter<i64>,
    amount: i64,
    label: Option<KeyValue>,
}

impl Counted {
    fn new(gauge: &'static UpDownCounter<i64>, amount: i64, label: Option<KeyValue>) -> Self {
        gauge.add(amount, label.as_slice());
        Self { gauge, amount, label }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.gauge.add(-self.amount, self.label.as_slice());
    }
}

pub fn slots(queue: &QueueName, slots: usize) -> Counted {
    let label = QUEUE.of(queue.as_str());
    all().slots_used.add(0, std::slice::from_ref(&label));
    Counted::new(&all().slots, slots.try_into().unwrap_or(i64::MAX), Some(label))
}

/// The result stands for the slot that the run takes.
pub fn claimed(queue: &QueueName, waited: Duration) -> Counted {
    let label = QUEUE.of(queue.as_str());
    all().queue_wait.record(waited.as_secs_f64(), std::slice::from_ref(&label));
    Counted::new(&all().slots_used, 1, Some(label))
}

/// Only an API reports watchers, and is known by that.
pub fn serving_api() {
    all().watchers.add(0, &[]);
}

pub fn watcher() -> Counted {
    Counted::new(&all().watchers, 1, None)
}

pub(crate) fn run_ended(tenant: &TenantId, status: Status, reason: &str, took: Duration) {
    let status = KeyValue::new("status", status.as_str());
    all().run_duration.record(took.as_secs_f64(), std::slice::from_ref(&status));
    all()
        .runs_ended
        .add(1, &[KeyValue::new("stop_reason", reason.to_owned()), status, TENANT.of(tenant.as_str())]);
}

/// A `provider/model`, as labels.
pub struct Model([KeyValue; 2]);

impl Model {
    pub fn new(name: &str) -> Self {
        let (provider, model) = name.split_once('/').unwrap_or((name, ""));
        Self([MODEL.of(model), PROVIDER.of(provider)])
    }

    pub fn first_token(&self, after: Duration) {
        all().first_token.record(after.as_secs_f64(), &self.0);
    }

    pub fn called(&self, took: Duration, error: Option<&'static str>) {
        all().model_duration.record(took.as_secs_f64(), &self.0);
        if let Some(kind) = error {
            all().provider_errors.add(1, &[KeyValue::new("error.type", kind), self.0[1].clone()]);
        }
    }

    pub fn charged(self, tenant: &TenantId, usage: Usage) {
        let ([model, provider], tenant) = (self.0, TENANT.of(tenant.as_str()));
        let mut labels = [model, provider, tenant, KeyValue::new("type", "")];
        if usage.cost > 0 {
            all().cost.add(usage.cost as f64 / 1e9, &labels[..3]);
        }
        let Usage { input, output, cache_read, cache_write, .. } = usage;
        let kinds =
            [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)];
        for (kind, tokens) in kinds.into_iter().filter(|(_, tokens)| *tokens > 0) {
            labels[3] = KeyValue::new("type", kind);
            // A provider can report any number, and the sum must not overflow.
            all().tokens.add(tokens.min(u32::MAX.into()), &labels);
        }
    }
}

pub fn tool_called(tool: &str, took: Duration, error: Option<&'static str>) {
    let tool = TOOL.of(tool);
    all().tool_duration.record(took.as_secs_f64(), std::slice::from_ref(&tool));
    if let Some(kind) = error {
        all().tool_errors.add(1, &[KeyValue::new("error.type", kind), tool]);
    }
}

pub fn taken_over(runs: usize) {
    all().takeovers.add(runs as u64, &[]);
}

pub fn fenced() {
    all().fenced_writes.add(1, &[]);
}

pub fn unknown_outcomes(calls: usize) {
    all().unknown_outcomes.add(calls as u64, &[]);
}

pub fn committed(took: Duration) {
    all().commit_duration.record(took.as_secs_f64(), &[]);
}

pub fn commits_sent(together: usize) {
    all().commit_batch_size.record(together as f64, &[]);
}

pub fn schedule_fired(late: Duration) {
    all().schedule_lateness.record(late.as_secs_f64(), &[]);
}
