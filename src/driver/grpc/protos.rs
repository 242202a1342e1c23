//! The services that a plan's `protos` describe, and its JSON as their messages.

use super::imports::{Imports, edition_refusal};
use crate::driver::files::read_file;
use crate::humanize::did_you_mean;
use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor};
use protox::file::{FileResolver as _, GoogleFileResolver};
use serde_json::Value;
use serde_json::value::RawValue;
use std::path::{Path, PathBuf};

/// An `Any` may hold a type of these files though nothing imports them.
const WELL_KNOWN: [&str; 7] = ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"];

/// Compiles the .proto files, with the folders as roots for their imports, and adds the descriptor sets.
pub(super) fn load(paths: &[PathBuf]) -> Result<DescriptorPool, String> {
    let (roots, files): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    if files.is_empty() {
        return Err(
            "`connection.protos` lists only folders, where imports are sought; add the service's .proto file".into()
        );
    }
    let (sources, sets): (Vec<_>, Vec<_>) = files.iter().partition(|path| path.extension() == Some("proto".as_ref()));
    let mut pool = compile(&sources, &roots)?;
    for path in sets {
        add_set(&mut pool, path)?;
    }
    Ok(with_well_known(pool))
}

pub(super) fn with_well_known(mut pool: DescriptorPool) -> DescriptorPool {
    for name in WELL_KNOWN {
        if let Ok(file) = GoogleFileResolver::new().open_file(&format!("google/protobuf/{name}.proto")) {
            // This fails only where the plan's own files define the same types.
            let _ = pool.add_file_descriptor_proto(file.file_descriptor_proto().clone());
        }
    }
    pool
}

fn add_set(pool: &mut DescriptorPool, path: &Path) -> Result<(), String> {
    let bytes = read_file("connection.protos", path)?;
    let not_a_set = |error: &dyn std::fmt::Display| {
        format!(
            "{} is not a whole descriptor set ({error}); give a .proto file, or make the set with \
             protoc --include_imports --descriptor_set_out",
            path.display()
        )
    };
    let set = FileDescriptorSet::decode(&*bytes).map_err(|error| not_a_set(&error))?;
    for file in &set.file {
        refuse_syntax(file, &path.display())?;
    }
    pool.decode_file_descriptor_set(&*bytes).map_err(|error| not_a_set(&error))
}

/// The pool panics on a syntax that it does not know.
pub(super) fn refuse_syntax(file: &FileDescriptorProto, place: &dyn std::fmt::Display) -> Result<(), String> {
    match file.syntax.as_deref() {
        None | Some("proto2" | "proto3") => Ok(()),
        Some("editions") => Err(edition_refusal(format_args!("{} in {place}", file.name()))),
        Some(other) => {
            Err(format!("{} in {place} has the unknown syntax {other:?}; use proto2 or proto3", file.name()))
        }
    }
}

fn compile(sources: &[&PathBuf], roots: &[PathBuf]) -> Result<DescriptorPool, String> {
    let locate = |path: &&PathBuf| {
        path.canonicalize().map_err(|error| format!("cannot read `connection.protos` {}: {error}", path.display()))
    };
    let sources = sources.iter().map(locate).collect::<Result<Vec<_>, _>>()?;
    let mut imports = Imports::find(&sources, roots)?;
    let names: Vec<_> = sources.iter().map(|source| imports.name(source)).collect();
    // The debug form is the one with the file and line.
    let explained = |error: protox::Error| {
        if error.is_file_not_found() {
            format!(
                "{error:?}; imports count from the folders of the files in `connection.protos` and from those above \
             them, so add the folder that this one counts from to that list"
            )
        } else {
            format!("{error:?}")
        }
    };
    Ok(protox::Compiler::with_file_resolver(imports).open_files(names).map_err(explained)?.descriptor_pool())
}

fn path_of(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().full_name(), method.name())
}

pub(super) fn method(pool: &DescriptorPool, name: &str) -> Result<MethodDescriptor, String> {
    let methods: Vec<_> = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    let Some(method) = methods.iter().find(|method| path_of(method) == name) else {
        let hint = did_you_mean(name, methods.iter().map(path_of).collect::<Vec<_>>().iter().map(String::as_str));
        return Err(format!("there is no method `{name}`, written as package.Service/Method{hint}"));
    };
    Ok(method.clone())
}

/// A method's request: one message, or a list of them if it takes a stream.
pub(super) fn encode_all(method: &MethodDescriptor, json: &[u8]) -> Result<Vec<u8>, String> {
    let list = method.is_client_streaming().then(|| serde_json::from_slice::<Vec<&RawValue>>(json).ok()).flatten();
    let Some(list) = list else { return encode(&method.input(), json) };
    let encoded = list.iter().map(|message| encode(&method.input(), message.get().as_bytes()));
    Ok(encoded.collect::<Result<Vec<_>, _>>()?.concat())
}

/// JSON as a message with gRPC's prefix.
pub(super) fn encode(input: &MessageDescriptor, json: &[u8]) -> Result<Vec<u8>, String> {
    let message = DynamicMessage::deserialize(input.clone(), &mut serde_json::Deserializer::from_slice(json)).map_err(
        |error| {
            // The position is in generated text, which nobody sees.
            let error = error.to_string();
            let cause = error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause);
            if let Some(name) = cause.strip_prefix("message '").and_then(|rest| rest.strip_suffix("' not found")) {
                return format!("`json` has an Any of the unknown type {name}; add its file to `connection.protos`");
            }
            let fields = crate::humanize::list(input.fields().map(|field| field.name().to_owned()));
            format!("`json` is not a {} ({cause}); its fields are {fields}", input.full_name())
        },
    )?;
    Ok(super::framing::framed(&message))
}

/// What can be checked of a request before its placeholders have values: the rest of it, and the
/// names of their fields.
pub(super) fn check(method: &MethodDescriptor, json: &Value) -> Result<(), String> {
    let input = method.input();
    let messages = match json {
        Value::Array(list) if method.is_client_streaming() => list.as_slice(),
        one => std::slice::from_ref(one),
    };
    let is_open = |json: &Value| {
        (input.package_name() == "google.protobuf" || json.is_string()) && json.to_string().contains("{{")
    };
    for json in messages.iter().filter(|json| !is_open(json)) {
        encode(&input, without_placeholders(json, &input).to_string().as_bytes())?;
    }
    Ok(())
}

/// Sets each field that holds a placeholder to null, which any field takes.
fn without_placeholders(json: &Value, message: &MessageDescriptor) -> Value {
    let Value::Object(members) = json else { return json.clone() };
    let known = members.iter().filter(|(name, _)| !name.contains("{{")).map(|(name, member)| {
        if !member.to_string().contains("{{") {
            return (name.clone(), member.clone());
        }
        let field = message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name));
        // Maps and the well-known types are not written as lists of fields.
        let inner = field.filter(|field| !field.is_map()).and_then(|field| field.kind().as_message().cloned());
        let known = match (member, inner.filter(|inner| inner.package_name() != "google.protobuf")) {
            (Value::Object(_), Some(inner)) => without_placeholders(member, &inner),
            (Value::Array(items), Some(inner)) => items.iter().map(|item| without_placeholders(item, &inner)).collect(),
            _ => Value::Null,
        };
        (name.clone(), known)
    });
    known.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::grpc::any;
    use prost_reflect::SerializeOptions;
    use prost_reflect::prost_types::FileDescriptorProto;
    use serde_json::json;

    fn save(folder: &tempfile::TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    #[test]
    fn imports_count_from_folders_above_and_from_listed_ones() {
        let folder = tempfile::tempdir().unwrap();
        let proto = |name, text| save(&folder, name, format!("syntax = 'proto3'; {text}"));
        let types = proto("proto/common/types.proto", "package common; message Id {}");
        proto(
            "vendor/google/api/annotations.proto",
            "package google.api; import 'google/protobuf/descriptor.proto';
             extend google.protobuf.MethodOptions { string route = 50000; }",
        );
        let shop = proto(
            "proto/shop/v1/service.proto",
            "import 'common/types.proto'; import 'google/api/annotations.proto';
             service Shop { rpc Get(common.Id) returns (common.Id) { option (google.api.route) = '/'; } }",
        );
        let bank = proto(
            "proto/bank/service.proto",
            "import 'common/types.proto'; service Bank { rpc Get(common.Id) returns (common.Id); }",
        );
        let refusal = load(std::slice::from_ref(&shop)).unwrap_err();
        assert!(refusal.contains("google/api/annotations.proto") && refusal.contains("add the folder"), "{refusal}");
        let pool = load(&[types, shop, bank, folder.path().join("vendor")]).unwrap();
        for method in ["Shop/Get", "Bank/Get"] {
            assert_eq!(super::method(&pool, method).unwrap().input().full_name(), "common.Id");
        }
        assert!(load(&[folder.path().into()]).unwrap_err().contains("only folders"));
    }

    #[test]
    fn editions_are_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let set = |syntax: &str| {
            let file = FileDescriptorProto {
                name: Some("new.proto".into()),
                syntax: Some(syntax.into()),
                ..Default::default()
            };
            save(&folder, &format!("{syntax}.binpb"), FileDescriptorSet { file: vec![file] }.encode_to_vec())
        };
        let source = save(&folder, "new.proto", "// A comment.\nedition = \"2023\";\nmessage M { int32 n = 1; }");
        let importer = save(&folder, "old.proto", "syntax = 'proto3'; import 'new.proto';");
        for path in [source, importer, set("editions")] {
            let refusal = load(&[path]).unwrap_err();
            assert!(refusal.contains("new.proto") && refusal.contains("uses protobuf editions"), "{refusal}");
        }
        assert!(load(&[set("proto4")]).unwrap_err().contains("unknown syntax"));
    }

    #[test]
    fn any_holds_listed_well_known_and_unknown_types() {
        let folder = tempfile::tempdir().unwrap();
        let source = "syntax = 'proto3'; import 'google/protobuf/any.proto'; message Box { repeated google.protobuf.Any items = 1; }
            service Post { rpc Send(Box) returns (Box); }";
        let parcel = save(&folder, "box.proto", source);
        let note = save(&folder, "note.proto", "syntax = 'proto3'; message Note { int32 n = 1; }");
        let message = |paths: &[PathBuf]| load(paths).unwrap().get_message_by_name("Box").unwrap();
        let (knowing, lacking) = (message(&[parcel.clone(), note]), message(&[parcel]));
        let holding = |note: Value| {
            let duration = json!({ "@type": "type.googleapis.com/google.protobuf.Duration", "value": "2s" });
            json!({ "items": [duration, { "@type": "type.googleapis.com/Box", "items": [note] }] })
        };
        let request = holding(json!({ "@type": "type.googleapis.com/Note", "n": 5 }));
        let bytes = encode(&knowing, request.to_string().as_bytes()).unwrap();
        let read = |output: &MessageDescriptor, bytes: &[u8]| {
            any::to_json(
                DynamicMessage::decode(output.clone(), &bytes[super::super::PREFIX_BYTES..]).unwrap(),
                &SerializeOptions::new(),
            )
        };
        assert_eq!(read(&knowing, &bytes), Ok(request.clone()));
        assert_eq!(
            read(&lacking, &bytes),
            Ok(holding(json!({ "@type": "type.googleapis.com/Note", "value": "CAU=" })))
        );
        let send = |of: &MessageDescriptor| method(of.parent_pool(), "Post/Send").unwrap();
        let refusal = check(&send(&lacking), &request).unwrap_err();
        assert!(refusal.contains("unknown type Note; add its file"), "{refusal}");
        assert_eq!(
            check(&send(&knowing), &holding(json!({ "@type": "type.googleapis.com/Note", "n": "{{seq}}" }))),
            Ok(())
        );
    }
}
