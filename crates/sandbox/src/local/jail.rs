//! The boundary around a command: bubblewrap's namespaces, and limits on resources.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use longrun_core::files::{ROOTS, SKILLS, WORKSPACE};

use super::{
    cache::Cache,
    copy::{Copy, set_mode},
    disk,
};
use crate::{SandboxSettings, settings::Profile};

/// What programs need of the system. Not all of `/usr` or `/etc`, where applications and their secrets live too.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec \
    /usr/include /usr/share /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec \
    /usr/local/include /usr/local/share /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d \
    /etc/localtime /etc/os-release /etc/mime.types /etc/fonts /etc/matplotlibrc /etc/protocols /etc/services \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust";
const FOR_NETWORK: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];
/// In the place of the system's, which would name its users.
const OWN_FILES: [(&str, &str); 3] = [
    ("passwd", "agent:x:1000:1000::/tmp:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"),
    ("group", "agent:x:1000:\nnogroup:x:65534:\n"),
    ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
];
/// What a `rootfs` cannot provide.
const RESERVED: [&str; 8] = ["dev", "proc", "sys", "tmp", "workspace", "uploads", "outputs", "skills"];
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The first process. When it ends the kernel kills all others, and bubblewrap returns only after that. It stays
/// because a shell that is first cannot be signalled from inside, which would surprise the command.
const INIT: &str = r#"ulimit -c 0 $1 || exit 125; bash -c -- "$2"; exit $?"#;

pub(super) struct Jail {
    pub profile: Profile,
    /// `None` if the profile is unconfined.
    bubblewrap: Option<PathBuf>,
    arguments: Vec<OsString>,
    owner: Option<u32>,
}

impl Jail {
    /// Returns one only after a command has run in it.
    pub fn prove(settings: &SandboxSettings, profile: Profile, cache: &Cache) -> Result<Self, String> {
        let mut jail = Self { profile, bubblewrap: None, arguments: Vec::new(), owner: cache.owner };
        if !jail.profile.unconfined {
            jail.bubblewrap = Some(find_bubblewrap(settings)?);
            jail.arguments = arguments(&jail.profile, &cache.folder)?;
        }
        let copy =
            cache.fresh(&[]).map_err(|error| format!("`sandbox.cache_dir` cannot be used: {error}"))?;
        let trial = jail.command(&copy, "true", false).output();
        drop(disk::remove(&copy.root));
        let cause = match trial {
            Ok(output) if output.status.success() => return Ok(jail),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        let user =
            jail.owner.map(|user| format!(", and the user {user} must be able to reach `sandbox.cache_dir`"));
        Err(match jail.bubblewrap {
            Some(_) => format!(
                "bubblewrap cannot confine a command here ({cause}); it must be 0.8 or newer and allowed to make user \
                 namespaces{}",
                user.unwrap_or_default()
            ),
            None => format!("bash cannot be run ({cause})"),
        })
    }

    pub fn is_confined(&self) -> bool {
        self.bubblewrap.is_some()
    }

    pub fn command(&self, copy: &Copy, text: &str, is_read_only: bool) -> Command {
        let Profile { memory, processes, disk, env, .. } = &self.profile;
        let mut limits = format!("-f {}", disk.0 / 1024);
        let mut command = Command::new(self.bubblewrap.as_deref().unwrap_or(Path::new("bash")));
        command.env_clear().envs([("PATH", PATH), ("HOME", "/tmp"), ("LANG", "C.UTF-8"), ("TERM", "dumb")]);
        if self.is_confined() {
            command.args(&self.arguments);
            for root in ROOTS.into_iter().chain([SKILLS]) {
                let bind = if is_read_only || root == SKILLS { "--ro-bind" } else { "--bind" };
                command.arg(bind).arg(copy.place(root)).arg(root);
            }
            command.args(["--remount-ro", "/", "--chdir", WORKSPACE, "--", "bash"]).current_dir("/");
            // Processes are counted within the new user namespace.
            limits += &format!(" -u {processes} -d {}", memory.0 / 1024);
        } else {
            command.current_dir(copy.place(WORKSPACE)).envs(env::var_os("PATH").map(|path| ("PATH", path)));
        }
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        command.envs(env).args(["-c", INIT, "sandbox", &limits, text]).stdin(Stdio::null()).process_group(0);
        command
    }
}

fn find_bubblewrap(settings: &SandboxSettings) -> Result<PathBuf, String> {
    let on_path =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|it| it.join("bwrap")).collect();
    let places: Vec<_> = settings.bubblewrap.clone().map_or(on_path, |place| vec![place]);
    places.into_iter().find(|place| place.is_absolute() && place.is_file()).ok_or_else(|| {
        "bubblewrap is not installed, so commands cannot be confined; its operator can install it (on Linux), name a \
         pool with `sandbox.url`, or give the profile `unconfined: true`"
            .into()
    })
}

fn arguments(profile: &Profile, cache: &Path) -> Result<Vec<OsString>, String> {
    let words = |text: &str| Vec::from_iter(text.split(' ').map(OsString::from));
    let mut all = words(
        "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname sandbox \
         --uid 1000 --gid 1000 --cap-drop ALL --new-session --die-with-parent --as-pid-1 --proc /proc --dev /dev",
    );
    all.extend((!profile.network).then(|| "--unshare-net".into()));
    all.extend((!profile.user_namespaces).then(|| "--disable-userns".into()));
    // A tmpfs is memory, and has no limit unless it is given one.
    all.extend(words(&format!(
        "--size {0} --tmpfs /tmp --size {0} --tmpfs /dev/shm --remount-ro /dev",
        profile.memory.0 / 4
    )));

    let same = |path: &Path| (path.to_owned(), path.to_owned());
    let mut shown = match &profile.rootfs {
        Some(rootfs) => top_of(rootfs).map_err(|error| format!("its `rootfs` cannot be read: {error}"))?,
        None => SYSTEM.split(' ').map(Path::new).filter(|path| path.exists()).map(same).collect(),
    };
    if profile.rootfs.is_none() {
        for (name, text) in OWN_FILES {
            let file = cache.join(name);
            fs::write(&file, text)
                .and_then(|()| set_mode(&file, 0o644))
                .map_err(|error| error.to_string())?;
            shown.push((file, Path::new("/etc").join(name)));
        }
    }
    let for_network = FOR_NETWORK.map(Path::new).into_iter().filter(|path| profile.network && path.exists());
    shown.extend(for_network.chain(profile.mounts.iter().map(PathBuf::as_path)).map(same));
    for (source, place) in shown {
        match fs::read_link(&source) {
            // Such as /bin, where it leads to /usr/bin.
            Ok(target) if place.parent() == Some(Path::new("/")) => {
                all.extend(["--symlink".into(), target.into(), place.into()])
            }
            _ if source.canonicalize().is_ok_and(|source| cache.starts_with(source)) => {
                return Err(format!(
                    "commands could read other threads' files through {}; move `sandbox.cache_dir`",
                    place.display()
                ));
            }
            _ => all.extend(["--ro-bind".into(), source.into(), place.into()]),
        }
    }
    Ok(all)
}

/// Each is bound by itself, since the thread's folders could not be added to a root that is read-only.
fn top_of(rootfs: &Path) -> std::io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut entries = fs::read_dir(rootfs)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !RESERVED.iter().any(|name| entry.file_name() == *name));
    Ok(entries.iter().map(|entry| (entry.path(), Path::new("/").join(entry.file_name()))).collect())
}
