//! A stage with an object store, one of the two providers, and the agent `a`, which may write.

use std::{
    fs,
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use longrun_testkit::{
    node::{Launch, Node, Role},
    services::unique_namespace,
};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::*;

pub const TOKEN: &str = "a-token-that-only-tests-use";

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Local,
    Remote,
}

pub struct Site {
    pub stage: Stage,
    pub pool: Option<Node>,
    folder: TempDir,
}

impl Deref for Site {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Site {
    pub async fn start(provider: Provider) -> Self {
        Self::configured(provider, "{}").await
    }

    /// With this as the `sandbox` section.
    pub async fn configured(provider: Provider, sandbox: &str) -> Self {
        Self::planned(provider, Shape::Serve, sandbox, Plan::new(obey)).await
    }

    /// The profile `default` shows commands the folder of [`Self::hold`].
    pub async fn planned(provider: Provider, shape: Shape, sandbox: &str, plan: Plan) -> Self {
        let folder = TempDir::new().unwrap();
        let at = |name| open_folder(folder.path().join(name));
        open_folder(folder.path().to_owned());
        let mut sandbox: Value = serde_saphyr::from_str(sandbox).unwrap();
        sandbox["profiles"]["default"]["mounts"] = json!([at("signals")]);
        fs::write(at("pool").join("longrun.yaml"), json!({ "sandbox": sandbox }).to_string()).unwrap();
        let mut variables = vec![("TMPDIR", at("disk").display().to_string())];
        let mut pool = None;
        if provider == Provider::Remote {
            sandbox["url"] = format!(
                "http://{}",
                pool.insert(launch_pool(folder.path()).start().await.unwrap()).address()
            )
            .into();
            variables.push(("LONGRUN_SANDBOX_TOKEN", TOKEN.into()));
        }
        let settings =
            json!({ "sandbox": sandbox, "blob_url": format!("file://{}", at("objects").display()) });
        let stage = Stage::planned(shape, plan.variables(variables).settings(&settings.to_string())).await;
        stage.yaml("sandbox: workspace_write").await;
        Self { stage, pool, folder }
    }

    /// A folder that commands could reach, were they shown it.
    pub fn folder(&self, name: &str) -> PathBuf {
        open_folder(self.folder.path().join(name))
    }

    /// A command that prints `holding`, and waits for [`Self::release`].
    pub fn hold(&self) -> String {
        format!("echo holding; until [ -e {}/go ]; do sleep 0.02; done", self.folder("signals").display())
    }

    pub fn release(&self) {
        fs::write(self.folder("signals").join("go"), "").unwrap();
    }

    /// One with a disk of its own.
    pub async fn add_worker(&self) -> Arc<Node> {
        self.adopt(self.launch(Role::Worker).env("TMPDIR", self.folder(&unique_namespace()))).await
    }

    /// Kills the pool's node, and starts one with another disk at its address.
    pub async fn replace_pool(&mut self) {
        let old = self.pool.take().unwrap();
        old.kill().await;
        self.pool =
            Some(old.relaunch().env("TMPDIR", self.folder(&unique_namespace())).start().await.unwrap());
    }

    pub fn objects(&self) -> Vec<PathBuf> {
        files_below(&self.folder("objects"))
    }

    /// The files of this name on the first disk of the provider.
    pub fn cached(&self, name: &str) -> Vec<PathBuf> {
        files_below(&self.folder("disk")).into_iter().filter(|path| path.ends_with(name)).collect()
    }
}

/// It is told of nothing but the `sandbox` section and the token.
fn launch_pool(folder: &Path) -> Launch {
    Node::launch(env!("CARGO_BIN_EXE_longrun"), Role::Sandbox, folder.join("pool/longrun.yaml"))
        .env("LONGRUN_SANDBOX_TOKEN", TOKEN)
        .env("TMPDIR", folder.join("disk"))
}

/// Under root, commands run as another user.
fn open_folder(path: PathBuf) -> PathBuf {
    fs::create_dir_all(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// How many processes on this machine have this among their arguments.
pub fn processes_with(argument: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    lines.filter(|line| line.split(|byte| *byte == 0).any(|it| it == argument.as_bytes())).count()
}
