//! What `--http-port` shows.

use std::cmp::Reverse;
use std::sync::Arc;

use acl::{User, Users};
use health::{Metrics, show};
use net::TlsAcceptor;
use store::{AnyTable, Credentials, IndexState, Service, Store};
use web::{Chart, Line, Login, Row, SlowCommand, State, Table, Unit};

const TABLES_SHOWN: usize = 50;

const CHARTS: &[Chart] = &[
    Chart {
        title: "Requests",
        unit: Unit::PerSecond,
        lines: &[Line::Each { metric: "larder_tables_requests_total", label: "protocol" }],
    },
    Chart {
        title: "Latency",
        unit: Unit::Seconds,
        lines: &[Line::Percentiles {
            metric: "larder_tables_request_duration_seconds",
            scale: 1.0,
        }],
    },
    Chart {
        title: "Errors",
        unit: Unit::PerSecond,
        lines: &[Line::Each { metric: "larder_tables_request_errors_total", label: "protocol" }],
    },
    Chart {
        title: "Connections",
        unit: Unit::Count,
        lines: &[Line::Each { metric: "larder_tables_connections", label: "protocol" }],
    },
    Chart {
        title: "Writes",
        unit: Unit::PerSecond,
        lines: &[
            Line::Total { name: "commits", metric: "larder_tables_commits_total" },
            Line::Total { name: "syncs", metric: "larder_tables_syncs_total" },
            Line::Total { name: "due rows", metric: "larder_tables_due_rows_total" },
        ],
    },
    Chart {
        title: "Time to sync",
        unit: Unit::Seconds,
        lines: &[Line::Percentiles { metric: "larder_tables_sync_duration_seconds", scale: 1.0 }],
    },
    Chart {
        title: "Memory",
        unit: Unit::Bytes,
        lines: &[
            Line::Total { name: "cache", metric: "larder_tables_cache_bytes" },
            Line::Total { name: "buffers", metric: "larder_tables_buffer_bytes" },
            Line::Total { name: "budget", metric: "larder_tables_memory_budget_bytes" },
        ],
    },
    Chart {
        title: "Disk",
        unit: Unit::Bytes,
        lines: &[Line::Each { metric: "larder_tables_disk_bytes", label: "tree" }],
    },
];

pub struct View {
    store: Store,
    services: Vec<Service>,
    credentials: Credentials,
    tls: Option<TlsAcceptor>,
    /// Whoever may log in may see everything.
    anyone: Arc<User>,
}

impl View {
    pub fn new(
        store: Store,
        services: Vec<Service>,
        credentials: Credentials,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        Self { store, services, credentials, tls, anyone: Users::default().default_user().clone() }
    }
}

impl web::Source for View {
    fn role(&self) -> &'static str {
        "tables"
    }

    fn metrics(&self) -> Option<Metrics> {
        let mut metrics = Metrics::default();
        self.store.report(&mut metrics);
        self.services.iter().for_each(|service| service.report(&mut metrics));
        Some(metrics)
    }

    fn is_ready(&self) -> Result<(), String> {
        if let Some(service) = self.services.iter().find(|service| !service.is_accepting()) {
            return Err(format!("the {} port is not accepting clients", service.protocol()));
        }
        self.store.health().map_err(|error| error.to_string())
    }

    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
        let is_known = |Login { user, password }: &Login| {
            str::from_utf8(user).is_ok_and(|name| self.credentials.verify(name, password))
        };
        (self.credentials.is_empty() || login.is_some_and(is_known)).then(|| self.anyone.clone())
    }

    fn is_protected(&self) -> bool {
        self.credentials.is_empty()
    }

    fn tls(&self) -> Option<TlsAcceptor> {
        self.tls.clone()
    }

    fn charts(&self) -> &'static [Chart] {
        CHARTS
    }

    fn tables(&self) -> Vec<Table> {
        let mut tables = self.store.tables();
        tables.sort_by_cached_key(|table| Reverse(table.usage().bytes));
        vec![Table {
            title: "Largest tables",
            columns: &["table", "protocol", "rows", "size", "indexes"],
            rows: tables.iter().take(TABLES_SHOWN).map(table_row).collect(),
        }]
    }

    fn slow_commands(&self) -> Option<Vec<SlowCommand>> {
        let mut slow = Vec::new();
        for service in &self.services {
            slow.extend(service.slow_requests().into_iter().map(|it| (service.protocol(), it)));
        }
        slow.sort_by_key(|(_, request)| Reverse(request.at));
        let commands = slow.iter().map(|(protocol, request)| {
            let words =
                [*protocol, request.operation].into_iter().chain(request.detail.split_whitespace());
            let args = words.map(Vec::from).collect();
            SlowCommand { unix_seconds: request.at / 1_000_000, took: request.took, args }
        });
        Some(commands.collect())
    }
}

fn table_row(table: &AnyTable) -> Row {
    let mut state = State::Good;
    let indexes = table.indexes().iter().map(|index| match index.state() {
        IndexState::Ready => index.name().to_owned(),
        IndexState::Building => {
            state = if state == State::Bad { state } else { State::Doubtful };
            format!("{} (building)", index.name())
        }
        IndexState::Failed(_) => {
            state = State::Bad;
            format!("{} (failed)", index.name())
        }
    });
    let indexes = Vec::from_iter(indexes).join(", ");
    let name = match table.namespace() {
        "" => table.name().to_owned(),
        namespace => format!("{namespace}.{}", table.name()),
    };
    let [rows, size] = match (table.is_blind(), table.usage()) {
        (true, _) => ["not counted".into(), String::new()],
        (false, usage) => [show::count(usage.count as f64), show::bytes(usage.bytes as f64)],
    };
    Row { state, cells: vec![name, table.protocol().into(), rows, size, indexes] }
}
