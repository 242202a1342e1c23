//! Whom a TLS connection trusts, and its handshake.

use super::stream::Socket;
use crate::driver::files::{awaits_setup, read_file};
use crate::driver::interface::{Failure, Placeholders, Settings, without_effect};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, PeerMisbehaved, RootCertStore,
    SignatureScheme,
};
use std::path::Path;
use std::sync::Arc;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const TLS_ERROR: &str = "tls error";

pub(super) struct Tls {
    connector: TlsConnector,
    /// From a `Host` among the connection's headers: a server on loopback often has a certificate for another name.
    name: Option<String>,
}

impl Tls {
    pub fn new(settings: &Settings, placeholders: &Placeholders, alpn: Option<&str>) -> Result<Self, String> {
        let provider = provider();
        let pinned = match &settings.ca {
            Some(path) if !awaits_setup(path, placeholders) => read_certificates(path)?,
            _ => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(pinned.iter().cloned());
        if settings.ca.is_none() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let verifier = PinningVerifier { roots, pinned, algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("cannot set up TLS: {error}"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = alpn.into_iter().map(Vec::from).collect();
        // Each connection stands for a client of its own, so none gets a cheaper handshake from another's.
        config.resumption = Resumption::disabled();
        let host_header = settings.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("host"));
        let name = host_header
            .and_then(|(_, value)| placeholders.constant(value).ok()?.parse::<http::uri::Authority>().ok())
            .map(|authority| authority.host().to_owned());
        Ok(Self { connector: Arc::new(config).into(), name })
    }

    pub async fn handshake(&self, socket: Socket, host: &str) -> Result<TlsStream<Socket>, Failure> {
        let host = self.name.as_deref().unwrap_or(host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| {
            Failure::rejected(TLS_ERROR, format_args!("`{host}` is not a name that a certificate can have"))
        })?;
        self.connector.connect(name, socket).await.map_err(|error| {
            let refusal = error.get_ref().and_then(|inner| inner.downcast_ref());
            if let Some(detail) = refusal.and_then(unsupported) {
                return Failure::rejected(TLS_ERROR, detail);
            }
            let remedy = match refusal {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    "; set `connection.ca` to the server's own certificate, or to its issuer's"
                }
                Some(rustls::Error::InvalidMessage(_)) => "; if the server does not speak TLS, remove `connection.tls`",
                Some(rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol)) => {
                    "; the server does not speak this version of HTTP here, so check `connection.http2` and the port"
                }
                Some(_) => "",
                None => return without_effect(error),
            };
            Failure::rejected(TLS_ERROR, format_args!("{error}{remedy}"))
        })
    }
}

/// Words for a certificate that other clients take and Kneepoint does not.
fn unsupported(error: &rustls::Error) -> Option<String> {
    const KEYS: &str = "an RSA, P-256, P-384 or Ed25519 key";
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other))
            if matches!(other.0.downcast_ref(), Some(webpki::Error::UnsupportedCertVersion)) =>
        {
            Some(
                "the server sent an X.509 version 1 certificate, which cannot be checked against an issuer; set \
                 `connection.ca` to the server's own certificate, or issue it again with a subjectAltName"
                    .into(),
            )
        }
        rustls::Error::InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => Some(format!(
            "the server's certificate has a signature that Kneepoint cannot check, such as one by a P-521 key or with \
             SHA-1; set `connection.ca` to the server's own certificate, or give its issuer {KEYS}"
        )),
        rustls::Error::AlertReceived(AlertDescription::HandshakeFailure) => Some(format!(
            "the server refused the handshake (HandshakeFailure), as it does when its certificate has a P-521 key, which \
             Kneepoint cannot check; give it {KEYS}, and see that it allows ECDHE and needs no client certificate"
        )),
        _ => None,
    }
}

/// The key of a certificate of any version. rustls's own checks of a handshake read only version 3.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let parsed = webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake or OpenSSL")]
pub(in crate::driver) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = read_file("connection.ca", path)?;
    match CertificateDer::pem_slice_iter(crate::input::bytes_without_bom(&pem)).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!(
            "`connection.ca` {} is not a PEM certificate; give a file with `BEGIN CERTIFICATE` in it",
            path.display()
        )),
    }
}

/// The usual checks, except that a certificate which is itself in `ca` is trusted as it stands.
/// `openssl req -x509` marks its certificates as authorities and gives them no alternative name,
/// and the usual checks refuse both.
#[derive(Debug)]
struct PinningVerifier {
    roots: RootCertStore,
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinningVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.pinned.iter().any(|pinned| pinned == certificate) {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let offered = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signature.scheme);
        // In TLS 1.2 a scheme names no curve, so it stands for several algorithms.
        let (_, algorithms) = offered.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        if !algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok())
        {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
