//! The task loop: the inner agent goes round after round until its goal is met or a limit is reached.

mod judge;

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{
    agent::plugins::TaskLoop,
    message::excerpt,
    prompt::Digest,
    run::{Stop, StopReason},
    time::Timestamp,
};
use longrun_engine::{
    Execution, Exit, Program,
    kit::{Driver, Kit},
    rail::{Matter, Point, Ruling},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::judge::Verdict;
use crate::{field, todos};

const MEMORY: &str = "task_loop";
const GOAL_CHARACTERS: usize = 8000;

pub fn mount(kit: &mut Kit, _: &Program) -> Result<(), String> {
    if let (Some(settings), Some(inner)) = (kit.agent.abilities.task_loop.clone(), kit.driver.clone()) {
        kit.driver = Some(Arc::new(Rounds { settings, inner }));
    }
    Ok(())
}

struct Rounds {
    settings: TaskLoop,
    inner: Arc<dyn Driver>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    round: u32,
    /// Whether that round has begun. The last stays so, since steering may take it up again.
    open: bool,
    /// A goal that a person put in the state.
    given_goal: Option<String>,
    /// The todo list that an earlier run left, which is not this one's to finish.
    stale_todos: Option<Digest>,
    /// The list and the answer after the round before, and what was missing then.
    last: Option<(Digest, String)>,
    stalled: u32,
    /// The reply after which it ended, and why, unless the goal was met.
    ended: Option<(u32, Option<String>)>,
}

#[async_trait]
impl Driver for Rounds {
    async fn drive(&self, execution: &Execution<'_>) -> Result<Stop, Exit> {
        if execution.run().compact && execution.fold().run.as_ref().is_some_and(|run| !run.has_input) {
            return self.inner.drive(execution).await;
        }
        loop {
            let mut progress: Progress =
                execution.recall(MEMORY).and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
            if !progress.open {
                execution.guard(Point::BeforeTaskIteration, Matter::Nothing).await?;
                self.begin(execution, &mut progress)?;
            }
            let stop = self.inner.drive(execution).await?;
            let (replies, concluded) = execution.look(|strand| (strand.turn.replies, strand.turn.concluded));
            match &progress.ended {
                _ if concluded || stop.reason != StopReason::Completed => return Ok(stop),
                Some((reply, unmet)) if *reply == replies => {
                    return Ok(unmet.as_ref().map_or(stop, |why| Stop::new(StopReason::GoalUnmet, why)));
                }
                _ => {}
            }
            if let Some(why) = self.review(execution, &mut progress).await? {
                return Ok(Stop::new(StopReason::GoalUnmet, why));
            }
        }
    }
}

impl Rounds {
    fn begin(&self, execution: &Execution<'_>, progress: &mut Progress) -> Result<(), Stop> {
        (progress.round, progress.open) = (progress.round + 1, true);
        if progress.round == 1 {
            progress.stale_todos = Some(todo_digest(execution, ""));
            progress.given_goal =
                execution.look(|it| Some(excerpt(it.state.get("goal")?.as_str()?, GOAL_CHARACTERS)));
            self.report(execution, progress, "active", "")?;
        }
        execution.remember(MEMORY, json!(progress));
        Ok(())
    }

    /// Judges a round, and stages the next or the end. Returns why the goal is given up, if it is.
    async fn review(
        &self,
        execution: &Execution<'_>,
        progress: &mut Progress,
    ) -> Result<Option<String>, Exit> {
        let verdict = self.judge(execution, progress).await?;
        let status = if verdict.as_ref().is_ok_and(|verdict| verdict.met) { "met" } else { "active" };
        self.report(execution, progress, status, verdict.as_ref().map_or("", |verdict| &verdict.reason))?;
        let ruling = execution.guard(Point::AfterTaskIteration, Matter::Nothing).await?;
        let (replies, answered, answer) =
            execution.look(|it| (it.turn.replies, it.answered.is_some(), it.turn.output.clone()));
        let unmet = match verdict {
            _ if ruling == Ruling::Finish => None,
            Ok(Verdict { met: true, .. }) if ruling != Ruling::Retry && answered => None,
            Ok(Verdict { reason, progress: advanced, .. }) => {
                let mark = todo_digest(execution, &answer);
                let is_stalled = progress.last.as_ref().is_some_and(|(last, _)| *last == mark || !advanced);
                progress.stalled = if is_stalled { progress.stalled + 1 } else { 0 };
                progress.last = Some((mark, reason.clone()));
                let Some(limit) = self.limit(execution, progress) else {
                    if answered {
                        let todos = execution.look(|strand| todos::paragraph(&strand.state));
                        execution.note(format!("The work is not done yet. {reason}{todos}\n\nGo on, and end with your whole answer."));
                    }
                    progress.open = false;
                    execution.remember(MEMORY, json!(progress));
                    return Ok(None);
                };
                Some(format!("{limit}. {reason}").trim_end().to_owned())
            }
            Err(problem) => Some(format!("the goal could not be judged: {problem}")),
        };
        if let Some(why) = &unmet {
            self.report(execution, progress, "unmet", why)?;
        }
        progress.ended = Some((replies, unmet.clone()));
        execution.remember(MEMORY, json!(progress));
        Ok(unmet)
    }

    async fn judge(
        &self,
        execution: &Execution<'_>,
        progress: &Progress,
    ) -> Result<Result<Verdict, String>, Exit> {
        let is_own = progress.stale_todos != Some(todo_digest(execution, ""));
        let unfinished = execution.look(|strand| if is_own { todos::unfinished(&strand.state) } else { 0 });
        let mut verdict = Ok(Verdict { met: true, progress: true, reason: String::new() });
        if self.settings.judge {
            let before = progress.last.as_ref().map(|(_, reason)| reason.as_str());
            verdict = judge::ask(
                execution,
                &self.goal(execution, progress),
                before,
                is_own,
                self.settings.model.as_deref(),
            )
            .await?;
        }
        Ok(verdict.map(|verdict| match verdict.met && unfinished > 0 {
            true => Verdict {
                met: false,
                reason: "Some todos are unfinished: do them, or mark them as cancelled.".into(),
                ..verdict
            },
            false => verdict,
        }))
    }

    /// The limit that allows no further round.
    fn limit(&self, execution: &Execution<'_>, progress: &Progress) -> Option<String> {
        let TaskLoop { max_rounds, max_stalled_rounds, max_time, max_total_tokens, .. } = self.settings;
        let run = execution.fold().run.clone()?;
        let reached = [
            (progress.stalled >= max_stalled_rounds, "max_stalled_rounds"),
            (progress.round >= max_rounds, "max_rounds"),
            (max_time.is_some_and(|time| Timestamp::now().since(run.started) >= time), "max_time"),
            (max_total_tokens.is_some_and(|tokens| run.usage.tokens() >= tokens), "max_total_tokens"),
        ];
        let (_, limit) = reached.into_iter().find(|(reached, _)| *reached)?;
        Some(format!("the task loop reached its `{limit}` in round {}", progress.round))
    }

    fn goal(&self, execution: &Execution<'_>, progress: &Progress) -> String {
        let request = || execution.look(|strand| strand.request.as_ref().map(|message| message.text()));
        let goal = progress.given_goal.clone().or_else(|| self.settings.goal.clone()).or_else(request);
        excerpt(&goal.unwrap_or_default(), GOAL_CHARACTERS)
    }

    fn report(
        &self,
        execution: &Execution<'_>,
        progress: &Progress,
        status: &str,
        reason: &str,
    ) -> Result<(), Stop> {
        let goal = json!({ "text": self.goal(execution, progress), "status": status, "round": progress.round, "reason": reason });
        execution.write(field("goal", goal)).map_err(|problem| Stop::new(StopReason::StateConflict, problem))
    }
}

fn todo_digest(execution: &Execution<'_>, answer: &str) -> Digest {
    Digest::of(execution.look(|strand| todos::paragraph(&strand.state) + "\0" + answer).as_bytes())
}
