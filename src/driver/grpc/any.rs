//! A reply as JSON, even when a `google.protobuf.Any` in it holds a type that the plan's `protos` lack.

use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::Any;
use prost_reflect::{DynamicMessage, ReflectMessage as _, SerializeOptions, Value as Field};
use serde_json::Value;

/// Appended to an unknown type's address, this makes the serialiser write its bytes as `value`.
const AS_BYTES: &str = "#unknown/google.protobuf.BytesValue";
/// The decoder's own limit, which starts afresh inside each `Any`.
const MAX_DEPTH: usize = 100;

pub(super) fn to_json(mut message: DynamicMessage, options: &SerializeOptions) -> Result<Value, String> {
    let has_unknown = wrap_unknown(&mut message, 0)?;
    let mut json =
        message.serialize_with_options(serde_json::value::Serializer, options).map_err(|error| error.to_string())?;
    if has_unknown {
        restore_types(&mut json);
    }
    Ok(json)
}

/// Returns whether there was an unknown type.
fn wrap_unknown(message: &mut DynamicMessage, depth: usize) -> Result<bool, String> {
    if depth > MAX_DEPTH {
        return Err(format!("its messages are nested more than {MAX_DEPTH} deep"));
    }
    let descriptor = message.descriptor();
    if descriptor.full_name() != "google.protobuf.Any" {
        return message.fields_mut().try_fold(false, |found, (_, field)| Ok(found | wrap_in_field(field, depth)?));
    }
    let mut any: Any = message.transcode_to().map_err(|error| error.to_string())?;
    match any.type_url.rsplit_once('/').and_then(|(_, name)| descriptor.parent_pool().get_message_by_name(name)) {
        Some(known) => {
            let mut inner = DynamicMessage::decode(known, &*any.value).map_err(|error| error.to_string())?;
            if !wrap_unknown(&mut inner, depth + 1)? {
                return Ok(false);
            }
            any.value = inner.encode_to_vec();
        }
        // A byte vector encodes as a BytesValue.
        None => any = Any { type_url: any.type_url + AS_BYTES, value: any.value.encode_to_vec() },
    }
    message.transcode_from(&any).map(|()| true).map_err(|error| error.to_string())
}

fn wrap_in_field(field: &mut Field, depth: usize) -> Result<bool, String> {
    let each = |found: bool, item: &mut Field| Ok(found | wrap_in_field(item, depth)?);
    match field {
        Field::Message(message) => wrap_unknown(message, depth + 1),
        Field::List(items) => items.iter_mut().try_fold(false, each),
        Field::Map(entries) => entries.values_mut().try_fold(false, each),
        _ => Ok(false),
    }
}

fn restore_types(json: &mut Value) {
    match json {
        Value::String(text) if text.ends_with(AS_BYTES) => text.truncate(text.len() - AS_BYTES.len()),
        Value::Array(items) => {
            for item in items {
                restore_types(item);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                restore_types(member);
            }
        }
        _ => {}
    }
}
