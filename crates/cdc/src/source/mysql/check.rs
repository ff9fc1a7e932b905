//! Tests the server's settings and the user's grants.

use anyhow::Result;

use super::catalogue::Definitions;
use super::server::{Server, quoted, quoted_table};
use crate::change::split_name;
use crate::problem::Problem;
use crate::source::Job;

pub async fn problems(
    server: &mut Server,
    job: &Job,
    definitions: &Definitions,
) -> Result<Vec<Problem>> {
    let user = server.value("SELECT CURRENT_USER()").await?;
    let (name, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
    let user = format!("{}@{}", quoted(name), quoted(host));
    let mut problems = settings(server, job).await?;

    let grants = server.rows("SHOW GRANTS").await?.concat();
    let is_granted = |names: &[&str]| {
        let global = grants.iter().filter_map(|grant| Some(grant.split_once(" ON *.* TO ")?.0));
        global.into_iter().any(|list| {
            list.contains("ALL PRIVILEGES") || names.iter().any(|name| list.contains(name))
        })
    };
    if !is_granted(&["REPLICATION SLAVE", "REPLICATION REPLICA"])
        || !is_granted(&["REPLICATION CLIENT", "BINLOG MONITOR"])
    {
        let fix = format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};");
        problems.push(Problem::error("the user may not read the binlog", fix));
    } else if let Ok([_, _, logged, ignored]) = server.binlog_status().await {
        for table in job.interest.names() {
            let is_in =
                |list: &str| list.split(',').any(|database| database == split_name(table).0);
            if is_in(&ignored) || !(logged.is_empty() || is_in(&logged)) {
                let fix = "remove binlog_do_db and binlog_ignore_db from my.cnf, and restart";
                problems.push(Problem::error(format!("the binlog leaves out {table}"), fix));
            }
        }
    }

    for (name, definition) in &definitions.0 {
        let grant = format!("GRANT SELECT ON {} TO {user};", quoted_table(name));
        if !definition.columns.is_empty() {
            problems.extend(Problem::missing_columns(job.rules(), &definitions.table(name)));
        } else if job.interest.follows(name) {
            problems
                .push(Problem::error(format!("{name} does not exist, or may not be read"), grant));
        } else {
            let what = format!("{name} cascades into a followed table, and may not be read");
            problems.push(Problem::error(what, grant));
        }
    }
    Ok(problems)
}

async fn settings(server: &mut Server, job: &Job) -> Result<Vec<Problem>> {
    let variables = server.pairs("SHOW GLOBAL VARIABLES").await?;
    let value = |name: &str| variables.get(name).map_or("", String::as_str);
    let set = |name: &str, to: &str| match server.is_mariadb {
        true => format!("SET GLOBAL {name} = '{to}'; and the same in my.cnf"),
        false => format!("SET PERSIST {name} = '{to}';"),
    };
    let mut problems = Vec::new();
    if value("log_bin") != "ON" {
        problems.push(Problem::error("the binlog is off", "set log_bin in my.cnf, and restart"));
    }
    if value("binlog_format") != "ROW" {
        let what = format!("binlog_format is {}, which logs no rows", value("binlog_format"));
        problems.push(Problem::error(what, set("binlog_format", "ROW")));
    }
    if value("binlog_row_image") != "FULL" {
        let what =
            "binlog_row_image leaves values out, and each missing one costs a scan of the cache";
        problems.push(Problem::warning(what, set("binlog_row_image", "FULL")));
    }
    if !value("binlog_row_value_options").is_empty() {
        let what = "each partial JSON update invalidates all its table's rules";
        problems.push(Problem::warning(what, set("binlog_row_value_options", "")));
    }
    // The catalogue then finds a table under any spelling, but its rows come under one.
    if value("lower_case_table_names") == "1" {
        for name in job.interest.names().filter(|name| name.contains(char::is_uppercase)) {
            let what = format!("lower_case_table_names is 1, so the binlog never names {name}");
            problems.push(Problem::error(what, format!("write it as {}", name.to_lowercase())));
        }
    }
    if value("read_only") == "ON"
        && [value("log_slave_updates"), value("log_replica_updates")].contains(&"OFF")
    {
        let what = "the server is read-only, and does not log what it replicates";
        problems.push(Problem::error(what, "set log_slave_updates in my.cnf, and restart"));
    }
    if !server.is_mariadb && value("gtid_mode") != "ON" {
        let what = "without GTIDs, a commit's visibility cannot be tested and a failover is a gap";
        let steps = ["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"].map(|mode| set("gtid_mode", mode));
        let fix = format!("{} {}", set("enforce_gtid_consistency", "ON"), steps.join(" "));
        let severity = if job.replicas().is_empty() { Problem::warning } else { Problem::error };
        problems.push(severity(what, fix));
    }
    Ok(problems)
}
