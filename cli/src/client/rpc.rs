//! The unary calls of the API: where each goes, what it returns, and whether it may be repeated.

use longrun_proto::v1::{self, list_messages_response};
use prost::Message;
use uuid::Uuid;

/// The request of a unary call, for [`Client::call`](crate::Client::call).
pub trait Rpc: Message + Clone + 'static {
    /// What the call returns.
    type Response: Message + Default + 'static;

    #[doc(hidden)]
    const PATH: &'static str;

    /// Makes sending the request twice the same as sending it once, and says whether it could.
    #[doc(hidden)]
    fn make_repeatable(&mut self) -> bool;
}

/// The request of a call that returns pages, for [`Client::list`](crate::Client::list).
pub trait Paged: Rpc {
    /// What is listed.
    type Item: Send + 'static;

    /// Moves on to the page after this one. Returns this one's items, and whether more follow.
    #[doc(hidden)]
    fn turn(&mut self, page: Self::Response) -> (Vec<Self::Item>, bool);
}

fn always<R>(_: &mut R) -> bool {
    true
}

/// A repeat would act twice, or be refused because the first try succeeded.
fn never<R>(_: &mut R) -> bool {
    false
}

fn with_key(request: &mut v1::CreateRunRequest) -> bool {
    if request.idempotency_key.is_empty() {
        request.idempotency_key = Uuid::now_v7().to_string();
    }
    true
}

fn with_name(request: &mut v1::CreateScheduleRequest) -> bool {
    if let Some(schedule) = request.schedule.as_mut().filter(|schedule| schedule.name.is_empty()) {
        schedule.name = Uuid::now_v7().to_string();
    }
    true
}

macro_rules! calls {
    ($($service:ident { $($method:ident($request:ident) -> $response:ident, $repeat:ident;)* })*) => {$($(
        impl Rpc for v1::$request {
            type Response = v1::$response;
            const PATH: &'static str = concat!("/longrun.v1.", stringify!($service), "/", stringify!($method));

            fn make_repeatable(&mut self) -> bool {
                $repeat(self)
            }
        }
    )*)*};
}

calls! {
    AgentService {
        ApplyAgent(ApplyAgentRequest) -> ApplyAgentResponse, always;
        GetAgent(GetAgentRequest) -> GetAgentResponse, always;
        ListAgents(ListAgentsRequest) -> ListAgentsResponse, always;
        ListAgentVersions(ListAgentVersionsRequest) -> ListAgentVersionsResponse, always;
        SetAgentLabel(SetAgentLabelRequest) -> SetAgentLabelResponse, always;
        DeleteAgentLabel(DeleteAgentLabelRequest) -> DeleteAgentLabelResponse, never;
        DeleteAgent(DeleteAgentRequest) -> DeleteAgentResponse, never;
    }
    SkillService {
        ApplySkills(ApplySkillsRequest) -> ApplySkillsResponse, always;
        GetSkill(GetSkillRequest) -> GetSkillResponse, always;
        ReadSkillFile(ReadSkillFileRequest) -> ReadSkillFileResponse, always;
        ListSkills(ListSkillsRequest) -> ListSkillsResponse, always;
        ListSkillVersions(ListSkillVersionsRequest) -> ListSkillVersionsResponse, always;
        DeleteSkill(DeleteSkillRequest) -> DeleteSkillResponse, never;
    }
    RunService {
        CreateRun(CreateRunRequest) -> CreateRunResponse, with_key;
        GetRun(GetRunRequest) -> GetRunResponse, always;
        ListRuns(ListRunsRequest) -> ListRunsResponse, always;
        WaitRun(WaitRunRequest) -> WaitRunResponse, always;
        CancelRun(CancelRunRequest) -> CancelRunResponse, always;
        DeleteRun(DeleteRunRequest) -> DeleteRunResponse, never;
        RetryRun(RetryRunRequest) -> RetryRunResponse, always;
        SteerRun(SteerRunRequest) -> SteerRunResponse, never;
        ListRequests(ListRequestsRequest) -> ListRequestsResponse, always;
        AnswerRequest(AnswerRequestRequest) -> AnswerRequestResponse, never;
        SetRunSecrets(SetRunSecretsRequest) -> SetRunSecretsResponse, always;
    }
    ThreadService {
        CreateThread(CreateThreadRequest) -> CreateThreadResponse, never;
        GetThread(GetThreadRequest) -> GetThreadResponse, always;
        UpdateThread(UpdateThreadRequest) -> UpdateThreadResponse, always;
        ListThreads(ListThreadsRequest) -> ListThreadsResponse, always;
        DeleteThread(DeleteThreadRequest) -> DeleteThreadResponse, never;
        GetThreadState(GetThreadStateRequest) -> GetThreadStateResponse, always;
        UpdateThreadState(UpdateThreadStateRequest) -> UpdateThreadStateResponse, never;
        ListMessages(ListMessagesRequest) -> ListMessagesResponse, always;
        ListEvents(ListEventsRequest) -> ListEventsResponse, always;
        ListCheckpoints(ListCheckpointsRequest) -> ListCheckpointsResponse, always;
        InjectContext(InjectContextRequest) -> InjectContextResponse, never;
        ForkThread(ForkThreadRequest) -> ForkThreadResponse, never;
        GetModelRequest(GetModelRequestRequest) -> GetModelRequestResponse, always;
        ReadOutput(ReadOutputRequest) -> ReadOutputResponse, always;
        SetThreadTtl(SetThreadTtlRequest) -> SetThreadTtlResponse, always;
    }
    FileService {
        ListFiles(ListFilesRequest) -> ListFilesResponse, always;
    }
    ScheduleService {
        CreateSchedule(CreateScheduleRequest) -> CreateScheduleResponse, with_name;
        UpdateSchedule(UpdateScheduleRequest) -> UpdateScheduleResponse, always;
        GetSchedule(GetScheduleRequest) -> GetScheduleResponse, always;
        ListSchedules(ListSchedulesRequest) -> ListSchedulesResponse, always;
        DeleteSchedule(DeleteScheduleRequest) -> DeleteScheduleResponse, never;
        PauseSchedule(PauseScheduleRequest) -> PauseScheduleResponse, always;
        ResumeSchedule(ResumeScheduleRequest) -> ResumeScheduleResponse, always;
        TriggerSchedule(TriggerScheduleRequest) -> TriggerScheduleResponse, never;
        BackfillSchedule(BackfillScheduleRequest) -> BackfillScheduleResponse, always;
        PreviewSchedule(PreviewScheduleRequest) -> PreviewScheduleResponse, always;
        ListOccurrences(ListOccurrencesRequest) -> ListOccurrencesResponse, always;
    }
    MemoryService {
        GetMemory(GetMemoryRequest) -> GetMemoryResponse, always;
        PutMemory(PutMemoryRequest) -> PutMemoryResponse, always;
        ListMemories(ListMemoriesRequest) -> ListMemoriesResponse, always;
        SearchMemories(SearchMemoriesRequest) -> SearchMemoriesResponse, always;
        ListMemoryNamespaces(ListMemoryNamespacesRequest) -> ListMemoryNamespacesResponse, always;
        DeleteMemory(DeleteMemoryRequest) -> DeleteMemoryResponse, always;
    }
    DeliveryService {
        ListDeliveries(ListDeliveriesRequest) -> ListDeliveriesResponse, always;
        Redeliver(RedeliverRequest) -> RedeliverResponse, always;
        GetSigningSecret(GetSigningSecretRequest) -> GetSigningSecretResponse, always;
        RotateSigningSecret(RotateSigningSecretRequest) -> RotateSigningSecretResponse, never;
    }
    AccessService {
        GetCaller(GetCallerRequest) -> GetCallerResponse, always;
        CreateKey(CreateKeyRequest) -> CreateKeyResponse, never;
        ListKeys(ListKeysRequest) -> ListKeysResponse, always;
        RevokeKey(RevokeKeyRequest) -> RevokeKeyResponse, always;
        ListAuditEntries(ListAuditEntriesRequest) -> ListAuditEntriesResponse, always;
    }
    OperationsService {
        PauseRuns(PauseRunsRequest) -> PauseRunsResponse, always;
        ResumeRuns(ResumeRunsRequest) -> ResumeRunsResponse, always;
        ListPauses(ListPausesRequest) -> ListPausesResponse, always;
        ListWorkers(ListWorkersRequest) -> ListWorkersResponse, always;
        DrainWorker(DrainWorkerRequest) -> DrainWorkerResponse, always;
    }
    UsageService {
        ListUsage(ListUsageRequest) -> ListUsageResponse, always;
    }
    RetentionService {
        GetRetention(GetRetentionRequest) -> GetRetentionResponse, always;
        SetRetention(SetRetentionRequest) -> SetRetentionResponse, always;
        EraseUser(EraseUserRequest) -> EraseUserResponse, always;
    }
}

macro_rules! lists {
    ($($request:ident.$field:ident: $item:ty;)*) => {$(
        impl Paged for v1::$request {
            type Item = $item;

            fn turn(&mut self, page: Self::Response) -> (Vec<$item>, bool) {
                self.page_token = page.next_page_token;
                (page.$field, !self.page_token.is_empty())
            }
        }
    )*};
}

lists! {
    ListAgentsRequest.agents: v1::Agent;
    ListAgentVersionsRequest.agents: v1::Agent;
    ListSkillsRequest.skills: v1::Skill;
    ListSkillVersionsRequest.skills: v1::Skill;
    ListRunsRequest.runs: v1::Run;
    ListRequestsRequest.requests: v1::Request;
    ListThreadsRequest.threads: v1::Thread;
    ListMessagesRequest.messages: list_messages_response::Item;
    ListEventsRequest.events: v1::Event;
    ListCheckpointsRequest.checkpoints: v1::Checkpoint;
    ListFilesRequest.files: v1::File;
    ListSchedulesRequest.schedules: v1::Schedule;
    ListOccurrencesRequest.occurrences: v1::Occurrence;
    ListMemoriesRequest.memories: v1::Memory;
    SearchMemoriesRequest.memories: v1::Memory;
    ListMemoryNamespacesRequest.namespaces: v1::MemoryNamespace;
    ListDeliveriesRequest.deliveries: v1::Delivery;
    ListPausesRequest.pauses: v1::Pause;
    ListWorkersRequest.workers: v1::Worker;
    ListKeysRequest.keys: v1::Key;
    ListAuditEntriesRequest.entries: v1::AuditEntry;
    ListUsageRequest.totals: v1::UsageTotal;
}
