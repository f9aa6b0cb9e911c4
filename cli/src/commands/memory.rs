//! `longrun memory`, and seeing an extraction through where nothing else would.

use std::time::Duration;

use clap::{Args, Subcommand};
use futures::TryStreamExt;
use longrun_core::{memory::TEXT, message::excerpt};
use longrun_proto::{
    json,
    v1::{
        self, DeleteMemoryRequest, GetMemoryRequest, ListMemoriesRequest, ListMemoryNamespacesRequest,
        ListRunsRequest, PutMemoryRequest, Run, RunStatus, SearchMemoriesRequest,
    },
    well_known::Struct,
};
use serde_json::Value;

use super::{
    DONE, Outcome, Session,
    output::{describe, note},
    values::{self, Listing},
};
use crate::Client;

const COLUMNS: [&str; 4] = ["KEY", "NAMESPACE", "UPDATED", "VALUE"];

#[derive(Args)]
pub(super) struct Memory {
    #[command(subcommand)]
    verb: Verb,
    /// The end user whose items they are. By default the tenant's own
    #[arg(long, global = true)]
    user: Option<String>,
}

#[derive(Subcommand)]
enum Verb {
    /// Store an item, in the place of any with its namespace and key
    Put {
        #[command(flatten)]
        place: Place,
        /// What to keep, as the field `text`, or - for standard input
        #[arg(required_unless_present = "value", conflicts_with = "value")]
        text: Option<String>,
        /// The whole value: an object, or @FILE
        #[arg(long, value_name = "JSON", value_parser = values::json_object)]
        value: Option<Struct>,
        /// Delete it after this long, such as 30d
        #[arg(long, value_parser = values::duration)]
        ttl: Option<Duration>,
        /// Let no query find it
        #[arg(long)]
        unindexed: bool,
    },
    /// Print an item's value
    Get(Place),
    /// List items by namespace and key
    List {
        /// Only those at or under this namespace
        #[arg(value_parser = labels)]
        prefix: Option<Labels>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Find items by their words and fields, the best match first
    Search {
        /// Plain text. Without it, the latest items come first
        query: Option<String>,
        /// Only those at or under this namespace
        #[arg(long, value_parser = labels)]
        namespace: Option<Labels>,
        /// Only those with these fields, such as '{"stars": {"$gte": 4}}'
        #[arg(long, value_name = "JSON", value_parser = values::json_object)]
        filter: Option<Struct>,
        #[command(flatten)]
        listing: Listing,
    },
    /// List the namespaces that hold an item
    Namespaces {
        /// Only those that start so. `*` stands for any label
        #[arg(value_parser = labels)]
        prefix: Option<Labels>,
        /// Only those that end so
        #[arg(long, value_parser = labels)]
        suffix: Option<Labels>,
        /// Cut them to so many labels
        #[arg(long, value_name = "LABELS")]
        max_depth: Option<u32>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Delete an item
    Delete(Place),
}

#[derive(Args)]
struct Place {
    /// Labels with / between them, or a JSON list. Agents use `memories` unless they name another
    #[arg(value_parser = labels)]
    namespace: Labels,
    /// The item's key
    key: String,
}

#[derive(Clone, Default)]
struct Labels(Vec<String>);

impl Memory {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out, user) = (session.open().await?, session.out, self.user.unwrap_or_default());
        match self.verb {
            Verb::Put { place: Place { namespace: Labels(namespace), key }, text, value, ttl, unindexed } => {
                let text = text.map(values::text).transpose()?;
                let value = value.or(text.map(|text| Struct::from_iter([(TEXT.to_owned(), text.into())])));
                let request =
                    PutMemoryRequest { user, namespace, key, value, ttl: ttl.map(Into::into), unindexed };
                out.acknowledge(&client.call(request).await?)?;
            }
            Verb::Get(Place { namespace: Labels(namespace), key }) => {
                let found =
                    client.call(GetMemoryRequest { user, namespace, key, refresh_ttl: false }).await?;
                let item = found.memory.unwrap_or_default();
                out.show(&item, || format!("{:#}", value(&item)))?;
            }
            Verb::List { prefix, listing } => {
                let (page_size, namespace_prefix) = (listing.page_size(), prefix.unwrap_or_default().0);
                let items =
                    client.list(ListMemoriesRequest { page_size, user, namespace_prefix, ..<_>::default() });
                out.table(items, &listing, "memories", COLUMNS, row).await?;
            }
            Verb::Search { query, namespace, filter, listing } => {
                let items = client.list(SearchMemoriesRequest {
                    page_size: listing.page_size(),
                    user,
                    namespace_prefix: namespace.unwrap_or_default().0,
                    query: query.map(values::text).transpose()?.unwrap_or_default(),
                    filter,
                    ..<_>::default()
                });
                out.table(items, &listing, "memories", COLUMNS, row).await?;
            }
            Verb::Namespaces { prefix, suffix, max_depth, listing } => {
                let namespaces = client.list(ListMemoryNamespacesRequest {
                    page_size: listing.page_size(),
                    user,
                    namespace_prefix: prefix.unwrap_or_default().0,
                    namespace_suffix: suffix.unwrap_or_default().0,
                    max_depth: max_depth.unwrap_or(0),
                    ..<_>::default()
                });
                out.each(namespaces, &listing, "namespaces", |namespace| path(&namespace.labels)).await?;
            }
            Verb::Delete(Place { namespace: Labels(namespace), key }) => {
                let response = client.call(DeleteMemoryRequest { user, namespace, key }).await?;
                if !response.deleted {
                    note("There was no such item.");
                }
                out.acknowledge(&response)?;
            }
        }
        DONE
    }
}

/// Executes the extraction that follows a run which has just succeeded, unless a server would.
pub(super) async fn see_extraction_through(session: &Session, client: &Client, run: &Run) -> Outcome<()> {
    let Some(node) = &session.node else { return Ok(()) };
    let Some(extraction) = unattended_extraction(session, client, run).await? else { return Ok(()) };
    node.work_on(&extraction.thread_id)?;
    let ended = client.wait_to_end(&extraction.id).await?;
    if ended.status() != RunStatus::Succeeded {
        note(format!("The memory was not updated. Run {} {}", ended.id, describe::standing(&ended)));
    }
    Ok(())
}

/// Says how to finish an extraction that a signal has cut short.
pub(super) async fn note_extraction_left(session: &Session, client: &Client, run: &Run) {
    // A call waits out an outage, and a signal must not.
    let found = tokio::time::timeout(Duration::from_secs(2), unattended_extraction(session, client, run));
    if let Ok(Ok(Some(extraction))) = found.await {
        note(format!(
            "Leaving before the memory is updated. Finish that with: longrun runs wait {}",
            extraction.id
        ));
    }
}

async fn unattended_extraction(session: &Session, client: &Client, run: &Run) -> Outcome<Option<Run>> {
    let Some(node) = &session.node else { return Ok(None) };
    let latest = ListRunsRequest { parent_run_id: run.id.clone(), page_size: 1, ..<_>::default() };
    Ok(match client.list(latest).try_next().await? {
        Some(it) if it.extraction && !it.status().is_terminal() && !node.has_worker().await => Some(it),
        _ => None,
    })
}

fn labels(argument: &str) -> Result<Labels, String> {
    if argument.starts_with('[') {
        return serde_json::from_str(argument)
            .map(Labels)
            .map_err(|error| format!("not a list of texts ({error})"));
    }
    Ok(Labels(argument.split('/').filter(|label| !label.is_empty()).map(String::from).collect()))
}

/// As [`labels`] reads it.
fn path(labels: &[String]) -> String {
    let is_plain = labels.iter().all(|label| !label.contains('/') && !label.starts_with('['));
    if is_plain { labels.join("/") } else { Value::from(labels).to_string() }
}

fn value(item: &v1::Memory) -> Value {
    item.value.clone().and_then(|value| json::from_struct(value).ok()).unwrap_or_default().into()
}

fn row(item: &v1::Memory) -> [String; 4] {
    let value = value(item);
    let alone = value[TEXT].as_str().filter(|_| item.value.as_ref().is_some_and(|it| it.fields.len() == 1));
    let shown = excerpt(&alone.map_or_else(|| value.to_string(), String::from), 100);
    [item.key.clone(), path(&item.namespace), describe::time(item.update_time), shown]
}
