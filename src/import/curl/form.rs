//! The value of curl's `-F`, such as `photo=@cat.png;type=image/png`.

use crate::import::recorded::multipart::{Content, RecordedPart};

/// All the types that curl tells from a file's name.
const TYPES: [(&str, &str); 10] = [
    (".gif", "image/gif"),
    (".jpg", "image/jpeg"),
    (".jpeg", "image/jpeg"),
    (".png", "image/png"),
    (".svg", "image/svg+xml"),
    (".txt", "text/plain"),
    (".htm", "text/html"),
    (".html", "text/html"),
    (".pdf", "application/pdf"),
    (".xml", "application/xml"),
];

fn type_of(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    TYPES.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, media_type)| *media_type)
}

/// The text up to one of `ends`, or the text within quotes. Gives what is left too.
fn word<'a>(text: &'a str, ends: &[char]) -> (String, &'a str) {
    let text = text.trim_start();
    let up_to_the_end = |text: &'a str| text.split_at(text.find(ends).unwrap_or(text.len()));
    if let Some(quoted) = text.strip_prefix('"') {
        let (mut inside, mut characters) = (String::new(), quoted.chars());
        while let Some(character) = characters.next() {
            match character {
                '"' => return (inside, up_to_the_end(characters.as_str()).1),
                '\\' if characters.as_str().starts_with(['"', '\\']) => inside.extend(characters.next()),
                other => inside.push(other),
            }
        }
    }
    let (plain, rest) = up_to_the_end(text);
    (plain.trim_end().into(), rest)
}

pub(super) fn part(written: &str) -> Result<RecordedPart, &'static str> {
    let (name, value) = written.split_once('=').ok_or("a form field has no `=`")?;
    let (is_upload, is_file) = (value.starts_with('@'), value.starts_with(['@', '<']));
    let ends: &[char] = if is_upload { &[';', ','] } else { &[';'] };
    let (data, mut rest) = word(&value[usize::from(is_file)..], ends);
    if is_file && data == "-" {
        return Err("a part of its body is standard input");
    }
    let (mut filename, mut content_type, mut is_in_type) = (None, None::<String>, false);
    while let Some(after) = rest.strip_prefix(';') {
        let (setting, after_setting) = after.split_at(after.find(ends).unwrap_or(after.len()));
        rest = after_setting;
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        match (key.trim_start().to_ascii_lowercase().as_str(), &mut content_type) {
            ("filename", _) => {
                let (name, after_name) = word(after.get(key.len() + 1..).unwrap_or_default(), ends);
                (filename, rest, is_in_type) = (Some(name), after_name, false);
            }
            ("headers" | "encoder", _) => return Err("a part of its body has headers that a plan cannot send"),
            // Such as a charset.
            (_, Some(media_type)) if is_in_type => *media_type += &format!(";{}", setting.trim_end()),
            ("type", _) => (content_type, is_in_type) = (Some(value.trim().into()), true),
            // curl skips it too, with a warning.
            _ => {}
        }
    }
    if !rest.is_empty() || value.starts_with('(') {
        return Err("a part of its body has parts of its own, which a plan cannot send");
    }
    if is_upload {
        filename.get_or_insert_with(|| data.rsplit('/').next().unwrap_or(&data).into());
    } else if is_file {
        filename = None;
    }
    let guessed = match filename.as_deref().and_then(type_of).or(if is_file { type_of(&data) } else { None }) {
        Some("text/plain") if filename.is_none() => None,
        None if is_upload => Some("application/octet-stream"),
        guessed => guessed,
    };
    let content = if is_file { Content::File(data) } else { Content::Bytes(data.into()) };
    Ok(RecordedPart { name: name.into(), content, filename, content_type: content_type.or(guessed.map(str::to_owned)) })
}
