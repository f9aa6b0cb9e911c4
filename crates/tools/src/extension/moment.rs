//! What an extension is shown of a run.

use longrun_core::message::{Message, ToolCall};
use longrun_engine::{
    rail::{Moment, Point, Subject},
    tool::{RunInfo, ToolError},
};
use longrun_proto::v1::{
    self, MountPoint,
    decide_request::{self as shown, call::Stage},
};
use longrun_wire::write;

use super::{declared::Mounted, json};

pub const POINTS: [(Point, MountPoint); Point::ALL.len()] = [
    (Point::BeforeInvoke, MountPoint::BeforeInvoke),
    (Point::BeforeTaskIteration, MountPoint::BeforeTaskIteration),
    (Point::UserMessage, MountPoint::UserMessage),
    (Point::BeforeSteeringDrain, MountPoint::BeforeSteeringDrain),
    (Point::BeforeModelCall, MountPoint::BeforeModelCall),
    (Point::AfterModelCall, MountPoint::AfterModelCall),
    (Point::ModelError, MountPoint::ModelError),
    (Point::BeforeToolCall, MountPoint::BeforeToolCall),
    (Point::AfterToolCall, MountPoint::AfterToolCall),
    (Point::ToolError, MountPoint::ToolError),
    (Point::AfterIteration, MountPoint::AfterIteration),
    (Point::AfterTaskIteration, MountPoint::AfterTaskIteration),
    (Point::AfterInvoke, MountPoint::AfterInvoke),
];

pub fn run(run: &RunInfo) -> v1::RunInfo {
    v1::RunInfo {
        id: run.id.to_string(),
        thread_id: run.thread.to_string(),
        user: write::or_empty(run.user.as_ref()),
        agent: run.agent.name.to_string(),
        agent_version: write::number(run.agent.version.0),
        parent_run_id: write::or_empty(run.parent),
        context_json: json::text(&run.context),
    }
}

pub fn request(rail: &Mounted, moment: &Moment<'_>) -> v1::DecideRequest {
    let point = POINTS.iter().find(|(point, _)| *point == moment.point);
    let history = if rail.reads_history { moment.history } else { &[] };
    v1::DecideRequest {
        name: rail.name.clone(),
        point: point.map_or(MountPoint::Unspecified, |(_, wire)| *wire).into(),
        run: Some(run(moment.run)),
        scope: moment.scope.to_owned(),
        remembered_json: moment.memory.to_string(),
        usage: Some(write::usage(moment.usage)),
        history: history.iter().map(|message| write::message(message)).collect(),
        state_json: if rail.reads_state { json::text(moment.state) } else { String::new() },
        subject: subject(moment),
    }
}

fn subject(moment: &Moment<'_>) -> Option<shown::Subject> {
    let call = |asked: &ToolCall, stage| {
        let (tool, asked) = (moment.tool_name(asked), Some(write::call(asked.clone())));
        shown::Subject::Call(shown::Call { tool, asked, stage: Some(stage) })
    };
    Some(match moment.subject {
        Subject::Message(message) => shown::Subject::Message(write::message(message)),
        Subject::Request(upcoming) => shown::Subject::ModelRequest(shown::ModelRequest {
            model: upcoming.model.to_owned(),
            instructions: upcoming.instructions.to_owned(),
            tools: upcoming.tools.iter().map(|tool| tool.name.clone()).collect(),
        }),
        Subject::Reply(reply) => {
            shown::Subject::Reply(write::owned_message(Message::Assistant(reply.clone())))
        }
        Subject::ModelError(error) => shown::Subject::ModelError(shown::ModelError {
            message: error.message.clone(),
            reason: write::stop_reason(error.kind.stop_reason()).into(),
        }),
        Subject::Call(asked, arguments) => call(asked, Stage::ArgumentsJson(json::text(arguments))),
        Subject::Result(asked, result) => {
            call(asked, Stage::Result(write::owned_message(Message::Tool(result.clone()))))
        }
        Subject::ToolError(asked, error) => {
            let unknown_outcome = matches!(error, ToolError::UnknownOutcome(_));
            call(asked, Stage::Error(shown::CallError { message: error.to_string(), unknown_outcome }))
        }
        Subject::Stop(stop) => shown::Subject::Stop(v1::Stop {
            reason: write::stop_reason(stop.reason).into(),
            detail: stop.detail.clone(),
        }),
        _ => return None,
    })
}
