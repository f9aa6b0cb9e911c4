//! One attempt at a model call: what is sent, what is streamed, and what is logged.

mod pacing;

use std::sync::Arc;

use longrun_core::{
    budget::Price,
    frame::{Channel, Delta},
    limits,
    log::{Event, Reply, Scope},
    message::{Assistant, BYTES_PER_TOKEN, Message, Usage},
    prompt::{ModelChoice, ModelRequest, Prompt, Shared, ToolSpec},
    run::Stop,
};

pub(crate) use self::pacing::backoff;
use crate::{
    Execution, Exit, call_ids,
    journal::{Author, Paused},
    model::{Completion, Model, ModelError, ModelErrorKind},
    run::misconfigured,
};

/// All of a request but its history.
#[derive(Clone)]
pub(crate) struct Briefing {
    pub provider: Arc<dyn Model>,
    pub model: ModelChoice,
    pub instructions: Shared,
    pub tools: Arc<[ToolSpec]>,
    /// The tools as they are stored, unless there are none.
    pub shared_tools: Option<Shared>,
}

impl Execution<'_> {
    /// One without tools.
    pub(crate) fn briefing(&self, mut model: ModelChoice, instructions: Shared) -> Result<Briefing, Stop> {
        let (name, provider) = self.run.catalog.resolve_model(&model.name).map_err(misconfigured)?;
        model.name = name;
        Ok(Briefing { provider, model, instructions, tools: Arc::default(), shared_tools: None })
    }

    pub(crate) fn change_model(&self, briefing: &mut Briefing, name: &str) -> Result<(), Stop> {
        let (name, provider) = self.run.catalog.resolve_model(name).map_err(misconfigured)?;
        // These fields were written for one provider, and another may refuse them.
        if name.split('/').next() != briefing.model.name.split('/').next() {
            briefing.model.extra_body.clear();
        }
        (briefing.model.name, briefing.provider) = (name, provider);
        Ok(())
    }

    /// Commits all that the next request of `scope` is made from.
    pub(crate) async fn brief(&self, scope: &Scope, briefing: &Briefing) -> Result<(), Exit> {
        let writer = &self.run.writer;
        let shared =
            [Some(&briefing.instructions).filter(|it| !it.text.is_empty()), briefing.shared_tools.as_ref()];
        let [instructions, tools] = shared.map(|shared| Some(shared?.digest));
        let prompt = Prompt { model: briefing.model.clone(), instructions, tools };
        if self.fold().strand(scope).prompt.as_ref() != Some(&prompt) {
            let as_written = *briefing.instructions.text == self.agent().definition.instructions;
            let authors = [if as_written { Author::Agent } else { Author::Run }, Author::Agent];
            for (shared, author) in shared.into_iter().zip(authors) {
                if let Some(shared) = shared {
                    writer.journal.keep(shared, author).await?;
                }
            }
            writer.stage(scope, Event::PromptSet(prompt));
        }
        Ok(writer.commit().await?)
    }

    /// Calls the model, and stages its reply or its failure.
    pub(crate) async fn attempt(
        &self,
        scope: &Scope,
        briefing: &Briefing,
    ) -> Result<Result<Assistant, ModelError>, Exit> {
        let writer = &self.run.writer;
        let price = self.run.catalog.facts.get(&briefing.model.name).and_then(|facts| facts.price);
        let refusal = || writer.journal.refusal(&briefing.model.name, price.is_some());
        refusal().await?.map_or(Ok(()), Err)?;
        let mut permit = None;
        if let Some(turn) = self.turn(scope, briefing) {
            match self.wait_for(turn).await? {
                Ok(granted) => permit = Some(granted),
                Err(Paused) => return Ok(Err(self.pass_over(scope, &briefing.model.name))),
            }
            // Others may have spent the tenant's budget meanwhile.
            if let Some(stop) = refusal().await? {
                permit.iter_mut().for_each(|permit| permit.used(0));
                return Err(stop.into());
            }
        }
        self.wait_for(writer.journal.leased()).await?;
        if self.is_recalled() {
            permit.iter_mut().for_each(|permit| permit.used(0));
            return Err(Exit::HandOver);
        }
        let request = ModelRequest {
            model: briefing.model.clone(),
            instructions: Arc::clone(&briefing.instructions.text),
            tools: Arc::clone(&briefing.tools),
            messages: self.fold().strand(scope).messages.clone(),
        };
        let (after, mut attempt, aloud) = (writer.committed(), self.run.next_attempt(), !scope.is_aside());
        let mut said = Assistant { partial: true, ..Assistant::default() };
        let mut witness = writer.journal.witness_model(scope, &request);
        let mut on_delta = |channel, text: &str| {
            witness.heard();
            if aloud {
                let so_far = if channel == Channel::Text { &mut said.text } else { &mut said.reasoning };
                let (scope, offset) = (scope.clone(), so_far.len());
                writer.journal.publish(Delta {
                    after,
                    scope,
                    attempt,
                    channel,
                    offset,
                    text: text.to_owned(),
                });
                so_far.push_str(text);
            }
        };
        let completion =
            match writer.unless_stopped(briefing.provider.complete(&request, &mut on_delta)).await? {
                Ok(completion) => completion.and_then(check_size),
                Err(stop) => {
                    if said.bytes() > 0 {
                        self.charge_estimate(briefing, &request, &said, price);
                        writer.stage(
                            scope,
                            Event::ModelReplied(Reply { attempt, message: said, ..Reply::default() }),
                        );
                    }
                    return Err(stop.into());
                }
            };
        witness.ended(&completion);
        self.end_turn(&request.model.name, permit, &completion);
        let Completion { mut message, finish, mut usage } = match completion {
            Ok(completion) => completion,
            Err(error) => {
                if said.bytes() > 0 {
                    self.charge_estimate(briefing, &request, &said, price);
                }
                writer.stage(scope, Event::ModelFailed { attempt, error: error.message.clone() });
                return Ok(Err(error));
            }
        };
        // A model that takes back what it streamed gets a new attempt, and so a retraction.
        if !message.text.starts_with(&said.text) || !message.reasoning.starts_with(&said.reasoning) {
            attempt = self.run.next_attempt();
        }

        usage.cost = price.map_or(0, |price| price.of(usage));
        call_ids::name_reply(&mut message.calls, &request.messages, after.plus(1));
        writer.stage(scope, Event::ModelReplied(Reply { attempt, message: message.clone(), finish, usage }));
        match usage.tokens() {
            0 => self.charge_estimate(briefing, &request, &message, price),
            _ => writer.charge(request.model.name, usage),
        }
        Ok(Ok(message))
    }

    /// For a call that was cut off, or whose provider reported nothing. Otherwise either would be a way round the
    /// tenant's budget. The log keeps only what a provider has said, so this is told apart in the report.
    fn charge_estimate(
        &self,
        briefing: &Briefing,
        request: &ModelRequest,
        said: &Assistant,
        price: Option<Price>,
    ) {
        let output = said.bytes().div_ceil(BYTES_PER_TOKEN) as u64;
        let usage = Usage { input: estimate_input(briefing, &request.messages), output, ..Usage::default() };
        let usage = Usage { cost: price.map_or(0, |price| price.of(usage)), ..usage };
        self.run.writer.charge(format!("{} (estimated)", request.model.name), usage);
    }
}

fn estimate_input(briefing: &Briefing, messages: &[Arc<Message>]) -> u64 {
    let history = messages.iter().map(|message| message.weight());
    let shared = briefing.shared_tools.iter().chain([&briefing.instructions]).map(|shared| shared.text.len());
    history.chain(shared).sum::<usize>().div_ceil(BYTES_PER_TOKEN) as u64
}

fn check_size(completion: Completion) -> Result<Completion, ModelError> {
    let Assistant { calls, opaque, .. } = &completion.message;
    let refuse = |problem| ModelError::new(ModelErrorKind::Rejected, format!("the model's {problem}"));
    if calls.len() > limits::CALLS_PER_STEP {
        return Err(refuse(format!(
            "reply has {} tool calls; the limit is {}",
            calls.len(),
            limits::CALLS_PER_STEP
        )));
    }
    // JSON that is too deep could be written to the log and never read again.
    let depth = opaque
        .as_ref()
        .map_or(Ok(()), |opaque| limits::check_depth("reply", &opaque.data, limits::DOCUMENT_DEPTH));
    let size = limits::check_bytes("reply", completion.message.bytes(), limits::MESSAGE_BYTES);
    depth.and(size).map_err(|invalid| refuse(format!("reply {}", invalid.problem)))?;
    Ok(completion)
}
