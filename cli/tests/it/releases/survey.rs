//! Reads all that is stored through the API, as JSON.

use futures::TryStreamExt;
use longrun::{Client, Paged};
use serde::Serialize;

use crate::api::support::*;

pub async fn read_all(client: &Client) -> Value {
    let (mut agents, mut skills, mut threads, mut schedules) = (vec![], vec![], vec![], vec![]);
    for Agent { name, .. } in list(client, ListAgentsRequest::default()).await {
        agents.extend(list(client, ListAgentVersionsRequest { name, ..Default::default() }).await);
    }
    for skill in list(client, ListSkillsRequest::default()).await {
        let text = String::from_utf8(client.read_skill_file(&skill, "SKILL.md").await.unwrap()).unwrap();
        skills.push(json!([skill, text]));
    }
    for thread in list(client, ListThreadsRequest { with_children: true, ..Default::default() }).await {
        threads.push(read_thread(client, thread).await);
    }
    for schedule in list(client, ListSchedulesRequest::default()).await {
        let history = ListOccurrencesRequest { name: schedule.name.clone(), ..Default::default() };
        schedules.push(json!([schedule, list(client, history).await]));
    }
    // Why a run waits is worked out, and not stored.
    let runs =
        list(client, ListRunsRequest::default()).await.into_iter().map(|run| Run { holdup: None, ..run });
    let (first_day, last_day) = ("2000-01-01".into(), "2100-01-01".into());
    let by = vec![UsageDimension::Day.into(), UsageDimension::Agent.into(), UsageDimension::Model.into()];
    json!({
        "agents": agents,
        "skills": skills,
        "threads": threads,
        "runs": Vec::from_iter(runs),
        "requests": list(client, ListRequestsRequest::default()).await,
        "schedules": schedules,
        "memories": list(client, SearchMemoriesRequest { query: "lamp".into(), ..Default::default() }).await,
        "deliveries": list(client, ListDeliveriesRequest::default()).await,
        "pauses": list(client, ListPausesRequest::default()).await,
        "keys": list(client, ListKeysRequest::default()).await,
        "audit": list(client, ListAuditEntriesRequest::default()).await,
        "usage": list(client, ListUsageRequest { by, first_day, last_day, ..Default::default() }).await,
    })
}

async fn read_thread(client: &Client, thread: Thread) -> Value {
    let id = || thread.id.clone();
    let events = list(client, ListEventsRequest { thread_id: id(), ..Default::default() }).await;
    let (mut files, mut requests) = (vec![], vec![]);
    for file in list(client, ListFilesRequest { thread_id: id(), ..Default::default() }).await {
        let download = DownloadFileRequest { thread_id: id(), path: file.path.clone(), ..Default::default() };
        let content = match file.kind() {
            FileKind::File => client.download_file(download).try_concat().await.unwrap(),
            _ => Vec::new(),
        };
        files.push(json!([file, String::from_utf8(content).unwrap()]));
    }
    let replies = events.iter().filter(|it| matches!(it.kind, Some(event::Kind::ModelReplied(_)))).count();
    for step in 1..=replies as u32 {
        let request = client.call(GetModelRequestRequest { thread_id: id(), step }).await.unwrap();
        requests.push(serde_json::from_str::<Value>(&request.request_json).unwrap());
    }
    json!({
        "state": client.call(GetThreadStateRequest { thread_id: id(), position: None }).await.unwrap(),
        "messages": list(client, ListMessagesRequest { thread_id: id(), ..Default::default() }).await,
        "checkpoints": list(client, ListCheckpointsRequest { thread_id: id(), ..Default::default() }).await,
        "thread": thread,
        "events": events,
        "files": files,
        "model_requests": requests,
    })
}

async fn list<R: Paged<Item: Serialize>>(client: &Client, request: R) -> Vec<R::Item> {
    client.list(request).try_collect().await.unwrap()
}

/// A later release may show more fields, and may change nothing else.
pub fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            then.iter().for_each(|(key, then)| assert_kept(then, &now[key], &format!("{path}.{key}")));
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "at {path}"),
    }
}
