//! Keeps a narrator for a run and each of its descendants, and reads for them what a stream leaves out.

use std::collections::HashMap;

use longrun_core::{
    id::{RunId, Seq},
    log::Event,
    watch::Item,
};
use longrun_langgraph::{
    View,
    interrupt::Interrupt,
    stream::{Narrator, Told},
};
use longrun_proto::v1;
use longrun_store::{RunRecord, StoreError};

use super::{Answer, Guest};
use crate::follow::Update;

pub(super) struct Teller {
    guest: Guest,
    pub root: Narrator,
    children: HashMap<RunId, Narrator>,
    /// Whether the root must know what its thread had before it.
    needs_history: bool,
    follows_children: bool,
}

pub(super) enum Heard {
    /// The run that it is of, and its position if it is an event.
    Told(RunId, Option<Seq>, Vec<Told>),
    Interrupted(Vec<Interrupt>),
    Ended(Box<v1::Run>),
    Nothing,
}

impl Teller {
    /// The updates follow the position `after`, or with 0 are all of the run's.
    pub async fn new(
        guest: Guest,
        run: RunRecord,
        after: Seq,
        (needs_history, follows_children): (bool, bool),
    ) -> Answer<Self> {
        let is_graph = is_graph(&guest, &run).await?;
        let mut root = Narrator::new(run, is_graph);
        root.view = view(&guest, &root.run, after).await?;
        Ok(Self { guest, root, children: HashMap::new(), needs_history, follows_children })
    }

    pub fn narrator(&self, run: RunId) -> &Narrator {
        self.children.get(&run).unwrap_or(&self.root)
    }

    pub async fn hear(&mut self, mut update: Update) -> Answer<Heard> {
        let mut run = self.root.run.id;
        loop {
            let is_root = run == self.root.run.id;
            match update {
                Update::Child { run: child, request, update: inner } if self.follows_children => {
                    if !self.children.contains_key(&child) {
                        Box::pin(self.meet(run, request, child)).await?;
                    }
                    (run, update) = (child, *inner);
                }
                Update::Own(item) => return self.hear_item(run, item).await,
                Update::Waiting(waiting) if is_root && waiting.needs_answer() => {
                    let open = Box::pin(self.guest.api.control.store().requests_of(self.guest.tenant(), run))
                        .await?;
                    let open = Interrupt::all(open);
                    return Ok(if open.is_empty() { Heard::Nothing } else { Heard::Interrupted(open) });
                }
                Update::Ended(ended) if is_root => return Ok(Heard::Ended(ended)),
                Update::Ended(_) => {
                    self.children.remove(&run);
                    return Ok(Heard::Nothing);
                }
                Update::Waiting(_) | Update::Child { .. } => return Ok(Heard::Nothing),
            }
        }
    }

    async fn hear_item(&mut self, run: RunId, item: Item) -> Answer<Heard> {
        let needs_history = self.needs_history || run != self.root.run.id;
        let narrator = self.children.get_mut(&run).unwrap_or(&mut self.root);
        let Item::Event(entry) = &item else { return Ok(Heard::Told(run, None, narrator.hear(item))) };
        let before = Seq(entry.seq.0 - 1);
        let missing = match entry.event {
            Event::Rewound { .. } => Some(entry.seq),
            _ => Some(before).filter(|_| needs_history && narrator.position() != before),
        };
        if let Some(seq) = missing {
            narrator.view = Box::pin(view(&self.guest, &narrator.run, seq)).await?;
        }
        Ok(Heard::Told(run, Some(entry.seq), narrator.hear(item)))
    }

    async fn meet(&mut self, parent: RunId, request: Seq, child: RunId) -> Answer<()> {
        let (control, parent) = (&self.guest.api.control, self.narrator(parent));
        let opened = control.store().entries(parent.run.thread, Seq(request.0 - 1), request).await?.pop();
        let Some(Event::RequestOpened(request)) = opened.map(|entry| entry.event) else {
            return Err(longrun_core::invalid::Invalid::new(
                "Last-Event-ID",
                "did not come from this run's stream",
            )
            .into());
        };
        let run = control.run(self.guest.tenant(), child).await?;
        let is_graph = is_graph(&self.guest, &run).await?;
        self.children.insert(child, parent.child(&request, run, is_graph));
        Ok(())
    }
}

async fn is_graph(guest: &Guest, run: &RunRecord) -> Result<bool, StoreError> {
    Ok(guest.api.control.agent(guest.tenant(), &run.agent).await?.graph.is_some())
}

async fn view(guest: &Guest, run: &RunRecord, at: Seq) -> Result<View, StoreError> {
    Ok(View::of(&guest.api.control.store().entries(run.thread, Seq(0), at).await?))
}
