//! Both versions against nginx, in the clear and over TLS.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::http::{Http1, Http2};
use crate::driver::tests::{Constructor, Server, Target, failed};
use crate::driver::{Connection as _, Driver, Effect, Settings};
use nix::sys::signal::Signal;
use serde_json::json;

const CONFIGURATION: &str = r#"
daemon off;
master_process off;
pid nginx.pid;
error_log error.log info;
events {}
http {
  log_format uri $uri;
  access_log access.log uri;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  client_max_body_size 4m;
  ssl_protocols TLSv1.2 TLSv1.3;
  ssl_certificate own.crt;
  ssl_certificate_key own.key;
  server {
    listen LISTEN;
    root .;
    location = / { return 200 "$server_protocol $scheme $request_method $host $args $http_x_note $http_cookie"; }
    location = /login { add_header Set-Cookie "id=1; Path=/"; add_header X-Two a; add_header X-Two b; return 204; }
    location = /busy { return 503 "later"; }
    location = /wide { set $a $args$args$args$args$args$args$args$args; add_header X-Wide $a$a$a$a$a$a$a$a; return 204; }
    location = /counted { return 200; }
    location /files/ { dav_methods PUT; create_full_put_path on; }
    location /chunked/ { alias files/; ssi on; ssi_types *; }
    keepalive_requests 20;
  }
}
"#;

/// `own.crt` is issued by `issuer.crt`.
fn nginx(options: &str) -> Server {
    let server = Server::new();
    server.certify("issuer", "");
    server.certify("own", "-CA issuer.crt -CAkey issuer.key -addext basicConstraints=CA:FALSE");
    start(server, CONFIGURATION, options)
}

fn start(server: Server, configuration: &str, options: &str) -> Server {
    server.write("nginx.conf", configuration.replace("LISTEN", &format!("127.0.0.1:{} {options}", server.port)));
    server.start("nginx -p $PWD -e stderr -c nginx.conf", Signal::SIGKILL);
    server
}

fn trusting(server: &Server, certificate: &str) -> Settings {
    Settings { tls: true, ca: Some(server.path(certificate)), ..Settings::default() }
}

async fn serves<D: Driver>(constructor: Constructor<D>, options: &str, version_and_scheme: &str) {
    let server = nginx(options);
    let settings = if options.contains("ssl") { trusting(&server, "own.crt") } else { Settings::default() };
    let target = Target::new(constructor, server.port, settings);
    let mut client = target.connect().await.unwrap();

    client.scope.cookies = Some(crate::placeholder::cookie_jar::CookieJar::new(true));
    assert_eq!(client.call(json!({ "path": "/login", "headers": { "Host": "other.test" } })).await.unwrap(), "");
    assert_eq!((client.connection.status(), client.connection.header("x-two")), (Some(204), Some("a, b".into())));
    let headers = json!({ "Host": "other.test", "X-Note": "w{{worker}}", "Cookie": "a=b" });
    let echo = client.call(json!({ "path": "/?q=a b&n={{seq}}", "headers": headers, "json": {} })).await.unwrap();
    assert_eq!(echo, format!("{version_and_scheme} POST other.test q=a%20b&n=0 w7 a=b; id=1"));
    assert_eq!(client.call(json!({ "path": "/busy" })).await.unwrap(), "later");
    assert_eq!(client.connection.status(), Some(503));

    // Many times the server's flow-control window and the sockets' buffers.
    client.call(json!({ "method": "put", "path": "/files/a", "body": "{{random.text 3000000}}" })).await.unwrap();
    let stored = std::fs::read_to_string(server.path("files/a")).unwrap();
    assert_eq!((client.connection.status(), stored.len()), (Some(201), 3_000_000));
    for (path, length) in [("/files/a", Some("3000000".into())), ("/chunked/a", None)] {
        assert!(client.call(json!({ "path": path })).await.unwrap() == stored, "{path}");
        assert_eq!(client.connection.header("content-length"), length);
        assert_eq!(client.call(json!({ "method": "HEAD", "path": path })).await.unwrap(), "");
    }
    let unchanged = json!({ "path": "/files/a", "headers": { "If-None-Match": "*" } });
    assert_eq!(client.call(unchanged).await.unwrap(), "");
    assert_eq!((client.connection.status(), client.is_open()), (Some(304), true));
    client.call(json!({ "method": "PUT", "path": "/files/b", "body": "{{random.text 5000000}}" })).await.unwrap();
    assert_eq!(client.connection.status(), Some(413));

    // The limit of 20 requests a connection costs no request and no error.
    let (mut client, mut reconnects) = (target.connect().await.unwrap(), 0);
    for _ in 0..70 {
        if !client.is_open() {
            (client, reconnects) = (target.connect().await.unwrap(), reconnects + 1);
        }
        client.call(json!({ "path": "/counted", "body": "x" })).await.unwrap();
    }
    client.call(json!({ "path": "/busy" })).await.unwrap();
    let logged = std::fs::read_to_string(server.path("access.log")).unwrap().matches("/counted").count();
    assert_eq!((logged, reconnects), (70, 3));
    server.kill();
    client.sees_the_close().await;
}

#[tokio::test]
async fn http1() {
    serves(Http1::new, "", "HTTP/1.1 http").await;
}

#[tokio::test]
async fn http1_over_tls() {
    serves(Http1::new, "ssl http2", "HTTP/1.1 https").await;
}

#[tokio::test]
async fn http2() {
    serves(Http2::new, "http2", "HTTP/2.0 http").await;
}

#[tokio::test]
async fn http2_over_tls() {
    serves(Http2::new, "ssl http2", "HTTP/2.0 https").await;
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_for_the_name() {
    let server = nginx("ssl");
    server.certify("other", "");
    let pem = std::fs::read_to_string(server.path("issuer.crt")).unwrap();
    server.write("saved.crt", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    let connect = async |settings: Settings, host: &str| {
        let headers = vec![("Host".into(), host.into())];
        Target::new(Http1::new, server.port, Settings { headers, ..settings }).connect().await
    };
    connect(trusting(&server, "saved.crt"), "server.test:8443").await.unwrap();
    for (settings, host) in [
        (trusting(&server, "issuer.crt"), "other.test"),
        (trusting(&server, "other.crt"), "server.test"),
        (Settings { tls: true, ..Settings::default() }, "server.test"),
    ] {
        assert!(failed(connect(settings, host).await, "tls error", Effect::None).contains("set `connection.ca`"));
    }
}

#[tokio::test]
async fn a_mismatch_of_protocols_names_the_setting() {
    let secure = nginx("ssl");
    let outcome = Target::new(Http2::new, secure.port, trusting(&secure, "own.crt")).connect().await;
    assert!(outcome.unwrap_err().detail.contains("http2`"));
    let plain = nginx("");
    let outcome = Target::new(Http1::new, plain.port, trusting(&plain, "own.crt")).connect().await;
    assert!(failed(outcome, "tls error", Effect::None).contains("remove `connection.tls`"));
    let outcome = Target::new(Http2::new, plain.port, Settings::default()).connect().await;
    assert!(failed(outcome, "protocol error", Effect::None).contains("does not speak HTTP/2"));
}

#[tokio::test]
async fn http2_headers_over_either_end_s_limit_are_named() {
    let server = nginx("http2");
    let target = Target::new(Http2::new, server.port, Settings::default());
    let call = async |call| target.connect().await.unwrap().call(call).await;
    // The reply's header is 64 times the query.
    call(json!({ "path": "/wide?{{random.text 3500}}" })).await.unwrap();
    for path in ["/wide?{{random.text 4200}}", "/wide?{{random.text 7900}}"] {
        let detail = failed(call(json!({ "path": path })).await, "protocol error", Effect::Unknown);
        assert!(detail.starts_with("the reply's headers are over the limit of 256 KiB"), "{detail}");
    }
    let failure = call(json!({ "headers": { "X-Note": "{{random.text 20480}}" } })).await.unwrap_err();
    assert!(failure.detail.starts_with("the request's path and headers take 20.1 KiB"), "{failure}");
}

#[tokio::test]
async fn version_1_and_p_521_certificates_work_when_pinned_or_are_named() {
    let request = "openssl req -newkey rsa:2048 -nodes -subj /CN=server.test -keyout own.key | openssl x509 -req";
    let p_521 = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -subj /CN=issuer";
    for version in ["TLSv1.2", "TLSv1.3"] {
        let serve = |prepare: &dyn Fn(&Server)| {
            let server = Server::new();
            prepare(&server);
            start(server, &CONFIGURATION.replace("TLSv1.2 TLSv1.3", version), "ssl")
        };
        let connect =
            async |server: &Server, ca| Target::new(Http1::new, server.port, trusting(server, ca)).connect().await;
        let refusal = async |server: &Server, ca| failed(connect(server, ca).await, "tls error", Effect::None);

        let old = serve(&|server| {
            server.certify("issuer", "");
            server.run(&format!("{request} -CA issuer.crt -CAkey issuer.key -out own.crt"));
        });
        connect(&old, "own.crt").await.unwrap().call(json!({})).await.unwrap();
        assert!(refusal(&old, "issuer.crt").await.contains("X.509 version 1"), "{version}");

        let issued = serve(&|server| {
            server.run(&format!("{p_521} -keyout issuer.key -out issuer.crt"));
            server.certify("own", "-CA issuer.crt -CAkey issuer.key -addext basicConstraints=CA:FALSE");
        });
        connect(&issued, "own.crt").await.unwrap();
        assert!(refusal(&issued, "issuer.crt").await.contains("one by a P-521 key"), "{version}");

        let own = serve(&|server| drop(server.run(&format!("{p_521} -keyout own.key -out own.crt"))));
        assert!(refusal(&own, "own.crt").await.contains("has a P-521 key"), "{version}");
    }
}
