//! The database schema, embedded so that a binary can set up its own database.
//!
//! Internal: this crate has no stable API.
//!
//! A released migration never changes, and a new one only adds, so that two adjacent releases can
//! share a database. Both dialects have the same tables and columns.

/// One step of the schema, in both dialects.
#[derive(Clone, Copy, Debug)]
pub struct Migration {
    pub version: i64,
    pub postgres: &'static str,
    pub sqlite: &'static str,
}

/// Oldest first.
pub const MIGRATIONS: &[Migration] = &[Migration {
    version: 1,
    postgres: include_str!("../postgres/0001_initial.sql"),
    sqlite: include_str!("../sqlite/0001_initial.sql"),
}];

#[cfg(test)]
mod tests {
    use super::*;

    /// The first statement that the release before could not live with.
    fn breach(script: &str) -> Option<String> {
        let code =
            script.lines().flat_map(|line| line.split("--").next().unwrap_or_default().split_whitespace());
        let code = Vec::from_iter(code).join(" ").to_uppercase();
        let breaks = |statement: &&str| match statement.strip_prefix("ALTER TABLE ") {
            Some(change) => {
                ["DROP ", "RENAME ", "ALTER "].iter().any(|word| change.contains(word))
                    || (change.contains("NOT NULL") && !change.contains("DEFAULT"))
            }
            None => ["DROP ", "TRUNCATE ", "DELETE "].iter().any(|word| statement.starts_with(word)),
        };
        code.split(';').map(str::trim).find(breaks).map(str::to_owned)
    }

    #[test]
    fn migrations_only_add() {
        for bad in
            ["drop table runs", "ALTER TABLE runs\n  RENAME a TO b", "ALTER TABLE runs ADD a bigint NOT NULL"]
        {
            assert!(breach(&format!("SELECT 1; -- and then\n{bad};")).is_some(), "{bad}");
        }
        for migration in MIGRATIONS {
            assert_eq!([breach(migration.postgres), breach(migration.sqlite)], [None, None]);
        }
    }
}
