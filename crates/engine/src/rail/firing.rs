//! Firing a mount point, and logging what its rails decide.

use std::{borrow::Cow, sync::Arc};

use longrun_core::{
    JsonObject, limits,
    log::Event,
    message::{Assistant, Message, Part, ToolCall, ToolResult},
    prompt::Shared,
    run::{Status, Stop, StopReason},
};
use serde_json::{Value, json};

use super::{Decision, Interrupted, Moment, Point, Rail, Rewrite, Subject, Upcoming};
use crate::{
    Execution, Exit,
    attempt::Briefing,
    model::ModelError,
    plugin::Failure,
    tool::{ToolError, custom_event},
    toolbox,
};

/// The subject of a point, as rails may change it.
#[expect(private_interfaces, reason = "only the loop has a request to show")]
pub enum Matter<'a, 'b> {
    Nothing,
    Message(&'a mut Arc<Message>),
    Request(&'a mut Cow<'b, Briefing>),
    Reply(&'a mut Assistant),
    ModelError(&'a ModelError),
    Call(&'a ToolCall, &'a mut JsonObject),
    Result(&'a ToolCall, &'a mut ToolResult),
    ToolError(&'a ToolCall, &'a ToolError),
    Stop(&'a Stop),
}

/// What the rails of a point leave for whoever fired it to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    Proceed,
    Skip(String),
    /// Reads after "The call was".
    Deny(String),
    Retry,
    /// The answer is staged.
    Finish,
    /// The call needs an approval, for this reason.
    Ask(String),
}

impl Ruling {
    pub(crate) fn or_stop(self) -> Result<Self, Exit> {
        match self {
            Self::Deny(denial) => Err(Stop::new(StopReason::Denied, denial).into()),
            ruling => Ok(ruling),
        }
    }
}

impl Matter<'_, '_> {
    fn subject(&self) -> Subject<'_> {
        match self {
            Self::Nothing => Subject::Nothing,
            Self::Message(message) => Subject::Message(message),
            Self::Request(briefing) => Subject::Request(Upcoming {
                model: &briefing.model.name,
                instructions: &briefing.instructions.text,
                tools: &briefing.tools,
                tools_digest: briefing.shared_tools.as_ref().map(|shared| shared.digest),
            }),
            Self::Reply(reply) => Subject::Reply(reply),
            Self::ModelError(error) => Subject::ModelError(error),
            Self::Call(call, arguments) => Subject::Call(call, arguments),
            Self::Result(call, result) => Subject::Result(call, result),
            Self::ToolError(call, error) => Subject::ToolError(call, error),
            Self::Stop(stop) => Subject::Stop(stop),
        }
    }
}

impl Execution<'_> {
    /// Fires a point at which a denial fails the run.
    pub async fn guard(&self, point: Point, matter: Matter<'_, '_>) -> Result<Ruling, Exit> {
        self.fire(point, matter).await?.or_stop()
    }

    pub(crate) fn is_mounted(&self, point: Point) -> bool {
        self.rails.iter().any(|rail| rail.points().contains(&point))
    }

    /// The events that give a run what the rails which outlast a retry had remembered before it.
    pub(crate) fn lasting_memories(&self) -> Vec<Event> {
        let keys = self.rails.iter().filter(|rail| rail.outlasts_retry()).map(|rail| memory_key(rail.name()));
        keys.filter_map(|key| Some(Event::Remembered { value: self.recall(&key)?, key })).collect()
    }

    /// Lets the rails on a point decide, until one has the last word.
    pub(crate) async fn fire(&self, point: Point, mut matter: Matter<'_, '_>) -> Result<Ruling, Exit> {
        for rail in self.rails.iter().filter(|rail| rail.points().contains(&point)) {
            let decision = Box::pin(self.consult(&**rail, point, matter.subject())).await?;
            match decision.and_then(|decision| self.follow(decision, rail.name(), point, &mut matter)) {
                Ok(Ruling::Proceed) => {}
                Ok(ruling) => return Ok(ruling),
                Err(error) => match error.downcast::<Interrupted>() {
                    Ok(interrupted) => return Err(interrupted.0),
                    Err(error) => {
                        return Ok(Ruling::Deny(format!("denied, because {} failed: {error}", rail.name())));
                    }
                },
            }
        }
        Ok(Ruling::Proceed)
    }

    async fn consult(
        &self,
        rail: &dyn Rail,
        point: Point,
        subject: Subject<'_>,
    ) -> Result<Result<Decision, Failure>, Exit> {
        let writer = &self.run.writer;
        if rail.waits() {
            writer.commit_results().await?;
        }
        let usage = self.fold().run.as_ref().map(|run| run.usage).unwrap_or_default();
        let (fold, copy);
        // Were the fold held while the rail waits, a sibling's next event would copy every item of a map.
        let strand = if rail.waits() && !self.scope.is_root() {
            copy = self.look(Clone::clone);
            &copy
        } else {
            fold = self.fold();
            fold.strand(&self.scope)
        };
        let moment = Moment {
            point,
            subject,
            run: &self.run.info,
            scope: &self.scope.0,
            history: &strand.messages,
            state: &strand.state,
            memory: strand.turn.memory.get(&memory_key(rail.name())).unwrap_or(&Value::Null),
            usage,
            strand,
            execution: self,
        };
        // A result that has come is worth its rails' time, and so is the end of a run that has been stopped.
        let must_finish = matches!(point, Point::AfterToolCall | Point::ToolError | Point::AfterInvoke);
        if !rail.waits() || must_finish || writer.stop().is_some() {
            return Ok(rail.on(&moment).await);
        }
        Ok(writer.unless_stopped(rail.on(&moment)).await??)
    }

    fn follow(
        &self,
        decision: Decision,
        rail: &str,
        point: Point,
        matter: &mut Matter<'_, '_>,
    ) -> Result<Ruling, Failure> {
        use Point::*;
        let is_plain = |matter: &Matter<'_, '_>| matches!(matter, Matter::Message(it) if matches!(***it, Message::User(_) | Message::System(_)));
        match (decision, point) {
            (Decision::Proceed, _) => {}
            (Decision::All(decisions), _) => {
                for decision in decisions {
                    let ruling = self.follow(decision, rail, point, matter)?;
                    if ruling != Ruling::Proceed {
                        return Ok(ruling);
                    }
                }
            }
            (Decision::Note(text), _) => self.note(checked(text)?),
            (Decision::UpdateState(fields), _) => self.write(fields)?,
            (Decision::Remember(value), _) => {
                limits::check_value(&value, limits::CUSTOM_EVENT_BYTES)?;
                self.remember(&memory_key(rail), value);
            }
            (Decision::Emit(name, data), _) => self.stage(custom_event(rail, name, data)?),
            (Decision::Rewrite(rewrite), _) => self.rewrite(rewrite, matter)?,
            (Decision::Deny(reason), _) => return Ok(Ruling::Deny(format!("denied by {rail}: {reason}"))),
            (Decision::Skip(text), _) if point == BeforeToolCall || is_plain(matter) => {
                return Ok(Ruling::Skip(text));
            }
            (Decision::Retry, AfterModelCall) => {
                self.stage(Event::ReplyRevised { text: None });
                return Ok(Ruling::Retry);
            }
            (Decision::Retry, ModelError | AfterToolCall | ToolError | AfterTaskIteration) => {
                return Ok(Ruling::Retry);
            }
            (
                Decision::Finish(text),
                BeforeModelCall | AfterModelCall | ModelError | AfterIteration | BeforeTaskIteration
                | AfterTaskIteration,
            ) => {
                limits::check_bytes("its answer", text.len(), limits::MESSAGE_BYTES)?;
                for call in self.look(|strand| strand.calls().to_vec()) {
                    self.stage(call.finish(ToolResult::error(
                        &call.asked.id,
                        "The work ended before this call was made.",
                    )));
                }
                self.stage(Event::Concluded { text });
                return Ok(Ruling::Finish);
            }
            (Decision::Suspend(_), BeforeToolCall) if self.is_approved(matter) => {}
            (Decision::Suspend(reason), BeforeToolCall) => return Ok(Ruling::Ask(reason)),
            (
                Decision::Suspend(reason),
                BeforeInvoke | BeforeTaskIteration | BeforeModelCall | AfterModelCall,
            ) => {
                let key = point.pause_key(self.look(|strand| strand.turn.replies), rail);
                self.pause(&key, rail, &reason, json!({})).map_err(Interrupted)?;
            }
            (Decision::Stop(stop), _) if !point.is_at_call() && stop.reason.status() != Status::Succeeded => {
                return Err(Interrupted(stop.into()).into());
            }
            _ => return Err(format!("{point:?} does not take this decision").into()),
        }
        Ok(Ruling::Proceed)
    }

    fn is_approved(&self, matter: &Matter<'_, '_>) -> bool {
        let Matter::Call(asked, _) = matter else { return false };
        self.look(|strand| strand.calls().iter().any(|call| call.asked.id == asked.id && call.is_approved()))
    }

    fn rewrite(&self, rewrite: Rewrite, matter: &mut Matter<'_, '_>) -> Result<(), Failure> {
        match (rewrite, matter) {
            (Rewrite::Text(text), Matter::Message(message)) => match Arc::make_mut(message) {
                Message::System(old) | Message::Assistant(Assistant { text: old, .. }) => {
                    *old = checked(text)?
                }
                Message::User(parts) | Message::Tool(ToolResult { content: parts, .. }) => {
                    put_text(parts, checked(text)?)
                }
            },
            (Rewrite::Text(text), Matter::Reply(reply)) if text != reply.text => {
                reply.text = checked(text)?;
                self.stage(Event::ReplyRevised { text: Some(reply.text.clone()) });
            }
            (Rewrite::Text(text), Matter::Stop(_)) if self.look(|strand| strand.turn.output != text) => {
                self.stage(Event::Concluded { text: checked(text)? });
            }
            (Rewrite::Text(_), Matter::Reply(_) | Matter::Stop(_)) => {}
            (Rewrite::Text(text), Matter::Result(_, result)) => put_text(&mut result.content, text),
            (Rewrite::Content(content), Matter::Result(_, result)) => result.content = content,
            (Rewrite::Arguments(new), Matter::Call(_, arguments)) => **arguments = new,
            (Rewrite::Model(name), Matter::Request(briefing)) => {
                self.change_model(briefing.to_mut(), &name).map_err(|stop| Interrupted(stop.into()))?;
            }
            (Rewrite::Instructions(text), Matter::Request(briefing)) => {
                limits::check_bytes("its instructions", text.len(), 2 * limits::AGENT_BYTES)?;
                briefing.to_mut().instructions = Shared::new(text);
            }
            (Rewrite::Tools(names), Matter::Request(briefing)) => {
                let briefing = briefing.to_mut();
                briefing.tools =
                    briefing.tools.iter().filter(|tool| names.contains(&tool.name)).cloned().collect();
                briefing.shared_tools = toolbox::share(&briefing.tools)?;
            }
            (Rewrite::History { replaced, summary }, Matter::Request(_) | Matter::ModelError(_)) => {
                self.stage(Event::Compacted { replaced, summary: checked(summary)? });
            }
            _ => return Err("this point has no such thing to rewrite".into()),
        }
        Ok(())
    }
}

/// Apart from what drivers remember, whatever a rail is called.
fn memory_key(rail: &str) -> String {
    format!("rail:{rail}")
}

fn checked(text: String) -> Result<String, Failure> {
    limits::check_bytes("its text", text.len(), limits::MESSAGE_BYTES)?;
    if text.is_empty() { Err("its text is empty".into()) } else { Ok(text) }
}

/// Replaces the text among some parts, and keeps their images.
fn put_text(parts: &mut Vec<Part>, text: String) {
    parts.retain(|part| !matches!(part, Part::Text(_)));
    parts.insert(0, Part::Text(text));
}
