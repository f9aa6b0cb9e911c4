//! A client of one node that repeats nothing and adds nothing to a request.

use futures::TryStreamExt;
use longrun::{Paged, Rpc};
use longrun_proto::v1::{
    file_service_client::FileServiceClient, run_service_client::RunServiceClient, run_update::Kind, *,
};
use longrun_testkit::node::Node;
use tonic::{Code, Status, client::Grpc, metadata::MetadataMap, transport::Channel};
use tonic_types::StatusExt;

use super::Watch;
use crate::cluster::{channel, within};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub channel: Channel,
    /// Sent with every call.
    pub headers: MetadataMap,
}

impl Api {
    pub fn of(node: &Node) -> Self {
        Self {
            url: format!("http://{}", node.address()),
            channel: channel(node),
            headers: MetadataMap::new(),
        }
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.insert(header, value.parse().unwrap());
        api
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    fn request<T>(&self, message: T) -> tonic::Request<T> {
        tonic::Request::from_parts(self.headers.clone(), <_>::default(), message)
    }

    pub fn runs(&self) -> RunServiceClient<Channel> {
        RunServiceClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub async fn try_call<R: Rpc>(&self, request: R) -> Result<R::Response, Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::default();
        let response = within(grpc.unary(self.request(request), R::PATH.parse().unwrap(), codec)).await;
        response.map(tonic::Response::into_inner)
    }

    pub async fn call<R: Rpc>(&self, request: R) -> R::Response {
        self.try_call(request).await.unwrap_or_else(|status| panic!("{} failed: {status}", R::PATH))
    }

    pub async fn refuses<R: Rpc>(&self, request: R, code: Code, reason: &str) -> Status {
        let status = self.try_call(request).await.err();
        let status = status.unwrap_or_else(|| panic!("{} took what deserves {reason}", R::PATH));
        let info = status.get_details_error_info().unwrap_or_else(|| panic!("no ErrorInfo in {status}"));
        assert_eq!((status.code(), &*info.reason, &*info.domain), (code, reason, "longrun"), "{status}");
        status
    }

    /// Expects a refusal that blames `field`, and returns what it says of it.
    pub async fn invalid<R: Rpc>(&self, request: R, field: &str) -> String {
        let status = self.refuses(request, Code::InvalidArgument, "INVALID_ARGUMENT").await;
        let violation = status.get_details_bad_request().unwrap().field_violations.remove(0);
        assert_eq!(violation.field, field, "{status}");
        violation.description
    }

    pub async fn lacks<R: Rpc>(&self, request: R, resource: &str) {
        let status = self.refuses(request, Code::NotFound, "NOT_FOUND").await;
        assert_eq!(status.get_details_resource_info().unwrap().resource_type, resource);
    }

    pub async fn pages<R: Paged>(&self, mut request: R) -> Vec<Vec<R::Item>> {
        let mut pages = Vec::new();
        loop {
            let page = self.call(request.clone()).await;
            let (items, more) = request.turn(page);
            pages.push(items);
            if !more {
                return pages;
            }
        }
    }

    pub async fn list<R: Paged>(&self, request: R) -> Vec<R::Item> {
        self.pages(request).await.into_iter().flatten().collect()
    }

    pub async fn start(&self, request: CreateRunRequest) -> Run {
        self.call(request).await.run.unwrap()
    }

    pub async fn get(&self, run: &Run) -> Run {
        self.call(GetRunRequest { run_id: run.id.clone() }).await.run.unwrap()
    }

    pub async fn wait(&self, run: &Run) -> Run {
        self.call(WaitRunRequest { run_id: run.id.clone(), return_on_request: false }).await.run.unwrap()
    }

    pub async fn run(&self, request: CreateRunRequest) -> Run {
        self.wait(&self.start(request).await).await
    }

    /// Waits for a run that must complete.
    pub async fn output(&self, run: &Run) -> String {
        let run = self.wait(run).await;
        assert_eq!(run.stop_reason(), StopReason::Completed, "{}", run.stop_detail);
        run.output
    }

    pub async fn ask(&self, request: CreateRunRequest) -> String {
        self.output(&self.start(request).await).await
    }

    /// Starts a run, and returns it once it waits for an answer.
    pub async fn until_asking(&self, request: CreateRunRequest) -> Run {
        let run_id = self.start(request).await.id;
        let run = self.call(WaitRunRequest { run_id, return_on_request: true }).await.run.unwrap();
        assert_eq!(run.status(), RunStatus::Waiting, "{} {}", run.output, run.stop_detail);
        run
    }

    /// Starts a run, and returns it once some of the model's answer has reached this client.
    pub async fn until_speaking(&self, request: CreateRunRequest) -> Run {
        let run = self.start(request).await;
        self.watch(&run, "").await.until(|kind| matches!(kind, Kind::Delta(_))).await;
        run
    }

    pub async fn cancel(&self, run: &Run, rollback: bool) -> Run {
        self.call(CancelRunRequest { run_id: run.id.clone(), rollback }).await.run.unwrap()
    }

    pub async fn try_watch(&self, run: &Run, cursor: &str) -> Result<Watch, Status> {
        let request = WatchRunRequest { run_id: run.id.clone(), cursor: cursor.into() };
        Ok(Watch::new(within(self.runs().watch_run(self.request(request))).await?.into_inner(), cursor))
    }

    pub async fn watch(&self, run: &Run, cursor: &str) -> Watch {
        self.try_watch(run, cursor).await.unwrap()
    }

    pub async fn try_upload(&self, pieces: Vec<UploadFileRequest>) -> Result<Attachment, Status> {
        let mut files = FileServiceClient::new(self.channel.clone());
        let stored = within(files.upload_file(self.request(futures::stream::iter(pieces)))).await?;
        Ok(stored.into_inner().file.unwrap())
    }

    pub async fn upload(&self, thread: &str, name: &str, content: impl Into<Vec<u8>>) -> Attachment {
        self.try_upload(vec![super::upload(thread, name, content)]).await.unwrap()
    }

    pub async fn download(&self, request: DownloadFileRequest) -> Result<Vec<u8>, Status> {
        let mut files = FileServiceClient::new(self.channel.clone());
        let pieces = within(files.download_file(self.request(request))).await?.into_inner();
        within(pieces.map_ok(|piece| piece.data).try_concat()).await
    }

    pub async fn thread(&self, thread: &str) -> Thread {
        self.call(GetThreadRequest { thread_id: thread.into() }).await.thread.unwrap()
    }

    pub async fn state(&self, thread: &str, position: Option<u32>) -> GetThreadStateResponse {
        self.call(GetThreadStateRequest { thread_id: thread.into(), position }).await
    }

    pub async fn values(&self, thread: &str) -> serde_json::Value {
        super::from_object(self.state(thread, None).await.values)
    }

    /// Runs to an end with this reason, and returns what is said of it.
    pub async fn stops(&self, request: CreateRunRequest, reason: StopReason) -> String {
        let run = self.run(request).await;
        assert_eq!(run.stop_reason(), reason, "{} {}", run.stop_detail, run.output);
        run.stop_detail
    }

    /// Waits until a run and its descendants have so many requests that take an answer.
    pub async fn requests(&self, run: &Run, count: usize) -> Vec<Request> {
        let open =
            async || self.list(ListRequestsRequest { run_id: run.id.clone(), ..Default::default() }).await;
        super::until(open, |open| open.len() == count).await
    }

    pub async fn events(&self, thread: &str) -> Vec<Event> {
        self.list(ListEventsRequest { thread_id: thread.into(), ..Default::default() }).await
    }

    pub async fn messages(&self, thread: &str) -> Vec<(MessageSource, Message)> {
        let items = self.list(ListMessagesRequest { thread_id: thread.into(), ..Default::default() }).await;
        items.into_iter().map(|item| (item.source(), item.message.unwrap())).collect()
    }

    pub async fn texts(&self, thread: &str) -> Vec<String> {
        self.messages(thread).await.iter().map(|(_, message)| message.text()).collect()
    }

    pub async fn checkpoints(&self, thread: &str) -> Vec<Checkpoint> {
        self.list(ListCheckpointsRequest { thread_id: thread.into(), ..Default::default() }).await
    }

    /// The first checkpoint of this kind in a run, or in its copy on `thread`.
    pub async fn checkpoint(&self, thread: &str, run: &Run, kind: CheckpointKind) -> u32 {
        let all = self.checkpoints(thread).await;
        all.iter().find(|found| found.run_id == run.id && found.kind() == kind).unwrap().position
    }

    /// The rebuilt body of each step.
    pub async fn bodies(&self, thread: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        for event in self.events(thread).await {
            if let Some(event::Kind::ModelReplied(_)) = event.kind {
                let step = bodies.len() as u32 + 1;
                let sent = self.call(GetModelRequestRequest { thread_id: thread.into(), step }).await;
                assert_eq!(sent.position, event.position);
                bodies.push(sent.body);
            }
        }
        bodies
    }
}
