//! One agent at work in one scope: what every driver has to work with.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use longrun_core::{
    JsonObject,
    agent::{Agent, Role, Setup},
    formula::Variables,
    log::{Event, Fold, Scope, Source, Strand},
    message::Message,
    run::{Stop, StopReason},
    state::{self, Reducer, Write},
};
use serde_json::Value;

use crate::{
    journal::Halt,
    kit::Kit,
    rail::{Matter, Point, Rail, Ruling},
    run::{Run, misconfigured},
    tool::RunInfo,
    toolbox::{self, Toolbox},
};

/// Why a driver is left. Returned as an error, so that `?` leaves from any depth.
#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    Stop(Stop),
    /// Nothing can be done until a request is answered.
    Suspend,
    HandOver,
    Halt(Halt),
}

impl From<Halt> for Exit {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

pub struct Execution<'a> {
    pub(crate) run: &'a Run<'a>,
    pub(crate) scope: Scope,
    pub(crate) kit: Arc<Kit>,
    /// Highest priority first.
    pub(crate) rails: Vec<Arc<dyn Rail>>,
    /// In a node, what its instructions may refer to.
    pub(crate) variables: Option<Variables>,
    /// Whether it shares the thread's conversation, and so reads steering.
    pub(crate) hears: bool,
    /// For each super-step and map that it lies in, the scopes there that may start children.
    pub(crate) rivals: Vec<Arc<[Scope]>>,
}

impl<'a> Execution<'a> {
    pub(crate) fn new(run: &'a Run<'a>, scope: Scope, agent: &Arc<Agent>) -> Self {
        let kit = run.program.kit(agent, run.catalog);
        let mut execution = Self {
            run,
            hears: scope.is_root(),
            scope,
            rails: Vec::new(),
            variables: None,
            rivals: Vec::new(),
            kit,
        };
        execution.mount(execution.kit.rails.clone());
        execution
    }

    /// Adds the rails that the agent takes from extensions.
    pub(crate) async fn equip(&mut self) -> Result<(), Exit> {
        self.kit.problem.as_ref().map_or(Ok(()), |problem| Err(misconfigured(problem)))?;
        let (names, catalog) = (&self.kit.agent.definition.rails, self.run.catalog);
        if !names.is_empty() {
            let rails = self.patiently(|| toolbox::rails(names, catalog)).await?;
            self.mount(rails);
        }
        Ok(())
    }

    fn mount(&mut self, rails: Vec<Arc<dyn Rail>>) {
        self.rails.extend(rails.into_iter().filter(|rail| rail.applies_to(&self.run.info)));
        self.rails.sort_by_key(|rail| Reverse(rail.priority()));
    }

    pub(crate) async fn drive(&self) -> Result<Stop, Exit> {
        let driver =
            self.kit.driver.as_ref().ok_or_else(|| misconfigured("no plugin drives this kind of agent"))?;
        driver.drive(self).await
    }

    pub fn run(&self) -> &RunInfo {
        &self.run.info
    }

    pub fn agent(&self) -> &Agent {
        &self.kit.agent
    }

    /// Let go of it before staging anything.
    pub fn fold(&self) -> Arc<Fold> {
        self.run.writer.fold()
    }

    /// Reads this scope's part of the fold.
    pub fn look<T>(&self, look: impl FnOnce(&Strand) -> T) -> T {
        look(self.fold().strand(&self.scope))
    }

    pub fn stage(&self, event: Event) {
        self.run.writer.stage(&self.scope, event);
    }

    /// Logs a message for the model.
    pub fn note(&self, text: impl Into<String>) {
        self.stage(Event::MessageAdded {
            source: Source::Note,
            message: Arc::new(Message::user(text)),
            id: None,
        });
    }

    pub fn remember(&self, key: &str, value: Value) {
        self.stage(Event::Remembered { key: key.to_owned(), value });
    }

    pub fn recall(&self, key: &str) -> Option<Value> {
        self.look(|strand| strand.turn.memory.get(key).cloned())
    }

    /// Stages writes to this scope's state, all of them or none.
    pub fn write(&self, fields: JsonObject) -> Result<(), String> {
        if fields.is_empty() {
            return Ok(());
        }
        let declared = &self.agent().definition.state;
        let writes = fields.into_iter().map(|(field, value)| declared.write(&field, value));
        let mut writes = writes.collect::<Result<Vec<_>, _>>()?;
        self.look(|strand| state::check_merge(&strand.state, [("it", &writes[..])]))?;
        // A node without a conversation passes its messages on to its graph.
        if self.agent().role == Role::Speaker {
            self.write_messages(&writes);
            writes.retain(|write| write.reducer != Reducer::Messages);
        }
        if !writes.is_empty() {
            self.stage(Event::StateWritten(writes));
        }
        Ok(())
    }

    /// Gives the fields that the state lacks their defaults.
    pub(crate) fn stage_defaults(&self) {
        let defaults = self.look(|strand| self.agent().definition.state.missing_defaults(&strand.state));
        if !defaults.is_empty() {
            self.stage(Event::StateUpdated(defaults));
        }
    }

    pub(crate) fn write_messages<'w>(&self, writes: impl IntoIterator<Item = &'w Write>) {
        for write in writes.into_iter().filter(|write| write.reducer == Reducer::Messages) {
            for (id, message) in state::written_messages(&write.value).unwrap_or_default() {
                self.stage(Event::MessageWritten { id, message: Arc::new(message) });
            }
        }
    }

    pub(crate) fn setup(&self) -> Result<Setup, Stop> {
        let info = &self.run.info;
        let variables =
            || self.variables.clone().unwrap_or_else(|| Variables::of_run(&info.context, info.user.as_ref()));
        self.agent().setup(&self.run.spec.overrides, variables).map_err(misconfigured)
    }

    pub(crate) async fn toolbox(&self) -> Result<Arc<Toolbox>, Exit> {
        self.patiently(|| Toolbox::of(&self.kit, self.run.catalog)).await
    }

    /// Tries again while a server that the agent needs is away.
    pub(crate) async fn patiently<T, F: Future<Output = Result<T, Stop>>>(
        &self,
        get: impl FnMut() -> F,
    ) -> Result<T, Exit> {
        // A run that has done work is worth a longer wait than one that has not.
        let has_worked =
            self.run.resumed || self.fold().run.as_ref().is_some_and(|run| run.steps > 0 || run.nodes > 1);
        let patience = Duration::from_secs(if has_worked { 120 } else { 5 });
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
        let backoff = backoff
            .with_max_delay(Duration::from_secs(5))
            .without_max_times()
            .with_total_delay(Some(patience));
        let tries = get.retry(backoff).when(|stop| stop.reason == StopReason::ToolUnavailable);
        Ok(self.wait_for(Box::pin(tries)).await??)
    }

    /// Reads any new letters, and leaves if the run must stop.
    pub(crate) async fn check(&self) -> Result<(), Exit> {
        self.run.writer.check_mail().await?;
        self.run.writer.stop().map_or(Ok(()), |stop| Err(stop.into()))
    }

    /// Whether calls in flight are to finish, and no other is to start.
    pub(crate) fn is_winding_down(&self) -> bool {
        self.is_recalled() || *self.run.failing.borrow()
    }

    pub(crate) fn is_recalled(&self) -> bool {
        self.run.writer.journal.is_recalled(&self.agent().definition.name)
    }

    /// Waits for something that another worker could as well wait for.
    pub(crate) async fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T, Exit> {
        let writer = &self.run.writer;
        let failing = async { drop(self.run.failing.subscribe().wait_for(|failing| *failing).await) };
        tokio::select! {
            biased;
            done = writer.unless_stopped(work) => Ok(done??),
            () = writer.journal.recalled(&self.agent().definition.name) => Err(Exit::HandOver),
            () = failing => Err(Exit::HandOver),
        }
    }

    /// Logs the steering and context that wait, or else one follow-up if the agent has answered.
    pub(crate) async fn read_messages(&self) -> Result<(), Exit> {
        let writer = &self.run.writer;
        if !self.hears || writer.inbox(|inbox| inbox.messages().next().is_none()) {
            return Ok(());
        }
        // A follow-up yields to all steering so far, which the commit's reply tells of.
        if writer.inbox(|inbox| inbox.messages().any(|(_, source, _)| source == Source::FollowUp)) {
            writer.commit_results().await?;
            writer.check_mail().await?;
        }
        let answered = self.scope.is_root() && self.look(|strand| strand.answered.is_some());
        let due: Vec<_> = writer.inbox(|inbox| {
            let mut follow_up =
                answered && !inbox.messages().any(|(_, source, _)| source == Source::Steering);
            let due = inbox
                .messages()
                .filter(|(_, source, _)| *source != Source::FollowUp || std::mem::take(&mut follow_up));
            due.map(|(no, source, message)| (no, source, Arc::clone(message))).collect()
        });
        if !due.is_empty() {
            self.guard(Point::BeforeSteeringDrain, Matter::Nothing).await?;
        }
        for (no, source, mut message) in due {
            let ruling = self.fire(Point::UserMessage, Matter::Message(&mut message)).await?;
            if writer.consume(no) && ruling.or_stop()? == Ruling::Proceed {
                // What a node reads, the graphs around it have heard too.
                let scopes = std::iter::successors(Some(self.scope.clone()), |scope| {
                    (!scope.is_root()).then(|| scope.parent())
                });
                scopes.for_each(|scope| {
                    writer.stage(
                        &scope,
                        Event::MessageAdded { source, message: Arc::clone(&message), id: None },
                    )
                });
            }
        }
        Ok(())
    }
}
