//! Moving a thread between databases, with its runs, its children's threads, its prompts and its objects.

use std::{collections::VecDeque, time::Duration};

use longrun_blobs::Handle;
use longrun_core::{
    archive::{self, Archive, Object},
    id::{TenantId, ThreadId},
    invalid::{Invalid, quote},
    limits,
};
use longrun_store::{Imported, Page, RunFilter, RunRecord, ThreadRecord};

use crate::{Conflict, Control, ControlError, Objects};

const CLOCK_SKEW: Duration = Duration::from_secs(3600);

impl Control {
    /// Refuses while a run on the thread, or on a child's, has not ended.
    pub async fn export(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        objects: &Objects,
    ) -> Result<Archive, ControlError> {
        let (mut threads, mut unread, mut bytes) = (Vec::new(), VecDeque::from([id.clone()]), 0);
        while let Some(id) = unread.pop_front() {
            let record = self.thread(tenant, &id).await?;
            let mut thread = self.read_out(tenant, &record).await?;
            bytes += limits::json_bytes(&thread);
            let held = self.store().objects_of(record.key).await?;
            // Before any is fetched, since one alone may not fit in memory. They are written in base64.
            let sizes =
                held.iter().filter_map(|stored| stored.size).map(|size| size.div_ceil(3).saturating_mul(4));
            let total = sizes.fold(bytes as u64, u64::saturating_add);
            check_size(total.try_into().unwrap_or(usize::MAX))?;
            for stored in held {
                check_size(bytes)?;
                let object = objects.get(stored).await?.map(Object);
                bytes += limits::json_bytes(&object);
                thread.objects.extend(object);
            }
            check_size(bytes)?;
            unread.extend(self.store().child_threads(record.key).await?);
            if self.thread(tenant, &id).await? != record {
                return Err(ControlError::contended("the thread"));
            }
            threads.push(thread);
        }
        Ok(Archive::new(threads))
    }

    async fn read_out(
        &self,
        tenant: &TenantId,
        thread: &ThreadRecord,
    ) -> Result<archive::Thread, ControlError> {
        let (filter, mut runs) = (
            RunFilter { thread: Some(thread.id.clone()), with_deleted: true, ..RunFilter::default() },
            Vec::new(),
        );
        let mut page = Some(Page { after: None, size: 1000 });
        while let Some(this) = page {
            let listed = self.store().list_runs(tenant, &filter, this).await?;
            page = listed
                .items
                .last()
                .filter(|_| listed.more)
                .map(|last| Page { after: Some(last.key), ..this });
            listed.items.into_iter().try_for_each(|run| ended(run).map(|run| runs.push(run)))?;
        }
        runs.reverse();
        let (log, mut prompts) = (self.whole_log(thread).await?, Vec::new());
        for digest in archive::prompts_of(&log) {
            prompts.push(self.store().prompt(tenant, digest).await?);
        }
        let ThreadRecord { id, user, metadata, ttl, created_at, key, .. } = thread.clone();
        let guests = self.store().guests_of(key).await?;
        Ok(archive::Thread {
            id,
            user,
            guests,
            metadata,
            ttl,
            created_at,
            log,
            runs,
            prompts,
            objects: Vec::new(),
        })
    }

    /// Importing the same again changes nothing, but writes any objects that the first try did not get to.
    pub async fn import(
        &self,
        tenant: &TenantId,
        archive: Archive,
        objects: &Objects,
    ) -> Result<ThreadRecord, ControlError> {
        let first = archive.threads.first().ok_or_else(|| Invalid::new("archive", "holds no thread"))?;
        let (id, created_at, events) = (first.id.clone(), first.created_at, first.log.len());
        // Expiry takes a tenant's threads in order, and would wait behind it.
        let latest = self.store().now().await?.plus(CLOCK_SKEW);
        if archive.threads.iter().any(|thread| thread.created_at > latest) {
            return Err(Invalid::new("archive", "holds a thread from the future; check the clocks").into());
        }
        let (mut threads, mut contents) = (Vec::new(), Vec::new());
        for mut thread in archive.threads {
            let hashes =
                thread.objects.iter().map(|Object(content)| Handle::of(content).to_string()).collect();
            contents.extend(thread.objects.drain(..).map(|Object(content)| (thread.id.clone(), content)));
            threads.push((thread, hashes));
        }
        if !contents.is_empty() {
            objects.blobs()?;
        }
        let is_same = |there: ThreadRecord| {
            there.created_at == created_at && usize::try_from(there.seq.0) == Ok(events)
        };
        let exists = |what| {
            Err(ControlError::conflict(
                Conflict::ThreadExists,
                format!("{what} exists already; delete it first"),
            ))
        };
        match self.store().import(tenant, threads).await? {
            Imported::Done => {}
            Imported::ThreadExists(taken) if taken == id && is_same(self.thread(tenant, &id).await?) => {}
            Imported::ThreadExists(taken) => {
                return exists(format!("another thread {}", quote(taken.as_str())));
            }
            Imported::RunExists(run) => return exists(format!("a thread with the run {run}")),
        }
        for (thread, content) in contents {
            objects.put(tenant, &thread, content).await?;
        }
        self.thread(tenant, &id).await
    }
}

fn ended(run: RunRecord) -> Result<archive::Run, ControlError> {
    let RunRecord {
        id,
        agent,
        user,
        metadata,
        spec,
        base,
        progress,
        outcome,
        created_at,
        started_at,
        ended_at,
        ..
    } = run;
    let outcome = outcome.ok_or_else(|| ControlError::thread_busy(id))?;
    Ok(archive::Run {
        id,
        agent,
        user,
        metadata,
        spec,
        base,
        seq: progress.seq,
        outcome,
        created_at,
        started_at,
        ended_at,
    })
}

fn check_size(bytes: usize) -> Result<(), Invalid> {
    match bytes < limits::ARCHIVE_BYTES {
        true => Ok(()),
        false => Err(Invalid::new(
            "thread_id",
            format!("its archive is over the limit of {} bytes", limits::ARCHIVE_BYTES),
        )),
    }
}
