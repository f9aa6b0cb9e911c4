//! One real `longrun` process, to be killed, drained or frozen. It never outlives its owner.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    net::SocketAddr,
    os::unix::{
        fs::FileExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::services::Watchdog;

/// Generous, for a machine that is busy building.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);
const LISTENING: &str = "longrun::lifecycle: listening on ";
const READY: &str = "longrun::lifecycle: ready";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Api,
    Worker,
    Scheduler,
    Serve,
    Sandbox,
}

impl Role {
    pub fn command(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Worker => "worker",
            Self::Scheduler => "scheduler",
            Self::Serve => "serve",
            Self::Sandbox => "sandbox",
        }
    }
}

/// How to start a node, any number of times. It gets `PATH` and no other variable of ours.
#[derive(Clone)]
pub struct Launch {
    binary: PathBuf,
    role: Role,
    config: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Launch {
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// By default it takes any free port on loopback.
    pub fn listen(self, address: SocketAddr) -> Self {
        self.env("LONGRUN_LISTEN", address.to_string())
    }

    /// Returns once the node says that it is ready.
    pub async fn start(&self) -> io::Result<Node> {
        let mut node = self.spawn()?;
        node.ready().await?;
        Ok(node)
    }

    /// Returns at once; [`Node::ready`] does the waiting.
    pub fn spawn(&self) -> io::Result<Node> {
        let (config, log) = (std::path::absolute(&self.config)?, tempfile::tempfile()?);
        let mut command = Command::new(std::path::absolute(&self.binary)?);
        command.arg(self.role.command()).current_dir(config.parent().unwrap_or(&config)).process_group(0);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("LONGRUN_CONFIG", &config).env("LONGRUN_LISTEN", "127.0.0.1:0");
        command.envs(self.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
        let mut child = command.spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {}: {error}", self.binary.display()))
        })?;
        let watchdog = Watchdog::start(r#"kill -KILL "$1""#, [child.id().to_string()]).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        Ok(Node { launch: self.clone(), child, log, address: None, _watchdog: watchdog })
    }
}

pub struct Node {
    launch: Launch,
    /// Reaped only on drop, so that its id is never someone else's while we may signal it.
    child: Child,
    log: File,
    address: Option<SocketAddr>,
    _watchdog: Watchdog,
}

impl Node {
    /// The node will run in the folder of `config`.
    pub fn launch(binary: impl AsRef<Path>, role: Role, config: impl AsRef<Path>) -> Launch {
        Launch { binary: binary.as_ref().into(), role, config: config.as_ref().into(), variables: Vec::new() }
    }

    /// How to start its successor: the same settings and, if it got ready, the same address.
    pub fn relaunch(&self) -> Launch {
        self.address.iter().fold(self.launch.clone(), |launch, address| launch.listen(*address))
    }

    pub async fn ready(&mut self) -> io::Result<()> {
        self.logs(READY).await?;
        let log = self.log();
        let address = log.lines().find_map(|line| line.split_once(LISTENING)?.1.trim().parse().ok());
        self.address = Some(address.ok_or_else(|| self.failure("did not say where it listens"))?);
        Ok(())
    }

    pub fn role(&self) -> Role {
        self.launch.role
    }

    /// Where it serves its probes and, in an API, gRPC.
    pub fn address(&self) -> SocketAddr {
        self.address.expect("a node has an address once it is ready")
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// SIGKILL. Returns once it is dead.
    pub async fn kill(&self) {
        self.signal(Signal::KILL);
        let _ = self.exited().await;
    }

    /// SIGTERM. Returns once it has drained and ended.
    pub async fn terminate(&self) -> io::Result<ExitStatus> {
        self.begin_draining();
        self.exited().await
    }

    /// SIGTERM, without waiting.
    pub fn begin_draining(&self) {
        self.signal(Signal::TERM);
    }

    /// SIGSTOP: its connections stay open and say nothing.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub async fn exited(&self) -> io::Result<ExitStatus> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(status) = self.status() {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
        Err(self.failure(&format!("did not end in {PATIENCE:?}")))
    }

    /// All that it has written to standard error.
    pub fn log(&self) -> String {
        let length = self.log.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; usize::try_from(length).unwrap_or(0)];
        // The node shares this file's offset, which a plain read would move.
        let _ = self.log.read_exact_at(&mut bytes, 0);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits until the log holds `text`, and fails if the node ends without having said it.
    pub async fn logs(&self, text: &str) -> io::Result<()> {
        let began = Instant::now();
        loop {
            let status = self.status();
            if self.log().contains(text) {
                return Ok(());
            }
            if let Some(status) = status {
                return Err(self.failure(&format!("ended ({status}) without logging {text:?}")));
            }
            if began.elapsed() > PATIENCE {
                return Err(self.failure(&format!("did not log {text:?} in {PATIENCE:?}")));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn status(&self) -> Option<ExitStatus> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let ended = waitid(WaitId::Pid(Pid::from_child(&self.child)), peek).ok()??;
        let raw = ended.exit_status().map(|code| code << 8).or(ended.terminating_signal())?;
        Some(ExitStatus::from_raw(raw))
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    fn failure(&self, problem: &str) -> io::Error {
        let log = self.log();
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..];
        io::Error::other(format!("longrun {} {problem}; its log ends:\n{tail}", self.role().command()))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
