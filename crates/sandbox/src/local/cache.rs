//! The copies that no call is using, bounded in size and age. They belong to this process, and go with it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use rustix::process::geteuid;
use uuid::Uuid;

use super::{
    copy::{Copy, set_mode},
    disk,
};
use crate::{SandboxSettings, wire::Job};

const PREFIX: &str = "longrun-sandbox-";
const LOCK: &str = "lock";
/// For the call before to give a copy back. One that keeps it longer belongs to a stale worker.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_NAP: Duration = Duration::from_secs(10);

pub(super) struct Cache {
    pub folder: PathBuf,
    /// The user that commands run as, if that is not this process's.
    pub owner: Option<u32>,
    size: u64,
    ttl: Duration,
    shelf: Mutex<Shelf>,
    returned: Condvar,
    /// Tells other processes that this one lives.
    _lock: File,
}

#[derive(Default)]
struct Shelf {
    idle: HashMap<String, Idle>,
    lent: HashSet<String>,
}

struct Idle {
    copy: Copy,
    bytes: Arc<AtomicU64>,
    since: Instant,
}

impl Cache {
    pub fn open(settings: &SandboxSettings) -> io::Result<Arc<Self>> {
        let parent = settings.cache_dir.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent)?;
        let (parent, owner) = (parent.canonicalize()?, geteuid().is_root().then_some(settings.uid));
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&parent)?.keep();
        set_mode(&folder, if owner.is_some() { 0o711 } else { 0o700 })?;
        // It gets its name once it is locked.
        let lock = File::create_new(folder.join("unlocked"))?;
        lock.lock()?;
        fs::rename(folder.join("unlocked"), folder.join(LOCK))?;
        let (size, ttl, (shelf, returned)) = (settings.cache_size.0, settings.cache_ttl, <_>::default());
        let cache = Arc::new(Self { folder, owner, size, ttl, shelf, returned, _lock: lock });
        let weak = Arc::downgrade(&cache);
        std::thread::Builder::new().name("sandbox-cache".into()).spawn(move || tend(&parent, &weak, ttl))?;
        Ok(cache)
    }

    pub fn borrow(&self, job: &Job) -> io::Result<Copy> {
        let mut shelf = self.shelf.lock();
        let is_out =
            |shelf: &mut Shelf| shelf.lent.contains(&job.copy) && !shelf.idle.contains_key(&job.copy);
        self.returned.wait_while_for(&mut shelf, is_out, PATIENCE);
        let copy = match shelf.idle.remove(&job.copy) {
            Some(idle) => idle.copy,
            None => self.fresh(&job.ignore)?,
        };
        shelf.lent.insert(job.copy.clone());
        Ok(copy)
    }

    pub fn fresh(&self, ignore: &[String]) -> io::Result<Copy> {
        Copy::create(self.folder.join(Uuid::now_v7().simple().to_string()), self.owner, ignore)
    }

    pub fn give_back(&self, job: &Job, copy: Copy) {
        let bytes = Arc::new(AtomicU64::new(copy.space()));
        // Of a copy whose call was cut off, nothing is known.
        let unknown = copy.revision.is_none().then(|| copy.root.clone());
        let idle = Idle { bytes: Arc::clone(&bytes), since: Instant::now(), copy };
        let replaced = {
            let mut shelf = self.shelf.lock();
            shelf.lent.remove(&job.copy);
            shelf.idle.insert(job.copy.clone(), idle)
        };
        self.returned.notify_all();
        discard(replaced);
        // Only now, since the next call need not wait for it.
        if let Some(measured) = unknown.and_then(|root| disk::measure(&root).last()) {
            bytes.store(measured, Ordering::Relaxed);
        }
        self.trim();
    }

    pub fn delete(&self) {
        self.shelf.lock().idle.clear();
        remove(&self.folder);
    }

    /// Keeps those that were used last, as far as they fit.
    fn trim(&self) {
        let doomed = {
            let (idle, mut total) = (&mut self.shelf.lock().idle, 0);
            let mut all = Vec::from_iter(idle.iter());
            all.sort_by_key(|(_, idle)| std::cmp::Reverse(idle.since));
            all.retain(|(_, idle)| {
                let bytes = idle.bytes.load(Ordering::Relaxed);
                let goes = total + bytes > self.size || idle.since.elapsed() > self.ttl;
                total += if goes { 0 } else { bytes };
                goes
            });
            let keys = Vec::from_iter(all.into_iter().map(|(key, _)| key.clone()));
            Vec::from_iter(keys.iter().filter_map(|key| idle.remove(key)))
        };
        discard(doomed);
    }
}

/// Deletes what dead processes have left, and from then on what expires.
fn tend(parent: &Path, cache: &Weak<Cache>, ttl: Duration) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw());
        if is_ours
            && let Ok(lock) = File::open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            remove(&entry.path());
        }
    }
    while cache.upgrade().inspect(|cache| cache.trim()).is_some() {
        std::thread::sleep(LONGEST_NAP.min(ttl / 2));
    }
}

fn discard(copies: impl IntoIterator<Item = Idle>) {
    copies.into_iter().for_each(|idle| remove(&idle.copy.root));
}

fn remove(place: &Path) {
    if let Err(error) = disk::remove(place) {
        tracing::warn!(%error, place = %place.display(), "cached files cannot be deleted");
    }
}
