//! The kinds of database, cache and broker, and the words that name them.

use crate::word_list::is_among;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::import::project) enum StoreKind {
    Postgres,
    MySql,
    Redis,
    /// A database in a file, such as SQLite's.
    File,
    /// One that Kneepoint cannot start, by its name.
    Other(&'static str),
}

/// Each with its usual port, and its words in variables, schemes and images. The first word is its scheme.
const STORES: [(StoreKind, &str, &str); 19] = [
    (StoreKind::Postgres, "5432", "postgres postgresql postgis pg psql pgsql pgx pgvector timescaledb pgbouncer"),
    (StoreKind::MySql, "3306", "mysql mysql2 mariadb trilogy percona"),
    (StoreKind::Redis, "6379", "redis rediss valkey valkeys"),
    (StoreKind::File, "", "sqlite sqlite3 spatialite"),
    (StoreKind::Other("MongoDB"), "27017", "mongodb mongo"),
    (StoreKind::Other("RabbitMQ"), "5672", "amqp amqps pyamqp cloudamqp rabbit rabbitmq"),
    (StoreKind::Other("Kafka"), "9092", "kafka"),
    (StoreKind::Other("NATS"), "4222", "nats"),
    (StoreKind::Other("MQTT"), "1883", "mqtt mqtts"),
    (StoreKind::Other("Elasticsearch"), "9200", "elasticsearch opensearch"),
    (StoreKind::Other("Memcached"), "11211", "memcached memcache pymemcache memcachier"),
    (StoreKind::Other("ClickHouse"), "", "clickhouse"),
    (StoreKind::Other("Cassandra"), "9042", "cassandra"),
    (StoreKind::Other("SQL Server"), "1433", "sqlserver mssql"),
    (StoreKind::Other("Neo4j"), "7687", "neo4j"),
    (StoreKind::Other("Supabase"), "", "supabase"),
    (StoreKind::Other("Firebase"), "", "firebase firestore"),
    (StoreKind::Other("DynamoDB"), "", "dynamodb"),
    (StoreKind::Other("libSQL"), "", "libsql turso"),
];

impl StoreKind {
    /// The first that a word of the text names.
    pub fn named_in(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let of_word = |word: &str| STORES.iter().find(|(_, _, words)| is_among(word, words)).map(|(store, ..)| *store);
        text.split(|c: char| !c.is_ascii_alphanumeric()).find_map(of_word)
    }

    pub fn usually_at(port: &str) -> Option<Self> {
        STORES.iter().find(|(_, usual, _)| !port.is_empty() && *usual == port).map(|(store, ..)| *store)
    }

    pub fn scheme(self) -> &'static str {
        match STORES.iter().find(|(store, ..)| *store == self) {
            Some((Self::Other("Elasticsearch" | "Supabase" | "Firebase" | "DynamoDB"), ..)) | None => "http",
            Some((_, _, words)) => words.split(' ').next().unwrap_or(words),
        }
    }

    pub fn is_sql_server(self) -> bool {
        matches!(self, Self::Postgres | Self::MySql)
    }

    /// Whether a plan can `use` it. Its name there is its scheme.
    pub fn can_be_started(self) -> bool {
        self.is_sql_server() || self == Self::Redis
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::Redis => "Redis",
            Self::File => "SQLite",
            Self::Other(name) => name,
        }
    }
}
