//! What a command and the file tools cannot reach. Each target is the test's own, and is shown to be within reach without the guard.

use std::fs;

use longrun_testkit::{node::Role, receiver::Receiver};

use super::*;

with_both!(
    there_is_no_network_unless_the_profile_grants_it,
    nothing_of_the_worker_or_of_another_thread_can_be_seen,
    links_lead_the_file_tools_nowhere_else,
    memory_and_processes_are_limited,
);

const SECRET: &str = "only-for-the-worker";

fn with_profile(name: &str) -> String {
    format!("sandbox: {{ preset: workspace_write, profile: {name} }}")
}

async fn there_is_no_network_unless_the_profile_grants_it(provider: Provider) {
    let (site, server) = (
        Site::configured(provider, "profiles: { online: { network: true } }").await,
        Receiver::willing().await,
    );
    let port = server.address().port();
    let knock =
        format!(r"exec 3<> /dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && head -1 <&3");
    assert_has(&site.api.sh("t", &knock).await, "Connection refused");
    assert_eq!(server.posts().len(), 0);
    site.yaml(&with_profile("online")).await;
    assert_has(&site.api.sh("t", &knock).await, "204");
    assert_eq!(server.posts().len(), 1);
}

async fn nothing_of_the_worker_or_of_another_thread_can_be_seen(provider: Provider) {
    let plan = Plan::new(obey).variables([("OPENAI_API_KEY", SECRET.into())]);
    let profiles = "profiles: { default: { env: { GIVEN: here } }, open: { unconfined: true } }";
    let site = Site::planned(provider, Shape::Serve, profiles, plan).await;
    site.api.sh("other", format!("echo {SECRET} > theirs; echo {SECRET} > /tmp/theirs")).await;
    let (theirs, own) = (site.cached("theirs").remove(0), site.folder("private").join("key"));
    fs::write(&own, SECRET).unwrap();

    let environments =
        site.api.sh("t", r"env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\0' '\n'").await;
    assert_has(&environments, "GIVEN=here");
    for hidden in [SECRET, site::TOKEN, "LONGRUN_", env!("CARGO_BIN_EXE_longrun")] {
        assert!(!environments.contains(hidden), "{environments}");
    }
    let look = format!("cat {} {} /tmp/theirs theirs", theirs.display(), own.display());
    assert_eq!(site.api.sh("t", &look).await.matches("No such file").count(), 4);
    let wander = format!("touch /usr/bin/x /x {}/x", site.folder("signals").display());
    assert_eq!(site.api.sh("t", wander).await.matches("Read-only file system").count(), 3);
    assert_has(&site.api.sh("t", "grep CapEff /proc/self/status; id -u").await, "0000000000000000\n1000\n");
    assert_has(&site.api.sh("t", "unshare --user true").await, "unshare failed");

    site.yaml(&with_profile("open")).await;
    assert_eq!(site.api.sh("t", &look).await.matches(SECRET).count(), 2);
}

async fn links_lead_the_file_tools_nowhere_else(provider: Provider) {
    let site = Site::start(provider).await;
    let private = site.folder("private");
    fs::write(private.join("key"), SECRET).unwrap();
    // The copy lies four folders below the one that holds `private`.
    let (outside, climb) = (private.display(), "../../../../private");
    let links = format!(
        "ln -s {outside}/key file; ln -s {outside} folder; ln -s {climb} up; ln -s {outside}/new dangling"
    );
    site.api
        .sh("t", format!("{links}; ln -s loop loop; echo inside > /outputs/a; ln -s /outputs/a near"))
        .await;
    assert_eq!(
        fs::read_to_string(site.cached("a")[0].parent().unwrap().join("../workspace/up/key")).unwrap(),
        SECRET
    );

    let tool = async |name, arguments| site.api.tool("t", name, arguments).await;
    for path in
        ["file", "folder/key", "up/key", "dangling", &format!("{climb}/key"), &format!("{outside}/key")]
    {
        let arguments =
            json!({ "path": path, "content": "x", "old_text": "only", "new_text": "x", "pattern": "." });
        let calls = ["read_file", "write_file", "edit_file", "view_image", "ls", "grep", "glob"]
            .map(|name| json!([name, arguments]));
        let said = site.api.ask(call("t", json!(calls))).await;
        assert_eq!(said.matches("leads outside").count(), calls.len(), "{said}");
    }
    assert_eq!(tool("grep", json!({ "pattern": "only", "path": "/" })).await, "[No line matches.]");
    assert_eq!(tool("glob", json!({ "pattern": "**/key" })).await, "[No file matches.]");
    assert_has(&tool("read_file", json!({ "path": "loop" })).await, "too many links");
    assert_has(&tool("present_files", json!({ "paths": ["file"] })).await, "is a link");
    assert_has(site.api.download(file_of("t", "/workspace/file")).await.unwrap_err().message(), "is a link");
    assert_eq!(
        site.api.download(file_of("t", "/workspace/folder/key")).await.unwrap_err().code(),
        Code::NotFound
    );
    assert_eq!(tool("read_file", json!({ "path": "near" })).await, "inside\n");
    assert_eq!(
        (fs::read_dir(&private).unwrap().count(), fs::read_to_string(private.join("key")).unwrap()),
        (1, SECRET.into())
    );
}

async fn memory_and_processes_are_limited(provider: Provider) {
    let site = Site::configured(provider, "profiles: { default: { memory: 64MiB, processes: 16 } }").await;
    let take = |mib: u32| {
        format!("python3 -c \"import time; held = b'x' * ({mib} << 20); print('got it'); time.sleep($t)\"")
    };
    assert_eq!(site.api.sh("t", format!("t=0; {}", take(30))).await, "got it\n");
    assert_has(&site.api.sh("t", format!("t=0; {}", take(100))).await, "MemoryError");
    let together = format!("t=50; for n in 1 2 3 4; do {} & done; wait", take(30));
    assert_has(&site.api.sh("t", together).await, "having used up its 64.0 MiB of memory");
    let forks = "import os, time\nheld = b'x' * (30 << 20)\nos.fork(); os.fork(); time.sleep(0.4)";
    assert_eq!(site.api.sh("t", format!("python3 -c \"{forks}\"")).await, "[No output.]");
    assert_has(&site.api.sh("t", "head -c 40000000 /dev/zero > /tmp/a").await, "No space left");

    let spawn = "import subprocess\nfor n in range(40):\n try: subprocess.Popen(['sleep', '50'])\n except OSError: break\nprint(n)";
    let started: u32 = site.api.sh("t", format!("python3 -c \"{spawn}\"")).await.trim().parse().unwrap();
    assert!((8..16).contains(&started), "{started}");
}

#[tokio::test]
async fn where_no_boundary_can_be_had_every_tool_refuses_unless_the_profile_is_unconfined() {
    for (bubblewrap, why) in
        [("/nowhere/bwrap", "bubblewrap is not installed"), ("/bin/false", "cannot confine a command here")]
    {
        let settings =
            format!("{{ bubblewrap: {bubblewrap}, profiles: {{ open: {{ unconfined: true }} }} }}");
        let site = Site::configured(Provider::Local, &settings).await;
        let said = site.api.ask(call("t", json!([bash("touch a"), write("b", ""), ["ls", {}]]))).await;
        assert_eq!((said.matches(why).count(), site.api.paths("t").await.len()), (3, 0), "{said}");
        site.yaml(&with_profile("open")).await;
        site.api.sh("t", "touch a ../outputs/b").await;
        assert_eq!(site.api.paths("t").await, ["/outputs/b", "/workspace/a"]);
        site.yaml("sandbox: { preset: read_only, profile: open }").await;
        assert_has(&site.api.sh("t", "touch c").await, "cannot keep it from writing");
    }
}

#[tokio::test]
async fn a_profile_can_have_a_root_file_system_of_its_own() {
    let root = tempfile::tempdir().unwrap();
    fs::set_permissions(root.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(root.path().join("motto"), "its own\n").unwrap();
    // Its programs are this machine's.
    let system = ["bin", "lib", "lib64"].map(|name| std::path::Path::new("/").join(name));
    let (links, mut mounts) =
        system.into_iter().filter(|it| it.exists()).partition::<Vec<_>, _>(|it| it.is_symlink());
    for link in links {
        std::os::unix::fs::symlink(link.read_link().unwrap(), root.path().join(link.file_name().unwrap()))
            .unwrap();
    }
    mounts.push("/usr".into());
    let settings = json!({ "profiles": { "own": { "rootfs": root.path(), "mounts": mounts } } });
    let site = Site::configured(Provider::Local, &settings.to_string()).await;
    site.yaml(&with_profile("own")).await;
    assert_eq!(site.api.sh("t", "cat /motto; test -e /etc || echo no more").await, "its own\nno more\n");
}

#[tokio::test]
async fn an_agent_gets_only_a_profile_that_exists_and_that_its_tenant_is_granted() {
    let plan = Plan::new(obey).settings("tenants: { acme: { sandboxes: [default] } }");
    let site =
        Site::planned(Provider::Local, Shape::Serve, "profiles: { online: { network: true } }", plan).await;
    let asking = |profile| Stage::definition(json!({ "tools": ["bash"], "sandbox": { "profile": profile } }));
    site.api
        .with("longrun-tenant", "acme")
        .refuses(asking("online"), Code::PermissionDenied, "NOT_GRANTED")
        .await;
    site.api.call(asking("onlin")).await;
    assert_has(&site.api.stops(say("t", "hi"), StopReason::Misconfigured).await, "which has default, online");
}

#[tokio::test]
async fn a_pool_serves_only_workers_that_show_its_token() {
    let site = Site::start(Provider::Remote).await;
    assert_eq!(site.api.sh("t", "echo in").await, "in\n");
    let node = site.node(Role::Serve);
    node.kill().await;
    let stranger = site.adopt(node.relaunch().env("LONGRUN_SANDBOX_TOKEN", "some-other-token-as-long")).await;
    let api = Api::of(&stranger);
    let run = api.run(call("t", json!([bash("touch made")]))).await;
    assert_has(&format!("{} {}", run.output, run.stop_detail), "the sandbox cannot be reached");
    assert_has(&stranger.log(), "the token is not this sandbox's");
    assert_eq!(site.cached("made").len(), 0);
}
