//! The gauges of the whole cluster, which a scheduler reads from the database.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use longrun_core::id::QueueName;
use opentelemetry::{KeyValue, metrics::Meter};
use parking_lot::Mutex;

use crate::labels::QUEUE;

/// Of runs that no free worker would take.
pub const STATES: [&str; 6] = ["running", "waiting", "behind", "delayed", "limited", "paused"];

static LATEST: Mutex<Option<Survey<Arc<str>>>> = Mutex::new(None);

#[derive(Clone, Debug, Default)]
pub struct Survey<Q = QueueName> {
    pub queues: BTreeMap<Q, Queue>,
    pub pending_deliveries: i64,
    pub failed_deliveries: i64,
    pub pauses: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub ready: i64,
    pub oldest: Duration,
    /// In the order of [`STATES`].
    pub others: [i64; STATES.len()],
    pub workers: i64,
}

/// With `None` the gauges are absent, which is truer than their last values.
pub fn surveyed(survey: Option<Survey>) {
    *LATEST.lock() = survey.map(|Survey { queues: found, pending_deliveries, failed_deliveries, pauses }| {
        QUEUE.name(QueueName::default().as_str());
        let mut queues = BTreeMap::from_iter(QUEUE.known().into_iter().map(|name| (name, Queue::default())));
        for (name, queue) in found {
            // Only the operator gives a queue workers, and an autoscaler must find it whatever users have named.
            let bounded = QUEUE.name(name.as_str());
            let sum =
                queues.entry(if queue.workers > 0 { name.as_str().into() } else { bounded }).or_default();
            sum.others.iter_mut().zip(queue.others).for_each(|(sum, runs)| *sum += runs);
            (sum.ready, sum.oldest, sum.workers) =
                (sum.ready + queue.ready, sum.oldest.max(queue.oldest), queue.workers);
        }
        Survey { queues, pending_deliveries, failed_deliveries, pauses }
    });
}

type Report<'a> = &'a dyn Fn(f64, &[KeyValue]);

pub(super) fn observe(meter: &Meter) {
    let gauge = |name, unit, help, read: fn(&Survey<Arc<str>>, Report<'_>)| {
        let gauge = meter.f64_observable_gauge(name).with_unit(unit).with_description(help);
        let gauge = gauge.with_callback(move |observer| {
            LATEST
                .lock()
                .iter()
                .for_each(|survey| read(survey, &|value, labels| observer.observe(value, labels)));
        });
        gauge.build();
    };
    gauge("longrun.queue.depth", "", "Runs that are ready for a worker", |survey, report| {
        queues(survey).for_each(|(name, queue)| report(queue.ready as f64, &[name]));
    });
    gauge("longrun.queue.oldest_age", "s", "How long the first of them has been ready", |survey, report| {
        queues(survey).for_each(|(name, queue)| report(queue.oldest.as_secs_f64(), &[name]));
    });
    gauge("longrun.active_runs", "", "The other runs that have not ended", |survey, report| {
        for (name, queue) in queues(survey) {
            for (state, runs) in STATES.into_iter().zip(queue.others) {
                report(runs as f64, &[name.clone(), KeyValue::new("state", state)]);
            }
        }
    });
    gauge("longrun.workers", "", "Live workers that take runs", |survey, report| {
        queues(survey).for_each(|(name, queue)| report(queue.workers as f64, &[name]));
    });
    gauge("longrun.deliveries.backlog", "", "Deliveries that have not been made", |survey, report| {
        report(survey.pending_deliveries as f64, &[KeyValue::new("status", "pending")]);
        report(survey.failed_deliveries as f64, &[KeyValue::new("status", "failed")]);
    });
    gauge("longrun.pauses", "", "Pauses in force", |survey, report| report(survey.pauses as f64, &[]));
}

fn queues(survey: &Survey<Arc<str>>) -> impl Iterator<Item = (KeyValue, &Queue)> {
    survey.queues.iter().map(|(name, queue)| (KeyValue::new("queue", Arc::clone(name)), queue))
}
