//! What the names of tables and columns say by convention.

use crate::word_list::is_among;
use heck::ToSnakeCase as _;

const FRAMEWORK_TABLES: &str = "django_content_type django_site auth_group ar_internal_metadata flyway_schema_history \
    databasechangelog databasechangeloglock sequelize_meta typeorm_metadata app_state wagtailcore_site";
const LISTS_OF_MIGRATIONS: &str = "pgmigrations phinxlog schema_info version_info atlas_schema_revisions \
    refinery_schema_history play_evolutions aerich";
const LAST_WORDS_OF_SETTINGS: &str = "setting settings option options config configs configuration configurations \
    permission permissions role roles site sites locale locales version versions seq sequence sequences \
    translation translations";
const LAST_WORDS_OF_FIXED_LISTS: &str = "status statuses state states type types kind kinds priority priorities \
    country countries currency currencies language languages timezone timezones";
const JOB_QUEUES: &str = "oban_ solid_queue_ good_job delayed_jobs que_jobs river_job qrtz_ django_celery_beat_";

const KEY_ENDINGS: &str = "id uuid fk pk";
const ROLES_OF_A_USER: &str = "uid by poster owner author creator assignee doer actor sender recipient receiver \
    reviewer publisher uploader editor follow follower followee blocker blockee org";
/// In WordPress and in Gitea.
const OTHER_NAMES: [(&str, &str); 2] = [("object", "post"), ("group", "repository")];
const FIRST_WORDS_OF_AMOUNTS: &str = "is has can num max min total count";
const LAST_WORDS_OF_IDENTIFIERS: &str = "slug email login username nicename ref reference sku uuid guid token handle";

fn words(name: &str) -> Vec<String> {
    name.to_snake_case().split('_').map(String::from).collect()
}

/// The same for a noun and its plural.
fn stems(words: &[String]) -> Vec<String> {
    let stem = |word: &String| match (word.as_str(), word.strip_suffix("ies")) {
        ("people", _) => "person".to_owned(),
        ("children", _) => "child".to_owned(),
        (_, Some(start)) => start.to_owned(),
        _ => word.trim_end_matches("ie").trim_end_matches(['s', 'e', 'y']).to_owned(),
    };
    words.iter().map(stem).collect()
}

fn ends_among(name: &str, list: &str) -> bool {
    words(name).last().is_some_and(|last| is_among(last, list))
}

/// Why a table is never grown, whatever it refers to.
pub(super) fn reason_to_leave(table: &str) -> Option<&'static str> {
    let name = table.to_snake_case();
    if words(table).iter().any(|word| is_among(word, "migration migrations")) || is_among(&name, LISTS_OF_MIGRATIONS) {
        Some("it lists migrations")
    } else if is_among(&name, FRAMEWORK_TABLES) {
        Some("it holds a framework's own records")
    } else if JOB_QUEUES.split(' ').any(|start| name.starts_with(start)) {
        Some("it is a queue of jobs, whose copies would all be run")
    } else {
        None
    }
}

/// `user_settings` has such a name too, so the caller looks at what the table refers to.
pub(super) fn may_hold_settings(table: &str) -> bool {
    ends_among(table, LAST_WORDS_OF_SETTINGS)
}

/// Mastodon's `statuses` has such a name too, so the caller looks at the table's size and references.
pub(super) fn may_list_fixed_values(table: &str) -> bool {
    ends_among(table, LAST_WORDS_OF_FIXED_LISTS)
}

/// A server may expect one row for a value of such a column. WordPress calls its slug `post_name`.
pub(super) fn may_identify(column: &str) -> bool {
    ends_among(column, LAST_WORDS_OF_IDENTIFIERS) || is_among(&column.to_snake_case(), "id post_name")
}

/// For `repo_id`, that is `repo`.
pub(super) fn before_key_ending(column: &str) -> Option<String> {
    let all = words(column);
    let (last, start) = all.split_last()?;
    (is_among(last, KEY_ENDINGS) && !start.is_empty()).then(|| start.join("_"))
}

pub(super) fn is_named_after(sequence: &str, table: &str) -> bool {
    stems(&words(sequence)).starts_with(&stems(&words(table)))
}

/// The positions of the tables that a column may refer to, the likeliest first. `own` is that of its table.
pub(super) fn likely_parents(column: &str, own: usize, tables: &[&str]) -> Vec<usize> {
    let subject = match before_key_ending(column) {
        Some(subject) => words(&subject),
        None => {
            let all = words(column);
            let last = &all[all.len() - 1];
            // `num_comments`, `is_owner` and `sort_order` are no references.
            if last.ends_with('s') || last == "order" || is_among(&all[0], FIRST_WORDS_OF_AMOUNTS) {
                return Vec::new();
            }
            all
        }
    };
    let last = subject[subject.len() - 1].as_str();
    let mut found = Vec::new();
    for start in 0..subject.len() {
        found.extend(tables_called(&subject[start..].join("_"), own, tables));
    }
    if before_key_ending(column).is_none() {
        // `ratings.rating` is the row's own figure, and `age` is not short for `agents`.
        let ends_with_it = |table: usize| stems(&words(tables[table])).last() == stems(&subject).last();
        found.retain(|&table| table != own && ends_with_it(table));
    }
    if last == "parent" {
        found.push(own);
    } else if is_among(last, ROLES_OF_A_USER) {
        found.extend(["user", "account"].iter().flat_map(|name| tables_called(name, own, tables)));
    } else if let Some((_, table)) = OTHER_NAMES.iter().find(|(name, _)| subject == [*name]) {
        found.extend(tables_called(table, own, tables));
    }
    found
}

/// First those with just that name, apart from a prefix that they share with the table `own`. Then those whose name it
/// shortens, as `repo` does, and at last those whose name ends with it.
pub(super) fn tables_called(name: &str, own: usize, tables: &[&str]) -> Vec<usize> {
    let (wanted, own_words) = (stems(&words(name)), stems(&words(tables[own])));
    let mut ranked = Vec::new();
    for (position, table) in tables.iter().enumerate() {
        let all = stems(&words(table));
        let rank = match all.strip_suffix(&wanted[..]) {
            Some(prefix) if own_words.starts_with(prefix) => 0,
            Some(_) => 2,
            None if all.len() == 1 && name.len() >= 3 && table.to_lowercase().starts_with(name) => 1,
            None => continue,
        };
        ranked.push((rank, all.len(), position));
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., position)| position).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_tied_to_the_table_that_its_name_suggests() {
        let tables = [
            "team_repo",
            "repository",
            "org_user",
            "user",
            "issue",
            "wp_posts",
            "wp_comments",
            "categories",
            "Order",
            "ratings",
            "agents",
        ];
        let expected = [
            ("issue", "repo_id", Some("repository")),
            ("issue", "base_repo_id", Some("repository")),
            ("org_user", "uid", Some("user")),
            ("issue", "poster_id", Some("user")),
            ("issue", "createdBy", Some("user")),
            ("issue", "orderId", Some("Order")),
            ("issue", "category", Some("categories")),
            ("wp_comments", "comment_post_ID", Some("wp_posts")),
            ("wp_comments", "comment_parent", Some("wp_comments")),
            ("repository", "num_issues", None),
            ("issue", "is_owner", None),
            ("issue", "sort_order", None),
            ("issue", "id", None),
            ("ratings", "rating", None),
            ("ratings", "rating_id", Some("ratings")),
            ("user", "age", None),
        ];
        for (table, column, parent) in expected {
            let own = tables.iter().position(|name| *name == table).unwrap();
            assert_eq!(likely_parents(column, own, &tables).first().map(|&found| tables[found]), parent, "{column}");
        }
    }

    #[test]
    fn the_tables_of_migration_tools_are_known() {
        let known = "django_migrations schema_migrations ar_internal_metadata knex_migrations_lock _prisma_migrations \
                     flyway_schema_history __EFMigrationsHistory SequelizeMeta DATABASECHANGELOG django_content_type \
                     pgmigrations VersionInfo atlas_schema_revisions";
        for table in known.split(' ') {
            assert!(reason_to_leave(table).is_some(), "{table}");
        }
        assert!(["alembic_version", "version", "wp_options", "auth_permission"].into_iter().all(may_hold_settings));
        assert!(reason_to_leave("jobs").is_none() && !may_hold_settings("conversions"));
    }
}
