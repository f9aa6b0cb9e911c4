//! What a sandbox is given to show under `/skills`.

use std::sync::Arc;

use longrun::{Longrun, async_trait};
use longrun_engine::{
    Program,
    kit::Kit,
    mount::{Mount, MountedFile},
    plugin::{Failure, Host, Plugin},
    rail::{Decision, Moment, Point, Rail},
};
use tokio::sync::mpsc;

use super::*;

type Seen = (String, String, Vec<MountedFile>);

/// Reads the mounts as a run starts, and ends it there.
#[derive(Clone)]
struct Viewer(mpsc::UnboundedSender<Seen>, Vec<Arc<dyn Mount>>);

#[async_trait]
impl Plugin for Viewer {
    fn name(&self) -> &str {
        "viewer"
    }

    fn needs(&self) -> &[&str] {
        &["skills"]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let seen = self.0.clone();
        host.catalog.add_ability(move |kit: &mut Kit, _: &Program| {
            kit.add_rail(Self(seen.clone(), kit.mounts.clone()));
            Ok(())
        });
        Ok(())
    }
}

#[async_trait]
impl Rail for Viewer {
    fn name(&self) -> &str {
        "viewer"
    }

    fn points(&self) -> &[Point] {
        &[Point::BeforeInvoke]
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        for mount in &self.1 {
            self.0.send((mount.name().into(), mount.version(), mount.files(moment.run).await?))?;
        }
        Ok(Decision::Deny("it has seen enough".into()))
    }
}

#[tokio::test]
async fn each_skill_of_an_agent_is_a_mount_whose_version_follows_its_content() {
    let (folder, (sender, mut seen)) = (tempfile::tempdir().unwrap(), mpsc::unbounded_channel());
    let builder = Longrun::builder().data_dir(folder.path()).plugin(Viewer(sender, Vec::new()));
    let longrun = builder.open().await.unwrap();
    longrun.start();
    let (client, mut versions) = (longrun.client(), Vec::new());
    client.call(skill("other", "description: Not listed.", "")).await.unwrap();
    client.call(Stage::definition(json!({ "skills": ["pdf"] }))).await.unwrap();
    for script in ["#!/bin/sh\necho 1\n", "#!/bin/sh\necho 2\n"] {
        let mut pdf = skill("pdf", "description: Fills forms.", "Run it.");
        pdf.files.extend([file("bin/copy", script), file("bin/fill", script)]);
        client.call(pdf.clone()).await.unwrap();
        within(client.run(say("", "hi")).outcome()).await.unwrap();

        let (name, version, files) = seen.try_recv().unwrap();
        let expected = pdf.files.into_iter().map(|it| MountedFile {
            is_executable: it.path.starts_with("bin/"),
            path: it.path,
            content: it.content.into(),
        });
        assert_eq!((&*name, files, seen.is_empty()), ("pdf", expected.collect(), true));
        versions.push(version);
    }
    assert_ne!(versions[0], versions[1]);
    longrun.shutdown().await;
}
