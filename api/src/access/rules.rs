//! For each call: the least role, what an end user may reach with it, and what the audit says of it.

use longrun_core::access::Role;
use longrun_proto::v1::*;
use serde::Deserialize;
use tonic::Streaming;

use self::Reach::{Anyone, Output, Staff, User};

/// What must be an end user's own for them to make a call.
pub(crate) enum Reach<'a> {
    /// Nothing, or what its handler sees to.
    Anyone,
    /// No end user may.
    Staff,
    Thread(&'a str),
    Run(&'a str),
    Output(&'a str),
    /// This field is made to name them.
    User(&'a mut String),
}

pub(crate) trait Guarded: Send {
    const ROLE: Role;

    fn method() -> &'static str;

    fn reach(&mut self) -> Reach<'_>;

    /// Its target and detail, if it is recorded. Neither may hold content or a secret.
    fn audit(&self) -> Option<[String; 2]>;
}

macro_rules! rules {
    ($($request:ident: $role:ident, |$it:ident| $reach:expr $(, $audit:expr)?;)*) => {$(
        #[allow(unused_variables)]
        impl Guarded for $request {
            const ROLE: Role = Role::$role;

            fn method() -> &'static str {
                stringify!($request).strip_suffix("Request").unwrap_or_default()
            }

            fn reach(&mut self) -> Reach<'_> {
                let $it = self;
                $reach
            }

            fn audit(&self) -> Option<[String; 2]> {
                let $it = self;
                None$(.or($audit))?
            }
        }
    )*};
}

rules! {
    GetCallerRequest: Viewer, |it| Anyone;
    CreateKeyRequest: Admin, |it| Staff, of("");
    ListKeysRequest: Admin, |it| Staff;
    RevokeKeyRequest: Admin, |it| Staff, of(crate::keys::shown_id(&it.key_id));
    ListAuditEntriesRequest: Admin, |it| Staff;
    ListUsageRequest: Viewer, |it| User(&mut it.user);

    ApplyAgentRequest: Admin, |it| Staff, of(&name_in(&it.definition_json));
    GetAgentRequest: Viewer, |it| Anyone;
    ListAgentsRequest: Viewer, |it| Anyone;
    ListAgentVersionsRequest: Viewer, |it| Anyone;
    SetAgentLabelRequest: Admin, |it| Staff, with(&it.agent, &it.label);
    DeleteAgentLabelRequest: Admin, |it| Staff, with(&it.name, &it.label);
    DeleteAgentRequest: Admin, |it| Staff, of(&it.name);

    ApplySkillsRequest: Admin, |it| Staff, of(it.files.first().and_then(|file| file.path.split('/').next()).unwrap_or(&it.zip_name));
    GetSkillRequest: Viewer, |it| Staff;
    ReadSkillFileRequest: Viewer, |it| Staff;
    ListSkillsRequest: Viewer, |it| Staff;
    ListSkillVersionsRequest: Viewer, |it| Staff;
    DeleteSkillRequest: Admin, |it| Staff, of(&it.name);

    CreateRunRequest: Runner, |it| User(&mut it.user), upsetting(it);
    CreateAndWatchRunRequest: Runner, |it| it.run.as_mut().map_or(Anyone, Guarded::reach), it.run.as_ref().and_then(upsetting);
    GetRunRequest: Viewer, |it| Reach::Run(&it.run_id);
    ListRunsRequest: Viewer, |it| User(&mut it.user);
    WaitRunRequest: Viewer, |it| Reach::Run(&it.run_id);
    WatchRunRequest: Viewer, |it| Reach::Run(&it.run_id);
    CancelRunRequest: Runner, |it| Reach::Run(&it.run_id), with(&it.run_id, if it.rollback { "rollback" } else { "" });
    // The run may have a webhook, a queue or an old version, which an end user may not choose.
    RetryRunRequest: Runner, |it| Staff, of(&it.run_id);
    DeleteRunRequest: Runner, |it| Staff, of(&it.run_id);
    SteerRunRequest: Runner, |it| if is_system(it.message.as_ref()) { Staff } else { Reach::Run(&it.run_id) }, of(&it.run_id);
    ListRequestsRequest: Viewer, |it| if it.run_id.is_empty() { Anyone } else { Reach::Run(&it.run_id) };
    AnswerRequestRequest: Runner, |it| Reach::Run(&it.run_id), with(&it.run_id, verdict(it).trim_end());
    SetRunSecretsRequest: Runner, |it| Reach::Run(&it.run_id), of(&it.run_id);

    CreateThreadRequest: Runner, |it| if it.ttl.is_some() { Staff } else { User(&mut it.user) };
    GetThreadRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    UpdateThreadRequest: Runner, |it| Reach::Thread(&it.thread_id), of(&it.thread_id);
    ListThreadsRequest: Viewer, |it| User(&mut it.user);
    DeleteThreadRequest: Runner, |it| Reach::Thread(&it.thread_id), of(&it.thread_id);
    GetThreadStateRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    // Edges and guardrails decide by the state.
    UpdateThreadStateRequest: Runner, |it| Staff, of(&it.thread_id);
    ListMessagesRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    ListEventsRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    ListCheckpointsRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    InjectContextRequest: Runner, |it| if is_system(it.message.as_ref()) { Staff } else { Reach::Thread(&it.thread_id) }, of(&it.thread_id);
    ForkThreadRequest: Runner, |it| Reach::Thread(&it.thread_id), with(&it.thread_id, &it.new_thread_id);
    GetModelRequestRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    ReadOutputRequest: Viewer, |it| Output(&it.handle);
    SetThreadTtlRequest: Runner, |it| Staff, with(&it.thread_id, &seconds(it.ttl));
    ExportThreadRequest: Viewer, |it| Reach::Thread(&it.thread_id);

    UploadFileRequest: Runner, |it| User(&mut it.user);
    ListFilesRequest: Viewer, |it| Reach::Thread(&it.thread_id);
    DownloadFileRequest: Viewer, |it| Reach::Thread(&it.thread_id);

    CreateScheduleRequest: Admin, |it| Staff, of(it.schedule.as_ref().map_or("", |it| &it.name));
    UpdateScheduleRequest: Admin, |it| Staff, of(it.schedule.as_ref().map_or("", |it| &it.name));
    GetScheduleRequest: Viewer, |it| Staff;
    ListSchedulesRequest: Viewer, |it| Staff;
    DeleteScheduleRequest: Admin, |it| Staff, of(&it.name);
    PauseScheduleRequest: Admin, |it| Staff, of(&it.name);
    ResumeScheduleRequest: Admin, |it| Staff, of(&it.name);
    TriggerScheduleRequest: Runner, |it| Staff, of(&it.name);
    BackfillScheduleRequest: Admin, |it| Staff, of(&it.name);
    PreviewScheduleRequest: Viewer, |it| Staff;
    ListOccurrencesRequest: Viewer, |it| Staff;

    GetMemoryRequest: Viewer, |it| User(&mut it.user);
    ListMemoriesRequest: Viewer, |it| User(&mut it.user);
    SearchMemoriesRequest: Viewer, |it| User(&mut it.user);
    ListMemoryNamespacesRequest: Viewer, |it| User(&mut it.user);
    // A namespace or a key may be content, or name an end user.
    PutMemoryRequest: Runner, |it| User(&mut it.user), of("");
    DeleteMemoryRequest: Runner, |it| User(&mut it.user), of("");

    ListDeliveriesRequest: Viewer, |it| Staff;
    RedeliverRequest: Admin, |it| Staff, of(if let Some(redeliver_request::Which::DeliveryId(id)) = &it.which { id } else { "" });
    GetSigningSecretRequest: Admin, |it| Staff, of("");
    RotateSigningSecretRequest: Admin, |it| Staff, of("");

    PauseRunsRequest: Admin, |it| Staff, pausing(it.target.as_ref());
    ResumeRunsRequest: Admin, |it| Staff, pausing(it.target.as_ref());
    ListPausesRequest: Viewer, |it| Staff;
    ListWorkersRequest: Operator, |it| Staff;
    DrainWorkerRequest: Operator, |it| Staff, with(&it.worker_id, if it.undo { "undo" } else { "" });

    GetRetentionRequest: Viewer, |it| Staff;
    SetRetentionRequest: Admin, |it| Staff, with("", &seconds(it.ttl));
    // Its entry must not be what is left of them.
    EraseUserRequest: Admin, |it| Staff, of("");
}

impl Guarded for Streaming<ImportThreadRequest> {
    const ROLE: Role = Role::Admin;

    fn method() -> &'static str {
        "ImportThread"
    }

    fn reach(&mut self) -> Reach<'_> {
        Staff
    }

    fn audit(&self) -> Option<[String; 2]> {
        of("")
    }
}

fn of(target: &str) -> Option<[String; 2]> {
    with(target, "")
}

fn with(target: &str, detail: &str) -> Option<[String; 2]> {
    Some([target.into(), detail.into()])
}

/// A run is recorded only if it stops others, or takes its thread back.
fn upsetting(run: &CreateRunRequest) -> Option<[String; 2]> {
    match (run.on_busy(), run.checkpoint) {
        (_, Some(checkpoint)) => with(&run.thread_id, &format!("from checkpoint {checkpoint}")),
        (BusyPolicy::Interrupt, _) => with(&run.thread_id, "interrupt"),
        (BusyPolicy::Rollback, _) => with(&run.thread_id, "rollback"),
        _ => None,
    }
}

fn pausing(target: Option<&PauseTarget>) -> Option<[String; 2]> {
    let PauseTarget { all_tenants, agent, tool } = target.cloned().unwrap_or_default();
    with(&(agent + &tool), if all_tenants { "all tenants" } else { "" })
}

fn is_system(message: Option<&Message>) -> bool {
    message.is_some_and(|message| message.role() == longrun_proto::v1::Role::System)
}

fn verdict(request: &AnswerRequestRequest) -> String {
    let verdict = match request.answer.as_ref().and_then(|answer| answer.kind.as_ref()) {
        Some(answer::Kind::Approve(answer::Approve { arguments: Some(_) })) => "edit and approve",
        Some(answer::Kind::Approve(_)) => "approve",
        Some(answer::Kind::Deny(_)) => "deny",
        _ => "answer",
    };
    format!("{verdict} {}", request.request_id)
}

fn seconds(duration: Option<longrun_proto::well_known::Duration>) -> String {
    duration.map_or("none".into(), |duration| format!("{}s", duration.seconds))
}

fn name_in(definition: &str) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    serde_json::from_str(definition).map(|Named { name }| name).unwrap_or_default()
}
