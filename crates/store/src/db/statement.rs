use std::{borrow::Cow, fmt::Write, str::FromStr, time::Duration};

use longrun_core::{
    id::{
        AgentName, BrakeKey, Epoch, IdempotencyKey, Label, LetterNo, QueueName, RunId, ScheduleName, Seq,
        TenantId, ThreadId, UserId, Version, WorkerId,
    },
    invalid::Invalid,
    log::codec,
    prompt::Digest,
    time::Timestamp,
};
use serde::de::DeserializeOwned;
use sqlx::{
    AssertSqlSafe, Decode, Postgres, Row as _, SqlSafeStr, Sqlite, Type,
    postgres::{PgArguments, PgRow},
    query::Query,
    sqlite::{SqliteArguments, SqliteRow},
};
use uuid::Uuid;

use crate::{StoreError, ThreadKey};

/// SQL in the dialect of Postgres, with its arguments. The text is made only of `&'static str`, so
/// nobody's input can become part of it.
///
/// For SQLite, row locks are left out, because a write transaction there has the whole database.
#[derive(Clone)]
pub(crate) struct Statement<'a> {
    text: Cow<'static, str>,
    arguments: Vec<Argument<'a>>,
}

pub(crate) fn sql<'a>(text: &'static str) -> Statement<'a> {
    Statement { text: text.into(), arguments: Vec::new() }
}

impl<'a> Statement<'a> {
    /// Gives the next `$n` its value.
    pub fn bind(mut self, value: impl Into<Argument<'a>>) -> Self {
        self.arguments.push(value.into());
        self
    }

    /// Appends more text.
    pub fn then(mut self, text: &'static str) -> Self {
        self.text.to_mut().push_str(text);
        self
    }

    /// Appends text in which `?` stands for `value`.
    pub fn with(mut self, text: &'static str, value: impl Into<Argument<'a>>) -> Self {
        let (before, after) = text.split_once('?').unwrap_or((text, ""));
        let _ = write!(self.text.to_mut(), " {before}${}{after}", self.arguments.len() + 1);
        self.bind(value)
    }

    /// Like [`Self::with`], if there is a value.
    pub fn with_some(self, text: &'static str, value: Option<impl Into<Argument<'a>>>) -> Self {
        match value {
            Some(value) => self.with(text, value),
            None => self,
        }
    }

    /// For Postgres, appends the definition of a `WITH` table that has these columns. A lone row is written so that the
    /// planner folds it into the rest, which spares each execution the setting up of scans and joins.
    pub fn table(mut self, columns: impl IntoIterator<Item = (&'static str, Argument<'a>)>) -> Self {
        let mut columns = columns.into_iter().peekable();
        let is_lone = columns.peek().is_some_and(|(_, it)| it.item(0).is_some() && it.item(1).is_none());
        let mut before = if is_lone { " AS NOT MATERIALIZED (SELECT" } else { " AS MATERIALIZED (SELECT" };
        for (name, column) in columns {
            self =
                self.then(before).with(if is_lone { "?[1] AS " } else { "unnest(?) AS " }, column).then(name);
            before = ",";
        }
        self.then(")")
    }

    /// Makes `{rows}` a table `i` of these columns. Postgres gets all the rows in one statement, and SQLite, which
    /// has no arrays and no round trips, a statement for each.
    pub(super) fn over(self, columns: &[(&'static str, Argument<'a>)], postgres: bool) -> Vec<Self> {
        let with = |table: &str, more: Vec<Argument<'a>>| Self {
            text: self.text.replace("{rows}", table).into(),
            arguments: [self.arguments.clone(), more].concat(),
        };
        let list = |item: &dyn Fn(usize, &str) -> String| {
            (self.arguments.len() + 1..)
                .zip(columns)
                .map(|(n, (name, _))| item(n, name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let row = |index| columns.iter().map(|(_, column)| column.item(index)).collect::<Option<Vec<_>>>();
        if postgres {
            let table =
                format!("unnest({}) AS i ({})", list(&|n, _| format!("${n}")), list(&|_, name| name.into()));
            return Vec::from_iter(
                row(0).map(|_| with(&table, columns.iter().map(|(_, it)| it.clone()).collect())),
            );
        }
        let table = format!("(SELECT {}) AS i", list(&|n, name| format!("${n} AS {name}")));
        (0..).map_while(row).map(|row| with(&table, row)).collect()
    }

    pub(super) fn for_postgres(&self) -> Query<'_, Postgres, PgArguments> {
        let text = match &self.text {
            Cow::Borrowed(text) => text.into_sql_str(),
            Cow::Owned(text) => AssertSqlSafe(text.as_str()).into_sql_str(),
        };
        self.arguments.iter().fold(sqlx::query(text), |query, argument| match argument {
            Argument::Bool(value) => query.bind(value),
            Argument::Int(value) => query.bind(value),
            Argument::Uuid(value) => query.bind(value),
            Argument::Text(value) => query.bind(value),
            Argument::Bytes(value) => query.bind(value),
            Argument::Ints(values) => query.bind(values),
            Argument::Uuids(values) => query.bind(values),
            Argument::Texts(values) => query.bind(values),
            Argument::ByteStrings(values) => query.bind(values),
        })
    }

    pub(super) fn for_sqlite(&self) -> Query<'_, Sqlite, SqliteArguments> {
        let text = self.text.replace("now_ms()", "CAST(unixepoch('subsec') * 1000 AS integer)");
        let locks = ["SKIP LOCKED", "FOR UPDATE", "FOR SHARE", "FOR KEY SHARE"];
        let text = locks.iter().fold(text, |text, lock| text.replace(lock, ""));
        self.arguments.iter().fold(sqlx::query(AssertSqlSafe(text)), |query, argument| match argument {
            Argument::Bool(value) => query.bind(value),
            Argument::Int(value) => query.bind(value),
            Argument::Uuid(value) => query.bind(value),
            Argument::Text(value) => query.bind(value),
            Argument::Bytes(value) => query.bind(value),
            // SQLite has no arrays. Lists of ids and of texts go as JSON, and no other is sent to it.
            Argument::Uuids(values) => {
                let hex = values.iter().flatten().map(|id| id.simple().to_string());
                query.bind(serde_json::Value::from_iter(hex).to_string())
            }
            Argument::Texts(values) => query.bind(serde_json::json!(values).to_string()),
            Argument::Ints(_) | Argument::ByteStrings(_) => query,
        })
    }
}

#[derive(Clone)]
pub(crate) enum Argument<'a> {
    Bool(Option<bool>),
    Int(Option<i64>),
    Uuid(Option<Uuid>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
    Ints(Vec<Option<i64>>),
    Uuids(Vec<Option<Uuid>>),
    Texts(Vec<Option<&'a str>>),
    ByteStrings(Vec<Option<&'a [u8]>>),
}

impl Argument<'_> {
    /// One item of a list.
    fn item(&self, index: usize) -> Option<Self> {
        match self {
            Self::Ints(values) => values.get(index).copied().map(Self::Int),
            Self::Uuids(values) => values.get(index).copied().map(Self::Uuid),
            Self::Texts(values) => values.get(index).copied().map(Self::Text),
            Self::ByteStrings(values) => values.get(index).copied().map(Self::Bytes),
            _ => None,
        }
    }
}

/// Lets each type be bound alone, as an `Option`, and as a `Vec` of either.
macro_rules! bindable {
    ($one:ident $(/ $many:ident)?: $value:ident: $type:ty => $plain:expr) => {
        impl<'a> From<$type> for Argument<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
        impl<'a> From<Option<$type>> for Argument<'a> {
            fn from(value: Option<$type>) -> Self {
                let Some($value) = value else { return Self::$one(None) };
                Self::$one(Some($plain))
            }
        }
        $(
            impl<'a> From<Vec<$type>> for Argument<'a> {
                fn from(values: Vec<$type>) -> Self {
                    Self::$many(values.into_iter().map(|$value| Some($plain)).collect())
                }
            }
            impl<'a> From<Vec<Option<$type>>> for Argument<'a> {
                fn from(values: Vec<Option<$type>>) -> Self {
                    Self::$many(values.into_iter().map(|value| { let $value = value?; Some($plain) }).collect())
                }
            }
        )?
    };
    ($one:ident / $many:ident: $value:ident => $plain:expr, for $($type:ty),+) => {
        $(bindable!($one / $many: $value: $type => $plain);)+
    };
}

bindable!(Bool: flag: bool => flag);
bindable!(Int / Ints: number: i64 => number);
bindable!(Int / Ints: count: usize => i64::try_from(count).unwrap_or(i64::MAX));
bindable!(Int / Ints: number => number.0, for BrakeKey, Seq, Epoch, Version, LetterNo, Timestamp, ThreadKey);
bindable!(Uuid / Uuids: id => id.0, for RunId, WorkerId, Digest);
bindable!(Text / Texts: text: &'a str => text);
bindable!(Text / Texts: id => id.as_str(), for &'a TenantId, &'a ThreadId, &'a UserId, &'a AgentName);
bindable!(Text / Texts: id => id.as_str(), for &'a Label, &'a QueueName, &'a IdempotencyKey, &'a ScheduleName);
bindable!(Uuid / Uuids: id: Uuid => id);
bindable!(Bytes / ByteStrings: bytes: &'a [u8] => bytes);

pub(crate) enum Row {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Row {
    pub fn get<'r, T>(&'r self, column: &str) -> Result<T, StoreError>
    where
        T: Decode<'r, Postgres> + Type<Postgres> + Decode<'r, Sqlite> + Type<Sqlite>,
    {
        Ok(match self {
            Self::Postgres(row) => row.try_get(column)?,
            Self::Sqlite(row) => row.try_get(column)?,
        })
    }

    /// A text column as an id.
    pub fn id<T: FromStr<Err = Invalid>>(&self, column: &str) -> Result<T, StoreError> {
        Ok(self.get::<&str>(column)?.parse()?)
    }

    pub fn optional_id<T: FromStr<Err = Invalid>>(&self, column: &str) -> Result<Option<T>, StoreError> {
        Ok(self.get::<Option<&str>>(column)?.map(str::parse).transpose()?)
    }

    /// A payload column, decoded.
    pub fn payload<T: DeserializeOwned>(&self, column: &str) -> Result<T, StoreError> {
        Ok(codec::decode(self.get(column)?)?)
    }

    pub fn optional_payload<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>, StoreError> {
        Ok(self.get::<Option<&[u8]>>(column)?.map(codec::decode).transpose()?)
    }

    pub fn time(&self, column: &str) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.get::<Option<i64>>(column)?.map(Timestamp))
    }

    pub fn duration(&self, column: &str) -> Result<Option<Duration>, StoreError> {
        Ok(self.get::<Option<i64>>(column)?.map(|ms| Duration::from_millis(ms.try_into().unwrap_or(0))))
    }

    /// A column of bytes that hold any text, or none.
    pub fn text(&self, column: &str) -> Result<String, StoreError> {
        Ok(String::from_utf8_lossy(self.get::<Option<&[u8]>>(column)?.unwrap_or_default()).into_owned())
    }

    /// The size of a payload column.
    pub fn bytes(&self, column: &str) -> usize {
        self.get::<&[u8]>(column).map_or(0, <[u8]>::len)
    }
}
