//! `RunService`.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use longrun_control::{ControlError, NewRun, RetryOptions};
use longrun_core::{
    access::Caller,
    id::{RunId, Seq, TenantId},
    invalid::{Invalid, quote},
    limits,
    log::Source,
    run::{Stop, StopReason},
    secrets::Secrets,
    trace::TraceContext,
};
use longrun_proto::v1::{self, run_service_server::RunService, run_update::Kind};
use longrun_store::{RunFilter, RunRecord};
use tonic::{Request, Response, Status};

use crate::{
    Api,
    access::Particulars,
    convert::{read, write},
    error::OrStatus,
    follow::{self, Admitted, Until, Update},
    paging::List,
};

const RUNS: List = List::new("runs");
const REQUESTS: List = List::new("requests");

impl Api {
    pub(crate) async fn new_run(
        &self,
        caller: &Caller,
        trace: Option<Box<TraceContext>>,
        request: v1::CreateRunRequest,
    ) -> Result<NewRun, Status> {
        let mut new =
            NewRun { confined: caller.user.is_some(), trace, ..read::new_run(request).or_status()? };
        if new.confined {
            // Others would take it for the agent to go on with.
            new.metadata.remove(longrun_core::agent::VARIANT);
            Box::pin(self.check_end_users_run(caller, &new)).await?;
        }
        Ok(new)
    }

    /// A run with its open requests.
    pub(crate) async fn describe(&self, tenant: &TenantId, run: &RunRecord) -> Result<v1::Run, Status> {
        // Only a run that has logged something and has not ended can have any.
        let may_ask =
            !run.progress.status.is_terminal() && run.base.is_some_and(|base| base < run.progress.seq);
        let requests = if may_ask {
            self.control.store().requests_of(tenant, run.id).await.or_status()?
        } else {
            Vec::new()
        };
        Ok(write::run(run, &requests))
    }
}

pub(crate) fn trace_of<T>(request: &Request<T>) -> Option<Box<TraceContext>> {
    let all =
        |name| Vec::from_iter(request.metadata().get_all(name).iter().filter_map(|it| it.to_str().ok()));
    let [parent] = all("traceparent")[..] else { return None };
    TraceContext::from_headers(parent, &all("tracestate").join(",")).map(Box::new)
}

#[tonic::async_trait]
impl RunService for Api {
    type CreateAndWatchRunStream = BoxStream<'static, Result<v1::CreateAndWatchRunResponse, Status>>;
    type WatchRunStream = BoxStream<'static, Result<v1::WatchRunResponse, Status>>;

    async fn create_run(
        &self,
        request: Request<v1::CreateRunRequest>,
    ) -> Result<Response<v1::CreateRunResponse>, Status> {
        let (trace, (caller, request)) = (trace_of(&request), self.open_as(request).await?);
        let (new, tenant) = (self.new_run(&caller, trace, request).await?, caller.tenant);
        let run = self.control.admit(&tenant, new).await.or_status()?;
        Ok(Response::new(v1::CreateRunResponse { run: Some(self.describe(&tenant, &run).await?) }))
    }

    async fn create_and_watch_run(
        &self,
        request: Request<v1::CreateAndWatchRunRequest>,
    ) -> Result<Response<Self::CreateAndWatchRunStream>, Status> {
        let (trace, (caller, request)) = (trace_of(&request), self.open_as(request).await?);
        let new = self.new_run(&caller, trace, read::required("run", request.run).or_status()?).await?;
        let Admitted { run, mut tether, updates } =
            self.admit_and_watch(caller.tenant.clone(), new, request.cancel_on_disconnect).await?;
        let accepted = Kind::Accepted(self.describe(&caller.tenant, &run).await?);
        let accepted = v1::RunUpdate { cursor: follow::start(run.id), kind: Some(accepted) };
        let updates = updates.inspect(move |item| {
            // The stream is ending because the run or this node did, not because the client left.
            if matches!(item, Err(_) | Ok((Update::Ended(_), _))) {
                tether.release();
            }
        });
        let updates = stream::iter([Ok(accepted)]).chain(updates.map_ok(Update::for_grpc));
        Ok(Response::new(
            updates.map_ok(|update| v1::CreateAndWatchRunResponse { update: Some(update) }).boxed(),
        ))
    }

    async fn get_run(
        &self,
        request: Request<v1::GetRunRequest>,
    ) -> Result<Response<v1::GetRunResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let run = self.control.run(&tenant, request.run_id.parse().or_status()?).await.or_status()?;
        let mut described = self.describe(&tenant, &run).await?;
        described.holdup = self.holdup(&tenant, &run, &described.requests).await?;
        Ok(Response::new(v1::GetRunResponse { run: Some(described) }))
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Result<Response<v1::ListRunsResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        limits::check_metadata(&request.metadata).or_status()?;
        let filter = RunFilter {
            with_deleted: false,
            thread: read::optional(&request.thread_id).or_status()?,
            agent: read::optional(&request.agent).map_err(|invalid| invalid.at("agent")).or_status()?,
            parent: read::optional(&request.parent_run_id)
                .map_err(|invalid| invalid.at("parent_run_id"))
                .or_status()?,
            user: read::optional(&request.user).or_status()?,
            statuses: request.statuses.into_iter().map(read::status).collect::<Result<_, _>>().or_status()?,
            metadata: request.metadata,
        };
        let page = RUNS.page(request.page_size, &request.page_token).or_status()?;
        let listed = self.control.store().list_runs(&tenant, &filter, page).await.or_status()?;
        Ok(Response::new(v1::ListRunsResponse {
            runs: listed.items.iter().map(|run| write::run(run, &[])).collect(),
            next_page_token: RUNS.next_token(&listed, |run| run.key),
        }))
    }

    async fn wait_run(
        &self,
        request: Request<v1::WaitRunRequest>,
    ) -> Result<Response<v1::WaitRunResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let until = if request.return_on_request { Until::EndedOrAsking } else { Until::Ended };
        let run = self.wait(&tenant, request.run_id.parse().or_status()?, until).await?;
        Ok(Response::new(v1::WaitRunResponse { run: Some(run) }))
    }

    async fn watch_run(
        &self,
        request: Request<v1::WatchRunRequest>,
    ) -> Result<Response<Self::WatchRunStream>, Status> {
        let (tenant, request) = self.open(request).await?;
        let id = request.run_id.parse().or_status()?;
        let updates = self.watch(tenant, id, &request.cursor).await?.updates.map_ok(Update::for_grpc);
        Ok(Response::new(updates.map_ok(|update| v1::WatchRunResponse { update: Some(update) }).boxed()))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Result<Response<v1::CancelRunResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let id: RunId = request.run_id.parse().or_status()?;
        let stop = Stop { rollback: request.rollback, ..StopReason::Cancelled.into() };
        self.control.stop(&tenant, id, stop).await.or_status()?;
        Ok(Response::new(v1::CancelRunResponse { run: Some(self.wait(&tenant, id, Until::Ended).await?) }))
    }

    async fn retry_run(
        &self,
        request: Request<v1::RetryRunRequest>,
    ) -> Result<Response<v1::RetryRunResponse>, Status> {
        let (trace, (tenant, request)) = (trace_of(&request), self.open(request).await?);
        let v1::RetryRunRequest { run_id, latest, repeat_effects, secrets } = request;
        let options =
            RetryOptions { latest, repeat_effects, secrets: Secrets::new(secrets).or_status()?, trace };
        let run = self.control.retry(&tenant, run_id.parse().or_status()?, options).await.or_status()?;
        Ok(Response::new(v1::RetryRunResponse { run: Some(self.describe(&tenant, &run).await?) }))
    }

    async fn delete_run(
        &self,
        request: Request<v1::DeleteRunRequest>,
    ) -> Result<Response<v1::DeleteRunResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let run = self.control.run(&tenant, request.run_id.parse().or_status()?).await.or_status()?;
        if !run.progress.status.is_terminal() {
            return Err(ControlError::thread_busy(run.id)).or_status();
        }
        self.control.store().delete_run(&tenant, run.id).await.or_status()?;
        Ok(Response::new(v1::DeleteRunResponse {}))
    }

    async fn steer_run(
        &self,
        request: Request<v1::SteerRunRequest>,
    ) -> Result<Response<v1::SteerRunResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let message =
            read::required("message", request.message).and_then(|message| read::message("message", message));
        let source = if request.follow_up { Source::FollowUp } else { Source::Steering };
        self.control
            .steer(&tenant, request.run_id.parse().or_status()?, source, message.or_status()?)
            .await
            .or_status()?;
        Ok(Response::new(v1::SteerRunResponse {}))
    }

    async fn set_run_secrets(
        &self,
        request: Request<v1::SetRunSecretsRequest>,
    ) -> Result<Response<v1::SetRunSecretsResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        let (run, secrets) =
            (request.run_id.parse().or_status()?, Secrets::new(request.secrets).or_status()?);
        self.control.replace_secrets(&tenant, run, &secrets).await.or_status()?;
        Ok(Response::new(v1::SetRunSecretsResponse {}))
    }

    async fn list_requests(
        &self,
        request: Request<v1::ListRequestsRequest>,
    ) -> Result<Response<v1::ListRequestsResponse>, Status> {
        let (caller, request) = self.open_as(request).await?;
        let run = read::optional(&request.run_id).or_status()?;
        let page = REQUESTS.page(request.page_size, &request.page_token).or_status()?;
        let listed = match (&caller.user, run) {
            (Some(user), None) => {
                self.control.store().list_requests_of_user(&caller.tenant, user, page).await
            }
            _ => self.control.store().list_requests(&caller.tenant, run, page).await,
        };
        let listed = listed.or_status()?;
        Ok(Response::new(v1::ListRequestsResponse {
            requests: listed
                .items
                .iter()
                .map(|stored| write::request(Some(stored.run), &stored.open.request))
                .collect(),
            next_page_token: REQUESTS.next_token(&listed, |stored| stored.key),
        }))
    }

    async fn answer_request(
        &self,
        request: Request<v1::AnswerRequestRequest>,
    ) -> Result<Response<v1::AnswerRequestResponse>, Status> {
        let (caller, request) = self.open_as(request).await?;
        let run: RunId = request.run_id.parse().or_status()?;
        let id = (!request.request_id.is_empty()).then(|| request.request_id.parse().map(Seq)).transpose();
        let id = id.map_err(|_| {
            Invalid::new("request_id", format!("{} is not a request's id", quote(&request.request_id)))
        });
        let answer = read::answer(request.answer).or_status()?;
        let (asker, answered) =
            self.control.answer(&caller, run, id.or_status()?, answer).await.or_status()?;
        let mut response = Response::new(v1::AnswerRequestResponse {
            request: Some(write::request(Some(asker), &answered)),
        });
        if request.request_id.is_empty() {
            let of = if asker == run { String::new() } else { format!(" of run {asker}") };
            response
                .extensions_mut()
                .insert(Particulars { target: String::new(), detail: format!(" {}{of}", answered.id) });
        }
        Ok(response)
    }
}
