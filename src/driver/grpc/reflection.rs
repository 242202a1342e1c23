//! Asks a server to describe one of its services, in place of `connection.protos`.

use super::framing::{self, PREFIX_BYTES};
use super::protos;
use crate::driver::http::session::{Head, Http2Session};
use crate::driver::interface::{Failure, Scope};
use crate::driver::parsing::decimal;
use indexmap::IndexMap;
use prost::Message as _;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::FileDescriptorProto;

/// The newer first.
pub(super) const PATHS: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];
const MOST_FILES: usize = 1024;

#[derive(prost::Message)]
struct ReflectionRequest {
    #[prost(string, optional, tag = "3")]
    file: Option<String>,
    #[prost(string, optional, tag = "4")]
    symbol: Option<String>,
}

#[derive(prost::Message)]
struct ReflectionResponse {
    #[prost(message, tag = "4")]
    found: Option<DescriptorFiles>,
}

#[derive(prost::Message)]
struct DescriptorFiles {
    #[prost(bytes, repeated, tag = "1")]
    encoded: Vec<Vec<u8>>,
}

fn unusable(problem: impl std::fmt::Display) -> Failure {
    Failure::rejected("no reflection", format_args!("{problem}; list the service's .proto file in `connection.protos`"))
}

async fn ask(session: &mut Http2Session, heads: &[Head], request: &ReflectionRequest) -> Result<Vec<Vec<u8>>, Failure> {
    let scope = &mut Scope::blank();
    for head in heads {
        head.render(scope, &mut Vec::new(), &mut session.head)?;
        session.exchange(framing::framed(request).into(), None, scope).await?;
        if framing::status(session.reply()).and_then(decimal) == Some(framing::UNIMPLEMENTED) {
            continue;
        }
        framing::check_status(session.reply())?;
        let answer = ReflectionResponse::decode(session.reply().body.get(PREFIX_BYTES..).unwrap_or_default())
            .map_err(unusable)?;
        let wanted = request.symbol.iter().chain(&request.file).cloned().collect::<String>();
        return answer
            .found
            .map(|files| files.encoded)
            .ok_or_else(|| unusable(format_args!("the server does not know `{wanted}`")));
    }
    Err(unusable("the server does not offer reflection"))
}

/// `heads` are those of requests to the [`PATHS`].
pub(super) async fn describe(
    session: &mut Http2Session,
    heads: &[Head],
    service: &str,
) -> Result<DescriptorPool, Failure> {
    let mut files: IndexMap<String, (Vec<String>, Vec<u8>)> = IndexMap::new();
    let mut request = Some(ReflectionRequest { file: None, symbol: Some(service.into()) });
    while let Some(asked) = request {
        let known = files.len();
        for encoded in ask(session, heads, &asked).await? {
            let file = FileDescriptorProto::decode(&encoded[..]).map_err(unusable)?;
            protos::refuse_syntax(&file, &"the server's description").map_err(unusable)?;
            files.insert(file.name().into(), (file.dependency, encoded));
        }
        if files.len() == known || files.len() > MOST_FILES {
            return Err(unusable("the server's description of the service has no end"));
        }
        let missing = files.values().flat_map(|(imports, _)| imports).find(|name| !files.contains_key(*name));
        request = missing.map(|name| ReflectionRequest { file: Some(name.clone()), symbol: None });
    }
    // A descriptor set has its files in field 1 too.
    let set = DescriptorFiles { encoded: files.into_values().map(|(_, encoded)| encoded).collect() };
    DescriptorPool::decode(&set.encode_to_vec()[..]).map(protos::with_well_known).map_err(unusable)
}
