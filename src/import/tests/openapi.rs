use super::*;

fn with_body(schema: Value, schemas: Value) -> String {
    let operation = json!({ "requestBody": { "content": { "application/json": { "schema": schema } } } });
    json!({ "openapi": "3.1.0", "paths": { "/things": { "post": operation } }, "components": { "schemas": schemas } })
        .to_string()
}

fn named(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn needing(property: Value) -> Value {
    json!({ "required": ["x"], "properties": { "x": property } })
}

#[test]
fn a_value_meets_its_schema_in_either_version() {
    for (schema, expected) in [
        (json!({ "type": "integer", "minimum": 5, "exclusiveMinimum": true }), json!(6)),
        (json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 }), json!(0.5)),
        (json!({ "type": "integer", "minimum": "7" }), json!(7)),
        (json!({ "type": "integer", "maximum": -3, "multipleOf": 5 }), json!(-5)),
        (json!({ "type": ["null", "string"], "maxLength": 3 }), json!("{{random.text 3}}")),
        (json!({ "type": "string", "pattern": r"^[A-Z]{2}-\d+$" }), json!("AA-1")),
        (json!({ "type": "string", "pattern": "^[a-z]+$", "minLength": 3 }), json!("aaa")),
        (json!({ "type": "string", "format": "password" }), json!("{{env.X}}")),
        (json!({ "anyOf": [{ "type": "null" }, { "enum": ["red", "blue"] }] }), json!("red")),
        (json!({ "type": "array", "minItems": 2, "items": { "const": true } }), json!([true, true])),
        (
            json!({ "examples": [{ "password": "s3cr3t", "t": "{{seq}}" }] }),
            json!({ "password": "{{env.PASSWORD}}", "t": r#"{{"{{"}}seq}}"# }),
        ),
        (
            json!({ "allOf": [needing(json!({ "default": 3 })), { "required": ["id"], "properties": { "id": { "readOnly": true }, "y": {} } }] }),
            json!({ "x": 3 }),
        ),
    ] {
        let app = imported(with_body(needing(schema.clone()), json!({}))).app;
        assert_eq!(app["operations"]["post_things"]["http"]["json"]["x"], expected, "{schema}");
    }
}

#[test]
fn a_cycle_is_left_where_it_can_be_and_refused_where_it_cannot() {
    let body = |node: Value| with_body(named("Node"), json!({ "Node": node, "Other": named("Node") }));
    let json = |node: Value| imported(body(node)).app["operations"]["post_things"]["http"]["json"].clone();
    assert_eq!(json(needing(json!({ "type": "array", "items": named("Node") }))), json!({ "x": [] }));
    assert_eq!(json(needing(json!({ "oneOf": [named("Node"), { "type": "boolean" }] }))), json!({ "x": true }));
    assert_eq!(json(needing(json!({ "anyOf": [named("Node"), { "type": "null" }] }))), json!({ "x": "{{null}}" }));
    assert_has(&refusal(body(needing(named("Node"))).as_bytes()), &["POST /things", "`$ref` cycle"]);
    assert_has(&refusal(body(named("Other")).as_bytes()), &["POST /things", "leads in a cycle"]);
    assert_has(&refusal(body(json!({ "$ref": "http://localhost/x.json" })).as_bytes()), &["in another file"]);
    assert_has(&refusal(body(needing(json!({ "type": "Integer" }))).as_bytes()), &["the type `Integer`"]);

    let level = |number: usize| {
        let properties: Value = (0..10).map(|name| (name.to_string(), named(&(number + 1).to_string()))).collect();
        let required: Vec<String> = (0..10).map(|name| name.to_string()).collect();
        (
            number.to_string(),
            if number < 12 { json!({ "required": required, "properties": properties }) } else { json!({}) },
        )
    };
    assert_has(&refusal(with_body(named("0"), (0..=12).map(level).collect()).as_bytes()), &["more than 2000 values"]);
}

#[test]
fn ids_come_from_seed_steps_in_the_order_that_they_need() {
    let Outcome { app, omissions, .. } = imported(
        r#"
openapi: 3.0.3
servers: [{ url: "https://{host}/{base}", variables: { host: { default: example.com }, base: { default: v2 } } }]
security: [{ key: [] }]
components: { securitySchemes: { key: { type: apiKey, in: header, name: X-API-Key } } }
paths:
  /shops/{shop}/items/{id}:
    get: { parameters: [{ name: sort, in: query, required: true, example: no }, { name: skip, in: query }, { name: n, in: query, required: true }] }
    delete: {}
  /shops/{shopId}/items:
    post:
      requestBody: { content: { application/json: { example: { category_id: 99 } } } }
      responses: { 201: { content: { application/json: { schema: { properties: { data: { properties: { id: { type: integer } } } } } } } } }
  /shops:
    post: { responses: { 200: { content: { application/json: { example: { shop: corner } } } } } }
  /categories:
    get: { responses: { 200: { content: { application/json: { example: [{ id: 3 }] } } } } }
  /events:
    get: { responses: { 200: { content: { text/event-stream: {} } } } }
"#,
    );
    let seeds = json!([
        { "http": { "method": "POST", "path": "/v2/shops" }, "capture": { "shop": "$.shop" } },
        { "http": { "path": "/v2/categories" }, "capture": { "category_id": "$[0].id" } },
        {
            "http": { "method": "POST", "path": "/v2/shops/{{captured.shop}}/items", "json": { "category_id": "{{captured.category_id | json}}" } },
            "capture": { "item_id": "$.data.id" },
        },
    ]);
    assert_eq!(app["seed"], seeds);
    let read =
        json!({ "path": "/v2/shops/{{captured.shop}}/items/{{captured.item_id}}", "query": { "sort": "no", "n": 1 } });
    assert_eq!(app["operations"]["get_shops_shop_items_id"], json!({ "http": read }));
    assert_eq!(app["connection"]["headers"], json!({ "X-API-Key": "{{env.API_KEY}}" }));
    assert_eq!(app["workloads"]["mixed"].as_object().unwrap().len(), 4);
    assert_has(&omissions, &["DELETE /shops/{shop}/items/{id}", "GET /events: it opens a stream"]);
}

#[test]
fn a_documents_text_cannot_become_keys() {
    let evil = "\"\n[build]\rrun = ['x']\u{7f}\u{1b}{{env.HOME}}";
    let paths = json!({ "/a": { "get": { "summary": evil } }, format!("/{evil}"): { "delete": { "summary": evil } } });
    let text = imported(json!({ "openapi": "3.0.0", "paths": paths, "webhooks": { evil: {} } }).to_string()).text;
    assert_eq!(toml::from_str::<toml::Table>(&text).unwrap().keys().collect::<Vec<_>>(), ["capacity", "targets"]);
}

#[test]
fn an_id_that_could_not_be_seeded_keeps_its_placeholder() {
    for (fallback, path) in [("{{uuid}}", "/items/{{uuid}}"), ("a b", "/items/a%20b")] {
        let mut step = draft::DraftStep::new(String::new(), json!({ "path": "/items/{{captured.id}}" }));
        step.fix("id", &fallback.into());
        assert_eq!(step.keys["http"]["path"], path);
    }
}

/// The call for `GET path`, whose one parameter is `p` with these further keys, in YAML.
fn with_parameter(path: &str, keys: &str) -> Value {
    let document = format!(
        "openapi: 3.0.3\npaths:\n  {path}:\n    get:\n      parameters: [{{ name: p, required: true, {keys} }}]"
    );
    imported(document).app["operations"].as_object().unwrap().values().next().unwrap()["http"].clone()
}

#[test]
fn each_style_spells_a_list_and_an_object_in_its_own_way() {
    let (list, object) = ("example: [4, a b]", "example: { x: 1, y: 2 }");
    for (keys, example, expected) in [
        ("", list, json!({ "p": ["4", "a b"] })),
        ("explode: false,", list, json!({ "p": "4,a b" })),
        ("style: pipeDelimited,", list, json!({ "p": "4|a b" })),
        ("style: spaceDelimited, explode: false,", list, json!({ "p": "4 a b" })),
        ("", object, json!({ "x": 1, "y": 2 })),
        ("explode: false,", object, json!({ "p": "x,1,y,2" })),
        ("style: deepObject,", object, json!({ "p[x]": 1, "p[y]": 2 })),
        ("", "content: { application/json: { example: { x: 1 } } }", json!({ "p": r#"{"x":1}"# })),
    ] {
        assert_eq!(
            with_parameter("/a", &format!("in: query, {keys} {example}"))["query"],
            expected,
            "{keys} {example}"
        );
    }
    for (keys, example, expected) in [
        ("", list, "/4,a%20b"),
        ("explode: true,", object, "/x=1,y=2"),
        ("style: label,", "example: 4", "/.4"),
        ("style: label, explode: true,", list, "/.4.a%20b"),
        ("style: matrix,", object, "/;p=x,1,y,2"),
        ("style: matrix, explode: true,", list, "/;p=4;p=a%20b"),
    ] {
        assert_eq!(
            with_parameter("/{p}", &format!("in: path, {keys} {example}"))["path"],
            expected,
            "{keys} {example}"
        );
    }
    assert_eq!(with_parameter("/a", &format!("in: header, {object}"))["headers"]["p"], "x,1,y,2");
}

#[test]
fn an_unquoted_example_has_the_type_of_its_schema() {
    for written in ["01867", "1.10", "1e3", "+49", "0x1F", "2030-01-01", "18446744073709551616"] {
        let query =
            &with_parameter("/a", &format!("in: query, schema: {{ type: string, example: {written} }}"))["query"];
        assert_eq!(query["p"], written);
    }
    let document = "
openapi: 3.0.3
x-text: &text { type: string }
paths:
  /things:
    post:
      requestBody:
        content:
          application/json:
            example: { zip: 01867, tags: [7, 1.10], price: 9.90, count: 007, code: 007 }
            schema:
              properties:
                zip: { <<: *text, maxLength: 9 }
                tags: { items: *text }
                count: { type: integer, minimum: -9223372036854776000 }
";
    let body = json!({ "zip": "01867", "tags": ["7", "1.10"], "price": 9.9, "count": 7, "code": "007" });
    assert_eq!(imported(document).app["operations"]["post_things"]["http"]["json"], body);
    assert_eq!(
        with_parameter("/a", "in: query, schema: { type: number, minimum: 2.50, maximum: 1e30 }")["query"]["p"],
        3
    );
}

#[test]
fn the_nearest_servers_count_and_an_anchor_may_be_used_often() {
    let routes: String = (0..120).map(|n| format!("  /r{n}: {{ get: {{ responses: *replies }} }}\n")).collect();
    let Outcome { app, omissions, .. } = imported(format!(
        "openapi: 3.0.3\nservers: [{{ url: 'https://a.example.com/all' }}]\nx: &replies {{ 200: {{}} }}\npaths:\n{routes}
  /a: {{ servers: [{{ url: /path }}], get: {{}}, head: {{ servers: [{{ url: /own/ }}] }} }}
  /b: {{ servers: [{{ url: 'https://b.example.com' }}], get: {{}} }}"
    ));
    let paths = ["get_r119", "get_a", "head_a"].map(|name| app["operations"][name]["http"]["path"].as_str().unwrap());
    assert_eq!(paths, ["/all/r119", "/path/a", "/own/a"]);
    assert_eq!(omissions, "GET /b: it goes to another host, https://b.example.com");
}

#[test]
fn swagger_gives_the_calls_that_it_describes() {
    let Outcome { app, omissions, .. } = imported(
        "
swagger: 2.0
host: localhost:9000
basePath: /v1
security: [{ login: [] }]
securityDefinitions: { login: { type: basic } }
parameters:
  Tags: { name: tags, in: query, required: true, type: array, minItems: 2, items: { type: string, enum: [a] } }
definitions:
  Pet: { required: [age], properties: { id: { type: integer }, age: { type: integer, minimum: 3 } } }
paths:
  /pets:
    get:
      parameters:
        - $ref: '#/parameters/Tags'
        - { name: n, in: query, required: true, type: array, collectionFormat: multi, default: [1, 2] }
    post:
      parameters: [{ name: pet, in: body, schema: { $ref: '#/definitions/Pet' } }]
      responses: { 200: { schema: { $ref: '#/definitions/Pet' } } }
  /pets/{petId}/photos:
    parameters: [{ name: petId, in: path, type: integer }]
    post:
      parameters: [{ name: file, in: formData, type: file }, { name: note, in: formData, type: string, x-example: hi }]
  /notes:
    post:
      parameters: [{ name: n, in: formData, required: true, type: array, collectionFormat: pipes, default: [1, 2] }]
",
    );
    assert_eq!((&app["address"], omissions.as_str()), (&json!("localhost:9000"), ""));
    assert_eq!(app["connection"]["headers"]["Authorization"], "Basic {{env.USER_AND_PASSWORD | base64}}");
    let seed = json!({ "http": { "method": "POST", "path": "/v1/pets", "json": { "age": 3 } }, "capture": { "pet_id": "$.id" } });
    assert_eq!(app["seed"], json!([seed]));
    let call = |name: &str| &app["operations"][name]["http"];
    assert_eq!(call("get_pets")["query"], json!({ "tags": "a,a", "n": ["1", "2"] }));
    assert_eq!(call("post_notes")["form"], json!({ "n": "1|2" }));
    let parts = json!({ "file": { "content": "{{random.text 1024}}", "filename": "upload.txt" }, "note": "hi" });
    assert_eq!(
        *call("post_pets_pet_id_photos"),
        json!({ "method": "POST", "path": "/v1/pets/{{captured.pet_id}}/photos", "multipart": parts })
    );
}
