//! The two rails, which have one name and so one memory: the names of the skills that the run has loaded.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use longrun_core::{JsonObject, log::Call, message::Message};
use longrun_engine::{
    plugin::Failure,
    rail::{Decision, Moment, Rail, Subject},
};
use serde_json::Value;

use super::{Shelf, TOOL, allowed, load};
use crate::{field, instruct, large_output, mounted, priority, recall, remember, todos, tool_search};

/// They touch nothing outside the conversation, and the loop cannot do without them.
const ALWAYS_ALLOWED: [&str; 4] = [TOOL, large_output::TOOL, todos::TOOL, tool_search::TOOL];

type Loaded = BTreeSet<String>;

/// Lists the skills, and loads those that a user asks for with `/name`.
pub struct Menu {
    pub shelf: Arc<Shelf>,
    pub listing: String,
}

#[async_trait]
impl Rail for Menu {
    mounted!("skills", priority::PROMPT, BeforeModelCall);

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let mut loaded: Loaded = recall(moment);
        let mut decisions = vec![instruct(moment, &self.listing)];
        // For a node, other nodes may have spoken since the user did.
        let request = moment.strand.request.iter().filter(|_| !moment.scope.is_empty());
        for message in unanswered(moment).chain(request).filter(|it| matches!(***it, Message::User(_))) {
            let text = message.text();
            let word = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
            let name = word.unwrap_or_default().trim_end_matches([':', ',', '.']).to_lowercase();
            if let Some(pinned) = self.shelf.skills.get(&name)
                && loaded.insert(name)
            {
                let text = load::instructions(&self.shelf, &pinned.skill);
                decisions.extend([
                    remember(&loaded),
                    Decision::UpdateState(field("skill_context", pinned.reference())),
                    Decision::Note(format!("The user asked for this skill, which is now loaded.\n{text}")),
                ]);
            }
        }
        Ok(Decision::All(decisions))
    }
}

/// What this run has yet to answer, the latest first. Before that may lie what an earlier run was stopped at.
fn unanswered<'a>(moment: &Moment<'a>) -> impl Iterator<Item = &'a Arc<Message>> {
    let (spec, strand) = (moment.spec(), moment.strand);
    let input = spec.input.messages();
    let goes_on = spec.from.is_some() && input.is_empty();
    let is_request_own =
        goes_on || strand.turn.replies > 0 || input.iter().any(|it| matches!(**it, Message::User(_)));
    let latest =
        moment.history.iter().rev().take_while(|it| matches!(***it, Message::User(_) | Message::System(_)));
    let request = latest.clone().position(|it| Some(it) == strand.request.as_ref());
    let own = request.map_or(usize::MAX, |place| place + usize::from(is_request_own));
    latest.enumerate().filter(move |(place, it)| *place < own || input.contains(it)).map(|(_, it)| it)
}

/// Denies a call unless every loaded skill allows it.
pub struct Gate(pub Arc<Shelf>);

#[async_trait]
impl Rail for Gate {
    // After the guardrails, so that a load which they deny restricts nothing.
    mounted!("skills", priority::LAST - 1, BeforeToolCall);

    fn outlasts_retry(&self) -> bool {
        true
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let Subject::Call(call, arguments) = moment.subject else { return Ok(Decision::Proceed) };
        let mut loaded: Loaded = recall(moment);
        if call.name == TOOL {
            // Committed with the call's intent, so no crash leaves the instructions without their limits.
            loaded.extend(name_in(arguments));
            return Ok(remember(&loaded));
        }
        if ALWAYS_ALLOWED.contains(&&*call.name) {
            return Ok(Decision::Proceed);
        }
        // Calls of one reply run side by side, so a load holds for them wherever it stands in it.
        loaded.extend(moment.strand.calls().iter().filter_map(loading));
        let tool = moment.tool_name(call);
        for pinned in loaded.iter().filter_map(|name| self.0.skills.get(name)) {
            let Some(rules) = &pinned.skill.allowed_tools else { continue };
            if let Err(detail) = allowed::judge(rules, &tool, arguments) {
                let (name, rules) = (&pinned.skill.name, allowed::describe(rules));
                return Ok(Decision::Deny(format!("the skill `{name}` allows {rules}{detail}.")));
            }
        }
        Ok(Decision::Proceed)
    }
}

fn name_in(arguments: &JsonObject) -> Option<String> {
    arguments.get("name").and_then(Value::as_str).map(str::to_owned)
}

/// The skill that a call is still to load.
fn loading(call: &Call) -> Option<String> {
    if call.asked.name != TOOL || call.is_finished() {
        return None;
    }
    name_in(&serde_json::from_str(call.edited.as_ref().unwrap_or(&call.asked.arguments)).ok()?)
}
