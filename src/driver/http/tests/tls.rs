//! How a TLS connection ends, by section 9.8 of RFC 9112.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::http::Http1;
use crate::driver::tests::{Client, Server, Target, failed};
use crate::driver::transport::tls::provider;
use crate::driver::{Effect, Settings};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use std::sync::Arc;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

async fn both_ends() -> (Client<Http1>, TlsStream<TcpStream>) {
    let files = Server::new();
    let certificate = files.certify("own", "");
    let builder = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_file(&certificate).unwrap()],
        PrivateKeyDer::from_pem_file(files.path("own.key")).unwrap(),
    );
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = Settings { tls: true, ca: Some(certificate), ..Settings::default() };
    let target = Target::new(Http1::new, listener.local_addr().unwrap().port(), settings);
    let (client, server) = tokio::join!(target.connect(), async { acceptor.accept(listener.accept().await?.0).await });
    (client.unwrap(), server.unwrap())
}

#[tokio::test]
async fn a_body_without_a_length_is_whole_only_with_the_closure_alert() {
    for has_alert in [true, false] {
        let (mut client, mut server) = both_ends().await;
        let answer = async {
            server.read_u8().await?;
            server.write_all(b"HTTP/1.1 200 OK\r\n\r\nall").await?;
            if has_alert { server.shutdown().await } else { server.get_mut().0.shutdown().await }
        };
        let (outcome, answered) = tokio::join!(client.call(json!({})), answer);
        answered.unwrap();
        if has_alert {
            assert_eq!(outcome.unwrap(), "all");
        } else {
            failed(outcome, "closed", Effect::Unknown);
        }
    }
}

#[tokio::test]
async fn the_client_ends_with_a_closure_alert() {
    let (client, mut server) = both_ends().await;
    drop(client);
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
}
