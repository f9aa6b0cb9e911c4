//! All that a benchmark needs: the mock model, a cluster that knows the agent, a client and meters.

use std::{fs, net::Ipv4Addr};

use anyhow::Context;
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{
    client::{AGENT, Client},
    cluster::Cluster,
    meter::{processes::Processes, statements, storage::Usage},
    model::{Model, Script},
    options::{Common, GUARDED_RUNNING},
    report::{join, progress},
};

pub struct Rig {
    pub client: Client,
    /// Of the API.
    pub url: String,
    /// `None` for a cluster of the user's, whose processes and database cannot be seen from here.
    cluster: Option<Cluster>,
    pub model: Model,
    pub provider: String,
    plans_from: i64,
}

impl Rig {
    pub async fn start(common: Common, script: Script) -> anyhow::Result<Self> {
        let mut rig = Self::without_workers(common, script).await?;
        rig.start_workers().await?;
        Ok(rig)
    }

    pub async fn without_workers(common: Common, script: Script) -> anyhow::Result<Self> {
        let Common { mut private, named, connections, .. } = common;
        let bar = progress("starting", 1);
        bar.tick();
        if let Some(file) = &private.explain {
            fs::write(file, "").with_context(|| format!("cannot write {}", file.display()))?;
        }
        let guarded = private.guarded;
        if guarded {
            private.prefer_limits();
        }
        let model = Model::start(named.model_listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()), script)?;
        let (url, cluster) = match named.server {
            Some(url) => (url, None),
            None => {
                let provider = json!({"kind": "openai", "base_url": model.base_url()});
                private.prefer(&format!("providers.{}", named.provider), provider);
                let cluster = Cluster::start(private).await?;
                (cluster.url()?, Some(cluster))
            }
        };
        let mut client = Client::connect(&url, connections).await?;
        if guarded {
            client = client.guarded(GUARDED_RUNNING).await?;
        }
        client.apply(AGENT, &named.provider, json!("echo")).await?;
        Ok(Self { client, url, cluster, model, provider: named.provider, plans_from: 0 })
    }

    pub async fn start_workers(&mut self) -> anyhow::Result<()> {
        match &mut self.cluster {
            Some(cluster) => cluster.start_workers().await,
            None => Ok(()),
        }
    }

    pub fn processes(&self) -> Processes {
        self.cluster.as_ref().map(Cluster::processes).unwrap_or_default()
    }

    pub async fn postgres(&self) -> anyhow::Result<PgConnection> {
        self.cluster
            .as_ref()
            .context("this needs a private cluster, so not --server")?
            .database
            .postgres()
            .await
    }

    pub async fn usage(&self) -> anyhow::Result<Option<Usage>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        cluster.database.usage().await.map(Some).context("cannot measure the database")
    }

    /// What was stored since `before`, divided by `count`, as the fields `name` and `by_table`.
    pub async fn stored(&self, name: &str, before: Option<&Usage>, count: u64) -> anyhow::Result<Value> {
        let grown = self.usage().await?.zip(before).map(|(after, before)| after.since(before, count));
        let (total, by_table) = grown.unzip();
        Ok(json!({name: total, "by_table": by_table}))
    }

    fn profiled(&self) -> Option<&Cluster> {
        self.cluster
            .as_ref()
            .filter(|cluster| cluster.options.statements || cluster.options.explain.is_some())
    }

    /// Leaves the statements so far out of the report.
    pub async fn reset_statements(&mut self) -> anyhow::Result<()> {
        if self.profiled().is_some() {
            self.plans_from = statements::reset(&mut self.postgres().await?).await?;
        }
        Ok(())
    }

    /// The fields that end every report. It also writes the plans, if they were asked for.
    pub async fn report(&self) -> anyhow::Result<Value> {
        let mut parts = Vec::from_iter(self.cluster.as_ref().map(Cluster::report).transpose()?);
        if let Some(cluster) = self.profiled() {
            let mut db = self.postgres().await?;
            parts.push(json!({"statements": statements::totals(&mut db).await?}));
            if let Some(file) = &cluster.options.explain {
                let plans = statements::plans(&mut db, self.plans_from).await?;
                fs::write(file, plans).with_context(|| format!("cannot write {}", file.display()))?;
            }
        }
        Ok(join(parts))
    }
}
