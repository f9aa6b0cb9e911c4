//! Connections to either database behind one face.
//!
//! The pool is not sqlx's, which spends a round trip on every release and keeps a connection whose
//! query was abandoned. Here a connection that did not finish cleanly is closed, which also rolls
//! back its transaction.

mod connection;
mod statement;

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::{
    ConnectOptions,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::{
    connection::{Connection, Target},
    statement::{Argument, Row, Statement, sql},
};
use crate::{Listed, StoreError};

/// How long any one exchange may take, so that a silent link is an error and not a hang.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(15);

/// A page stops growing past this, to stay under the 4 MiB that gRPC clients accept by default.
pub(crate) const PAGE_BYTES: usize = 2 << 20;

const SQLITE_READERS: usize = 4;

pub(crate) struct Db {
    pub target: Target,
    readers: Arc<Pool>,
    /// On SQLite one connection, so that writers queue here and not in its busy handler.
    writers: Arc<Pool>,
}

struct Pool {
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
}

/// A borrowed connection.
pub(crate) struct Pooled {
    connection: Connection,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Db {
    pub fn from_url(url: &str, max_connections: usize) -> Result<Self, StoreError> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                let options =
                    PgConnectOptions::from_str(url).map_err(|error| StoreError::BadUrl(error.to_string()))?;
                let name = options.get_application_name().unwrap_or("longrun").to_owned();
                let options = options.application_name(&name).disable_statement_logging();
                let pool = Pool::new(max_connections.clamp(1, 1000));
                Ok(Self {
                    target: Target::Postgres(Box::new(options)),
                    readers: Arc::clone(&pool),
                    writers: pool,
                })
            }
            Some(("sqlite", ":memory:")) => {
                Err(StoreError::BadUrl("SQLite needs a file, to be durable".into()))
            }
            Some(("sqlite", path)) => Self::sqlite(Path::new(path.strip_prefix("//").unwrap_or(path))),
            _ => Err(StoreError::BadUrl("it must start with postgres:// or sqlite:".into())),
        }
    }

    pub fn sqlite(file: &Path) -> Result<Self, StoreError> {
        let mut locks = file.as_os_str().to_owned();
        locks.push("-locks");
        let locks = PathBuf::from(locks);
        let unusable = |source| StoreError::File { path: file.parent().unwrap_or(file).to_owned(), source };
        fs::create_dir_all(&locks).map_err(unusable)?;
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .synchronous(SqliteSynchronous::Full)
            // Or what an end user had erased would stay in the file's free pages.
            .pragma("secure_delete", "on")
            .busy_timeout(Duration::from_secs(10))
            .disable_statement_logging();
        let target = Target::Sqlite { options: Box::new(options), locks };
        Ok(Self { target, readers: Pool::new(SQLITE_READERS), writers: Pool::new(1) })
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.target, Target::Postgres(_))
    }

    /// A connection for single statements that write.
    pub async fn writer(&self) -> Result<Pooled, StoreError> {
        self.writers.borrow(&self.target).await
    }

    /// Opens a transaction. Dropping it without `commit` rolls it back.
    pub async fn begin(&self) -> Result<Pooled, StoreError> {
        let mut tx = self.writer().await?;
        match tx.begin().await {
            // The connection may have died while it lay idle.
            Err(error) if error.is_disconnect() => tx.begin().await?,
            result => result?,
        }
        Ok(tx)
    }

    pub async fn read(&self, statement: Statement<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.read_page(statement, usize::MAX, |_| 0).await?.items)
    }

    pub async fn read_one(&self, statement: Statement<'_>) -> Result<Option<Row>, StoreError> {
        Ok(self.read(statement).await?.pop())
    }

    /// Reads with a statement in which `{rows}` stands for a table `i` with these columns.
    pub async fn read_over<'a>(
        &self,
        statement: Statement<'a>,
        columns: &[(&'static str, Argument<'a>)],
    ) -> Result<Vec<Row>, StoreError> {
        let mut rows = Vec::new();
        for statement in statement.over(columns, self.is_postgres()) {
            rows.extend(self.read(statement).await?);
        }
        Ok(rows)
    }

    /// Reads at most `size` rows, and fewer once their `weight` passes [`PAGE_BYTES`].
    pub async fn read_page(
        &self,
        statement: Statement<'_>,
        size: usize,
        weight: fn(&Row) -> usize,
    ) -> Result<Listed<Row>, StoreError> {
        let mut connection = self.readers.borrow(&self.target).await?;
        match connection.page(&statement, size, weight).await {
            Err(error) if error.is_disconnect() => connection.page(&statement, size, weight).await,
            result => result,
        }
    }

    pub async fn close(&self) {
        for pool in [&self.readers, &self.writers] {
            pool.permits.close();
            let idle = std::mem::take(&mut *pool.idle.lock());
            for connection in idle {
                connection.close().await;
            }
        }
    }
}

impl Pool {
    fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), permits: Arc::new(Semaphore::new(size)) })
    }

    async fn borrow(self: &Arc<Self>, target: &Target) -> Result<Pooled, StoreError> {
        let permit = within(TIMEOUT, async {
            Arc::clone(&self.permits).acquire_owned().await.map_err(|_| StoreError::Closed)
        });
        let _permit = permit.await?;
        let connection = self.idle.lock().pop().unwrap_or_else(|| Connection::new(target.clone()));
        Ok(Pooled { connection, pool: Arc::clone(self), _permit })
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take_if_clean() {
            self.pool.idle.lock().push(connection);
        }
    }
}

impl Deref for Pooled {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(StoreError::Timeout))
}

impl<T> Listed<T> {
    pub(crate) fn try_map<U>(
        self,
        read: impl Fn(&T) -> Result<U, StoreError>,
    ) -> Result<Listed<U>, StoreError> {
        Ok(Listed { items: self.items.iter().map(read).collect::<Result<_, _>>()?, more: self.more })
    }
}
