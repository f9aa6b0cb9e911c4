//! Turns at a provider, and pauses between attempts.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use longrun_core::{
    log::{Event, Scope},
    message::Message,
    run::Stop,
};

use super::{Briefing, estimate_input};
use crate::{
    Execution, Exit,
    journal::{ModelCall, Permit, Turn},
    model::{Completion, ModelError, ModelErrorKind},
};

/// A provider that asks for a longer pause than this is taken to be unavailable.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
/// For how long a rate limit holds all calls to its provider, unless it says.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause that a run waits out while it has a fallback model left.
const PATIENCE: Duration = Duration::from_secs(5);
/// A demand to wait this long has the next fallback model take over at once.
const HOPELESS: Duration = Duration::from_secs(60);

impl Execution<'_> {
    pub(super) fn turn(&self, scope: &Scope, briefing: &Briefing) -> Option<Turn> {
        let model = briefing.model.name.as_str();
        let spares = self.agent().abilities.fallback.as_ref().map_or(&[][..], |fallback| &fallback.models);
        let is_it =
            |spare: &String| self.run.catalog.resolve_model(spare).is_ok_and(|(name, _)| name == model);
        let place = spares.iter().rposition(is_it);
        // A side call may have a model of its own, and then no other.
        let has_spare = !scope.is_aside() && place.map_or(0, |place| place + 1) < spares.len();
        self.run.writer.journal.turn(ModelCall {
            model,
            tokens: &|| estimate(briefing, &self.fold().strand(scope).messages),
            is_fallback: place.is_some(),
            patience: has_spare.then_some(PATIENCE),
        })
    }

    /// Fails an attempt unsent, in such a way that the next fallback model takes over.
    pub(super) fn pass_over(&self, scope: &Scope, model: &str) -> ModelError {
        let message = format!("`{model}` was not called: its provider has asked for a pause");
        let failed = Event::ModelFailed { attempt: self.run.next_attempt(), error: message.clone() };
        self.run.writer.stage(scope, failed);
        ModelError::rate_limit(Some(HOPELESS), message)
    }

    /// Gives the permit back, but only once a pause is known: the next in line would run into the same refusal.
    pub(super) fn end_turn(
        &self,
        model: &str,
        permit: Option<Box<dyn Permit>>,
        ending: &Result<Completion, ModelError>,
    ) {
        let used = match ending {
            // Some servers report no usage.
            Ok(completion) => Some(completion.usage.tokens()).filter(|tokens| *tokens > 0),
            Err(ModelError {
                kind: ModelErrorKind::Transient { retry_after }, is_rate_limit: true, ..
            }) => {
                // Runs are to fail at a provider that is unavailable, and not to wait for it one after another.
                let asked = retry_after.filter(|pause| *pause <= MAX_RETRY_AFTER);
                self.run.writer.journal.pause_provider(model, asked.unwrap_or(SHORT_PAUSE));
                Some(0)
            }
            Err(ModelError { kind: ModelErrorKind::Transient { .. }, .. }) => None,
            Err(_) => Some(0),
        };
        if let Some((mut permit, used)) = permit.zip(used) {
            permit.used(used);
        }
    }

    /// Pauses before the next attempt, or returns why there is none.
    pub(crate) async fn recover(
        &self,
        scope: &Scope,
        error: &ModelError,
        retries: u32,
    ) -> Result<Result<(), Stop>, Exit> {
        let failures = self.fold().strand(scope).turn.failures_of_model;
        let give_up = |detail| Ok(Err(Stop::new(error.kind.stop_reason(), detail)));
        let pause = match error.kind {
            ModelErrorKind::Transient { .. } if failures > retries => {
                return give_up(format!("attempt {failures}, the last, failed: {error}"));
            }
            ModelErrorKind::Transient { retry_after: Some(pause) } if pause > MAX_RETRY_AFTER => {
                return give_up(format!("{error} (it asks to wait {} s)", pause.as_secs()));
            }
            ModelErrorKind::Transient { retry_after } => retry_after.unwrap_or_default() + backoff(failures),
            _ => return give_up(error.to_string()),
        };
        self.run.writer.commit().await?;
        let model = self.fold().strand(scope).prompt.as_ref().map(|prompt| prompt.model.name.clone());
        match model.filter(|_| error.is_rate_limit) {
            Some(model) => self.wait_for(self.run.writer.journal.sit_out(&model, pause)).await.map(Ok),
            None => self.wait_for(tokio::time::sleep(pause)).await.map(Ok),
        }
    }
}

/// The tokens of a request, and of the longest reply that it allows if it names one.
fn estimate(briefing: &Briefing, messages: &[Arc<Message>]) -> u64 {
    estimate_input(briefing, messages) + u64::from(briefing.model.parameters.max_tokens.unwrap_or(0))
}

/// The pause after so many failures: doubling from 0.25 s to 30 s, plus as much again at random.
pub(crate) fn backoff(failures: u32) -> Duration {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_jitter();
    let mut delays = delays.with_max_delay(Duration::from_secs(30)).without_max_times().build();
    delays.nth(failures.clamp(1, 16) as usize - 1).unwrap_or_default()
}
