//! The `sandbox` section of the configuration.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use longrun_core::{
    agent::Sandbox,
    files::{ROOTS, SKILLS},
    invalid::{Invalid, quote},
    limits,
};
use longrun_engine::files::Amount;
use longrun_secrets::Source;
use serde::Deserialize;
use url::Url;

/// Workers and `longrun sandbox` can be given the same.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// A pool of `longrun sandbox`, for the profiles that name none. By default calls are made in the worker.
    pub url: Option<String>,
    /// What workers show to a pool.
    pub token: Option<Source>,
    /// PEM certificates that workers trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// By default the system's temporary folder.
    pub cache_dir: Option<PathBuf>,
    /// For the copies that no call is using.
    pub cache_size: ByteSize,
    #[serde(with = "humantime_serde")]
    pub cache_ttl: Duration,
    /// At once in this process. More wait.
    pub max_calls: u32,
    /// The user and group that commands run as when Longrun is root, whom no limit on processes binds.
    pub uid: u32,
    /// By default `bwrap` on the PATH.
    pub bubblewrap: Option<PathBuf>,
    pub profiles: BTreeMap<String, Profile>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub url: Option<String>,
    /// A folder that commands see as `/`. By default they see the system's programs and libraries.
    pub rootfs: Option<PathBuf>,
    /// More that they may read, each at its own path.
    pub mounts: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub network: bool,
    pub memory: ByteSize,
    /// Threads count too.
    pub processes: u32,
    /// For all that lies in a copy while a command runs, ignored files included.
    pub disk: ByteSize,
    /// The quotas on what a thread keeps.
    pub max_bytes: ByteSize,
    pub max_files: usize,
    /// Lets commands make namespaces of their own.
    pub user_namespaces: bool,
    /// Runs commands with no boundary at all.
    pub unconfined: bool,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            url: None,
            token: None,
            ca_file: None,
            cache_dir: None,
            cache_size: ByteSize::gib(8),
            cache_ttl: Duration::from_secs(3600),
            max_calls: 32,
            uid: 65534,
            bubblewrap: None,
            profiles: BTreeMap::new(),
        }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            url: None,
            rootfs: None,
            mounts: Vec::new(),
            env: BTreeMap::new(),
            network: false,
            memory: ByteSize::gib(2),
            processes: 256,
            disk: ByteSize::gib(4),
            max_bytes: ByteSize::gib(1),
            max_files: 50_000,
            user_namespaces: false,
            unconfined: false,
        }
    }
}

impl SandboxSettings {
    const SHORTEST_TOKEN: usize = 16;

    /// Those that are written, and `default`.
    pub fn profile_names(&self) -> impl Iterator<Item = &str> {
        let usual =
            (!self.profiles.contains_key(Sandbox::DEFAULT_PROFILE)).then_some(Sandbox::DEFAULT_PROFILE);
        usual.into_iter().chain(self.profiles.keys().map(String::as_str))
    }

    pub fn profile(&self, name: &str) -> Result<Profile, String> {
        let usual = || (name == Sandbox::DEFAULT_PROFILE).then(Profile::default);
        self.profiles.get(name).cloned().or_else(usual).ok_or_else(|| {
            let known = Vec::from_iter(self.profile_names()).join(", ");
            format!(
                "there is no profile {} under `sandbox.profiles` in longrun.yaml, which has {known}",
                quote(name)
            )
        })
    }

    pub(crate) fn pool_of<'a>(&'a self, profile: &'a Profile) -> Option<&'a str> {
        profile.url.as_deref().or(self.url.as_deref())
    }

    pub(crate) fn read_token(&self) -> Result<String, Invalid> {
        let refuse = |problem: String| Invalid::new("sandbox.token", problem);
        let missing = "is missing; set LONGRUN_SANDBOX_TOKEN to the same for workers and `longrun sandbox`";
        let source = self.token.as_ref().ok_or_else(|| refuse(missing.into()))?;
        let token = source.read().map_err(|error| refuse(error.to_string()))?;
        match token.len() >= Self::SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(token),
            false => Err(refuse(format!(
                "needs at least {} characters, and no space; make one with `openssl rand -hex 32`",
                Self::SHORTEST_TOKEN
            ))),
        }
    }

    pub fn anchor_paths(&mut self, folder: &Path) {
        let mut paths =
            Vec::from_iter(self.ca_file.iter_mut().chain(&mut self.cache_dir).chain(&mut self.bubblewrap));
        if let Some(Source::File { path, .. }) = &mut self.token {
            paths.push(path);
        }
        paths.extend(self.profiles.values_mut().flat_map(|profile| &mut profile.rootfs));
        paths.into_iter().for_each(|path| *path = folder.join(&path));
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_url(self.url.as_deref()).map_err(|invalid| invalid.within("sandbox"))?;
        limits::check_period("sandbox.cache_ttl", self.cache_ttl)?;
        if !(1..=4096).contains(&self.max_calls) {
            return Err(Invalid::new("sandbox.max_calls", "must be between 1 and 4096"));
        }
        if self.uid == 0 {
            return Err(Invalid::new("sandbox.uid", "must not be root"));
        }
        let check = |(name, profile): (_, &Profile)| {
            profile.check().map_err(|invalid| invalid.within(&format!("sandbox.profiles.{name}")))
        };
        self.profiles.iter().try_for_each(check)
    }
}

impl Profile {
    /// Whether a command can change nothing but the files, so that one that was cut off has done nothing.
    pub(crate) fn is_sealed(&self) -> bool {
        !self.network && !self.unconfined
    }

    pub(crate) fn quota(&self) -> Amount {
        Amount { files: self.max_files, bytes: self.max_bytes.0 }
    }

    /// The error is for the model.
    pub(crate) fn check_quota(&self, before: Amount, after: Amount) -> Result<(), String> {
        let remedy =
            "Delete some, or put what can be rebuilt in an ignored folder such as /workspace/.cache.";
        after.check(before, self.quota()).map_err(|why| format!("{why}. {remedy}"))
    }

    fn check(&self) -> Result<(), Invalid> {
        check_url(self.url.as_deref())?;
        let is_own = |path: &Path| ROOTS.iter().chain([&SKILLS]).any(|root| path.starts_with(root));
        let is_misplaced = |path: &PathBuf| !path.is_absolute() || path.parent().is_none() || is_own(path);
        let is_odd = |(name, value): (&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        let problems = [
            ("memory", self.memory < ByteSize::mib(32), "must be at least 32MiB".to_owned()),
            ("processes", self.processes < 8, "must be at least 8".into()),
            ("disk", self.disk < self.max_bytes, "must be at least `max_bytes`".into()),
            (
                "max_files",
                !(1..=limits::FILES).contains(&self.max_files),
                format!("must be 1 to {}", limits::FILES),
            ),
            (
                "mounts",
                self.mounts.iter().any(is_misplaced),
                "must be absolute paths, other than / and the thread's folders".into(),
            ),
            ("env", self.env.iter().any(is_odd), "has a name that no variable can have".into()),
            (
                "rootfs",
                self.unconfined && self.rootfs.is_some(),
                "needs the boundary that `unconfined` removes".into(),
            ),
        ];
        problems
            .into_iter()
            .find(|(_, found, _)| *found)
            .map_or(Ok(()), |(key, _, why)| Err(Invalid::new(key, why)))
    }
}

fn check_url(text: Option<&str>) -> Result<(), Invalid> {
    let is_origin =
        |url: Url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.username().is_empty();
    match text.is_none_or(|text| Url::parse(text).is_ok_and(is_origin)) {
        true => Ok(()),
        false => Err(Invalid::new("url", "is malformed; write http://HOST:PORT or https://HOST:PORT")),
    }
}
