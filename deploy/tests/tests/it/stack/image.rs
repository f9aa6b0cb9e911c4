//! What can be checked of `deploy/Dockerfile` without building it.

use super::{program, read, succeed};
use crate::support::longrun;

/// Those of glibc and libgcc, which the base image has.
const LIBRARIES: [&str; 7] =
    ["ld-linux", "libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "libgcc_s.so"];

/// A value in the workspace's manifest, as it is written.
fn in_manifest(key: &str) -> String {
    let manifest = read("Cargo.toml");
    let (_, rest) = manifest.split_once(&format!("\n{key} = ")).unwrap();
    let end = if rest.starts_with('[') { rest.find(']').unwrap() + 1 } else { rest.find('\n').unwrap() };
    rest[..end].to_owned()
}

/// What the Dockerfile's `ENV` sets.
pub fn variables() -> Vec<(String, String)> {
    let file = read("deploy/Dockerfile").replace("\\\n", " ");
    let pairs = file.lines().filter_map(|line| line.strip_prefix("ENV ")).flat_map(str::split_whitespace);
    pairs.map(|pair| pair.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into())).collect()
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "the image's binary is for Linux")]
async fn the_binary_needs_no_library_that_the_base_image_lacks() {
    let dynamic = succeed(program("readelf").arg("--dynamic").arg(longrun())).await;
    let needed: Vec<_> = dynamic.lines().filter(|line| line.contains("(NEEDED)")).collect();
    assert!(!needed.is_empty(), "{dynamic}");
    for line in needed {
        assert!(LIBRARIES.iter().any(|library| line.contains(&format!("[{library}"))), "{line}");
    }
}

#[test]
fn the_builder_has_the_rust_that_the_workspace_asks_for() {
    let image = format!("\nFROM rust:{}-", in_manifest("rust-version").trim_matches('"'));
    assert!(read("deploy/Dockerfile").contains(&image), "the Dockerfile lacks{image}");
}

#[test]
fn the_image_has_what_the_sandbox_runs() {
    let file = read("deploy/Dockerfile");
    let installed =
        file.rsplit_once("\nFROM ").unwrap().1.lines().find(|line| line.contains("apt-get install"));
    let packages = Vec::from_iter(installed.unwrap().split_whitespace());
    for package in ["bash", "bubblewrap", "python3", "tini"] {
        assert!(packages.contains(&package), "the Dockerfile does not install {package}");
    }
}

#[test]
fn the_context_has_every_member_of_the_workspace() {
    let (members, ignored) = (in_manifest("members"), read(".dockerignore"));
    let members = members.split('"').skip(1).step_by(2).map(|member| member.trim_end_matches("/*"));
    for path in members.chain(["Cargo.toml", "Cargo.lock"]) {
        let let_in = ignored.lines().any(|line| line.strip_prefix('!') == Some(path));
        assert!(let_in, "cargo will not build without {path}: add `!{path}` to .dockerignore");
    }
}
