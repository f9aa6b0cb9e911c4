//! Throughput, latency and cost per run.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::value_parser;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::backlog;
use crate::bench::{
    client::AGENT,
    langgraph::{LangGraph, Loopback},
    load::{Driver, Load},
    meter::timeline::{Point, Timeline},
    model::{Model, Script},
    options::{Common, seconds},
    plot,
    report::{join, progress, round},
    rig::Rig,
    seed::{self, State},
    tally::Tally,
};

#[derive(clap::Args)]
pub struct Options {
    /// Clients, each of which starts a run when its last has ended.
    #[arg(long, default_value_t = 32, value_name = "N", value_parser = value_parser!(u32).range(1..=20_000))]
    pub(super) clients: u32,
    /// In place of clients, start this many runs a second, each timed from when it was due.
    #[arg(long, value_name = "N", conflicts_with = "clients", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// How long to start runs for.
    #[arg(long, default_value = "15", value_parser = seconds)]
    pub(super) seconds: Duration,
    /// Stop sooner, after this many runs.
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_runs: Option<u64>,
    /// The same load first, unmeasured.
    #[arg(long, default_value = "3", value_name = "SECONDS", value_parser = seconds)]
    pub(super) warm_up: Duration,
    #[arg(long, value_enum, default_value_t)]
    pub(super) profile: Profile,
    /// The step of the timeline [default: a second, or a 120th of the time if that is longer].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    interval: Option<Duration>,
    /// Plot the timeline and the latencies in this file.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Keep this many runs queued, and count the runs that finish meanwhile.
    #[arg(long, value_name = "RUNS", value_parser = value_parser!(u32).range(1..=10_000_000))]
    #[arg(conflicts_with_all = ["server", "embedded", "rate", "max_runs", "finished", "waiting"])]
    backlog: Option<u32>,
    /// Begin with this many finished runs.
    #[arg(long, value_name = "RUNS", value_parser = value_parser!(u32).range(1..=10_000_000))]
    #[arg(conflicts_with_all = ["server", "embedded"])]
    finished: Option<u32>,
    /// Begin with this many runs that wait for an approval.
    #[arg(long, value_name = "RUNS", value_parser = value_parser!(u32).range(1..=10_000_000))]
    #[arg(conflicts_with_all = ["server", "embedded"])]
    waiting: Option<u32>,
    /// Create each thread and stream each run over LangGraph's HTTP protocol, in place of gRPC.
    #[arg(long, conflicts_with_all = ["server", "guarded", "backlog"])]
    langgraph: bool,
    /// Do that against a server that already runs on loopback, with a mock model of its own. If repeated, runs take turns.
    #[arg(long, value_name = "URL", value_parser = Loopback::parse)]
    #[arg(conflicts_with_all = ["Private", "server", "profile", "backlog", "finished", "waiting"])]
    langgraph_url: Vec<Loopback>,
    /// The `assistant_id` of agent3 on that server.
    #[arg(long, default_value = AGENT, value_name = "ID", requires = "langgraph_url")]
    assistant: String,
}

#[derive(Clone, Copy, Default, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Profile {
    /// The model answers at once, and every run has a new thread.
    #[default]
    Instant,
    /// 300 ms before each reply, 50 tokens a second, 20 kB echoed by each tool call, threads of 20 turns.
    Realistic,
}

impl Profile {
    pub(super) fn script(self) -> Script {
        match self {
            Self::Instant => Script::default(),
            Self::Realistic => Script {
                first_token: Duration::from_millis(300),
                pace: Duration::from_millis(20),
                echo_bytes: Some(20_000),
            },
        }
    }

    fn turns_per_thread(self) -> u32 {
        match self {
            Self::Instant => 1,
            Self::Realistic => 20,
        }
    }
}

pub async fn run(options: Options, common: Common) -> anyhow::Result<Value> {
    ensure!(!options.seconds.is_zero(), "--seconds must be more than 0");
    ensure!(options.step() >= Duration::from_millis(50), "--interval must be at least 0.05");
    // A path that cannot be written should not be found out after a soak.
    options.plot(&[], &Tally::new()?)?;
    if let Some(queued) = options.backlog {
        return backlog::run(queued, &options, common).await;
    }
    if !options.langgraph_url.is_empty() {
        let driver = Driver::LangGraph(LangGraph::new(&options.langgraph_url, &options.assistant)?);
        return measure(&driver, None, &options).await;
    }
    let mut rig = Rig::start(common, options.profile.script()).await?;
    let mut seeded = None;
    for (state, count) in [(State::Finished, options.finished), (State::Waiting, options.waiting)] {
        if let Some(count) = count {
            seed::seed(&rig, state, count).await?;
            seeded = Some(seed::census(&rig).await?);
        }
    }
    let driver = if options.langgraph {
        let api = Loopback::parse(&rig.url).map_err(anyhow::Error::msg)?;
        Driver::LangGraph(LangGraph::new(&[api], AGENT)?)
    } else {
        Driver::Grpc(rig.client.clone())
    };
    let measured = measure(&driver, Some(&mut rig), &options).await?;
    Ok(join([measured, json!({"seeded": seeded}), rig.report().await?]))
}

/// Without a rig, the server's processes, database and model cannot be seen.
async fn measure(driver: &Driver, mut rig: Option<&mut Rig>, options: &Options) -> anyhow::Result<Value> {
    let load = Load {
        clients: options.clients,
        rate: options.rate,
        duration: options.seconds,
        max_runs: options.max_runs.unwrap_or(u64::MAX),
        turns_per_thread: options.profile.turns_per_thread(),
    };
    let (warm_up, tally) = (Arc::new(Mutex::new(Tally::new()?)), Arc::new(Mutex::new(Tally::new()?)));
    let bar = progress("warming up", 1);
    bar.tick();
    Load { duration: options.warm_up, ..load }.offer(driver, &warm_up).await;
    drop(bar);

    let mut usage = None;
    if let Some(rig) = rig.as_deref_mut() {
        usage = rig.usage().await?;
        rig.reset_statements().await?;
    }
    let rig = rig.as_deref();
    let (processes, model) = (rig.map(Rig::processes).unwrap_or_default(), rig.map(|rig| &rig.model));
    let (before, calls, began) = (processes.read().await?, model.map_or(0, Model::calls), Instant::now());
    let timeline = Timeline { processes: &processes, every: options.step(), duration: options.seconds };
    let timeline = timeline.record(load.offer(driver, &tally), || tally.lock().done()).await?;
    let (elapsed, after) = (began.elapsed().as_secs_f64(), processes.read().await?);

    let mut tally = std::mem::replace(&mut *tally.lock(), Tally::new()?);
    let made = tally.done() + tally.failures.total();
    tally.failures.add_warm_up(&warm_up.lock().failures);
    options.plot(&timeline, &tally)?;
    let calls = model.map(|model| f64::from(model.calls().wrapping_sub(calls)));
    let protocol = match driver {
        Driver::Grpc(_) => "grpc",
        Driver::LangGraph(_) => "langgraph",
    };
    let stored = match rig {
        Some(rig) => rig.stored("stored_per_run", usage.as_ref(), made).await?,
        None => Value::Null,
    };
    Ok(join([
        json!({"runs_per_s": round(tally.done() as f64 / elapsed), "runs": tally.done()}),
        tally.failures.report(),
        json!({
            "seconds": round(elapsed),
            "clients": options.rate.is_none().then_some(options.clients),
            "rate": options.rate,
            "profile": options.profile,
            "protocol": protocol,
            "first_token_ms": tally.first_token.report(),
            "end_ms": tally.end.report(),
            "model_calls_per_run": calls.map(|calls| round(calls / made.max(1) as f64)),
            "cpu_ms_per_run": after.cpu_ms_per(made, &before),
            "rss_mb": after.rss_mb,
        }),
        stored,
        json!({"timeline": timeline}),
    ]))
}

impl Options {
    pub(super) fn step(&self) -> Duration {
        self.interval.unwrap_or_else(|| (self.seconds / 120).max(Duration::from_secs(1)))
    }

    pub(super) fn plot(&self, timeline: &[Point], tally: &Tally) -> anyhow::Result<()> {
        let Some(file) = &self.svg else { return Ok(()) };
        fs::write(file, plot::svg(timeline, tally)?)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}
