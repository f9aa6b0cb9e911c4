//! Offers runs: from clients in a closed loop, or at a fixed rate.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{
    client::{Client, new_id},
    langgraph::LangGraph,
    tally::Tally,
};

/// Past this a fixed-rate run starts late, and the delay counts against it.
const MOST_IN_FLIGHT: usize = 20_000;
/// A run that cannot start this long after the last was due is given up.
const MOST_OVERTIME: Duration = Duration::from_secs(10);
/// Keeps a client from spinning on a server that refuses it.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Load {
    pub clients: u32,
    /// Runs a second. With it, `clients` counts for nothing.
    pub rate: Option<u32>,
    pub duration: Duration,
    pub max_runs: u64,
    pub turns_per_thread: u32,
}

/// The protocol that runs are submitted and watched over.
#[derive(Clone)]
pub enum Driver {
    Grpc(Client),
    LangGraph(LangGraph),
}

struct Shared {
    driver: Driver,
    tally: Arc<Mutex<Tally>>,
    started: AtomicU64,
    turns_per_thread: u32,
    /// Threads that have turns left, with how many they have had.
    idle_threads: Mutex<Vec<(String, u32)>>,
}

impl Load {
    /// Returns once every run that it started has ended.
    pub async fn offer(self, driver: &Driver, tally: &Arc<Mutex<Tally>>) {
        let shared = Arc::new(Shared {
            driver: driver.clone(),
            tally: tally.clone(),
            started: AtomicU64::new(0),
            turns_per_thread: self.turns_per_thread,
            idle_threads: Mutex::default(),
        });
        match self.rate {
            Some(rate) => self.fixed_rate(rate, shared).await,
            None => self.closed_loop(shared).await,
        }
    }

    async fn closed_loop(self, shared: Arc<Shared>) {
        let deadline = Instant::now() + self.duration;
        let client = |shared: Arc<Shared>| async move {
            while Instant::now() < deadline && shared.started.fetch_add(1, Relaxed) < self.max_runs {
                if !shared.run(Instant::now()).await {
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        };
        (0..self.clients).map(|_| client(shared.clone())).collect::<JoinSet<_>>().join_all().await;
    }

    /// Each run is timed from when it was due, so a stall counts against every run that it delays.
    async fn fixed_rate(self, rate: u32, shared: Arc<Shared>) {
        let planned = self.max_runs.min((self.duration.as_secs_f64() * f64::from(rate)).ceil() as u64);
        let (began, mut runs) = (Instant::now(), JoinSet::new());
        for index in 0..planned {
            let due = began + Duration::from_secs_f64(index as f64 / f64::from(rate));
            if due > Instant::now() {
                sleep_until(due).await;
            }
            while runs.try_join_next().is_some() {}
            if runs.len() >= MOST_IN_FLIGHT {
                runs.join_next().await;
            }
            if began.elapsed() > self.duration + MOST_OVERTIME {
                shared.tally.lock().failures.add("never started: the rate is too high", planned - index);
                break;
            }
            let shared = shared.clone();
            runs.spawn(async move { shared.run(due).await });
        }
        runs.join_all().await;
    }
}

impl Shared {
    async fn run(&self, start: Instant) -> bool {
        let (thread, turns) = self.idle_threads.lock().pop().unwrap_or_else(|| (new_id(), 0));
        let run = match &self.driver {
            Driver::Grpc(client) => client.run(thread.clone()).await,
            Driver::LangGraph(client) => client.run(thread.clone(), turns).await,
        };
        let delivered = run.is_ok();
        self.tally.lock().record(start, run);
        if delivered && turns + 1 < self.turns_per_thread {
            self.idle_threads.lock().push((thread, turns + 1));
        }
        delivered
    }
}
