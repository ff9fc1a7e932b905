//! Tests the server's settings, the role, and each table's replica identity.

use anyhow::{Context, Result};

use super::catalogue::{Catalogue, Definition, quoted_table};
use super::connection::Connection;
use crate::problem::Problem;
use crate::source::{Job, Role};

pub async fn problems(
    connection: &mut Connection,
    job: &Job,
    catalogue: &Catalogue,
) -> Result<Vec<Problem>> {
    let name = job.identity();
    let facts = connection
        .query(&format!(
            "SELECT quote_ident(current_user), current_setting('wal_level'),
                current_setting('synchronous_standby_names'),
                rolreplication OR rolsuper OR EXISTS (
                    SELECT FROM pg_roles r
                    WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'MEMBER')),
                (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> '{name}')
                    < current_setting('max_replication_slots')::int
             FROM pg_roles WHERE rolname = current_user"
        ))
        .await?;
    let [user, wal_level, standbys, may_replicate, has_free_slot] =
        facts.first_chunk().context("the role is gone")?;
    let mut problems = Vec::new();
    let mut require = |holds: bool, what: &str, fix: &str| {
        problems.extend((!holds).then(|| Problem::error(what, fix)));
    };
    require(
        wal_level == "logical",
        "wal_level is not logical",
        "ALTER SYSTEM SET wal_level = logical; and restart",
    );
    require(
        may_replicate == "t",
        "the role may not replicate",
        &format!("ALTER ROLE {user} REPLICATION;"),
    );
    require(
        has_free_slot == "t",
        "every replication slot is taken",
        "ALTER SYSTEM SET max_replication_slots = 32; and restart",
    );
    require(
        !standbys.contains('*'),
        "synchronous_standby_names has *, so commits would wait for larder while it waits for them",
        "ALTER SYSTEM SET synchronous_standby_names = 'NAME, NAME'; SELECT pg_reload_conf();",
    );
    let repairs = catalogue.repairs(&name);
    require(
        repairs.is_empty() || catalogue.may_repair(),
        "the role needs CREATE on the database and to own the tables, or a publication made for it",
        &repairs.join(" "),
    );

    problems.extend(abandoned_slots(connection, job).await?);

    let needs_rows =
        job.config.sinks.iter().any(|sink| sink.name == job.stats.reader && sink.has_backfill);
    for name in job.interest.names() {
        let Some(table) = catalogue.find(name) else {
            problems.push(Problem::error(
                format!("{name} does not exist"),
                "name a table as schema.table",
            ));
            continue;
        };
        problems.extend(Problem::missing_columns(job.rules(), &catalogue.table(name)));
        problems.extend(identity_problem(job, table));
        problems.extend(unseen_rows(table));
        let quoted = quoted_table(name);
        if job.role == Role::Sink && needs_rows && !table.may_read {
            let fix = format!("GRANT SELECT ON {quoted} TO {user}; and USAGE on its schema");
            problems.push(Problem::error(format!("{name} may not be read for a backfill"), fix));
        }
    }
    Ok(problems)
}

/// The slot of a sink that was removed from the configuration keeps WAL for ever.
async fn abandoned_slots(connection: &mut Connection, job: &Job) -> Result<Vec<Problem>> {
    let config = &job.config;
    let slots =
        connection.query("SELECT slot_name FROM pg_replication_slots WHERE NOT active").await?;
    let is_used =
        |reader: &str| reader == "cache" || config.sinks.iter().any(|sink| sink.name == reader);
    let prefix = format!("larder_{}_", config.name);
    let abandoned = slots
        .iter()
        .filter(|slot| slot.strip_prefix(&prefix).is_some_and(|reader| !is_used(reader)));
    let warn = |slot| {
        let fix = format!("SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION {slot};");
        Problem::warning(format!("the slot {slot} belongs to no sink here, and keeps WAL"), fix)
    };
    Ok(abandoned.map(warn).collect())
}

/// Rows that a query of the table shows, and the stream does not give as its own.
fn unseen_rows(table: &Definition) -> impl Iterator<Item = Problem> {
    let name = &table.name;
    let unlogged = table.unlogged.iter().map(|member| {
        Problem::error(format!("{member} is unlogged"), format!("ALTER TABLE {member} SET LOGGED;"))
    });
    let absorbed = table.published_as.iter().map(move |parent| {
        let what = format!("{name} is a partition, whose changes are published as {parent}'s");
        Problem::error(what, format!("follow only {parent}"))
    });
    let heirs = table.unfollowed_heirs.iter().map(move |heir| {
        let what = format!("{heir} inherits from {name}, and its changes are not seen");
        Problem::warning(what, format!("follow {heir} too"))
    });
    unlogged.chain(absorbed).chain(heirs)
}

fn identity_problem(job: &Job, table: &Definition) -> Option<Problem> {
    let name = &table.name;
    let fixes =
        table.members.iter().map(|member| format!("ALTER TABLE {member} REPLICA IDENTITY FULL;"));
    let fix = Vec::from_iter(fixes).join(" ");
    if !table.has_identity {
        let what =
            format!("{name} has no replica identity, so publishing it would make its UPDATEs fail");
        return Some(Problem::error(what, fix));
    }
    if table.has_virtual_identity {
        let what = format!(
            "{name} has a virtual generated column and REPLICA IDENTITY FULL, \
             so publishing it would make its UPDATEs fail"
        );
        let fix = "make the column STORED, or use REPLICA IDENTITY DEFAULT or USING INDEX";
        return Some(Problem::error(what, fix));
    }
    let unlogged = |used: &&str| {
        table.columns.iter().any(|own| own.name.eq_ignore_ascii_case(used) && !own.is_identity)
    };
    job.rules().iter().filter(|rule| rule.table == *name).find_map(|rule| {
        let (line, column) = (rule.line, rule.columns().find(unlogged)?);
        let what =
            format!("the rule at line {line} needs the old {column}, which {name} does not log");
        Some(Problem::error(what, &fix))
    })
}
