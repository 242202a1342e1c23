//! Subversion over svn://: the latest revision, a directory's entries, and a commit of one new file.

mod items;
mod session;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext, Reply};
use super::framed_template::{FramedTemplate, insert};
use super::interface::{
    BadValue, Connection, Driver, Effect, Endpoint, Failure, Placeholders, Scope, Settings, Template, without_effect,
};
use super::parsing::{decimal, not_the_protocol, string_value};
use super::transport::{Dialer, Wire};
use crate::placeholder::escaping::Escaping;
use crate::placeholder::text::Text;
use items::{Item, string};
use serde_json::{Value, json};
use session::{SvnSession, answered};

const LATEST_REVISION: &str = "( get-latest-rev ( ) ) ";
const COMMIT: &str = "( commit ( 9:kneepoint ( ) false ) ) ";

/// The server refuses a delta window that yields more than this.
const WINDOW_BYTES: usize = 100 << 10;

/// One Subversion call: `head`, `list` or `add`.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SvnCall {
    /// Ask for the latest revision.
    #[serde(default)]
    pub head: bool,
    /// List this directory, as an array of { name, kind, size, revision }.
    pub list: Option<String>,
    /// The revision to list; the latest by default.
    pub revision: Option<Text>,
    /// Commit a new file at this path, in a directory that exists, and give the new revision.
    pub add: Option<String>,
    /// The new file's content.
    pub content: Option<String>,
}

pub(crate) struct Svn {
    dialer: Dialer,
    url: String,
    account: Option<(String, String)>,
}

pub(crate) enum SvnRequest {
    Head,
    List { command: FramedTemplate, revision: Option<Template> },
    Add { edit: FramedTemplate },
}

pub(crate) struct SvnConnection {
    session: SvnSession,
    rendered: Vec<u8>,
    /// The digits of the last reply's revision, if that is what it gave.
    revision: String,
    /// Where the entries start in the last reply, if it was a listing.
    entries: Option<usize>,
}

impl BuiltIn for Svn {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        if settings.username.is_some() != settings.password.is_some() {
            return Err("a login takes both `connection.username` and `connection.password`; add the other".into());
        }
        let mut url = format!("svn://{}", settings.authority).into_bytes();
        for segment in settings.repository.iter().flat_map(|path| path.split('/')).filter(|name| !name.is_empty()) {
            url.push(b'/');
            Escaping::Url.escape(segment.as_bytes(), &mut url).map_err(|error| error.0)?;
        }
        Ok(Self {
            dialer: Dialer::new(settings, placeholders, None)?,
            url: String::from_utf8_lossy(&url).into_owned(),
            account: settings.username.clone().zip(settings.password.clone()),
        })
    }

    fn is_safe(request: &SvnRequest) -> bool {
        !matches!(request, SvnRequest::Add { .. })
    }

    fn describe(request: &SvnRequest, scope: &mut Scope) -> Result<String, Failure> {
        let mut out = Vec::new();
        Ok(match request {
            SvnRequest::Head => LATEST_REVISION.into(),
            SvnRequest::Add { edit } => format!("{COMMIT}\n{}", String::from_utf8_lossy(edit.render(scope, &mut out)?)),
            SvnRequest::List { command, revision } => {
                render_list(command, revision.as_ref(), scope, &mut out)?;
                String::from_utf8_lossy(&out).into_owned()
            }
        })
    }
}

impl Driver for Svn {
    type Call = SvnCall;
    type Request = SvnRequest;
    type Connection = SvnConnection;

    fn compile(&self, call: SvnCall, placeholders: &Placeholders) -> Result<SvnRequest, String> {
        let mut template = FramedTemplate::default();
        match call {
            SvnCall { head: true, list: None, revision: None, add: None, content: None } => Ok(SvnRequest::Head),
            SvnCall { head: false, list: Some(path), revision, add: None, content: None } => {
                template.push("( get-dir ( ").push_value(placeholders.text(path.trim_matches('/'))?, string).push("( ");
                let written = revision.map(|revision| revision.0);
                let revision = written.as_deref().map(|text| placeholders.text(text)).transpose()?;
                // A capture is only a stand-in while the plan is checked.
                let is_known = !placeholders.checking || !written.is_some_and(|text| text.contains("{{"));
                if is_known && let Some(digits) = revision.as_ref().and_then(Template::constant) {
                    check_revision(digits).map_err(|failure| failure.detail)?;
                }
                Ok(SvnRequest::List { command: template, revision })
            }
            SvnCall { head: false, list: None, revision: None, add: Some(path), content } => {
                if path.trim_matches('/').is_empty() {
                    return Err("`add` needs the new file's path, such as \"file-{{unique}}\"".into());
                }
                template
                    .push("( open-root ( ( ) 1:r ) ) ( add-file ( ")
                    .push_value(placeholders.text(path.trim_matches('/'))?, string)
                    .push("1:r 1:f ( ) ) ) ( apply-textdelta ( 1:f ( ) ) ) ( textdelta-chunk ( 1:f ")
                    .push_value(placeholders.text(content.as_deref().unwrap_or(""))?, delta)
                    .push(") ) ( textdelta-end ( 1:f ) ) ( close-file ( 1:f ( ) ) ) ")
                    .push("( close-dir ( 1:r ) ) ( close-edit ( ) ) ");
                Ok(SvnRequest::Add { edit: template })
            }
            _ => Err("an svn call is one of { head = true }, { list, revision } and { add, content }".into()),
        }
    }

    fn ping(&self) -> Option<SvnCall> {
        Some(SvnCall { head: true, ..SvnCall::default() })
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<SvnConnection, Failure> {
        let wire = Wire::new(self.dialer.open(endpoint).await?);
        let session =
            Box::pin(SvnSession::open(wire, &self.url, self.account.as_ref())).await.map_err(without_effect)?;
        Ok(SvnConnection { session, rendered: Vec::new(), revision: String::new(), entries: None })
    }
}

fn render_list(
    command: &FramedTemplate,
    revision: Option<&Template>,
    scope: &mut Scope,
    out: &mut Vec<u8>,
) -> Result<(), Failure> {
    command.render_into(scope, out)?;
    if let Some(revision) = revision {
        let start = out.len();
        revision.render(scope, out)?;
        check_revision(&out[start..])?;
    }
    out.extend_from_slice(b" ) false true ( kind size created-rev ) false ) ) ");
    Ok(())
}

/// A revision is the one value that goes on the wire bare, so anything but digits would be syntax.
fn check_revision(digits: &[u8]) -> Result<(), Failure> {
    if decimal(digits).is_some_and(|revision| i64::try_from(revision).is_ok()) {
        return Ok(());
    }
    let digits = digits.escape_ascii();
    Err(BadValue(format!("the revision `{digits}` is not a number; leave it out for the latest")).into())
}

/// Turns a file's content into a string of svndiff0, whose windows each consist of new data alone.
fn delta(out: &mut Vec<u8>, start: usize) {
    const COPY_NEW_DATA: u8 = 0x80;
    let mut position = start;
    while position < out.len() {
        let length = (out.len() - position).min(WINDOW_BYTES);
        // Seven bits a byte, the highest first; three bytes hold any window's length.
        let padded = [(length >> 14) as u8 | 0x80, (length >> 7) as u8 | 0x80, length as u8 & 0x7f];
        let size = &padded[padded.iter().take_while(|&&byte| byte == 0x80).count()..];
        let header: [&[u8]; 6] = [&[0, 0], size, &[1 + size.len() as u8], size, &[COPY_NEW_DATA], size];
        insert(out, position, &header);
        position += header.iter().map(|piece| piece.len()).sum::<usize>() + length;
    }
    insert(out, start, &[b"SVN\0"]);
    string(out, start);
}

fn revision_in(list: Item<'_>) -> Result<u64, Failure> {
    list.at(0).and_then(Item::number).ok_or_else(|| not_the_protocol("a revision", list.0))
}

/// The server reads the edit without answering, so a commit takes two round trips however large it is.
async fn commit(session: &mut SvnSession, edit: &[u8]) -> Result<u64, Failure> {
    session.command(COMMIT.as_bytes()).await?;
    if let Err(failure) = session.response(edit).await {
        // The server now discards all it reads until the edit is aborted.
        session.abandon();
        return Err(answered(failure));
    }
    let committed = async {
        session.access_check(&[]).await?;
        revision_in(session.item(&[]).await?)
    };
    committed.await.map_err(|failure| failure.with_effect(Effect::Unknown))
}

impl SvnConnection {
    fn entries(&self) -> Option<impl Iterator<Item = Item<'_>>> {
        self.entries.map(|_| Item(self.bytes()).items())
    }
}

impl Reply for SvnConnection {
    /// An entry is an object of four members.
    fn count_values(&self, _: &[u8]) -> usize {
        1 + self.entries().map_or(0, |entries| 5 * entries.count())
    }
}

impl Connection for SvnConnection {
    type Request = SvnRequest;

    async fn call(&mut self, request: &SvnRequest, scope: &mut Scope) -> Result<(), Failure> {
        let Self { session, rendered, .. } = self;
        self.revision.clear();
        self.entries = None;
        let revision = match request {
            SvnRequest::Head => revision_in(session.command(LATEST_REVISION.as_bytes()).await?)?,
            SvnRequest::Add { edit } => commit(session, edit.render(scope, rendered)?).await?,
            SvnRequest::List { command, revision } => {
                render_list(command, revision.as_ref(), scope, rendered)?;
                let listing = session.command(rendered).await?;
                let from_end = listing.at(2).ok_or_else(|| not_the_protocol("a listing", listing.0))?.0.len();
                self.entries = Some(session.last_item().0.len() - from_end);
                return Ok(());
            }
        };
        self.revision.push_str(itoa::Buffer::new().format(revision));
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        self.entries.map_or(self.revision.as_bytes(), |start| &self.session.last_item().0[start..])
    }

    fn value(&self) -> Option<Result<Value, String>> {
        let decoded = match self.entries() {
            Some(entries) => listing(entries),
            None => decimal(self.bytes()).map(Value::from),
        };
        Some(decoded.ok_or_else(|| "the reply is neither a revision nor a list of entries".into()))
    }

    fn rows(&self) -> Option<u64> {
        self.entries().map(|entries| entries.count() as u64)
    }

    fn is_open(&mut self) -> bool {
        self.session.is_open()
    }
}

/// Sorted by name, since the server sends them in the order of a hash table.
fn listing<'a>(entries: impl Iterator<Item = Item<'a>>) -> Option<Value> {
    let fields = |entry: Item<'a>| {
        let mut fields = entry.items();
        Some((fields.next()?.string()?, fields.next()?.word()?, fields.next()?.number()?, fields.nth(1)?.number()?))
    };
    let mut entries = entries.map(fields).collect::<Option<Vec<_>>>()?;
    entries.sort_unstable();
    let described = entries.into_iter().map(|(name, kind, size, revision)| {
        json!({ "name": string_value(name), "kind": string_value(kind), "size": size, "revision": revision })
    });
    Some(described.collect())
}
