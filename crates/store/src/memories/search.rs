//! Finding items of memory by their words and fields, and finding namespaces.

use std::collections::HashMap;

use longrun_core::{
    limits,
    memory::{Filter, Item, Namespace, Owner, words},
};
use serde_json::json;

use super::{LIVE, SELECT, decode, encode, range, read, tagged, within};
use crate::{
    Listed, Page, Store, StoreError,
    db::{PAGE_BYTES, Row, sql},
};

/// Items that are read at a time, and namespaces.
const ITEMS: usize = 64;
const NAMESPACES: usize = 1000;

/// The items that have each term of `$1`. `OFFSET 0` keeps the planner on the full-text index.
const HITS_POSTGRES: &str = "
    WITH hits AS (
        SELECT m.id, bulk, updated_at, count(*) OVER (PARTITION BY q.term) AS spread
        FROM json_array_elements_text($1::json) AS q (term), LATERAL (
            SELECT id, bulk, updated_at, expires_at, tenant, end_user, namespace FROM memories
            WHERE words @@ q.term::tsquery OFFSET 0
        ) AS m";

const HITS_SQLITE: &str = "
    WITH hits AS (
        SELECT m.id, bulk, updated_at, count(*) OVER (PARTITION BY q.value) AS spread
        FROM json_each($1) AS q CROSS JOIN memory_words(q.value) AS w CROSS JOIN memories m NOT INDEXED ON m.id = w.rowid";

/// A term counts for more the fewer items have it, and an item for less the longer it is. `ts_rank` knows nothing of
/// rarity and `bm25` takes it from all tenants, so this is written out, in integers: both give the same order.
const RANK: &str = "
    )
    SELECT id, CAST(sum(200000 + 6400000 / (spread + 7)) AS bigint) * 200 / (200 + bulk) AS score
    FROM hits GROUP BY id, bulk, updated_at ORDER BY score DESC, updated_at DESC, id DESC";
const SCORE_UNITS: f64 = 1e6;

#[derive(Clone, Debug, Default)]
pub struct MemorySearch {
    pub namespace: Namespace,
    /// Whether the namespaces under it count too.
    pub deep: bool,
    /// Items with any of its words, the best first. If it is blank, all items, the latest first.
    pub query: String,
    pub filter: Filter,
}

#[derive(Clone, Debug)]
pub enum Found {
    Items(Listed<Item>),
    /// The filter was tried on [`limits::MEMORIES_FILTERED`] items, and the page is not full.
    TooBroad,
}

#[derive(Clone, Debug)]
pub struct NamespaceFilter {
    pub prefix: Namespace,
    pub suffix: Namespace,
    /// Those that match are cut to so many labels.
    pub depth: usize,
}

impl Store {
    /// The page's key is how many items to pass over.
    pub async fn search_memories(
        &self,
        owner: &Owner,
        search: &MemorySearch,
        page: Page<usize>,
    ) -> Result<Found, StoreError> {
        // Values may hold NUL, which Postgres's JSON does not, so they are stored as bytes and filtered here.
        let (offset, limit, mut unwanted) = match (page.after.unwrap_or(0), search.filter.is_empty()) {
            (offset, true) => (offset, page.size + 1, 0),
            (offset, false) => (0, limits::MEMORIES_FILTERED + 1, offset),
        };
        let candidates = self.candidates(owner, search, offset, limit).await?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        for some in candidates.chunks(ITEMS) {
            let rows = self.memories_by_id(some.iter().map(|(id, _)| *id).collect()).await?;
            for (row, score) in some.iter().filter_map(|(id, score)| Some((rows.get(id)?, *score))) {
                let item = Item { score, ..read(row)? };
                if !search.filter.admits(&item.value) {
                    continue;
                }
                if unwanted > 0 {
                    unwanted -= 1;
                    continue;
                }
                bytes += row.bytes("value");
                if items.len() == page.size || (bytes > PAGE_BYTES && !items.is_empty()) {
                    return Ok(Found::Items(Listed { items, more: true }));
                }
                items.push(item);
            }
        }
        Ok(match candidates.len() {
            count if count > limits::MEMORIES_FILTERED && items.len() < page.size => Found::TooBroad,
            count => Found::Items(Listed { items, more: count == limit }),
        })
    }

    /// Ids in order, with their scores.
    async fn candidates(
        &self,
        owner: &Owner,
        search: &MemorySearch,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<(i64, Option<f64>)>, StoreError> {
        let (from, under) = range(&search.namespace);
        let to = if search.deep { under } else { format!("{from} ") };
        if search.query.trim().is_empty() {
            let latest = within(sql("SELECT id FROM memories"), owner, &from, &to)
                .with("AND updated_at > 0 ORDER BY updated_at DESC, id DESC LIMIT ?", limit)
                .with("OFFSET ?", offset);
            return self.db.read(latest).await?.iter().map(|row| Ok((row.get("id")?, None))).collect();
        }
        let terms = json!(tagged(owner, words::of_query(&search.query))).to_string();
        let hits = sql(if self.db.is_postgres() { HITS_POSTGRES } else { HITS_SQLITE }).bind(&*terms);
        let ranked =
            within(hits, owner, &from, &to).then(RANK).with("LIMIT ?", limit).with("OFFSET ?", offset);
        let rows = if self.db.is_postgres() {
            // A GIN index has no other kind of scan, and sessions have this one switched off.
            let mut tx = self.db.begin().await?;
            tx.script("SET LOCAL enable_bitmapscan = on").await?;
            let rows = tx.all(ranked).await?;
            tx.commit().await.map(|()| rows)?
        } else {
            self.db.read(ranked).await?
        };
        rows.iter()
            .map(|row| Ok((row.get("id")?, Some(row.get::<i64>("score")? as f64 / SCORE_UNITS))))
            .collect()
    }

    /// No id is used twice, so these are still the items of the owner that they were found for.
    async fn memories_by_id(&self, ids: Vec<i64>) -> Result<HashMap<i64, Row>, StoreError> {
        let json = json!(ids).to_string();
        let select = match self.db.is_postgres() {
            true => sql(SELECT).with("WHERE id = ANY (?)", ids),
            false => sql(SELECT).with("WHERE id IN (SELECT value FROM json_each(?))", &*json),
        };
        self.db.read(select.then(LIVE)).await?.into_iter().map(|row| Ok((row.get("id")?, row))).collect()
    }

    /// Those that hold an item, in order. The page's key is how many to pass over.
    pub async fn memory_namespaces(
        &self,
        owner: &Owner,
        NamespaceFilter { prefix, suffix, depth }: &NamespaceFilter,
        page: Page<usize>,
    ) -> Result<Listed<Namespace>, StoreError> {
        let (from, to) = range(&prefix.cut(prefix.labels().iter().take_while(|label| *label != "*").count()));
        let (mut items, mut unwanted, mut last, mut after) =
            (Vec::new(), page.after.unwrap_or(0), None, String::new());
        loop {
            let next = within(sql("SELECT DISTINCT namespace FROM memories"), owner, &from, &to)
                .with("AND namespace > ?", &*after)
                .with("ORDER BY namespace LIMIT ?", NAMESPACES);
            let rows = self.db.read(next).await?;
            for row in &rows {
                let whole = decode(row.get("namespace")?)?;
                let cut = whole.cut(*depth);
                after = encode(&whole);
                // Those that are cut to the same come one after another.
                if !whole.matches(prefix, suffix) || last.replace(cut.clone()).as_ref() == Some(&cut) {
                    continue;
                }
                match unwanted {
                    0 if items.len() == page.size => return Ok(Listed { items, more: true }),
                    0 => items.push(cut),
                    _ => unwanted -= 1,
                }
            }
            if rows.len() < NAMESPACES {
                return Ok(Listed { items, more: false });
            }
        }
    }
}
