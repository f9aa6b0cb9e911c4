//! A question that a plugin asks a model on the side. It has a scope of its own, and is logged like any call.

use std::sync::Arc;

use longrun_core::{
    limits,
    log::{Event, Scope, Source},
    message::Message,
    prompt::{Digest, ModelChoice, Parameters, Shared},
    run::{Stop, StopReason},
};

use crate::{Execution, Exit, attempt::Briefing, model::unpriced};

/// What to ask.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question<'a> {
    /// A word for the log.
    pub purpose: &'a str,
    pub instructions: &'a str,
    pub text: &'a str,
    /// By default the agent's, with its fallback models.
    pub model: Option<&'a str>,
    /// Further attempts after a failure that may pass. By default the agent's `model_retries`.
    pub retries: Option<u32>,
}

impl Execution<'_> {
    /// The answer, or why the model gave none. A question that was answered before a crash is not asked again.
    pub async fn ask(&self, question: Question<'_>) -> Result<Result<String, Stop>, Exit> {
        let text = &question.text[..question.text.floor_char_boundary(limits::MESSAGE_BYTES)];
        let asked = [question.model.unwrap_or_default(), question.instructions, text].join("\0");
        let digest = Digest::of(asked.as_bytes()).to_string();
        let purpose: String = question.purpose.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let scope = self.scope.aside(&format!("{purpose}-{digest:.16}"));
        if self.fold().strand(&scope).messages.is_empty() {
            let message = Arc::new(Message::user(text));
            self.run.writer.stage(&scope, Event::MessageAdded { source: Source::Note, message, id: None });
        }
        let retries = question.retries.unwrap_or(self.agent().definition.model_retries);
        let (mut model, mut spares) = question.model.map_or_else(|| self.models_left(), |it| (Some(it), &[]));
        loop {
            let fallback = self.agent().abilities.fallback.as_ref().filter(|_| !spares.is_empty());
            let retries = fallback.map_or(retries, |fallback| retries.min(fallback.after.saturating_sub(1)));
            match (self.ask_model(&scope, model, question.instructions, retries).await?, spares) {
                (Err(stop), [next, rest @ ..]) if stop.reason != StopReason::ContextOverflow => {
                    (model, spares) = (Some(next.as_str()), rest);
                }
                (answer, _) => return Ok(answer),
            }
        }
    }

    /// The fallback model that this run has come to, if any, and those after it.
    fn models_left(&self) -> (Option<&str>, &[String]) {
        let spares = self.agent().abilities.fallback.as_ref().map_or(&[][..], |fallback| &fallback.models);
        let in_use = self.look(|strand| {
            // Until it has called a model, the prompt is that of an earlier run.
            let prompt =
                strand.prompt.as_ref().filter(|_| strand.turn.replies > 0 || strand.turn.failures > 0)?;
            spares.iter().position(|name| *name == prompt.model.name)
        });
        in_use.map_or((None, spares), |index| (Some(&spares[index]), &spares[index + 1..]))
    }

    async fn ask_model(
        &self,
        scope: &Scope,
        model: Option<&str>,
        instructions: &str,
        retries: u32,
    ) -> Result<Result<String, Stop>, Exit> {
        let briefing = match self.side_briefing(model, instructions) {
            Ok(briefing) => briefing,
            Err(stop) => return Ok(Err(stop)),
        };
        while self.fold().strand(scope).turn.replies == 0 {
            if self.is_winding_down() {
                return Err(Exit::HandOver);
            }
            // The asker may do without: no run should fail for want of a title.
            let is_priced =
                self.run.catalog.facts.get(&briefing.model.name).is_some_and(|facts| facts.price.is_some());
            if let Some(stop) = self.run.writer.journal.refusal(&briefing.model.name, is_priced).await? {
                return Ok(Err(stop));
            }
            self.brief(scope, &briefing).await?;
            if let Err(error) = self.attempt(scope, &briefing).await?
                && let Err(stop) = self.recover(scope, &error, retries).await?
            {
                return Ok(Err(stop));
            }
        }
        Ok(Ok(self.fold().strand(scope).turn.output.clone()))
    }

    fn side_briefing(&self, name: Option<&str>, instructions: &str) -> Result<Briefing, Stop> {
        let (mut own, instructions) = (self.setup()?.model, Shared::new(instructions));
        // The agent's own settings could cut the answer short, or refer to tools.
        let reasoning_effort = own.parameters.reasoning_effort.filter(|_| name.is_none());
        own.parameters = Parameters { reasoning_effort, ..Parameters::default() };
        let briefing = match (self.briefing(own, instructions.clone()), name) {
            (own, None) => own?,
            (Ok(mut own), Some(name)) => self.change_model(&mut own, name).map(|()| own)?,
            // A graph need not have a model of its own.
            (Err(_), Some(name)) => {
                self.briefing(ModelChoice { name: name.to_owned(), ..ModelChoice::default() }, instructions)?
            }
        };
        let name = &briefing.model.name;
        let price = self.run.catalog.facts.get(name).and_then(|facts| facts.price);
        if self.run.info.budget.cost.is_some() && price.is_none() {
            return Err(unpriced(name));
        }
        Ok(briefing)
    }
}
