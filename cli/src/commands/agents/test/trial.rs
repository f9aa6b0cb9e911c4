//! Runs one case.

use std::sync::Arc;

use longrun_core::invalid::Invalid;
use longrun_engine::model::Model;
use longrun_models::Replay;
use longrun_proto::{
    json,
    v1::{CreateRunRequest, Input, Run, input},
};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    answer::Answer,
    desk::Desk,
    script::Script,
    stubs::Stubs,
    suite::{Case, Suite},
};
use crate::{
    Config, Error, Longrun,
    commands::{Failure, Outcome, run::apply_to},
};

/// The ways in which it failed. An error is a mistake in a file, or not the case's fault.
pub async fn run(config: &Config, suite: &Suite, case: &Case) -> Outcome<Vec<String>> {
    let scratch = TempDir::new()?;
    let desk = Arc::new(Desk::new(case.tools.clone()));
    let script = case.replies.as_deref().map(|replies| Arc::new(Script::new(replies)));
    let replay =
        || suite.recording.clone().map(|recording| Arc::new(Replay::new(recording)) as Arc<dyn Model>);
    let model = script.clone().map(|script| script as Arc<dyn Model>).or_else(replay);
    let stubs = Stubs { desk: Arc::clone(&desk), agents: suite.agents.clone(), model };
    let node = Longrun::builder().config(config.scratch(scratch.path())).plugin(stubs).open().await?;
    let driven = drive(&node, suite, case).await;
    node.shutdown().await;

    let (run, unused_answers) = match driven {
        Err(Failure::Longrun(error @ Error::Refused(_))) => return Ok(vec![format!("refused: {error}")]),
        driven => driven?,
    };
    let mut problems = case.expect.problems(&run, &desk.calls.lock());
    let mut missing = desk.missing.lock().clone();
    missing.sort();
    missing.dedup();
    problems
        .extend(missing.iter().map(|tool| format!("tools: {tool} was called, and has no result; add one")));
    for (key, unused) in
        [("replies", script.map_or(0, |script| script.unused())), ("answers", unused_answers)]
    {
        problems.extend((unused > 0).then(|| format!("{key}: {unused} not used")));
    }
    Ok(problems)
}

/// The run as it ended or as it waits, and how many answers were not asked for.
async fn drive(node: &Longrun, suite: &Suite, case: &Case) -> Outcome<(Run, usize)> {
    let client = node.client();
    let agent = apply_to(Some(node), &client, &suite.agents).await?;
    let request =
        request(agent.name, case).map_err(|invalid| Failure::usage(format!("{}: {invalid}", case.name)))?;
    let started = client.create_run(request).await?;
    node.start_worker();
    node.start_recovery();
    let mut answers = case.answers.iter();
    loop {
        let run = client.wait(&started.id).await?;
        let request = run.requests.iter().find(|request| run.needs_answer() && request.takes_answer());
        match request.and_then(|request| Some((request, answers.next()?))) {
            Some((request, Answer::Approve)) => client.approve(request).await?,
            Some((request, Answer::Deny(reason))) => client.deny(request, reason).await?,
            Some((request, Answer::Text(text))) => client.answer(request, text).await?,
            None => return Ok((run, answers.len())),
        }
    }
}

fn request(agent: String, case: &Case) -> Result<CreateRunRequest, Invalid> {
    let input = match &case.input {
        Value::String(text) => input::Kind::Text(text.clone()),
        value => {
            input::Kind::Json(json::to_value(value).map_err(|it| Invalid::new("input", it.to_string()))?)
        }
    };
    Ok(CreateRunRequest {
        agent,
        input: Some(Input { kind: Some(input) }),
        user: case.user.clone(),
        context: Some(json::to_struct(&case.context).map_err(|it| Invalid::new("context", it.to_string()))?),
        secrets: case.secrets.clone(),
        timeout: Some(case.timeout.into()),
        ..CreateRunRequest::default()
    })
}
