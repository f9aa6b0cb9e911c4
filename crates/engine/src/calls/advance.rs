//! Staging the next event of each call that is not in flight.

use std::{sync::Arc, time::Duration};

use longrun_core::{
    JsonObject,
    agent::Role,
    budget::Budget,
    id::RunId,
    log::{Call, Event, Fold, Phase, Scope},
    message::{ToolCall, ToolResult},
    request::{Answer, OpenRequest, Request, RequestKind},
    run::Spawn,
    time::Timestamp,
};
use serde_json::{Value, json};

use super::{
    decide::{Action, decide},
    flight::{Flight, Outgoing},
};
use crate::{
    Execution, Exit,
    attempt::backoff,
    kit::{Child, Delegate, Delegation},
    rail::{Matter, Point, Ruling},
    tool::{Emitter, Invocation, ToolOutput},
    toolbox::{Executor, Toolbox},
};

/// Calls of one step that are in flight at once.
const PARALLEL_CALLS: usize = 64;

impl Execution<'_> {
    /// Returns the calls to send, once what is staged is committed.
    pub(super) async fn advance(
        &self,
        flight: &mut Flight,
        toolbox: &Toolbox,
    ) -> Result<Vec<Outgoing>, Exit> {
        let decided = self.look(|strand| {
            let step = strand.step.as_ref()?;
            let idle = step.calls.iter().enumerate().filter(|(index, _)| !flight.sent.contains(index));
            let decided = idle.filter_map(|(index, call)| {
                Some((
                    index,
                    decide(call, step, flight.setbacks.get(&index), toolbox, &self.run.info)?,
                    call.clone(),
                ))
            });
            Some((step.seq, decided.collect::<Vec<_>>()))
        });
        let Some((step, decided)) = decided else { return Ok(Vec::new()) };
        let mut outgoing = Vec::new();
        for (index, action, call) in decided {
            let policy = toolbox.get(&call.asked.name).map(|offered| &offered.policy);
            let name = policy.map_or(&call.asked.name, |policy| &policy.name);
            let mut action = match action {
                Action::Send { .. } if flight.sent.len() + outgoing.len() >= PARALLEL_CALLS => continue,
                _ if self.holds_back(&action, name, &call.asked) => {
                    flight.held_back = true;
                    continue;
                }
                Action::Send { .. } | Action::Delegate { .. } if self.waits_for_files(index, toolbox) => {
                    continue;
                }
                Action::Send { .. }
                    if flight.setbacks.contains_key(&index) && !flight.rested.contains(&index) =>
                {
                    flight.rest(index, backoff(call.tries + 1));
                    continue;
                }
                Action::Delegate { delegate, .. } if self.children() >= delegate.at_once() => continue,
                action => action,
            };
            let rewritten = self.screen(&call, &mut action, toolbox).await?;
            let timeout = policy.and_then(|policy| policy.timeout);
            match action {
                // The rails may have taken long.
                Action::Delegate { .. } | Action::Ask { .. }
                    if self.holds_back(&action, name, &call.asked) =>
                {
                    flight.held_back = true
                }
                Action::Finish(ToolResult { content, is_error, .. })
                    if matches!(
                        call.phase,
                        Phase::Answered(_, Answer::Result { .. } | Answer::Returned(_))
                    ) =>
                {
                    let answer = ToolOutput { content, is_error, ..ToolOutput::default() };
                    match &call.phase {
                        Phase::Answered(_, Answer::Returned(child)) if let Some(files) = &child.files => {
                            flight.take_back(self, index, files.clone(), answer);
                        }
                        _ => drop(self.finish_call(&call, answer).await?),
                    }
                }
                Action::Finish(result) => self.stage(call.finish(result)),
                Action::Ask { kind, arguments, within, reason } => {
                    self.open_request(&call, kind, arguments, within, reason, toolbox)
                }
                Action::Delegate { delegate, arguments } => {
                    self.start_child(&call, &*delegate, arguments, timeout)
                }
                Action::Send { tool, arguments } => {
                    let differs = rewritten
                        || call.edited.is_some()
                        || call.sent.is_some()
                        || policy.is_some_and(|it| !it.bind.is_empty());
                    let intent = Event::ToolStarted {
                        call_id: call.asked.id.clone(),
                        arguments: differs.then(|| to_json(arguments.clone())),
                        idempotent: tool.idempotent(),
                    };
                    let key = format!("{}:{step}:{index}", self.run.info.id);
                    let invocation = self.invocation(
                        &call,
                        Invocation::new(arguments, key, Arc::clone(&self.run.info)),
                        flight,
                        toolbox,
                    );
                    let timeout = timeout.unwrap_or_else(|| tool.timeout());
                    let (name, asked) = (name.clone(), call.asked);
                    outgoing.push((intent, Outgoing { index, name, asked, tool, invocation, timeout }));
                }
            }
        }
        let (decided, journal) = (outgoing.len(), &self.run.writer.journal);
        outgoing.retain(|(_, call)| !self.is_recalled() && !journal.holds_back(&call.name, &call.asked));
        flight.held_back |= outgoing.len() < decided;
        // Intents are staged last: a rail may commit, and only what is about to be sent should look sent.
        let stage = |(intent, call): (_, Outgoing)| {
            self.stage(intent);
            flight.sent.push(call.index);
            flight.setbacks.remove(&call.index);
            flight.rested.retain(|index| *index != call.index);
            call
        };
        Ok(outgoing.into_iter().map(stage).collect())
    }

    /// Whether a call must see the files as an earlier one of its step will leave them. Children start together.
    fn waits_for_files(&self, index: usize, toolbox: &Toolbox) -> bool {
        let user =
            |call: &Call| toolbox.get(&call.asked.name).map(|it| &it.executor).filter(|it| it.uses_files());
        self.look(|strand| {
            let Some(own) = strand.calls().get(index).and_then(user) else { return false };
            let mut earlier =
                strand.calls().iter().take(index).filter(|call| !call.is_finished()).filter_map(user);
            earlier.any(|other| !matches!((own, other), (Executor::Child(_), Executor::Child(_))))
        })
    }

    /// `tool` is its name in the agent's file.
    fn holds_back(&self, action: &Action, tool: &str, call: &ToolCall) -> bool {
        let is_paused = || self.run.writer.journal.holds_back(tool, call);
        match action {
            Action::Send { .. } | Action::Delegate { .. } => self.is_winding_down() || is_paused(),
            Action::Ask { kind: RequestKind::ClientTool, .. } => is_paused(),
            Action::Ask { .. } | Action::Finish(_) => false,
        }
    }

    /// Lets rails change a call that is about to be carried out for the first time, and says whether they
    /// changed its arguments.
    async fn screen(&self, call: &Call, action: &mut Action, toolbox: &Toolbox) -> Result<bool, Exit> {
        let (id, offered) = (&call.asked.id, toolbox.get(&call.asked.name));
        let (arguments, offered) = match (&mut *action, offered) {
            (Action::Finish(_) | Action::Ask { kind: RequestKind::Approval, .. }, _) | (_, None) => {
                return Ok(false);
            }
            _ if call.tries > 0 || !self.is_mounted(Point::BeforeToolCall) => return Ok(false),
            (
                Action::Ask { arguments, .. }
                | Action::Send { arguments, .. }
                | Action::Delegate { arguments, .. },
                Some(offered),
            ) => (arguments, offered),
        };
        let mut changed = arguments.clone();
        *action = match self.fire(Point::BeforeToolCall, Matter::Call(&call.asked, &mut changed)).await? {
            Ruling::Deny(denial) => Action::Finish(ToolResult::error(id, format!("The call was {denial}"))),
            Ruling::Skip(text) => Action::Finish(ToolResult::text(id, text)),
            // The rails run again on what is approved, so it is shown as it was before them.
            Ruling::Ask(reason) => {
                let (arguments, within) = (std::mem::take(arguments), offered.policy.answer_within);
                Action::Ask { kind: RequestKind::Approval, arguments, within, reason }
            }
            _ if changed == *arguments => return Ok(false),
            _ => match offered.arguments(&to_json(changed), &self.run.info) {
                Ok(checked) => {
                    *arguments = checked;
                    return Ok(true);
                }
                Err(problem) => Action::Finish(ToolResult::error(
                    id,
                    format!("The call was not made: a rail spoilt its arguments: {problem}."),
                )),
            },
        };
        Ok(false)
    }

    fn invocation(
        &self,
        call: &Call,
        mut invocation: Invocation,
        flight: &Flight,
        toolbox: &Toolbox,
    ) -> Invocation {
        if let Some(offered) = toolbox.get(&call.asked.name) {
            invocation.has_bound_secrets = offered.add_secrets(&mut invocation.arguments, &self.run.info);
        }
        self.look(|strand| Invocation {
            scope: self.scope.0.clone(),
            state: Arc::clone(&strand.state),
            history: if self.agent().role == Role::Node { strand.messages.clone() } else { Vec::new() },
            tools: Arc::clone(&toolbox.specs),
            tools_digest: toolbox.shared.as_ref().map(|shared| shared.digest),
            is_screened: self.rails.iter().any(|rail| rail.screens_results()),
            emitter: Some(Emitter::new(&call.asked.id, flight.emitter.clone())),
            ..invocation
        })
    }

    fn open_request(
        &self,
        call: &Call,
        kind: RequestKind,
        arguments: JsonObject,
        mut within: Option<Duration>,
        reason: String,
        toolbox: &Toolbox,
    ) {
        let schema = match kind {
            RequestKind::Approval => toolbox.get(&call.asked.name).map(|offered| offered.editable.clone()),
            RequestKind::Question if self.agent().role == Role::Tool => {
                self.agent().definition.output_schema.clone()
            }
            _ => None,
        };
        if kind == RequestKind::Timer {
            let seconds = arguments.get("seconds").and_then(Value::as_f64);
            within = Some(
                seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default(),
            );
        }
        let request = self.request(kind, &call.asked.id, &call.asked.name, to_json(arguments));
        let mut request =
            Request { deadline: within.map(|within| Timestamp::now().plus(within)), reason, ..request };
        if let Some(own) = toolbox.get(&call.asked.name).map(|offered| &offered.policy.approvers)
            && kind.needs_approver()
            && !own.is_empty()
        {
            request.approvers.clone_from(own);
        }
        self.run.writer.stage_request(OpenRequest { request, schema }, None);
    }

    /// The children that this step waits for.
    fn children(&self) -> usize {
        self.look(|strand| strand.calls().iter().filter_map(|call| call.request()?.child).count())
    }

    fn start_child(
        &self,
        call: &Call,
        delegate: &dyn Delegate,
        arguments: JsonObject,
        timeout: Option<Duration>,
    ) {
        let planned = {
            let fold = self.fold();
            let calls = fold.strand(&self.scope).calls().iter();
            let siblings =
                calls.filter(|other| other.asked.name == call.asked.name && !other.is_finished()).count();
            let unfinished = |scopes: &Arc<[Scope]>| {
                scopes.iter().filter(|scope| fold.strand(scope).finished.is_none()).count().max(1)
            };
            let Some(progress) = &fold.run else { return };
            delegate.plan(Delegation {
                arguments: &arguments,
                run: &self.run.info,
                spec: &self.run.spec,
                progress,
                shares: self.rivals.iter().map(unfinished).fold(siblings, usize::saturating_mul),
                granted: &granted(&fold),
            })
        };
        let Child { agent, mut spec, mut entry } = match planned {
            Ok(child) => child,
            Err(refusal) => return self.stage(call.finish(ToolResult::error(&call.asked.id, refusal))),
        };
        let (writer, id) = (&self.run.writer, RunId::generate());
        if let Some(lineage) = spec.lineage.filter(|lineage| lineage.budget != Budget::default()) {
            self.remember(&grant_key(id), json!(lineage.budget));
        }
        entry.insert("status".into(), "running".into());
        writer.stage(&Scope::ROOT, Event::delegation(id, entry.into()));
        let request = self.request(RequestKind::Child, &call.asked.id, &call.asked.name, to_json(arguments));
        spec.given = delegate.shares_files().then(|| Arc::clone(&self.fold().files));
        spec.timeout = timeout.or(spec.timeout);
        let spawn = Spawn { id, request: request.id, agent, spec };
        writer.stage_request(
            OpenRequest { request: Request { child: Some(id), ..request }, schema: None },
            Some(spawn),
        );
    }
}

/// Under which a scope remembers the budget that it gave a child.
fn grant_key(child: RunId) -> String {
    format!("granted:{child}")
}

fn granted(fold: &Fold) -> Vec<Budget> {
    let grants = fold.open_calls().filter_map(|(scope, call)| {
        let grant = fold.strand(scope).turn.memory.get(&grant_key(call.request()?.child?))?;
        serde_json::from_value(grant.clone()).ok()
    });
    grants.collect()
}

fn to_json(arguments: JsonObject) -> String {
    Value::Object(arguments).to_string()
}
