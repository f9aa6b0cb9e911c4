//! Skills, their versions, and the content of their files, which is stored once for a tenant.

use std::collections::{HashMap, HashSet};

use longrun_core::{
    id::{SkillName, TenantId, Version},
    log::codec,
    prompt::Digest,
    skill::{Package, Skill, SkillRef},
    time::Timestamp,
};

use crate::{
    Listed, Page, Store, StoreError,
    db::{Row, Statement, sql},
};

#[derive(Clone, Debug, PartialEq)]
pub struct SkillVersion {
    pub version: Version,
    pub skill: Skill,
    pub created_at: Timestamp,
}

const SELECT: &str = "
    SELECT v.version, v.manifest, v.created_at FROM skill_versions v WHERE v.tenant = $1 AND NOT v.deleted";

const SELECT_PIN: &str =
    "SELECT v.name, v.version FROM skill_versions v WHERE v.tenant = $1 AND NOT v.deleted";

const IS_LATEST: &str =
    " AND v.version = (SELECT latest FROM skills s WHERE s.tenant = v.tenant AND s.name = v.name)";

const LOCK: &str = "SELECT latest FROM skills WHERE tenant = $1 AND name = $2 FOR UPDATE";

impl Store {
    /// Stores a skill as the next version unless it equals the latest, and says whether it did.
    pub async fn apply_skill(
        &self,
        tenant: &TenantId,
        package: &Package,
    ) -> Result<(SkillVersion, bool), StoreError> {
        let name = package.skill.name.as_str();
        let latest = SkillRef { name: package.skill.name.clone(), version: None };
        let manifest = codec::encode(&package.skill);
        let mut tx = self.db.begin().await?;
        tx.run(sql("INSERT INTO skills VALUES ($1, $2, 0) ON CONFLICT DO NOTHING").bind(tenant).bind(name))
            .await?;
        tx.run(sql(LOCK).bind(tenant).bind(name)).await?;
        let current = tx.one(select(SELECT, tenant, &latest)).await?.as_ref().map(read).transpose()?;
        let stored: HashSet<_> = match current {
            Some(current) if current.skill == package.skill => {
                tx.commit().await?;
                return Ok((current, false));
            }
            current => current.iter().flat_map(|it| &it.skill.files).map(|file| file.digest).collect(),
        };
        let mut new: Vec<_> = package.files().filter(|(file, _)| !stored.contains(&file.digest)).collect();
        // In one order, or two skills that share files could wait for each other.
        new.sort_by_key(|(file, _)| file.digest.0);
        let (digests, contents): (Vec<Digest>, Vec<&[u8]>) =
            new.into_iter().map(|(file, content)| (file.digest, &**content)).unzip();
        let keep = "
            INSERT INTO skill_files (tenant, digest, content)
            SELECT $1, i.digest, i.content FROM {rows} WHERE true ON CONFLICT DO NOTHING";
        tx.over(sql(keep).bind(tenant), &[("digest", digests.into()), ("content", contents.into())]).await?;
        let raise = "UPDATE skills SET latest = latest + 1 WHERE tenant = $1 AND name = $2";
        tx.run(sql(raise).bind(tenant).bind(name)).await?;
        let insert = "
            INSERT INTO skill_versions (tenant, name, version, manifest, created_at)
            SELECT tenant, name, latest, $3, now_ms() FROM skills WHERE tenant = $1 AND name = $2";
        tx.run(sql(insert).bind(tenant).bind(name).bind(&*manifest)).await?;
        let created = read(&tx.the(select(SELECT, tenant, &latest)).await?)?;
        tx.commit().await?;
        Ok((created, true))
    }

    pub async fn skill(
        &self,
        tenant: &TenantId,
        skill: &SkillRef,
    ) -> Result<Option<SkillVersion>, StoreError> {
        self.db.read_one(select(SELECT, tenant, skill)).await?.as_ref().map(read).transpose()
    }

    /// The version that a reference selects now.
    pub async fn resolve_skill(
        &self,
        tenant: &TenantId,
        skill: &SkillRef,
    ) -> Result<Option<Version>, StoreError> {
        let row = self.db.read_one(select(SELECT_PIN, tenant, skill)).await?;
        row.map(|row| row.get("version").map(Version)).transpose()
    }

    /// The latest versions of at most `limit` skills.
    pub async fn latest_skills(
        &self,
        tenant: &TenantId,
        limit: usize,
    ) -> Result<Vec<(SkillName, Version)>, StoreError> {
        let statement = sql(SELECT_PIN).bind(tenant).then(IS_LATEST).with("ORDER BY v.name LIMIT ?", limit);
        let rows = self.db.read(statement).await?;
        rows.iter().map(|row| Ok((row.id("name")?, Version(row.get("version")?)))).collect()
    }

    /// The version that a run is pinned to, even if the skill was deleted since.
    pub async fn pinned_skill(
        &self,
        tenant: &TenantId,
        name: &SkillName,
        version: Version,
    ) -> Result<Skill, StoreError> {
        let statement =
            sql("SELECT manifest FROM skill_versions WHERE tenant = $1 AND name = $2 AND version = $3");
        let row = self.db.read_one(statement.bind(tenant).bind(name.as_str()).bind(version)).await?;
        row.ok_or_else(|| StoreError::Damaged(format!("skill {name}@{version} is missing")))?
            .payload("manifest")
    }

    /// The content of files of a skill, in the order asked for.
    pub async fn skill_files(
        &self,
        tenant: &TenantId,
        digests: &[Digest],
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let query = match self.db.is_postgres() {
            true => "SELECT digest, content FROM skill_files WHERE tenant = $1 AND digest = ANY($2)",
            false => {
                "SELECT digest, content FROM skill_files
                 WHERE tenant = $1 AND digest IN (SELECT unhex(value) FROM json_each($2))"
            }
        };
        let rows = self.db.read(sql(query).bind(tenant).bind(digests.to_vec())).await?;
        let mut found = HashMap::new();
        for row in &rows {
            found.insert(Digest(row.get("digest")?), row.get::<&[u8]>("content")?);
        }
        let missing = |digest| StoreError::Damaged(format!("the file {digest} of a skill is missing"));
        digests.iter().map(|digest| Ok(found.get(digest).ok_or_else(|| missing(digest))?.to_vec())).collect()
    }

    pub async fn list_skills(
        &self,
        tenant: &TenantId,
        page: Page<&SkillName>,
    ) -> Result<Listed<SkillVersion>, StoreError> {
        let statement = sql(SELECT).bind(tenant).then(IS_LATEST);
        let statement = statement.with_some("AND v.name > ?", page.after.map(SkillName::as_str));
        let statement = statement.with("ORDER BY v.name LIMIT ?", page.size + 1);
        self.db.read_page(statement, page.size, |row| row.bytes("manifest")).await?.try_map(read)
    }

    pub async fn list_skill_versions(
        &self,
        tenant: &TenantId,
        name: &SkillName,
        page: Page<Version>,
    ) -> Result<Listed<SkillVersion>, StoreError> {
        let statement = sql(SELECT).bind(tenant).with("AND v.name = ?", name.as_str());
        let statement = statement.with_some("AND v.version < ?", page.after);
        let statement = statement.with("ORDER BY v.version DESC LIMIT ?", page.size + 1);
        self.db.read_page(statement, page.size, |row| row.bytes("manifest")).await?.try_map(read)
    }

    /// Returns how many versions it had.
    pub async fn delete_skill(&self, tenant: &TenantId, name: &SkillName) -> Result<usize, StoreError> {
        let hide = "
            UPDATE skill_versions SET deleted = true WHERE tenant = $1 AND name = $2 AND NOT deleted
            RETURNING version";
        let mut tx = self.db.begin().await?;
        tx.run(sql(LOCK).bind(tenant).bind(name.as_str())).await?;
        let versions = tx.all(sql(hide).bind(tenant).bind(name.as_str())).await?.len();
        tx.commit().await?;
        Ok(versions)
    }
}

fn select<'a>(columns: &'static str, tenant: &'a TenantId, skill: &'a SkillRef) -> Statement<'a> {
    let statement = sql(columns).bind(tenant).with("AND v.name = ?", skill.name.as_str());
    match skill.version {
        Some(version) => statement.with("AND v.version = ?", version),
        None => {
            statement.then(" AND v.version = (SELECT latest FROM skills WHERE tenant = $1 AND name = $2)")
        }
    }
}

fn read(row: &Row) -> Result<SkillVersion, StoreError> {
    Ok(SkillVersion {
        version: Version(row.get("version")?),
        skill: row.payload("manifest")?,
        created_at: Timestamp(row.get("created_at")?),
    })
}
