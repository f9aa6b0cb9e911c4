//! The tool calls of one step, run side by side, each committed as it finishes.

mod advance;
mod decide;
mod flight;
mod strike;

use longrun_core::{
    files::Cause,
    limits,
    log::{Call, Event, Phase, Scope},
    message::{ToolResult, content_bytes},
    request::Answer,
};
use serde_json::json;
use tokio::task::JoinError;

use self::{
    decide::{MAX_TRIES, Setback},
    flight::{Flight, Returned},
};
use crate::{
    Execution, Exit,
    journal::Halt,
    rail::{Matter, Point, Ruling},
    tool::{ToolError, ToolOutput},
    toolbox::Toolbox,
};

impl Execution<'_> {
    /// Returns once every call of the open step has its result.
    pub(crate) async fn make_calls(&self, toolbox: &Toolbox) -> Result<(), Exit> {
        let (writer, mut flight) = (&self.run.writer, Flight::new());
        loop {
            while let Some(returned) = flight.tasks.try_join_next() {
                self.take_result(returned, &mut flight).await?;
            }
            flight.emitted().for_each(|event| self.stage(event));
            let seen = writer.seen();
            writer.stop().map_or(Ok(()), Err)?;
            self.take_answers(toolbox);
            let outgoing = self.advance(&mut flight, toolbox).await?;
            if flight.sent.is_empty() {
                return match self.look(|strand| strand.step.is_some()) {
                    false => Ok(()),
                    true if flight.held_back => Err(Exit::HandOver),
                    true => Err(Exit::Suspend),
                };
            }
            writer.commit().await?;
            // A cancel that came before the intent keeps the call from being sent.
            writer.check_mail().await?;
            if writer.stop().is_some() {
                continue;
            }
            outgoing.into_iter().for_each(|call| flight.send(writer, call));
            tokio::select! {
                Some(returned) = flight.tasks.join_next() => self.take_result(returned, &mut flight).await?,
                Some(event) = flight.events.recv() => self.stage(*event),
                news = writer.news(seen) => news?,
            }
        }
    }

    fn take_answers(&self, toolbox: &Toolbox) {
        let open = self.look(|strand| {
            let open = strand.calls().iter().filter_map(Call::request);
            open.map(|open| (open.id, open.child, toolbox.get(&open.tool))).collect::<Vec<_>>()
        });
        for (request, child, tool) in open {
            let answer = self.take_answer(request, |answer| {
                if let (Answer::Approve { arguments: Some(edited) }, Some(tool)) = (answer, tool) {
                    tool.hide_bound(edited);
                }
            });
            if let (Some(child), Some(Answer::Returned(outcome))) = (child, answer) {
                let status = json!({ "status": outcome.stop.reason.status().as_str() });
                self.run.writer.stage(&Scope::ROOT, Event::delegation(child, status));
            }
        }
    }

    async fn take_result(
        &self,
        joined: Result<Returned, JoinError>,
        flight: &mut Flight,
    ) -> Result<(), Exit> {
        let (index, returned, _turn) = joined.map_err(|error| {
            let mut detail = format!("a tool panicked: {error}");
            self.run.info.secrets.strike(&mut detail);
            Halt::Broken(detail)
        })?;
        flight.sent.retain(|sent| *sent != index);
        flight.emitted().for_each(|event| self.stage(event));
        let call = self.look(|strand| strand.calls().get(index).cloned());
        let (Some(call), Some(returned)) = (call, returned) else { return Ok(()) };
        let output = match returned {
            Ok(output) => output,
            Err(error) => {
                match (self.fire(Point::ToolError, Matter::ToolError(&call.asked, &error)).await?, error) {
                    (Ruling::Retry, _) if call.tries < MAX_TRIES => {
                        flight.setbacks.insert(index, Setback::Again);
                        return Ok(());
                    }
                    (_, ToolError::NotSent(why)) if call.tries == 1 => {
                        ToolOutput::error(format!("The call was not made: {why}"))
                    }
                    (Ruling::Deny(denial), error) => ToolOutput::error(format!(
                        "The outcome is unknown ({error}), and going on was {denial}"
                    )),
                    // That a repeat was not sent says nothing about the try before it.
                    (_, error) => {
                        flight.setbacks.insert(index, Setback::Unknown(error.to_string()));
                        return Ok(());
                    }
                }
            }
        };
        if self.finish_call(&call, output).await? == Ruling::Retry {
            flight.setbacks.insert(index, Setback::Again);
        }
        Ok(())
    }

    /// Stages what a tool, a child, a client or a person answered, as the rails leave it.
    async fn finish_call(
        &self,
        call: &Call,
        ToolOutput { content, is_error, writes, files }: ToolOutput,
    ) -> Result<Ruling, Exit> {
        let id = &call.asked.id;
        let fit = |result: ToolResult| match limits::check_bytes(
            "",
            content_bytes(&result.content),
            limits::TOOL_RESULT_BYTES,
        ) {
            Ok(()) => result,
            Err(large) => {
                ToolResult::error(id, format!("The call was made, but its result {}.", large.problem))
            }
        };
        let mut result = fit(ToolResult { call_id: id.clone(), content, is_error });
        let spoilt = match self.fire(Point::AfterToolCall, Matter::Result(&call.asked, &mut result)).await? {
            Ruling::Retry if call.phase == Phase::Started && call.tries < MAX_TRIES => {
                return Ok(Ruling::Retry);
            }
            Ruling::Deny(denial) => {
                Some(format!("The call has finished, but reading its result was {denial}"))
            }
            _ => self.write(writes).err().map(|problem| format!("The call was made, but it {problem}.")),
        };
        if let Some(recorded) = files {
            self.run.writer.stage_files(&self.scope, Cause::Call(id.clone()), *recorded);
        }
        self.stage(call.finish(spoilt.map_or_else(|| fit(result), |text| ToolResult::error(id, text))));
        Ok(Ruling::Proceed)
    }
}
