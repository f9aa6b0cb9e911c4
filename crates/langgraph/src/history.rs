//! A thread's checkpoints, and its state at each.

use longrun_core::{
    breakpoints::{MODEL, TOOLS},
    id::{RunId, Seq, ThreadId},
    invalid::{Invalid, quote},
    log::{self, CheckpointKind, Entry, Event},
    prompt::Digest,
};
use serde_json::{Value, json};

pub use crate::view::Mark;
use crate::{View, interrupt::Interrupt, run, view::Origin};

/// Ids look like UUIDs, and sort as their positions do: clients count on both.
const PREFIX: &str = "00000000-0000-0000-0000-";
const START: &str = "__start__";

pub struct History {
    pub thread: ThreadId,
    log: Vec<Entry>,
}

/// What the log does not say of the present.
#[derive(Default)]
pub struct Present {
    /// Whether a run holds the thread, which may be yet to start.
    pub is_busy: bool,
    pub interrupts: Vec<Interrupt>,
}

impl History {
    pub fn new(thread: ThreadId, log: Vec<Entry>) -> Self {
        Self { thread, log }
    }

    pub fn view(&self) -> View {
        View::of(&self.log)
    }

    pub fn view_at(&self, seq: Seq) -> View {
        View::of(self.split(seq).0)
    }

    /// Oldest first, of every branch but those that were rolled back.
    pub fn checkpoints(&self) -> Vec<Mark> {
        let Some(first) = self.log.first() else { return Vec::new() };
        let (mut view, mut marks) = (View::default(), vec![Mark { at: first.at, ..Mark::default() }]);
        for entry in &self.log {
            match &entry.event {
                Event::Rewound { .. } => {
                    view = self.view_at(entry.seq);
                    continue;
                }
                Event::RunEnded { run, stop } if stop.rollback => marks.retain(|mark| mark.run != Some(*run)),
                _ => {}
            }
            let before = view.mark;
            if view.apply(entry).is_checkpoint {
                marks.pop_if(|last| *last == before && view.mark.parent != Some(before.seq));
                marks.push(view.mark);
            }
        }
        marks
    }

    pub fn find(&self, seq: Seq) -> Option<Mark> {
        let passed = self.checkpoints().into_iter().find(|mark| mark.seq == seq);
        let entry = || self.log.get(usize::try_from(seq.0).ok()?.checked_sub(1)?);
        passed.or_else(|| entry().map(|entry| Mark { seq, at: entry.at, ..self.view_at(seq).mark }))
    }

    /// Where Longrun goes on from, for a checkpoint: at the end of its step. `None` is the end of the log.
    pub fn restart_at(&self, seq: Seq) -> Option<Seq> {
        let mut places = log::checkpoints(&self.log).into_iter().map(|checkpoint| checkpoint.seq);
        places.find(|place| *place >= seq).filter(|_| seq != self.view().mark.seq)
    }

    /// Where a run without input goes on from. At the end of a graph's run it would take all the nodes again.
    pub fn continuation(&self, at: Seq) -> Result<Seq, Invalid> {
        let view = self.view_at(at);
        if view.fold.run.is_some() || view.mark.source == Origin::Update {
            return Ok(at);
        }
        let mut places = log::checkpoints(self.split(at).0).into_iter();
        match places.rfind(|it| it.kind == CheckpointKind::BeforeSuperStep && it.run == view.run) {
            None => Ok(at),
            Some(unfinished) if unfinished.seq >= view.mark.seq => Ok(unfinished.seq),
            Some(_) => Err(Invalid::new(
                "input",
                "is missing, and the graph's run has ended; give some, or name an earlier checkpoint",
            )),
        }
    }

    /// The run that had started last at a position.
    pub fn run_at(&self, seq: Seq) -> Option<RunId> {
        self.split(seq).0.iter().rev().find_map(started)
    }

    pub fn state(&self, present: &Present) -> Value {
        let view = self.view();
        let next = Some(view.next())
            .filter(|next| !next.is_empty() || !present.is_busy)
            .unwrap_or(vec![START.into()]);
        let mut tasks =
            Vec::from_iter(present.interrupts.iter().filter(|it| it.is_shown()).map(|interrupt| {
                let mut task = task(&interrupt.id, interrupt.node());
                task["interrupts"] = json!([interrupt.to_json()]);
                task
            }));
        if let Some(stop) = view.failure.as_ref().filter(|_| !present.is_busy) {
            let mut failed = task(&self.task_id(view.mark, MODEL), MODEL);
            failed["error"] = run::error(stop).to_string().into();
            tasks.push(failed);
        }
        let mut state = self.describe(&view, view.mark, next);
        if !tasks.is_empty() {
            state["tasks"] = tasks.into();
        }
        state["interrupts"] = Interrupt::list(&present.interrupts);
        state
    }

    pub fn state_at(&self, mark: Mark) -> Value {
        let (earlier, later) = self.split(mark.seq);
        let next = later.iter().filter(|entry| entry.scope.is_root()).find_map(|entry| match &entry.event {
            _ if mark.seq == Seq(0) => Some(vec![START.to_owned()]),
            Event::SuperStepStarted(walk) => Some(walk.nodes.clone()),
            Event::ModelReplied(_) => Some(vec![MODEL.into()]),
            Event::ToolFinished(_) => Some(vec![TOOLS.into()]),
            Event::RunStarted { .. } | Event::RunEnded { .. } | Event::Rewound { .. } => Some(Vec::new()),
            _ => None,
        });
        self.describe(&View::of(earlier), mark, next.unwrap_or_default())
    }

    fn describe(&self, view: &View, mark: Mark, next: Vec<String>) -> Value {
        let mut state = json!({
            "values": {},
            "tasks": Vec::from_iter(next.iter().map(|name| task(&self.task_id(mark, name), name))),
            "next": next,
            "interrupts": [],
            "metadata": metadata(&self.thread, mark),
            "created_at": (!self.log.is_empty()).then(|| mark.at.rfc3339()),
            "checkpoint": checkpoint(&self.thread, mark.seq),
            "parent_checkpoint": mark.parent.map(|parent| checkpoint(&self.thread, parent)),
            "checkpoint_id": id(mark.seq),
            "parent_checkpoint_id": mark.parent.map(id),
        });
        state["values"] = view.values();
        state["metadata"]["graph_id"] = json!(view.agent.as_ref().map(|agent| &agent.name));
        state
    }

    fn task_id(&self, mark: Mark, name: &str) -> String {
        Digest::of(format!("{} {} {name}", self.thread, mark.seq).as_bytes()).0.to_string()
    }

    fn split(&self, seq: Seq) -> (&[Entry], &[Entry]) {
        self.log.split_at(self.log.partition_point(|entry| entry.seq <= seq))
    }
}

pub fn started(entry: &Entry) -> Option<RunId> {
    if let Event::RunStarted { run, .. } = entry.event { Some(run) } else { None }
}

pub fn id(seq: Seq) -> String {
    format!("{PREFIX}{:012}", seq.0)
}

/// From an id, a checkpoint, or a config with one.
pub fn position(field: &str, value: &Value) -> Result<Option<Seq>, Invalid> {
    let named = value.get("configurable").unwrap_or(value);
    if named["checkpoint_ns"].as_str().is_some_and(|namespace| !namespace.is_empty()) {
        return Err(Invalid::new(
            format!("{field}.checkpoint_ns"),
            "is not supported: a subgraph has no checkpoints of its own",
        ));
    }
    let id = if named.is_object() { &named["checkpoint_id"] } else { named };
    let read = || id.as_str()?.strip_prefix(PREFIX)?.parse::<u32>().ok().map(|seq| Seq(seq.into()));
    let foreign = || Invalid::new(field, format!("{} is no checkpoint's id", quote(&id.to_string())));
    (!id.is_null()).then(|| read().ok_or_else(foreign)).transpose()
}

pub fn checkpoint(thread: &ThreadId, seq: Seq) -> Value {
    json!({ "thread_id": thread, "checkpoint_ns": "", "checkpoint_id": id(seq), "checkpoint_map": null })
}

/// Clients need only that `step` rises along a branch.
pub fn metadata(thread: &ThreadId, mark: Mark) -> Value {
    json!({ "source": mark.source, "step": mark.seq, "parents": {}, "run_id": mark.run, "thread_id": thread })
}

fn task(id: &str, name: &str) -> Value {
    json!({ "id": id, "name": name, "error": null, "interrupts": [], "checkpoint": null, "state": null, "result": null })
}
