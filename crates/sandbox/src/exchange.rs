//! The worker's side of a call: it serves the sandbox what that lacks, and stores what the call has changed.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use longrun_core::files::{self, Changes, FilePath, Handle, Item, Manifest, Revision, SKILLS, Tree};
use longrun_engine::{
    files::{FileError, FileStore, Recorded},
    mount::{Mount, MountedFile},
    tool::Invocation,
};
use serde_json::json;

use crate::{
    Session,
    wire::{self, Items, Need, Outcome, PIECE_BYTES, order, report},
};

/// The name of the custom events that carry a command's output.
const OUTPUT: &str = "output";

pub(crate) struct Exchange<'a> {
    pub session: Session,
    pub store: &'a dyn FileStore,
    pub call: &'a Invocation,
    pub manifest: &'a Manifest,
    pub mounts: &'a [Arc<dyn Mount>],
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Broken {
    /// The text is for the operator.
    #[error("{0}")]
    Sandbox(String),
    #[error(transparent)]
    Files(#[from] FileError),
}

/// The content that a sandbox may ask for, having been sent the tree.
#[derive(Default)]
struct Offer {
    stored: HashSet<Handle>,
    mounted: HashMap<Handle, Bytes>,
}

impl Exchange<'_> {
    pub async fn carry_out(mut self, next: Revision) -> Result<(Outcome, Option<Recorded>), Broken> {
        let mut offer = Offer::default();
        let mut outcome = loop {
            match self.session.receive().await? {
                report::Kind::NeedTree(_) => offer = self.send_tree().await?,
                report::Kind::Need(need) => self.send_content(&need, &offer).await?,
                // A piece may end inside a secret, which could then not be struck from it. And no rail sees one.
                report::Kind::Output(_) if self.call.has_bound_secrets || self.call.is_screened => {}
                report::Kind::Output(text) => drop(self.call.emit(OUTPUT, json!({ "text": text }))),
                report::Kind::Outcome(outcome) => break outcome,
                report::Kind::Data(_) => return Err(malformed()),
            }
        };
        let changes = wire::Item::read_all(std::mem::take(&mut outcome.changes));
        let changes =
            changes.filter(|all| !all.keys().any(|path| path.is_in(SKILLS))).ok_or_else(malformed)?;
        if changes.is_empty() {
            return Ok((outcome, None));
        }
        self.store_content(&changes).await?;
        Ok((outcome, Some(self.store.record(&self.call.run, self.manifest, changes, next).await?)))
    }

    async fn send_tree(&mut self) -> Result<Offer, Broken> {
        let mut tree = self.store.tree(&self.call.run, self.manifest).await?;
        let mut offer =
            Offer { stored: tree.values().filter_map(Item::handle).collect(), ..Offer::default() };
        for mount in self.mounts {
            for file in mount.files(&self.call.run).await.map_err(FileError::Refused)? {
                let handle = Handle::of(&file.content);
                graft(&mut tree, mount.name(), &file, handle)?;
                offer.mounted.insert(handle, file.content);
            }
        }
        let items = tree.iter().map(|(path, item)| wire::Item::of(path, Some(item))).collect();
        self.session.send(order::Kind::Tree(Items { items })).await.map(|()| offer)
    }

    async fn send_content(&mut self, need: &Need, offer: &Offer) -> Result<(), Broken> {
        let is_offered = |handle| offer.stored.contains(handle) || offer.mounted.contains_key(handle);
        let handles = need.read().ok_or_else(malformed)?;
        if !handles.iter().all(is_offered) {
            return Err(malformed());
        }
        let is_mounted = |handle: &Handle| offer.mounted.contains_key(handle);
        for row in Vec::from_iter(handles.chunk_by(|a, b| is_mounted(a) == is_mounted(b))) {
            let mounted = Vec::from_iter(row.iter().filter_map(|handle| offer.mounted.get(handle).cloned()));
            let mut content = match mounted.is_empty() {
                true => self.store.read(&self.call.run, row).await?,
                false => stream::iter(mounted).map(Ok).boxed(),
            };
            while let Some(piece) = content.next().await {
                let mut piece = piece.map_err(|error| error.downcast().unwrap_or(FileError::Unavailable))?;
                while !piece.is_empty() {
                    self.session
                        .send(order::Kind::Data(piece.split_to(piece.len().min(PIECE_BYTES))))
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn store_content(&mut self, changes: &Changes) -> Result<(), Broken> {
        let (run, items) = (&self.call.run, || changes.values().flatten());
        let missing = self.store.hold(run, &files::handles(items())).await?;
        if missing.is_empty() {
            return Ok(());
        }
        let sizes: HashMap<_, _> = items().filter_map(|item| Some((item.handle()?, item.size()))).collect();
        let objects =
            Vec::from_iter(missing.iter().filter_map(|handle| Some((*handle, *sizes.get(handle)?))));
        self.session.send(order::Kind::Need(Need::of(&missing))).await?;
        let mut broken = None;
        let content = stream::unfold((&mut self.session, &mut broken), |(session, broken)| async move {
            let piece = match session.receive().await {
                Ok(report::Kind::Data(piece)) => Ok(piece),
                other => {
                    Err(io::Error::other(broken.insert(other.err().unwrap_or_else(malformed)).to_string()))
                }
            };
            Some((piece, (session, broken)))
        });
        let written = self.store.write(run, &objects, content.boxed()).await;
        broken.map_or(written.map_err(Broken::Files), Err)
    }
}

impl Session {
    pub fn send(&self, order: order::Kind) -> impl Future<Output = Result<(), Broken>> + use<> {
        let orders = self.orders.clone();
        async move { orders.send(order.into()).await.map_err(|_| gone()) }
    }

    pub async fn receive(&mut self) -> Result<report::Kind, Broken> {
        loop {
            // One of a later release's kinds is passed over.
            if let Some(kind) = self.reports.next().await.ok_or_else(gone)?.map_err(Broken::Sandbox)?.kind {
                return Ok(kind);
            }
        }
    }
}

/// Adds a mounted file to a tree, with its folders.
fn graft(tree: &mut Tree, folder: &str, file: &MountedFile, handle: Handle) -> Result<(), FileError> {
    let path = format!("{SKILLS}/{folder}/{}", file.path).parse::<FilePath>();
    let path = path.map_err(|invalid| FileError::Refused(invalid.to_string()))?;
    let folders =
        std::iter::successors(path.parent().parse::<FilePath>().ok(), |it| it.parent().parse().ok());
    tree.extend(folders.map(|folder| (folder, Item::Folder { mode: Item::FOLDER_MODE })));
    let mode = if file.is_executable { 0o755 } else { Item::FILE_MODE };
    tree.insert(path, Item::File { handle, size: file.content.len() as u64, mode });
    Ok(())
}

fn gone() -> Broken {
    Broken::Sandbox("it left in the middle of a call".into())
}

fn malformed() -> Broken {
    Broken::Sandbox("it sent what no sandbox should".into())
}
