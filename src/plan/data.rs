//! Reads the CSV and JSON files that fill `{{data.NAME.COLUMN}}`.

mod json;
mod rows;

use crate::humanize;
use crate::input::read_text;
use crate::placeholder::column::{Columns, DataColumn, DataProblem};
use crate::placeholder::value::Type;
use rows::RowReader;
use std::path::Path;

const MAX_BYTES: u64 = 64 << 20;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// Reads the `wanted` columns of a file, each with a value for every row.
pub(super) fn read(path: &Path, delimiter: Option<char>, wanted: &[&str]) -> Result<Columns, String> {
    let text = read_text(path, MAX_BYTES).map_err(|error| error.to_string())?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let columns = if ["jsonl", "ndjson", "json"].iter().any(|known| extension == *known) {
        json::read(&text, wanted)
    } else {
        csv(text, delimiter, wanted)
    };
    match columns {
        Ok(columns) if columns.values().any(|column| column.len() == 0) => {
            Err(format!("{} has no rows; add at least one", path.display()))
        }
        Ok(columns) => Ok(columns),
        Err((line, problem)) => Err(format!("{}:{line}: {problem}", path.display())),
    }
}

fn csv(mut text: String, given: Option<char>, wanted: &[&str]) -> Result<Columns, DataProblem> {
    text.push('\n');
    // Excel names the separator on a first line of its own.
    let first_line = text.lines().next().unwrap_or_default().trim_matches('"');
    let declared = first_line.strip_prefix("sep=").and_then(|rest| rest.chars().next());
    let delimiter = match given.or(declared) {
        Some(delimiter) if delimiter.is_ascii() => delimiter,
        Some(delimiter) => return Err((1, format!("`{delimiter}` cannot be a delimiter; use an ASCII character"))),
        None => detect_delimiter(&text, wanted)?,
    };
    let mut rows = RowReader::new(&text, delimiter);
    if declared.is_some() {
        rows.read()?;
    }
    let (header_line, header) = rows.read()?.unwrap_or((1, csv::StringRecord::new()));
    let names: Vec<&str> = header.iter().map(str::trim).collect();
    let positions: Vec<usize> = wanted
        .iter()
        .map(|name| position_of(name, &names).map_err(|problem| (header_line, problem)))
        .collect::<Result<_, _>>()?;
    // Spreadsheets pad rows with empty cells, out to the widest one that was ever touched.
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut columns = vec![DataColumn::default(); wanted.len()];
    while let Some((line, row)) = rows.read()? {
        if row.len() < width || row.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err((
                line,
                format!(
                    "{} where the header has {width}; quote values that hold `{delimiter}`, and remove notes and totals",
                    humanize::counted(row.len() as u64, "value")
                ),
            ));
        }
        if row.iter().map(str::trim).take(width).eq(names[..width].iter().copied()) {
            return Err((line, "the header is repeated here; remove this line".into()));
        }
        for (values, &position) in columns.iter_mut().zip(&positions) {
            values.push(&row[position], Type::Unknown);
        }
    }
    Ok(wanted.iter().map(|name| (*name).to_owned()).zip(columns).collect())
}

/// The delimiter that splits the header. If several do, the one under which it has the wanted columns.
fn detect_delimiter(text: &str, wanted: &[&str]) -> Result<char, DataProblem> {
    let (mut splitting, mut fitting, mut line, mut if_none_splits) = (Vec::new(), Vec::new(), 1, Ok(','));
    for delimiter in DELIMITERS {
        match RowReader::new(text, delimiter).read() {
            Ok(Some((header_line, header))) if header.len() > 1 => {
                line = header_line;
                splitting.push(delimiter);
                if wanted.iter().all(|name| header.iter().any(|cell| cell.trim() == *name)) {
                    fitting.push(delimiter);
                }
            }
            Ok(_) => {}
            Err(problem) => if_none_splits = Err(problem),
        }
    }
    match (splitting.as_slice(), fitting.as_slice()) {
        ([], _) => if_none_splits,
        ([delimiter], _) | (_, [delimiter]) => Ok(*delimiter),
        _ => {
            let candidates = humanize::list(splitting.iter().map(|delimiter| format!("{delimiter:?}")));
            Err((line, format!("the header holds {candidates}; say which separates columns with `delimiter`")))
        }
    }
}

fn position_of(name: &str, names: &[&str]) -> Result<usize, String> {
    let mut matching = (0..names.len()).filter(|&position| names[position] == name);
    match (matching.next(), matching.next()) {
        (Some(position), None) => Ok(position),
        (Some(_), Some(_)) => Err(format!("two columns are named `{name}`; rename one")),
        (None, _) => Err(format!(
            "no column `{name}` in the header `{}`{} (the first row must name the columns, with no title above it)",
            humanize::cut(&names.join(", "), 200),
            crate::humanize::did_you_mean(name, names.iter().copied()),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(file: &str, content: impl AsRef<[u8]>) -> Result<Vec<Vec<String>>, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(file), content).unwrap();
        read(&dir.path().join(file), None, &["name", "note"]).map(|columns| {
            columns.values().map(|column| (0..column.len()).map(|row| column.get(row).0.into()).collect()).collect()
        })
    }

    #[test]
    fn files_as_spreadsheets_save_them_read_like_clean_ones() {
        for content in [
            "name,note\nann,\"a,b\"\nbo,007\n",
            "\u{feff}name,note\r\nann,\"a,b\"\r\nbo,007",
            "name;note\nann;a,b\nbo;007\n",
            "sep=;\r\nname;note\r\nann;a,b\r\nbo;007\r\n",
            "name\tnote\nann\ta,b\nbo\t007\n",
            "\n,,,\n name , note ,,\nann,\"a,b\",,\n,,,\n\nbo,007,,\n,,,\n",
            "\"name\",\"note\"\r\"ann\",\"a,b\"\r\"bo\",\"007\"\r",
            "name, note\nann, \"a,b\"\nbo, 007\n",
            "\"name\", \"note\"\n  ann  ,\t\"a,b\" \n  bo   , 007 ",
            "price, net;name;note\n1,5;ann;a,b\n2;bo;007\n",
        ] {
            assert_eq!(load("d.csv", content).unwrap(), [["ann", "bo"], ["a,b", "007"]], "{content:?}");
        }
        let lines = "\u{feff}{\"name\":\"ann\",\"note\":1.5}\r\n\r\n{\"note\":[1],\"name\":\"bo\"}";
        assert_eq!(load("d.JSONL", lines).unwrap(), [["ann", "bo"], ["1.5", "[1]"]]);
    }

    #[test]
    fn spaces_inside_quotes_or_a_value_stay() {
        let content = "name, note\n\" a \", \"b \"\", \n c\"\nd  é, 5\" x\n";
        assert_eq!(load("d.csv", content).unwrap(), [[" a ", "d  é"], ["b \", \n c", "5\" x"]]);
    }

    #[test]
    fn json_arrays_and_lines_keep_every_digit() {
        let first = r#"{"name": 123456789012345678901234567, "note": { "a b": [1.10, "\" é"] }}"#;
        let second = r#"{"name": "\u00e9", "note": -0.12345678901234567890e400, "unused": null}"#;
        for content in [format!("{first}\n{second}"), format!("\u{feff} [\r\n{first},\r\n{second}\r\n]\r\n")] {
            let expected =
                [["123456789012345678901234567", "é"], [r#"{"a b":[1.10,"\" é"]}"#, "-0.12345678901234567890e400"]];
            assert_eq!(load("d.json", content).unwrap(), expected);
        }
    }

    #[test]
    fn doubtful_files_get_a_line_and_a_remedy() {
        for (file, content, expected) in [
            ("d.csv", "Users\nname,note\na,b\n", "d.csv:1: no column `name`"),
            ("d.csv", "name,note\r\na,b\r\n\r\nc,d,e\r\n", "d.csv:4: 3 values where the header has 2"),
            ("d.csv", "name,note\na,\"b\nc,d\n", "d.csv:2: a quote opens here"),
            ("d.csv", "name,note,name\na,b,c\n", "two columns are named `name`"),
            ("d.csv", "name,note\na,b\nname,note\n", "d.csv:3: the header is repeated"),
            ("d.csv", "a,b;c\n1,2;3\n", "say which separates columns"),
            ("d.csv", "name,note\n", "has no rows"),
            ("d.jsonl", "{\"name\":1,\"note\":2}\n{\"name\":1}\n", "d.jsonl:2: this row has no `note`"),
            ("d.json", "[\n{\"name\":1,\"note\":2},\n{\"name\":1}]", "d.json:3: this row has no `note`"),
            ("d.json", "[\n7]", "d.json:2: this row is not a JSON object"),
            ("d.json", "[\n{\"name\":1,\"note\":2},\n]", "d.json:3: not valid JSON"),
            ("d.json", "[]\n[]", "d.json:2: not valid JSON"),
            ("d.json", "{\n\"rows\": []}", "an array of objects"),
            ("d.json", "[]", "has no rows"),
            ("d.csv", format!("name,note\n{}", ",".repeat(1024)).as_str(), "d.csv:2: more than 1024 columns"),
        ] {
            let message = load(file, content).unwrap_err();
            assert!(message.contains(expected), "{content:?}: {message}");
        }
        assert!(load("d.csv", b"name,note\n\xe9,b\n").unwrap_err().contains("save it as UTF-8"));
    }
}
