//! The ReAct loop: read what has come, call the model, make its calls, and repeat.

mod reply;

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{
    breakpoints::{MODEL, TOOLS},
    message::Finish,
    run::{Stop, StopReason},
};

use crate::{
    Execution, Exit, Program,
    attempt::Briefing,
    kit::{Driver, Kit},
    plugin::{Failure, Host, Plugin},
    rail::{Matter, Point},
};

/// The plugin that drives every agent without a graph.
pub struct React;

#[async_trait]
impl Plugin for React {
    fn name(&self) -> &str {
        "react"
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        host.catalog.add_ability(|kit: &mut Kit, _: &Program| {
            if kit.agent.graph.is_none() {
                kit.driver = Some(Arc::new(Self));
            }
            Ok(())
        });
        Ok(())
    }
}

#[async_trait]
impl Driver for React {
    async fn drive(&self, execution: &Execution<'_>) -> Result<Stop, Exit> {
        let setup = execution.setup()?;
        let briefing = execution.briefing(setup.model, setup.instructions)?;
        let toolbox = execution.toolbox().await?;
        let briefing =
            Briefing { tools: Arc::clone(&toolbox.specs), shared_tools: toolbox.shared.clone(), ..briefing };
        loop {
            execution.check().await?;
            let replies = execution.look(|strand| strand.turn.replies);
            if execution.look(|strand| strand.step.is_some()) {
                execution.breakpoint(replies, &[MODEL], &[TOOLS])?;
                execution.make_calls(&toolbox).await?;
            } else {
                execution.read_messages().await?;
                match execution.look(|strand| strand.answered) {
                    Some(Finish::Stop) => return Ok(StopReason::Completed.into()),
                    Some(Finish::Length) => return Ok(StopReason::MaxTokens.into()),
                    Some(Finish::Refusal) => return Ok(StopReason::Refusal.into()),
                    None => {}
                }
                execution.breakpoint(replies + 1, if replies > 0 { &[TOOLS][..] } else { &[] }, &[MODEL])?;
                let replied = execution.call_model(&briefing, execution.step_limit(setup.max_steps)).await?;
                if !replied || execution.look(|strand| strand.step.is_some()) {
                    continue;
                }
            }
            execution.guard(Point::AfterIteration, Matter::Nothing).await?;
        }
    }
}
